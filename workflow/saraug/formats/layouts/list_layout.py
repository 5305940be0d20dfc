"""The layout in which a manifest or list files enumerate the chips."""

import math
import os
from pathlib import Path

from saraug.errors import InputError, format_list, wrap_read_errors
from saraug.formats.files import get_directories, walk_directory
from saraug.formats.layouts.boxes import Box, build_bounding_box
from saraug.formats.layouts.directories import AUXILIARY_DIRECTORY
from saraug.formats.layouts.entries import Entry, Listing, drop_excluded
from saraug.formats.layouts.list_parsing import (
    PathResolver,
    find_lists_by_content,
    find_lists_by_name,
    read_class_names,
    read_rows,
)
from saraug.formats.layouts.splits import parse_split
from saraug.formats.layouts.tree import build_entries
from saraug.settings.data import Reader

BOX_COLUMNS = ("xmin", "xmax", "ymin", "ymax")


def read_list_file(path: Path, settings: Reader) -> Listing:
    """List the chips in the manifest or list file at `path`."""
    root, rows = path.parent, read_rows(path)
    if not rows:
        raise InputError(
            f"{path} has no header row with the columns `path` and `label`, and no `path label` lines. Add either."
        )
    if all((root / row["path"]).is_file() for row in rows):
        files = sorted(file.name for file in root.iterdir() if file.suffix in (".txt", ".names"))
    else:
        # Paths in a list such as `lists/train.txt` are relative to the parent of its directory.
        parent, first_path = root.absolute().parent, rows[0]["path"]
        is_auxiliary = AUXILIARY_DIRECTORY.fullmatch(root.absolute().name)
        if not (root / first_path).is_file() and ((parent / first_path).is_file() or is_auxiliary):
            root = parent
        resolver, split = PathResolver(files := walk_directory(root)[0]), parse_split(path.stem)
        rows = [row | {"path": resolver.resolve_path(row["path"], path.name, split) or row["path"]} for row in rows]
    return _build_listing(root, rows, [os.path.relpath(path, root)], files, settings)


def read_list_files(root: Path, chip_paths: list[str], metadata_files: list[str], settings: Reader) -> Listing | None:
    """Merge the list files among `metadata_files`. Return None if none refers to any of `chip_paths`."""
    candidates = find_lists_by_name(metadata_files, chip_paths)
    if not candidates and len(get_directories(chip_paths)) == 1:
        candidates = find_lists_by_content(root, metadata_files)
    resolver, unique_rows, list_paths = PathResolver(chip_paths if candidates else []), {}, []
    for list_path, split in candidates.items():
        rows = read_rows(root / list_path)
        resolved_paths = [resolver.resolve_path(row["path"], list_path, split) for row in rows]
        if any(resolved_paths):
            list_paths.append(list_path)
            for row, path in zip(rows, resolved_paths, strict=True):
                row = ({"split": split} if split else {}) | row | {"path": path or row["path"]}
                unique_rows[row["path"], row.get("split"), *map(row.get, BOX_COLUMNS)] = row
    if not list_paths:
        return None
    listing = _build_listing(root, list(unique_rows.values()), list_paths, metadata_files, settings)
    if unlisted := sorted(set(chip_paths) - {entry["path"] for entry in listing.entries}):
        listing.notes.append(
            f"Skipped files that are not listed in {format_list(list_paths)}: {format_list(unlisted, 3)}."
        )
    return listing


def _build_listing(root: Path, rows: list[Entry], list_paths: list[str], files: list[str], settings: Reader) -> Listing:
    """Overlay `rows` on the metadata in their paths. A class name file among `files` translates numeric labels."""
    included_paths = set(drop_excluded([row["path"] for row in rows], settings))
    listing = Listing(root, [], f"the list {format_list(list_paths)}", list_paths)
    if not (rows := [row for row in rows if row["path"] in included_paths]):
        return listing
    if all(row.get("label", "").isdigit() for row in rows):
        names_file, class_names = read_class_names(root, files)
        if names_file and all(row["label"] in class_names for row in rows):
            rows = [row | {"label": class_names[row["label"]]} for row in rows]
            listing.metadata_files.append(names_file)
    entries = build_entries(root, [row["path"] for row in rows], settings)
    listing.entries = [entry | row | {"listed_keys": tuple(row)} for entry, row in zip(entries, rows, strict=True)]
    if all(column in rows[0] for column in BOX_COLUMNS):
        _extract_boxes(listing, settings)
    return listing


def _extract_boxes(listing: Listing, settings: Reader) -> None:
    """Convert one entry per box to one entry and one box loader per image."""
    boxes_by_path: dict[str, list[Box]] = {}
    for entry in listing.entries:
        left, right, top, bottom = (entry.pop(column, math.nan) for column in BOX_COLUMNS)
        with wrap_read_errors(
            listing.root / listing.metadata_files[0], "a list of boxes", f"Correct the row of {entry['path']}."
        ):
            box = build_bounding_box(entry["label"], (left, right), (top, bottom))
        boxes_by_path.setdefault(entry["path"], []).append(box)
    if settings.boxes != "ignore":
        listing.entries = list({entry["path"]: entry for entry in listing.entries}.values())
        listing.box_loaders = {path: boxes.copy for path, boxes in boxes_by_path.items()}
