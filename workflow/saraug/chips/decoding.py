"""Decodes listing entries into records of pixels and metadata."""

import hashlib
import math
import os
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np

from saraug.errors import InputError, format_list
from saraug.formats.files import get_file_format, get_file_name
from saraug.formats.listing import Entry, Listing
from saraug.formats.pixels.grey import decode_grey_image
from saraug.formats.pixels.interpretation import normalize_record
from saraug.formats.pixels.sample import build_unregistered_error
from saraug.formats.record import Record, compute_aperture_deg
from saraug.formats.selection import FilterKey, is_filter_active, matches_filter
from saraug.plugins import load_import_path
from saraug.settings.data import Reader

DEFAULT_METADATA: dict[str, Any] = {"label": "", "azimuth": math.nan, "depression": math.nan, "serial": ""}
# Entry keys that control decoding and are not chip metadata.
DECODING_KEYS = {
    "path",
    "mask",
    "scale",
    "listed_keys",
    "has_path_label",
    "labels_file",
    "stack_label",
    "sample_rendering",
}
_load_decoder = cache(load_import_path)


class Decoder:
    def __init__(self, listing: Listing, settings: Reader) -> None:
        self.listing, self.settings = listing, settings
        self.geometry = {key: value for key, value in settings.geometry.to_dict().items() if value is not None}
        # Every (label, serial, depression) seen so far, whether selected or not.
        self.kinds = set(listing.excluded_keys)
        self._selection_cache: dict[FilterKey, bool] = {}
        self._root = str(listing.root)

    def get_format(self, entry: Entry) -> str:
        """Return the format of `entry`'s file: the configured one, or the one that its name implies."""
        return (get_file_format(entry["path"]) or "phoenix") if self.settings.format == "auto" else self.settings.format

    def is_selected(self, info: dict[str, Any]) -> bool:
        """Check whether the label, serial and depression in `info` pass the reader's filter."""
        kind = info["label"], info["serial"], info["depression"]
        if kind not in self._selection_cache:
            self.kinds.add(kind)
            self._selection_cache[kind] = matches_filter(self.settings, *kind)
        return self._selection_cache[kind]

    def read_metadata(self, entry: Entry) -> dict[str, Any]:
        """Return a file's metadata without decoding its pixels."""
        path_metadata, manifest_metadata = _split_metadata(entry)
        if self.get_format(entry) != "phoenix":
            return path_metadata
        header = _load_decoder("saraug.formats.pixels.phoenix:read_filter_fields")(self.listing.root / entry["path"])
        return path_metadata | header | manifest_metadata

    def iter_records(self, entry: Entry) -> Iterator[Record]:
        """Yield the file's records. Metadata precedence: manifest, then file header, then path."""
        # A string path, because constructing a `Path` adds 10% to decoding a small image.
        path, file_format = os.path.join(self._root, entry["path"]), self.get_format(entry)  # noqa: PTH118
        if self.settings.unregistered and not path.lower().endswith(".mat"):
            raise build_unregistered_error(path)
        levels = decode_grey_image(path) if file_format == "image" else None
        records = self._decode_file(entry, file_format) if levels is None else [Record(levels, "display")]
        path_metadata, manifest_metadata = _split_metadata(entry)
        for record in records:
            if "sample_rendering" in entry and record.scale == "display":
                record.pixels, record.scale, record.oriented = record.pixels.T, entry["sample_rendering"], True
            normalize_record(path, record, entry.get("scale") or self.settings.scale)
            has_stack_label = record.index is not None and entry.get("stack_label")
            stack_metadata = {"label": entry["stack_label"]} if has_stack_label else {}
            file = entry["path"] if record.index is None else f"{entry['path']}[{record.index}]"
            record.info = path_metadata | stack_metadata | record.info | manifest_metadata | {"file": file}
            if record.index is not None:
                record.info.pop("source", None)
            self._complete_geometry(record.info)
            yield record

    def _decode_file(self, entry: Entry, file_format: str) -> Iterable[Record]:
        path = self.listing.root / entry["path"]
        if "listed_keys" in entry and not path.is_file():
            raise InputError(f"{path} does not exist. Correct its row in {format_list(self.listing.metadata_files)}.")
        if (
            file_format == "phoenix"
            and is_filter_active(self.settings)
            and not self.is_selected(self.read_metadata(entry))
        ):
            return []
        extras = {"labels_file": self.listing.root / entry["labels_file"]} if "labels_file" in entry else {}
        return _load_decoder(f"saraug.formats.pixels.{file_format}:load_records")(path, self.settings, **extras)

    def _complete_geometry(self, info: dict[str, Any]) -> None:
        info |= self.geometry
        if "bandwidth_hz" in info and "center_frequency_hz" in info:
            info.setdefault("aperture_deg", compute_aperture_deg(info["bandwidth_hz"], info["center_frequency_hz"]))
            info.setdefault("grazing_deg", info["depression"])
        if info.pop("plane", None) == "ground" and "range_spacing_m" in info:
            info["range_spacing_m"] *= math.cos(math.radians(info.get("grazing_deg", math.nan)))


def _split_metadata(entry: Entry) -> tuple[dict[str, Any], dict[str, Any]]:
    path_metadata = DEFAULT_METADATA | {key: value for key, value in entry.items() if key not in DECODING_KEYS}
    return path_metadata, {key: entry[key] for key in entry.get("listed_keys", ()) if key in path_metadata}


def assign_identity(record: Record, digest: str | None = None) -> Record:
    """Set the default `digest`, a pixel hash that detects exact duplicates, and the default `source`."""
    info = record.info
    if digest is not None:
        info.setdefault("digest", digest)
    elif "digest" not in info:
        info["digest"] = hashlib.sha256(np.ascontiguousarray(record.pixels).data).hexdigest()[:16]
    info.setdefault("source", f"{info['label']}/{get_file_name(info['file'])}#{info['digest'][:8]}")
    return record
