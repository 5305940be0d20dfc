"""Pascal VOC annotations: one XML file per image."""

import math
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from saraug.errors import wrap_read_errors
from saraug.formats.files import match_sidecars
from saraug.formats.layouts.boxes import Annotations, Box, build_bounding_box


def find_annotations(root: Path, images: list[str], files: list[str]) -> Annotations | None:
    """Return the VOC annotations in `files` for `images`, or None if no XML sidecar has an `object` element."""
    sidecars = match_sidecars(images, files, ".xml")
    if not any(b"<object" in (root / path).read_bytes() for path in sidecars.values()):
        return None
    return Annotations(
        "Pascal VOC",
        {image: partial(_read_boxes, root / path) for image, path in sidecars.items()},
        [*sidecars.values()],
    )


def _read_boxes(path: Path) -> list[Box]:
    with wrap_read_errors(path, "a VOC box file"):
        return [
            build_bounding_box((element.findtext("name") or "").strip(), *_parse_coordinates(element))
            for element in ElementTree.parse(path).iter("object")
        ]


def _parse_coordinates(element: ElementTree.Element) -> tuple[list[float], list[float]]:
    """Return the x and y coordinates of an axis-aligned box, four corners, a roLabelImg rotated box or a polygon."""

    def parse_numbers(parent: str, tags: str) -> list[float]:
        return [float(text) for tag in tags.split() if (text := element.findtext(f"{parent}/{tag}"))]

    for x_tags, y_tags in (("xmin xmax", "ymin ymax"), ("x1 x2 x3 x4", "y1 y2 y3 y4")):
        xs, ys = parse_numbers("*", x_tags), parse_numbers("*", y_tags)
        if len(xs) == len(ys) > 1:
            return xs, ys
    if rotated_box := parse_numbers("robndbox", "cx cy w h angle"):
        x, y, width, height, angle_rad = rotated_box
        cos, sin = abs(math.cos(angle_rad)), abs(math.sin(angle_rad))
        half_width, half_height = (width * cos + height * sin) / 2, (width * sin + height * cos) / 2
        return [x - half_width, x + half_width], [y - half_height, y + half_height]
    points = [[float(number) for number in (point.text or "").split(",")] for point in element.iter("point")]
    if not points:
        raise ValueError("an `object` element has no box")
    return [point[0] for point in points], [point[1] for point in points]
