"""Directory traversal and format detection by file name. Paths are POSIX strings, which are faster than `Path`."""

import os
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path

from saraug.errors import InputError

SUFFIXES_BY_FORMAT = {
    "image": ("jpg", "jpeg", "png", "tif", "tiff", "bmp"),
    "array": ("npy", "npz", "mat", "h5", "hdf5"),
    "sicd": ("nitf", "ntf", "sicd"),
}
FORMAT_BY_SUFFIX = {suffix: name for name, suffixes in SUFFIXES_BY_FORMAT.items() for suffix in suffixes}
# A directory that contains any of these paths is a saraug results directory.
RESULTS_MARKERS = (".saraug-results", "store/fingerprints", "store/ingested")


def get_file_name(path: str) -> str:
    """Return the last component of the POSIX `path`."""
    return path.rpartition("/")[2]


def get_directory(path: str) -> str:
    """Return the parent of the POSIX `path`, or "" at the top level."""
    return path.rpartition("/")[0]


def get_directories(paths: Iterable[str]) -> set[str]:
    """Return the distinct parents of the POSIX `paths`."""
    return {path.rpartition("/")[0] for path in paths}


def get_stem(path: str) -> str:
    """Return the file name of the POSIX `path` without its last suffix."""
    name = path.rpartition("/")[2]
    return name.rpartition(".")[0] or name


def get_depth(path: str) -> int:
    """Return the number of directories in the relative POSIX `path`."""
    return path.count("/")


def make_absolute(path: Path) -> Path:
    """Normalize `path` without resolving symbolic links, since a link's name can be a class label."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def get_file_format(path: str) -> str | None:
    """Return the `Reader.format` value that the file name implies, or None if it is not a chip format."""
    _, dot, suffix = path.rpartition(".")
    if dot and "/" not in suffix:
        return _get_suffix_format(suffix)
    name = get_file_name(path).lower()
    return "scenes" if name.startswith("hb") and name[2:].isdigit() else None


@lru_cache(1024)
def _get_suffix_format(suffix: str) -> str | None:
    return "phoenix" if len(suffix) in (3, 4) and suffix.isdigit() else FORMAT_BY_SUFFIX.get(suffix.lower())


def is_tiff(path: str) -> bool:
    """Check whether `path` has a TIFF suffix."""
    return path.lower().endswith((".tif", ".tiff"))


def is_single_image_format(path: str) -> bool:
    """Return whether the format of `path` cannot store a stack of images."""
    return get_file_format(path) in ("image", "phoenix") and not is_tiff(path)


def walk_directory(root: Path) -> tuple[list[str], list[str]]:
    """Return the sorted file paths and the directory paths under `root`, relative to it.

    Follows symbolic links and visits each real directory once. Skips hidden entries and results directories.
    """
    files: list[str] = []
    directories: list[str] = []
    visited = set()

    def raise_input_error(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}. Correct its path or permissions.")

    for directory, subdirectories, file_names in os.walk(root, onerror=raise_input_error, followlinks=True):
        if (real_path := os.path.realpath(directory)) in visited:
            subdirectories.clear()
            continue
        visited.add(real_path)
        prefix = "".join(f"{part}/" for part in Path(directory).relative_to(root).parts)
        visible = [name for name in subdirectories if not name.startswith((".", "__MACOSX", "__pycache__"))]
        subdirectories[:] = sorted(name for name in visible if not _is_results_directory(f"{directory}/{name}"))
        if prefix and len(subdirectories) < len(visible):
            directories.remove(prefix[:-1])  # `results`, the parent of `results/demo`, is not an empty class
        directories += [prefix + name for name in subdirectories]
        files += [prefix + name for name in file_names if name[0] != "."]
    return sorted(files), directories


def _is_results_directory(directory: str) -> bool:
    return any(os.path.lexists(f"{directory}/{marker}") for marker in RESULTS_MARKERS)


def list_masks(root: Path) -> list[str]:
    """Return the relative paths of the CSV and PNG files under `root`."""
    return [path for path in walk_directory(root)[0] if path.lower().endswith((".csv", ".png"))]


def group_by[Item, Key](items: Iterable[Item], get_key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """Return lists of `items` by `get_key(item)`, in order of first appearance."""
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(get_key(item), []).append(item)
    return groups


def match_sidecars(images: list[str], files: list[str], suffix: str) -> dict[str, str]:
    """Map each image to the file with its stem and `suffix`, if any: `images/val/1.png` to `labels/val/1.txt`."""
    sidecars_by_stem = group_by((path for path in files if path.lower().endswith(suffix)), get_stem)
    return {
        image: sidecar
        for stem, stem_images in group_by(images if sidecars_by_stem else (), get_stem).items()
        if stem in sidecars_by_stem
        for image in stem_images
        for sidecar in [_find_nearest(image, sidecars_by_stem[stem])]
        if get_directory(_find_nearest(sidecar, stem_images)) == get_directory(image)
    }


def _find_nearest(path: str, candidates: list[str]) -> str:
    """Return the candidate whose set of directory names differs least from that of `path`."""
    if len(candidates) == 1:
        return candidates[0]
    names = _split_directory(get_directory(path))
    return min(candidates, key=lambda candidate: len(names ^ _split_directory(get_directory(candidate))))


@lru_cache(1024)
def _split_directory(directory: str) -> frozenset[str]:
    return frozenset(directory.lower().split("/"))
