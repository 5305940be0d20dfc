"""Discovery and parsing of list files: manifests, headerless `path label` lines, and class names."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from saraug.errors import InputError
from saraug.formats.files import get_depth, get_directory, get_file_format, get_file_name, get_stem
from saraug.formats.layouts.manifest import parse_manifest, read_lines
from saraug.formats.layouts.splits import detect_splits, parse_split

LIST_SUFFIXES = (".csv", ".tsv", ".txt", ".lst", ".list")
LIST_STEM = re.compile(r"labels?|list|annotations?|metadata|ground_?truth", re.IGNORECASE)
CLASS_NAMES_FILE = re.compile(r"(classes|class_?names|labels|names|synsets?)\.txt|\w+\.names", re.IGNORECASE)
MAX_PROBED_FILES = 5
LINE_PATTERNS = (
    re.compile(r'"?(?P<path>.+\.\w{3,4})"?\s*[\s,;]\s*"?(?P<label>[^",;\t]+)"?'),
    re.compile(r'(?P<label>[^\s,;/\\]+)\s*[\s,;]\s*"?(?P<path>.+\.\w{3,4})"?'),
    re.compile(r'"?(?P<path>.+\.\w{3,4})"?'),
)
# Several numbers after a path are coordinates or scores, not a label.
NUMBER_SEQUENCE = re.compile(r"[\d.,\s-]+[\s,][\d.]+")


class PathResolver:
    """Resolves listed paths, which can have a different base directory, a different suffix or no suffix."""

    def __init__(self, files: list[str]) -> None:
        self._files = set(files)
        self._paths_by_name: dict[str, list[str]] = {}
        for path in filter(get_file_format, files):
            for name in {get_file_name(path), get_stem(path)}:
                self._paths_by_name.setdefault(name, []).append(path)

    def resolve_path(self, listed_path: str, list_file: str, split: str | None = None) -> str | None:
        """Return the file that `listed_path` in `list_file` refers to, or None unless exactly one matches.

        If several files match, only those in a directory of `split` are considered.
        """
        listed_path = listed_path.replace("\\", "/")
        for path in (f"{get_directory(list_file)}/{listed_path}".lstrip("/"), listed_path):
            if path in self._files:
                return path
        *directories, name = listed_path.split("/")
        candidates = self._paths_by_name.get(name) or self._paths_by_name.get(
            get_stem(name) if get_file_format(name) else ""
        )
        # One directory path must be a suffix of the other: `tank/1.png` never matches `truck/1.png`.
        matches = [
            path
            for path in candidates or ()
            if all(map(str.__eq__, path.split("/")[-2::-1], directories[::-1], strict=False))
        ]
        if len(matches) > 1:
            matches = [path for path in matches if split and split in map(parse_split, path.split("/"))]
        return matches[0] if len(matches) == 1 else None


def read_rows(path: Path) -> list[dict[str, Any]]:
    """Return the rows of a manifest or headerless list, or an empty list if `path` is neither."""
    lines = read_lines(path)
    rows = parse_manifest(path, lines)
    return _parse_headerless_list(path, lines) if rows is None else rows


def _parse_headerless_list(path: Path, lines: list[str]) -> list[dict[str, Any]]:
    numbered = [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip() and line[0] != "#"]
    pattern = next((pattern for pattern in LINE_PATTERNS if numbered and _parse_line(pattern, numbered[0][1])), None)
    if not pattern:
        return []
    rows = []
    for line_number, line in numbered:
        if not (row := _parse_line(pattern, line)):
            raise InputError(
                f"{path}, line {line_number} does not match the first line's format, a path and a label. Correct it."
            )
        rows.append(row)
    return rows


def _parse_line(pattern: re.Pattern[str], line: str) -> dict[str, Any] | None:
    fields = match.groupdict() if (match := pattern.fullmatch(line)) else {}
    if not fields or not get_file_format(fields["path"]) or NUMBER_SEQUENCE.fullmatch(fields.get("label", "")):
        return None
    return {key: value.strip().replace("\\", "/").removeprefix("./") for key, value in fields.items()}


def find_lists_by_name(files: list[str], chip_paths: list[str], max_depth: int = 2) -> dict[str, str | None]:
    """Map each of `files` that is named like a list to the split in its name, if any. Skips chips' sidecar files."""
    stems = {
        path: get_stem(path) for path in files if path.lower().endswith(LIST_SUFFIXES) and get_depth(path) <= max_depth
    }
    chip_stems = set(map(get_stem, chip_paths)) if stems else ()
    stems = {path: stem for path, stem in stems.items() if stem not in chip_stems}
    splits = detect_splits(stems.values())
    # `trainval` repeats `train` and `val`.
    if any(stem.lower() in ("train", "training") for stem in splits):
        splits = {stem: split for stem, split in splits.items() if "trainval" not in stem.lower()}
    return {
        path: splits.get(stem)
        for path, stem in stems.items()
        if (stem in splits if splits else LIST_STEM.fullmatch(stem))
    }


def find_lists_by_content(root: Path, files: list[str]) -> dict[str, str | None]:
    """Return `{path: None}` if exactly one of `files` lists labels. Prediction files (`confidence`) do not count."""
    candidates = [path for path in files if path.lower().endswith(LIST_SUFFIXES)]
    label_lists = []
    for path in candidates if len(candidates) <= MAX_PROBED_FILES else ():
        with suppress(InputError):
            rows = read_rows(root / path)
            if rows and "label" in rows[0] and "confidence" not in read_lines(root / path)[0]:
                label_lists.append(path)
    return dict.fromkeys(label_lists if len(label_lists) == 1 else ())


def read_class_names(root: Path, files: list[str]) -> tuple[str | None, dict[str, str]]:
    """Return the shallowest class name file and its names by index. Lines are `name`, `index name` or `name index`."""
    for path in sorted(files, key=get_depth):
        if path.endswith((".txt", ".names")) and CLASS_NAMES_FILE.fullmatch(get_file_name(path)):
            lines = [line.strip() for line in read_lines(root / path) if line.strip()]
            if not lines or any(pattern.fullmatch(lines[0]) for pattern in LINE_PATTERNS):
                continue
            for regex in (r"(?P<index>\d+)[\s,:]+(?P<name>.+)", r"(?P<name>.+?)[\s,:]+(?P<index>\d+)"):
                names = {match["index"]: match["name"] for line in lines if (match := re.fullmatch(regex, line))}
                if len(names) == len(lines) and {"0", "1"} & set(names):
                    return path, names
            return path, {str(index): line for index, line in enumerate(lines)}
    return None, {}
