"""Builds chip sets from a listing: crops, rotates and resizes the images block by block."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby, islice
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from saraug.chips import cutting
from saraug.chips.cutting import Shape
from saraug.chips.decoding import Decoder, assign_identity
from saraug.chips.filters import check_filter_matches
from saraug.chips.intensity import to_magnitude
from saraug.chips.masks import MaskFiles
from saraug.chips.model import BLOCK_CHIPS, ArrayBuilder, make_chips
from saraug.chips.objects import measure_span_px
from saraug.chips.parallel import map_ordered
from saraug.chips.rendering import render_chips
from saraug.chips.sizing import crop_or_pad, resize_image
from saraug.errors import InputError
from saraug.formats.ambiguity import AmbiguousInputError
from saraug.formats.files import is_single_image_format
from saraug.formats.layouts.boxes import Box
from saraug.formats.layouts.directories import guess_label_level
from saraug.formats.listing import Entry, Listing
from saraug.formats.record import Record
from saraug.settings.data import Reader
from saraug.settings.steps import Render

QUARTER_TURNS = {"below": 0, "left": 1, "above": 2, "right": 3}
SCENE_TILE_PX = 128
# More threads only contend for the GIL.
MAX_THREADS = 3
BLOCK_BYTES, MAX_PREALLOCATED_BYTES, TASK_PIXELS = 128e6, 8e9, 2**21
# Larger images are scenes. More than `MAX_SCENES_BYTES` of them is an error unless `size_px` or boxes crop them.
SCENE_PX, MAX_SCENES_BYTES = 1024, 1e9
# A larger image that is also twice the chip size is a scene, unless its object is centred.
MIN_SCENE_PX = 200
# Bounds on the inferred chip size that contains whole objects, and the number of files sampled to infer it.
FITTED_SIZE_RANGE_PX, SIZE_SAMPLE_COUNT = (64, 384), 200
# The reader settings that a model replays at inference time.
REPLAYED_SETTINGS = {"enlarge", "radar", "conjugate", "scale", "variable", "boxes", "axes", "band", "parts"}
ErrorHandler = Callable[[str, InputError], None]


class ChipReader:
    def __init__(
        self,
        listing: Listing,
        settings: Reader,
        masks: Path | None = None,
        shape: Shape | None = None,
        labelled: bool = True,
        on_error: ErrorHandler | None = None,
        threads: int = 1,
        digests: bool = True,
    ) -> None:
        """If `on_error` is given, an unreadable file is passed to it and skipped.

        `digests=False` skips hashing, a third of the read time; such chips are usable only for prediction.
        """
        self.listing, self.settings, self.labelled, self.on_error = listing, settings, labelled, on_error
        self.decoder, self.masks = Decoder(listing, settings), MaskFiles(listing.root, masks)
        self._assign_identity = assign_identity if digests else partial(assign_identity, digest="")
        self.shrink, self.threads = bool(settings.shrink), min(threads, MAX_THREADS)
        if not listing.entries:
            self._check_filter_matches()
        self.shape = shape or self._infer_shape()

    def iter_blocks(self, size: int = 4 * BLOCK_CHIPS) -> Iterator[xr.Dataset]:
        """Yield chip sets of at most `size` chips, in listing order."""
        size = max(1, min(size, int(BLOCK_BYTES / 8 / math.prod(self.shape))))
        records, first = self.iter_records(), None
        while block := list(islice(records, size)):
            first = first or block[0]
            if self.labelled:
                yield self._build_chip_set(block, len(block), first)
            else:
                # Unlabelled chips may mix scales, dtypes and masks, so yield homogeneous runs.
                for _, group in groupby(block, lambda chip: (chip.scale, chip.pixels.dtype, chip.mask is None)):
                    yield self._build_chip_set(part := list(group), len(part))

    def read_all(self) -> xr.Dataset:
        """Return all chips as one chip set in memory."""
        # The selection may be much smaller than the listing, but untouched pages use no physical memory.
        capacity = min(len(self.listing.entries), int(MAX_PREALLOCATED_BYTES / 8 / math.prod(self.shape)))
        return self._build_chip_set(self.iter_records(), capacity)

    def iter_records(self) -> Iterator[Record]:
        """Yield each chip's record, in listing order and at the reader's size."""
        for note in self.listing.notes:
            logging.getLogger(__name__).warning("%s: %s", self.listing.root, note)
        digests = set()
        for entry, records in self._iter_entry_records():
            for chip in self._report_errors(entry, records):
                if not self.settings.distinct or chip.info["digest"] not in digests:
                    digests.add(chip.info["digest"])
                    yield chip
        if not self.on_error:
            self._check_filter_matches()
            if not digests:
                raise InputError(f"The scenes in {self.listing.root} yield no chips. Check their boxes and `size_px`.")

    def _iter_entry_records(self) -> Iterator[tuple[Entry, Iterable[Record]]]:
        entries, size = self.listing.entries, max(1, min(BLOCK_CHIPS, TASK_PIXELS // math.prod(self.shape)))
        tasks = (entries[start : start + size] for start in range(0, len(entries), size))
        threads = self.threads if self.threads > 1 and len(entries) > size else 0
        for task in map_ordered(lambda task: [(entry, self._prefetch_entry(entry)) for entry in task], tasks, threads):
            yield from task

    def _prefetch_entry(self, entry: Entry) -> Iterable[Record]:
        """Decode a single-chip file eagerly. Return a lazy iterator for multi-chip files and for files that fail."""
        if (
            entry["path"] not in self.listing.box_loaders
            and not self._is_clutter(entry)
            and is_single_image_format(entry["path"])
        ):
            with suppress(InputError):
                return list(self._iter_entry_chips(entry))
        return self._iter_entry_chips(entry)

    def _report_errors(self, entry: Entry, records: Iterable[Record]) -> Iterator[Record]:
        try:
            yield from records
        except InputError as error:
            if not self.on_error:
                raise
            self.on_error(str(self.listing.root / entry["path"]), error)

    def _check_filter_matches(self) -> None:
        if self.decoder.kinds:
            kinds = pd.DataFrame(list(self.decoder.kinds), columns=["label", "serial", "depression"])
            check_filter_matches(self.settings, kinds, str(self.listing.root))

    def _is_clutter(self, entry: Entry) -> bool:
        return self.settings.boxes == "clutter" or self.decoder.get_format(entry) == "scenes"

    def _read_boxes(self, entry: Entry, image: Record) -> list[Box]:
        read_boxes = self.listing.box_loaders.get(entry["path"], list)
        return [box.convert_to_pixels(*image.pixels.shape) for box in read_boxes()]

    def _iter_entry_chips(self, entry: Entry) -> Iterator[Record]:
        is_clutter, has_boxes = self._is_clutter(entry), entry["path"] in self.listing.box_loaders
        for image in self.decoder.iter_records(entry):
            if has_boxes and not is_clutter and self.settings.boxes != "largest":
                yield from self._iter_box_chips(entry, assign_identity(image))
                continue
            if self.labelled and not image.info["label"]:
                raise AmbiguousInputError(
                    f"{self.listing.root / entry['path']} is in nested directories, so its class is ambiguous. Set "
                    "`label_folder` (0 for the outermost directory, -1 for the innermost), or `label_pattern`.",
                    label_folder=guess_label_level(listed["path"] for listed in self.listing.entries),
                )
            if not self.decoder.is_selected(image.info):
                continue
            if is_clutter and (has_boxes or "scene" in image.info or image.pixels.shape != self.shape):
                boxes = self._read_boxes(entry, image)
                tiles = cutting.iter_clutter_tiles(image, boxes, self.shape, self.settings.per_scene)
                yield from (self._resize_record(assign_identity(tile)) for tile in tiles)
                continue
            if not has_boxes and not self.settings.size_px:
                self._check_not_scene(image)
            self._assign_identity(image).mask = self.masks.load(image, entry)
            if has_boxes:
                image = cutting.crop_largest_box(image, self._read_boxes(entry, image), self.shape)
            yield self._resize_record(image)

    def _check_not_scene(self, image: Record) -> None:
        rows, columns = image.pixels.shape
        is_large = min(rows, columns) > max(2 * max(self.shape), MIN_SCENE_PX)
        if is_large and (self.shrink or not 0 < measure_span_px(_get_magnitude(image)) <= max(self.shape)):
            raise InputError(
                f"{self.listing.root / image.info['file']} is {rows}×{columns}, a scene and not a chip of "
                f"{self.shape[0]}×{self.shape[1]}. Add a box file, crop its objects, or exclude it."
            )

    def _iter_box_chips(self, entry: Entry, scene: Record) -> Iterator[Record]:
        scene.mask = self.masks.load(scene, entry)
        label, count = scene.info["label"], 0
        for box in self._read_boxes(entry, scene):
            scene.info["label"] = (label if entry.get("has_path_label") else box.label) or "object"
            if self.decoder.is_selected(scene.info) and (count := count + 1) <= (self.settings.per_scene or count):
                yield self._resize_record(assign_identity(cutting.crop_box(scene, box, self.shape, self.shrink)))

    def _orient_pixels(self, pixels: np.ndarray, record: Record) -> np.ndarray:
        turns = 0 if record.oriented else QUARTER_TURNS[self.settings.radar]
        return np.rot90(pixels, turns) if turns else pixels

    def _sample_records(self, count: int) -> Iterator[tuple[Entry, Record]]:
        """Yield the first readable, selected image from each of about `count` equal ranges of the listing."""
        entries = self.listing.entries
        stride = max(1, len(entries) // count)
        for start in range(0, len(entries), stride):
            batch = entries[start : start + stride]
            images = ((entry, image) for entry in batch for image in self.decoder.iter_records(entry))
            with suppress(*([InputError] if self.on_error else [])):
                yield from islice(images, 1)

    def _infer_shape(self) -> Shape:
        """Return `size_px` if set; else a size that fits the objects, given boxes or mixed sizes; else the median."""
        entries = self.listing.entries
        if self.settings.size_px or self._is_clutter(entries[0]):
            return (self.settings.size_px or SCENE_TILE_PX,) * 2
        if self.listing.box_loaders and self.settings.boxes != "largest":
            scenes = self._sample_records(SIZE_SAMPLE_COUNT // 2)
            boxes = (box for entry, scene in scenes for box in self._read_boxes(entry, scene))
            return self._fit_shape([cutting.get_object_px(box) for box in boxes], 90)
        shapes, is_mstar, small_images = [], False, []
        for _, image in self._sample_records(15):
            shapes.append(self._orient_pixels(image.pixels, image).shape)
            small_images += [image] if max(shapes[-1]) <= SCENE_PX else []
            # MSTAR chips also vary in size, but are mostly background.
            is_mstar |= "source" in image.info
        rows, columns = map(int, np.sort(shapes or [(SCENE_TILE_PX,) * 2], 0)[len(shapes) // 2])
        if len(set(shapes)) > 1 and small_images and not is_mstar and self.settings.shrink is not False:
            truncated_count = sum(
                measure_span_px(_get_magnitude(image)) > min(rows, columns)
                for image in small_images
                if max(image.pixels.shape) > min(rows, columns)
            )
            # Many distinct sizes indicate tight crops around the objects.
            if len(set(shapes)) >= max(5, len(shapes) / 2) or truncated_count >= max(2, len(shapes) / 10):
                sizes_px = [float(max(image.pixels.shape)) for _, image in self._sample_records(SIZE_SAMPLE_COUNT)]
                return self._fit_shape(sizes_px, 99)
        if max(rows, columns) > SCENE_PX and len(entries) * rows * columns * 4 > MAX_SCENES_BYTES:
            raise InputError(
                f"{self.listing.root} has {len(entries)} images of {rows}×{columns}, which are scenes and not chips: "
                f"above {SCENE_PX} pixels per side, the limit is 1 GB in total. Add box files, or set "
                "`boxes: clutter` to tile them, or `size_px` to crop their centres."
            )
        return rows, columns

    def _fit_shape(self, sizes_px: list[float], percentile: float) -> Shape:
        self.shrink = self.settings.shrink is not False
        side = int(np.clip(8 * math.ceil(np.percentile(sizes_px or [0], percentile) / 8), *FITTED_SIZE_RANGE_PX))
        return side, side

    def _resize_record(self, chip: Record) -> Record:
        pixels = self._orient_pixels(chip.pixels.conj() if self.settings.conjugate else chip.pixels, chip)
        mask = None if chip.mask is None else self._orient_pixels(chip.mask, chip)
        ratios = self.shape[0] / pixels.shape[0], self.shape[1] / pixels.shape[1]
        factor = 1.0
        if self.settings.enlarge and max(ratios) > 1:
            if mask is not None or np.iscomplexobj(pixels):
                raise InputError(f"{chip.info['file']}: `enlarge` requires real pixels and no mask. Unset it.")
            factor = min(ratios) if self.shrink else max(ratios)
        elif self.shrink and min(ratios) < 1 and not np.iscomplexobj(pixels):
            factor = min(ratios)
        if self.shrink or "object_px" in chip.info:
            chip.info["object_px"] = float(math.ceil(chip.info.get("object_px", max(pixels.shape)) * factor - 1e-6))
        if factor != 1:
            size = math.ceil(pixels.shape[0] * factor), math.ceil(pixels.shape[1] * factor)
            pixels, mask = resize_image(pixels, size), None if mask is None else resize_image(mask, size)
        chip.info.setdefault("extent_px", float(min(*pixels.shape, *self.shape)))
        chip.pixels = _copy_to_shape(pixels, self.shape)
        chip.mask = None if mask is None else _copy_to_shape(mask, self.shape)
        if self.listing.has_mixed_formats and chip.scale == "linear":
            single = make_chips(chip.pixels[None], pd.DataFrame(), {"scale": "linear"})
            chip.pixels, chip.scale = render_chips(single, Render(mode="linear")).image.values[0], "display"
        return chip

    def _build_chip_set(self, records: Iterable[Record], capacity: int, first: Record | None = None) -> xr.Dataset:
        images, masks, infos = ArrayBuilder(capacity), ArrayBuilder(capacity), []
        for record in records:
            first = first or record
            if (record.scale, record.pixels.dtype) != (first.scale, first.pixels.dtype):
                raise InputError(
                    f"{record.info['file']} is {record.scale} {record.pixels.dtype}, and {first.info['file']} "
                    f"{first.scale} {first.pixels.dtype}. Read them as two data sets."
                )
            if (record.mask is None) != (first.mask is None):
                unmasked = record if record.mask is None else first
                raise InputError(f"{unmasked.info['file']} has no mask, but other chips do. Add its mask.")
            images.append(record.pixels[None])
            if record.mask is not None:
                masks.append(record.mask[None])
            infos.append(record.info)
        assert first
        attrs = {
            "scale": first.scale,
            "reader": self.settings.model_dump(mode="json", include=REPLAYED_SETTINGS) | {"shrink": self.shrink},
            "read_shape": list(self.shape),
            "read_scale": first.scale,
        }
        return make_chips(images.to_array(), pd.DataFrame(infos), attrs, masks.to_array() if masks.row_count else None)


def _get_magnitude(image: Record) -> np.ndarray:
    return to_magnitude(image.pixels, image.scale)


def _copy_to_shape(image: np.ndarray, shape: Shape) -> np.ndarray:
    """Crop or pad to `shape`, copying a view that would keep a whole scene in memory."""
    result = image if image.shape == shape else crop_or_pad(image, shape)
    return result.copy() if getattr(result.base, "size", 0) > 2 * result.size else result
