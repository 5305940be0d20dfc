"""YOLO and DOTA annotations: one text file per image, with one line per box."""

import re
from functools import partial
from pathlib import Path

import yaml

from saraug.errors import wrap_read_errors
from saraug.formats.files import get_depth, match_sidecars
from saraug.formats.layouts.boxes import Annotations, Box, build_bounding_box
from saraug.formats.layouts.list_parsing import read_class_names

NUMBER = r"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
# `class x y width height`, or a class index and a polygon, in normalized coordinates.
YOLO_LINE = re.compile(rf"\d+(?:\.0*)?(?:\s+{NUMBER}){{4,}}")
# Four corners in pixels, then the class name.
DOTA_LINE = re.compile(rf"((?:{NUMBER}\s+){{8}})(\S*[^\d\s.+eE-]\S*)(?:\s+\d+)?")
DOTA_HEADER_PREFIXES = ("imagesource:", "gsd:")


def find_annotations(root: Path, images: list[str], files: list[str]) -> Annotations | None:
    """Return the annotations in `files` for `images`, or None if the first sidecar line is neither YOLO nor DOTA."""
    sidecars = match_sidecars(images, files, ".txt")
    first_line = next((lines[0] for path in sidecars.values() if (lines := _read_box_lines(root / path))), "")
    if not (is_yolo := YOLO_LINE.fullmatch(first_line)) and not DOTA_LINE.fullmatch(first_line):
        return None
    names_file, class_names = _read_yaml_class_names(root, files) or read_class_names(root, files)
    return Annotations(
        "YOLO",
        {image: partial(_read_boxes, root / path, class_names) for image, path in sidecars.items()},
        [*sidecars.values(), *filter(None, [names_file])],
        has_class_names=bool(class_names) or not is_yolo,
    )


def _read_box_lines(path: Path) -> list[str]:
    lines = (line.strip().replace(",", " ") for line in path.read_text("utf-8-sig", "replace").splitlines())
    return [line for line in lines if line and not line.startswith(DOTA_HEADER_PREFIXES)]


def _read_yaml_class_names(root: Path, files: list[str]) -> tuple[str, dict[str, str]] | None:
    for path in sorted((file for file in files if file.lower().endswith((".yaml", ".yml"))), key=get_depth):
        with wrap_read_errors(root / path, "YAML", "Correct it."):
            # `BaseLoader` keeps scalars as strings, which preserves class names such as `no` and `010`.
            document = yaml.load((root / path).read_bytes(), yaml.BaseLoader)
        if isinstance(document, dict) and isinstance(names := document.get("names"), list | dict):
            pairs = names.items() if isinstance(names, dict) else enumerate(names)
            return path, {str(index): str(name) for index, name in pairs}
    return None


def _read_boxes(path: Path, class_names: dict[str, str]) -> list[Box]:
    with wrap_read_errors(path, "a YOLO box file", "Correct it."):
        return [_parse_box(line, class_names) for line in _read_box_lines(path)]


def _parse_box(line: str, class_names: dict[str, str]) -> Box:
    if match := DOTA_LINE.fullmatch(line):
        corners = [float(token) for token in match[1].split()]
        return build_bounding_box(match[2], corners[::2], corners[1::2])
    if not YOLO_LINE.fullmatch(line):
        raise ValueError(f"expected `class x y width height`, got '{line[:60]}'")
    class_number, *values = map(float, line.split())
    class_index = str(int(class_number))
    if class_names and class_index not in class_names:
        raise ValueError(f"class index {class_index} is not among the {len(class_names)} class names")
    if max(values) > 1.5:
        raise ValueError(f"expected coordinates normalized to 0..1, got '{line[:60]}'")
    xs, ys = values[:-1:2], values[1::2]
    # Up to five values are a box and a detector's confidence. More are a polygon.
    if len(values) <= 5:
        x, y, width, height = values[:4]
        xs, ys = [x - width / 2, x + width / 2], [y - height / 2, y + height / 2]
    return build_bounding_box(class_names.get(class_index, class_index), xs, ys, is_normalized=True)
