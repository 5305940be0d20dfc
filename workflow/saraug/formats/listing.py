"""The first stage of reading: list the chip files with their labels and splits, without decoding pixels."""

import math
from pathlib import Path

from saraug.errors import InputError, format_list
from saraug.formats.ambiguity import AmbiguousInputError
from saraug.formats.files import get_directories, get_file_format, get_stem, group_by, make_absolute, walk_directory
from saraug.formats.layouts.directories import find_duplicate_renderings, find_empty_classes
from saraug.formats.layouts.entries import Entry, Listing, drop_excluded
from saraug.formats.layouts.list_layout import read_list_file, read_list_files
from saraug.formats.layouts.list_parsing import LIST_SUFFIXES
from saraug.formats.layouts.mixed_formats import select_chip_files
from saraug.formats.layouts.scenes import list_enclosing_scenes, list_scenes
from saraug.formats.layouts.tree import drop_unlabelled_images, list_tree
from saraug.formats.selection import FilterKey, is_filter_active, matches_filter
from saraug.formats.vehicles import SERIALS, get_mstar_source
from saraug.settings.data import Reader


def list_chips(path: Path, settings: Reader | None = None, labelled: bool = True) -> Listing:
    """List the chips at `path`: a directory, chip file, list file, `data.yaml` or COCO file.

    If `labelled` is false, a missing or ambiguous class is not an error.
    """
    settings = settings or Reader()
    if not path.exists():
        raise InputError(f"{path} does not exist. Correct the path.")
    if (path / "manifest.csv").is_file():
        path /= "manifest.csv"
    is_annotation_file = path.is_file() and path.suffix.lower() in (".yaml", ".yml", ".json")
    may_have_boxes = settings.boxes != "ignore" and (is_annotation_file or path.is_dir())
    if may_have_boxes and (scene_listing := list_enclosing_scenes(path, settings)):
        listing = scene_listing
    elif is_annotation_file:
        raise InputError(
            f"No boxes were read from {path} for the images near it. Pass the data set's directory. "
            "If the file contains pixels, convert it to .npz."
        )
    elif path.is_dir():
        listing = _list_directory(path, settings, labelled)
    elif path.suffix.lower() in LIST_SUFFIXES:
        listing = read_list_file(path, settings)
    else:
        siblings = sorted(file.name for file in path.parent.glob("*.npy")) if path.suffix == ".npy" else []
        listing = list_tree(path.parent, [path.name], siblings, settings)
    if not listing.entries:
        formats = "Phoenix, JPEG, PNG, TIFF, .npy, .npz, .mat or SICD" if settings.format == "auto" else settings.format
        raise InputError(f"{path} contains no {formats} files. Correct the path, `format` or `without_files`.")
    entry_formats = [get_file_format(entry["path"]) for entry in listing.entries]
    _fill_labels_and_sources(listing, entry_formats, settings)
    if {"phoenix", "image"} <= set(entry_formats):
        listing.has_mixed_formats = True
        listing.notes.append("The data set mixes images and Phoenix chips. The chips are rendered, and lose phase.")
    if is_filter_active(settings):
        _apply_filter(listing, settings)
    return listing


def list_files(paths: list[Path], settings: Reader | None = None) -> Listing:
    """List individual files from any directories, for callers that do not use labels."""
    return list_tree(Path(), [path.as_posix() for path in paths], [], settings or Reader())


def _list_directory(root: Path, settings: Reader, labelled: bool) -> Listing:
    """Try the layouts in order: scenes with boxes, list files, then directory and file names."""
    files, directories = walk_directory(root)
    files = drop_excluded(files, settings)
    if not (chip_paths := select_chip_files(root, files, settings.format)):
        return Listing(root, [])
    metadata_files = [path for path in files if not get_file_format(path)] if len(chip_paths) < len(files) else []
    if settings.boxes != "ignore" and (listing := list_scenes(root, chip_paths, metadata_files, settings)):
        return listing
    if labelled and settings.boxes in ("each", "largest"):
        raise InputError(f"{root} has no YOLO, VOC or COCO box file for its images. Add them, or remove `boxes`.")
    if labelled and (listing := read_list_files(root, chip_paths, metadata_files, settings)):
        return listing
    if labelled and (duplicates := find_duplicate_renderings(chip_paths)):
        raise AmbiguousInputError(
            f"{root} has duplicates of its chips in {format_list(duplicates)}. "
            "Add all but one of the directories to `without_files`.",
            without_files=[f"{name}/" for name in duplicates],
        )
    listing = list_tree(root, chip_paths, chip_paths, settings)
    infers_labels = settings.label_folder is None and not settings.label_pattern and settings.boxes != "clutter"
    sampled_paths = chip_paths[:: len(chip_paths) // 9 + 1]
    if labelled and infers_labels and all(get_file_format(path) in ("image", "array") for path in sampled_paths):
        empty_classes = find_empty_classes(directories, get_directories(chip_paths))
        if empty_directories := drop_excluded([f"{directory}/" for directory in empty_classes], settings):
            raise AmbiguousInputError(
                f"In {root}, the class directory {format_list(empty_directories)} contains no chips. "
                "Add chips to it, remove it, or add it to `without_files`.",
                without_files=empty_directories,
            )
        drop_unlabelled_images(listing)
    return listing


def _fill_labels_and_sources(listing: Listing, entry_formats: list[str | None], settings: Reader) -> None:
    """Default each `label` to the root directory's name, and derive `source` from MSTAR file names."""
    root_name = make_absolute(listing.root).name
    mstar_entries: list[Entry] = []
    for entry, entry_format in zip(listing.entries, entry_formats, strict=True):
        if settings.boxes == "clutter":
            entry["label"] = "clutter"
            entry.pop("split", None)
        if entry_format in ("phoenix", "scenes") or not entry.get("has_path_label", True):
            continue
        label = entry.setdefault("label", root_name)
        if "source" not in entry and (source := get_mstar_source(label, entry.get("serial", ""), entry["path"])):
            entry["source"] = source
            mstar_entries.append(entry)
    for source, entries in group_by(mstar_entries, lambda entry: entry["source"]).items():
        if len(entries) > 1 and _is_ambiguous_source(source, entries):
            for entry in entries:
                del entry["source"]


def _is_ambiguous_source(source: str, entries: list[Entry]) -> bool:
    """Vehicles imaged in one scene share file names, so only a known, equal serial identifies one measurement."""
    if serials := {entry.get("serial", "") for entry in entries} - {""}:
        return len(serials) > 1
    return source.partition("/")[0] in SERIALS and "." not in get_stem(entries[0]["path"])


def _apply_filter(listing: Listing, settings: Reader) -> None:
    """Drop the entries that fail the filter in `settings`, where their metadata is known without decoding."""

    def get_key(entry: Entry) -> FilterKey | None:
        is_final = (get_file_format(entry["path"]) == "image" or "pair" in entry) and "stack_label" not in entry
        key = entry.get("label", ""), entry.get("serial", ""), entry.get("depression", math.nan)
        return key if is_final and key[0] and entry.get("has_path_label", not listing.box_loaders) else None

    keys = [get_key(entry) for entry in listing.entries]
    listing.excluded_keys = {key for key in set(keys) if key and not matches_filter(settings, *key)}
    listing.entries = [
        entry for entry, key in zip(listing.entries, keys, strict=True) if key not in listing.excluded_keys
    ]
