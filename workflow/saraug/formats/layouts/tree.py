"""The layout in which directory or file names encode the classes."""

import re
from collections import Counter
from pathlib import Path

from saraug.errors import format_list
from saraug.formats.ambiguity import AmbiguousInputError
from saraug.formats.files import (
    get_directories,
    get_directory,
    get_file_format,
    get_file_name,
    get_stem,
    is_tiff,
    make_absolute,
)
from saraug.formats.layouts import names
from saraug.formats.layouts.directories import parse_cd_directory, parse_directory_metadata
from saraug.formats.layouts.entries import Entry, Listing
from saraug.formats.layouts.splits import detect_splits, remove_split_keyword, split_camel_case
from saraug.formats.vehicles import T72_VARIANT_SERIALS, get_class_key, get_mstar_serial, parse_vehicle
from saraug.settings.data import Reader

# Up to this many images outside the class directories are assumed to be documentation figures.
MAX_SKIPPED_IMAGES = 10
DATE = re.compile(r"(19|20)\d\d-?[01]\d-?[0-3]\d")
# Keywords that distinguish the two files of a stack: `x_train.npy` and `y_train.npy`, `images.npy` and `labels.npy`.
IMAGES_KEYWORD = re.compile(r"(?<![a-z])(x|images?|imgs?|data|chips)(?![a-z])", re.IGNORECASE)
LABELS_KEYWORD = re.compile(r"(?<![a-z])(y|labels?|targets?)(?![a-z])", re.IGNORECASE)


def list_tree(root: Path, paths: list[str], siblings: list[str], settings: Reader) -> Listing:
    """List `paths`, which are relative to `root`. `siblings` is searched for the label arrays of `.npy` stacks."""
    label_files = _match_label_files(paths, siblings)
    label_paths = set(label_files.values())
    entries = build_entries(root, [path for path in paths if path not in label_paths], settings)
    splits = _detect_file_name_splits(entries)
    for entry in entries:
        if (path := entry["path"]) in label_files:
            entry["labels_file"] = label_files[path]
        if splits:
            entry["split"] = splits[get_stem(path)]
        # An array or TIFF outside any class directory can be a stack that is named after its class.
        if "label" not in entry and (get_file_format(path) == "array" or is_tiff(path)):
            entry["stack_label"] = IMAGES_KEYWORD.sub("", remove_split_keyword(get_stem(path))).strip("-_ .")
    return Listing(root, entries, "their directory and file names")


def drop_unlabelled_images(listing: Listing) -> None:
    """Skip the images outside all class directories, or raise if there are enough of them to form a class."""
    paths = [
        entry["path"] for entry in listing.entries if "label" not in entry and get_file_format(entry["path"]) == "image"
    ]
    if paths and (class_sizes := Counter(entry["label"] for entry in listing.entries if "label" in entry)):
        if len(paths) > MAX_SKIPPED_IMAGES or len(paths) >= min(class_sizes.values()) > 1:
            directories = sorted(f"{directory}/" for directory in get_directories(paths))
            raise AmbiguousInputError(
                f"In {listing.root}, {format_list(paths, 3)} are outside the class directories "
                "that contain the other chips. "
                "Move them, or add them to `without_files`.",
                without_files=None if "/" in directories else directories,
            )
        listing.entries = [entry for entry in listing.entries if entry["path"] not in paths]
        listing.notes.append(f"Skipped images that are outside the class directories: {format_list(paths)}.")


def build_entries(root: Path, paths: list[str], settings: Reader) -> list[Entry]:
    """Return an entry per path. `label` is absent if nothing names a class, and "" if several directories could."""
    root_parts = make_absolute(root).parts
    metadata = parse_directory_metadata(root_parts, get_directories(paths), settings.label_folder)
    absolute_parts = {directory: (*root_parts, *filter(None, directory.split("/"))) for directory in metadata}
    cd_metadata = {
        directory: info | parse_cd_directory(absolute_parts[directory]) for directory, info in metadata.items()
    }
    pattern = re.compile(settings.label_pattern) if settings.label_pattern else None
    entries = []
    for path in paths:
        directory, _, file_name = path.rpartition("/")
        is_mstar = file_name[:2].lower() == "hb"
        entry = {"path": path, **(cd_metadata if is_mstar else metadata)[directory]}
        if is_mstar:
            if not entry.get("serial") and (
                serial := get_mstar_serial(get_class_key(entry.get("label", "")), file_name)
            ):
                entry["serial"] = serial
        elif "_elevdeg_" in file_name.lower():
            entry |= _parse_sample_path(path, absolute_parts[directory])
        if pattern:
            entry |= names.apply_label_pattern(path, pattern)
        entries.append(entry)
    if settings.label_folder is None and not pattern:
        _infer_labels(entries, root_parts[-1])
    return entries


def _parse_sample_path(path: str, directory_parts: tuple[str, ...]) -> Entry:
    if not (info := names.parse_sample_stem(get_stem(path))):
        return names.parse_angles(path)
    if get_file_format(path) == "image":
        info["sample_rendering"] = "decibel" if "decibel" in directory_parts[-3:] else "qpm"
    return info


def _infer_labels(entries: list[Entry], root_name: str) -> None:
    """Merge per-serial directories of known vehicles, or else take labels from file names if directories give none."""
    path_labels = {entry.get("label") for entry in entries}
    if vehicles := {label: vehicle for label in path_labels if label and (vehicle := parse_vehicle(label))}:
        _merge_serials(entries, vehicles)
        return
    stems = [get_stem(entry["path"]) for entry in entries]
    # A directory name with a date identifies an acquisition or product, not a class.
    is_unlabelled = all(label is None or DATE.search(label) for label in path_labels)
    # SAMPLE-style names, which are those with an azimuth, always start with the class.
    may_name_vehicles = is_unlabelled or "" in path_labels or "azimuth" in entries[0]
    labels = names.infer_vehicle_labels(stems) if may_name_vehicles else None
    if not labels and is_unlabelled and not parse_vehicle(root_name):
        labels = names.infer_class_labels(stems)
    for entry, label in zip(entries, labels or (), strict=False):
        entry["label"] = label


def _merge_serials(entries: list[Entry], vehicles: dict[str, tuple[str, str]]) -> None:
    """Relabel MSTAR chips by class if a directory is a T72 variant (`A64`) or a test-only serial (`T72_812`)."""
    serial_labels = {label for label, (_, serial) in vehicles.items() if serial}
    training_labels = {entry.get("label") for entry in entries if entry.get("split", "train") == "train"}
    if any(label not in training_labels or label.lower() in T72_VARIANT_SERIALS.values() for label in serial_labels):
        for entry in entries:
            if entry.get("label") in vehicles and get_file_name(entry["path"])[:2].lower() == "hb":
                entry["label"] = vehicles[entry["label"]][0]


def _detect_file_name_splits(entries: list[Entry]) -> dict[str, str]:
    """Return splits by stem if no entry has a split yet and every stem names one, as `tug_train` and `test_004` do."""
    if len(entries) < 2 or remove_split_keyword(first_stem := get_stem(entries[0]["path"])) == first_stem:
        return {}
    splits = detect_splits(stems := {get_stem(entry["path"]) for entry in entries})
    return splits if stems == splits.keys() and not any("split" in entry for entry in entries) else {}


def _match_label_files(paths: list[str], siblings: list[str]) -> dict[str, str]:
    """Map each `.npy` image stack in `paths` to the `.npy` label array in the same directory, if any."""

    def get_key(path: str, keyword: re.Pattern[str]) -> tuple[str, str]:
        return get_directory(path), re.sub(r"[-_ .]", "", keyword.sub("", split_camel_case(get_stem(path))).lower())

    arrays = [path for path in siblings if path.endswith(".npy")]
    labels = {
        get_key(path, LABELS_KEYWORD): path
        for path in arrays
        if LABELS_KEYWORD.search(split_camel_case(get_stem(path)))
    }
    if len(arrays) == 2 and len(labels) == 1 and len(get_directories(arrays)) == 1:
        pairs = dict.fromkeys(set(arrays) & set(paths), next(iter(labels.values())))
    else:
        pairs = {
            path: labels.get(get_key(path, IMAGES_KEYWORD), path) for path in paths if labels and path.endswith(".npy")
        }
    return {path: label_path for path, label_path in pairs.items() if label_path != path}
