"""Crops chips from scenes: one per bounding box, or clutter tiles between the boxes."""

import math
import re
import zlib
from collections.abc import Iterator
from dataclasses import replace

from saraug.chips.sizing import crop_centred_on, crop_inside
from saraug.errors import InputError
from saraug.formats.layouts.boxes import Box
from saraug.formats.record import Record

Shape = tuple[int, int]
# Boxes are tight, so the crop is enlarged by this factor to include some context.
BOX_MARGIN_FACTOR = 1.15
# Minimum distance from a clutter tile to any box, which excludes shadows and sidelobes.
CLEARANCE_PX = 24


def get_object_px(box: Box) -> float:
    """Return the side in pixels of the square that holds `box` and its margin."""
    return float(math.ceil(BOX_MARGIN_FACTOR * max(box.dimensions)))


def crop_box(scene: Record, box: Box, shape: Shape, fit_object: bool) -> Record:
    """Crop `shape` centred on `box`. With `fit_object`, enlarge the crop to contain the whole object."""
    rows, columns = scene.pixels.shape
    if box.right <= 0 or box.bottom <= 0 or box.left >= columns or box.top >= rows:
        raise InputError(
            f"{scene.info['file']} is {rows}×{columns}, and its box {_format_box(box)} is out of bounds. Correct it."
        )
    size = min(get_object_px(box), BOX_MARGIN_FACTOR * max(rows, columns))
    window = (max(shape[0], int(size)), max(shape[1], int(size))) if fit_object else shape
    info = {key: value for key, value in scene.info.items() if key not in ("source", "digest")}
    # The digest distinguishes scenes with the same name in different data sets.
    box_info = {"scene": _get_scene_name(scene), "box": _format_box(box), "object_px": size}
    box_info["source"] = f"{box_info['scene']}#{scene.info['digest'][:8]}/{_format_box(box)}"
    mask = None if scene.mask is None else crop_centred_on(scene.mask, box.centre, window)
    return replace(scene, pixels=crop_centred_on(scene.pixels, box.centre, window), info=info | box_info, mask=mask)


def crop_largest_box(scene: Record, boxes: list[Box], shape: Shape) -> Record:
    """Return the `shape` (rows, columns) window of `scene` around the largest of `boxes`."""
    if not boxes:
        raise InputError(f"The box file of {scene.info['file']} has no boxes. Remove it and its image.")
    centre = max(boxes, key=lambda box: math.prod(box.dimensions)).centre
    mask = None if scene.mask is None else crop_inside(scene.mask, centre, shape)
    return replace(scene, pixels=crop_inside(scene.pixels, centre, shape), mask=mask)


def iter_clutter_tiles(scene: Record, boxes: list[Box], shape: Shape, max_count: int | None) -> Iterator[Record]:
    """Yield the grid tiles at least `CLEARANCE_PX` from every box, or a deterministic sample of `max_count`."""
    rows, columns = shape
    if scene.pixels.shape[0] < rows or scene.pixels.shape[1] < columns:
        raise InputError(f"{scene.info['file']} is smaller than one {rows}×{columns} chip. Lower `size_px`.")
    corners = [
        (top, left)
        for top in range(0, scene.pixels.shape[0] - rows + 1, rows)
        for left in range(0, scene.pixels.shape[1] - columns + 1, columns)
        if all(
            max(box.top - top - rows, top - box.bottom, box.left - left - columns, left - box.right) >= CLEARANCE_PX
            for box in boxes
        )
    ]
    name = _get_scene_name(scene)
    if max_count:
        corners = sorted(sorted(corners, key=lambda corner: zlib.crc32(f"{corner}{name}".encode()))[:max_count])
    info = {key: value for key, value in scene.info.items() if key != "digest"} | {"scene": name}
    for top, left in corners:
        tile = scene.pixels[top : top + rows, left : left + columns]
        yield replace(scene, pixels=tile, info=info | {"source": f"{name}/{top}_{left}"}, mask=None)


def _get_scene_name(scene: Record) -> str:
    mstar_scene = re.search(r"(?i)hb\d{5}", scene.info["file"])
    return scene.info.get("scene") or (mstar_scene[0].lower() if mstar_scene else scene.info["file"])


def _format_box(box: Box) -> str:
    return " ".join(str(round(side)) for side in (box.left, box.top, box.right, box.bottom))
