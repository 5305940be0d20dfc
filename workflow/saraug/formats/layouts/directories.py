"""Metadata parsed from directory names: class, split, serial, depression and domain."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from saraug.formats.files import get_depth, get_directories, get_directory, get_file_name, get_stem
from saraug.formats.layouts.splits import detect_splits, parse_split
from saraug.formats.vehicles import T72_VARIANT_SERIALS, get_class_key, parse_vehicle

DEPRESSION_DIRECTORY = re.compile(r"(\d+)[-_ ]?DEG(?:REES?)?", re.IGNORECASE)
SERIAL_DIRECTORY = re.compile(r"SN[-_ ](\w+)", re.IGNORECASE)
DOMAINS = {"real": "measured", "measured": "measured", "synth": "synthetic", "synthetic": "synthetic"}
SAMPLE_DIRECTORIES = {"mat_files", "png_images", "qpm", "decibel", "real", "synth"}
# Names that describe the storage format of chips, not their class.
STORAGE_DIRECTORY = re.compile(
    r"(jpeg|png_)?images?|imgs?|chips?|patch(es|_\w+)?|data|raw|jpe?g|png|tiff?|mat(_files)?|qpm|decibel", re.I
)
# Names of directories that contain masks, annotations or documentation instead of chips.
AUXILIARY_DIRECTORY = re.compile(
    r"(.*[-_])?(masks?|labels?|annotations?)|gt|ground_?truth|segmentation\w*|imagesets|lists?|splits?|docs?|figures?",
    re.IGNORECASE,
)
MASK_SUFFIX = re.compile(r"[-_.]mask\.\w+$", re.IGNORECASE)
# For each directory, the path components that can be its class.
Candidates = dict[str, list[str]]


def parse_directory_metadata(
    root_parts: tuple[str, ...], directories: Iterable[str], label_level: int | None
) -> dict[str, dict[str, Any]]:
    """Return the metadata of each of `directories`, which are relative to the absolute path `root_parts`.

    `label_level` is the `label_folder` setting. `label` is absent if no path component can be the class, and "" if
    several can.
    """
    components = {directory: directory.split("/") if directory else [] for directory in directories}
    splits = _detect_split_directories(list(components.values()))
    candidates = {directory: [name for name in names if name not in splits] for directory, names in components.items()}
    metadata = {directory: _parse_components(root_parts, names, splits) for directory, names in components.items()}
    for directory, names in (_narrow_candidates(candidates) if label_level is None else candidates).items():
        info = metadata[directory]
        if label_level is not None:
            names = [name for name in names if name not in SAMPLE_DIRECTORIES] or names or [root_parts[-1]]
            info["label"] = names[label_level] if -len(names) <= label_level < len(names) else ""
        elif len(names) == 2 and (vehicle := parse_vehicle("_".join(names))):
            info |= {"label": names[0], "serial": vehicle[1]}
        elif names:
            info["label"] = names[0] if len(names) == 1 else ""
        if (vehicle := parse_vehicle(info.get("label", ""))) and vehicle[1]:
            info.setdefault("serial", vehicle[1])
    return metadata


def parse_cd_directory(parts: tuple[str, ...]) -> dict[str, Any]:
    """Return the label and serial in an MSTAR CD path: `17_DEG/…/<class>[/SN_<serial>]` or `17_DEG/…/<T72 variant>`."""
    if not any(map(DEPRESSION_DIRECTORY.fullmatch, parts[-4:-1])):
        return {}
    parent, name = parts[-2:]
    if serial := SERIAL_DIRECTORY.fullmatch(name):
        has_class = not DEPRESSION_DIRECTORY.fullmatch(parent)
        return {"label": get_class_key(parent), "serial": serial[1].lower()} if has_class else {}
    if name.lower() in T72_VARIANT_SERIALS.values():
        return {"label": "t72", "serial": name.lower()}
    return {} if parse_split(name) or STORAGE_DIRECTORY.fullmatch(name) else {"label": get_class_key(name)}


def _detect_split_directories(paths: list[list[str]]) -> dict[str, str]:
    splits = detect_splits(name for names in paths for name in names)
    # A leaf directory `train` with siblings such as `car` and `truck` is a class.
    are_leaves = all(name not in splits for names in paths for name in names[:-1])
    has_unsplit_path = any(names and not splits.keys() & names for names in paths)
    return {} if are_leaves and has_unsplit_path and set(map(parse_split, splits)) <= {"train", None} else splits


def _parse_components(root_parts: tuple[str, ...], names: list[str], splits: dict[str, str]) -> dict[str, Any]:
    info: dict[str, Any] = {}
    for name in (*root_parts, *names)[-4:]:
        if depression := DEPRESSION_DIRECTORY.fullmatch(name):
            info["depression"] = float(depression[1])
    for name in reversed(names):
        if name in splits:
            info["split"] = splits[name]
        elif serial := SERIAL_DIRECTORY.fullmatch(name):
            info["serial"] = serial[1].lower()
        elif name.lower() in DOMAINS:
            info["domain"] = DOMAINS[name.lower()]
    return info


def _narrow_candidates(candidates: Candidates) -> Candidates:
    """Drop the components that name a storage format, depression, serial, common prefix or domain."""
    narrowed = {
        directory: [name for name in names if not STORAGE_DIRECTORY.fullmatch(name)]
        for directory, names in candidates.items()
    }
    # A storage name with a sibling class is a class too, as `chips` is next to `clutter`.
    class_parents = {
        tuple(names[:-1]) for directory, names in candidates.items() if names and narrowed[directory][-1:] == names[-1:]
    }
    for directory, names in candidates.items():
        if not narrowed[directory] and tuple(names[:-1]) in class_parents:
            narrowed[directory] = names[-1:]
    narrowed = _drop_matches(_drop_matches(narrowed, DEPRESSION_DIRECTORY.fullmatch), SERIAL_DIRECTORY.fullmatch)
    # Strip the leading components that all paths share.
    while all(len(names) > 1 for names in narrowed.values() if names):
        if len(prefixes := {names[0] for names in narrowed.values() if names}) != 1 or parse_vehicle(prefixes.pop()):
            break
        narrowed = {directory: names[1:] for directory, names in narrowed.items()}
    return _drop_matches(narrowed, lambda name: name.lower() in DOMAINS)


def _drop_matches(candidates: Candidates, predicate: Callable[[str], object]) -> Candidates:
    """Drop the names that satisfy `predicate`, unless none would remain: `real` and `synth` can be classes."""
    return {path: [name for name in names if not predicate(name)] or names for path, names in candidates.items()}


def guess_label_level(paths: Iterable[str]) -> int:
    """Return the most likely `label_folder`: a level of vehicle names, or else of words instead of dates or codes."""
    components = [directory.split("/") for directory in get_directories(paths)]
    ignored = _detect_split_directories(components).keys() | SAMPLE_DIRECTORIES
    components = [[name for name in names if name not in ignored] or [""] for names in components]

    def score_level(level: int) -> tuple[bool, float, float]:
        names = {parts[level] for parts in components}
        vehicle_count = sum(bool(parse_vehicle(name)) for name in names)
        word_count = sum(
            bool(re.fullmatch(r"\D{3,}", name)) and not STORAGE_DIRECTORY.fullmatch(name) for name in names
        )
        return len(names) > 1, vehicle_count / len(names), word_count / len(names)

    return max([*range(min(map(len, components))), -1], key=score_level)


def find_duplicate_renderings(paths: list[str]) -> list[str]:
    """If sibling storage directories (`Patch`, `Patch_Cal`) share a file stem, return all their names but the first."""
    storage = {
        directory for directory in get_directories(paths) if STORAGE_DIRECTORY.fullmatch(get_file_name(directory))
    }
    first_directories: dict[tuple[str, str], str] = {}
    for path in paths if len(storage) > 1 else ():
        parent = get_directory(directory := get_directory(path))
        if directory in storage and first_directories.setdefault((parent, get_stem(path)), directory) != directory:
            return sorted(get_file_name(sibling) for sibling in storage if get_directory(sibling) == parent)[1:]
    return []


def drop_auxiliary_files(paths: list[str]) -> list[str]:
    """Drop files in auxiliary directories, unless all are, and each `x_mask.png` that has a chip `x`."""
    directories = get_directories(paths)
    if auxiliary := {path for path in directories if any(map(AUXILIARY_DIRECTORY.fullmatch, path.split("/")))}:
        paths = [path for path in paths if get_directory(path) not in auxiliary] or paths
    mask_bases = {path: MASK_SUFFIX.sub("", path) for path in paths if "mask" in path[-10:].lower()}
    chip_bases = {path.rpartition(".")[0] for path in paths} if mask_bases else ()
    return [path for path in paths if mask_bases.get(path) not in chip_bases] if mask_bases else paths


def find_empty_classes(directories: list[str], chip_directories: set[str]) -> list[str]:
    """Return the `directories` that are siblings of a class directory and contain no chips at any depth."""
    non_empty = {
        "/".join(path.split("/")[:depth]) for path in chip_directories for depth in range(1, get_depth(path) + 2)
    }
    class_parents = get_directories(
        path for path in chip_directories if path and not STORAGE_DIRECTORY.fullmatch(get_file_name(path))
    )
    return [
        directory
        for directory in directories
        if directory not in non_empty
        and get_directory(directory) in class_parents
        and not DEPRESSION_DIRECTORY.search(directory)
        and not AUXILIARY_DIRECTORY.fullmatch(get_file_name(directory))
    ]
