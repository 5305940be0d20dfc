"""Bounding box types shared by the YOLO, VOC and COCO layouts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class Box(NamedTuple):
    label: str
    left: float
    top: float
    right: float
    bottom: float
    # True if the coordinates are fractions of the image's width and height, as in YOLO.
    is_normalized: bool = False

    def convert_to_pixels(self, height: int, width: int) -> Box:
        """Return this box in pixels of a `height`×`width` image."""
        if not self.is_normalized:
            return self
        return Box(self.label, self.left * width, self.top * height, self.right * width, self.bottom * height)

    @property
    def centre(self) -> tuple[int, int]:
        """The centre's row and column."""
        return round((self.top + self.bottom) / 2), round((self.left + self.right) / 2)

    @property
    def dimensions(self) -> tuple[float, float]:
        """The height and width."""
        return self.bottom - self.top, self.right - self.left


def build_bounding_box(label: str, xs: Sequence[float], ys: Sequence[float], is_normalized: bool = False) -> Box:
    """Return the smallest axis-aligned box that contains the coordinates `xs` and `ys`."""
    if not all(map(math.isfinite, (*xs, *ys))):
        raise ValueError("a box coordinate is missing or not finite")
    return Box(label, min(xs), min(ys), max(xs), max(ys), is_normalized)


@dataclass
class Annotations:
    layout: str
    # A lazy loader per annotated image path. Planning only fingerprints `files`.
    box_loaders: dict[str, Callable[[], list[Box]]]
    files: list[str]
    splits: dict[str, str] = field(default_factory=dict)
    # False if the labels are class indices and no file maps them to names.
    has_class_names: bool = True

    def sample_labels(self, image_count: int = 32) -> set[str]:
        """Return the box labels of about `image_count` evenly spaced images."""
        loaders = list(self.box_loaders.values())
        return {box.label for load_boxes in loaders[:: max(1, len(loaders) // image_count)] for box in load_boxes()}
