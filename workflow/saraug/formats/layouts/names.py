"""Metadata parsed from file names."""

import re
from itertools import takewhile
from typing import Any

from saraug.errors import InputError
from saraug.formats.files import get_stem
from saraug.formats.layouts.splits import parse_split, remove_split_keyword
from saraug.formats.vehicles import CANONICAL_CLASSES, MSTAR_NAME, get_class_key

SAMPLE_STEM = re.compile(r"(.+)_(real|synth)_A_elevDeg_(\d+)_azCenter_(\d+)_(\d+)_serial_(\w+)", re.IGNORECASE)
SAMPLE_ANGLES = re.compile(r"elevDeg_(\d+)_azCenter_(\d+\.\d+)")
# Group 1 is the class, as in `bulk_carrier_012`, `tug7`, `cargo_x14_y92`, `cargo-a` and `012_bulk_carrier`.
CLASS_PATTERNS = (
    re.compile(r"(.*?)(?:[-_ .(]+\d+\)?)+"),
    re.compile(r"(.*?\D)\d+"),
    re.compile(r"([^_]+)_.*"),
    re.compile(r"([^-_ .]+)[-_ .].*"),
    re.compile(r"\d+[-_ .]+(.+)"),
)
NON_CLASS_TOKEN = re.compile(
    r"[\W\d_]*|[hv]{2}|(flip|rot|aug)\w*|(copy|mask|im(g|age)s?|chips?|hb|scene|tile|frame|day|pass|p)[\d_]*",
    re.IGNORECASE,
)
MAX_CLASSES = 100


def parse_sample_stem(stem: str) -> dict[str, Any] | None:
    """Return the metadata in the stem of a SAMPLE file name, or None if `stem` has another format."""
    if not (match := SAMPLE_STEM.fullmatch(stem.lower())):
        return None
    label, domain, depression, degrees, hundredths, serial = match.groups()
    return {
        "label": label,
        "serial": serial,
        "depression": float(depression),
        "azimuth": float(f"{degrees}.{hundredths}"),
        "domain": "measured" if domain == "real" else "synthetic",
        "pair": match[0].replace(f"_{domain}_", "_"),
        "source": match[0],
    }


def parse_angles(path: str) -> dict[str, float]:
    """Return the depression and azimuth in degrees that a SAMPLE-style `path` names, or an empty mapping."""
    match = SAMPLE_ANGLES.search(path)
    return {"depression": float(match[1]), "azimuth": float(match[2])} if match else {}


def apply_label_pattern(path: str, pattern: re.Pattern[str]) -> dict[str, Any]:
    """Return the metadata that `pattern` matches in the stem of `path`. The class is group `label`, or else group 1."""
    if not (match := pattern.search(get_stem(path))) or not (label := match[pattern.groupindex.get("label", 1)]):
        raise InputError(f"The name of {path} does not match `label_pattern`. Change it, or set `without_files`.")
    groups = {key: value for key, value in match.groupdict().items() if value}
    try:
        angles = {key: float(groups[key]) for key in ("azimuth", "depression") if key in groups}
    except ValueError as error:
        raise InputError(f"`label_pattern` matches a non-numeric angle in {path} ({error}). Change it.") from None
    identifiers = {key: groups[key] for key in ("serial", "group") if key in groups}
    return identifiers | angles | {"label": _normalize_label(label)}


def infer_vehicle_labels(stems: list[str]) -> list[str] | None:
    """Return a label per stem if each has a known vehicle as a token and there are at least two classes."""
    labels = []
    for stem in stems:
        if not (alias := next(filter(CANONICAL_CLASSES.get, re.split(r"[-_ .]", stem.lower())), None)):
            return None
        labels.append(CANONICAL_CLASSES[alias])
    return labels if len(set(labels)) > 1 else None


def infer_class_labels(stems: list[str]) -> list[str] | None:
    """Return a label per stem from the first of `CLASS_PATTERNS` that matches all and gives plausible classes."""
    if MSTAR_NAME.match(stems[0]):
        return None
    for pattern in CLASS_PATTERNS:
        tokens = [match[1] for match in takewhile(bool, map(pattern.fullmatch, stems)) if match]
        if len(tokens) == len(stems):
            labels = _strip_common_words({token: remove_split_keyword(token) for token in set(tokens)})
            classes = set(labels.values())
            is_plausible = not any(NON_CLASS_TOKEN.fullmatch(name) or parse_split(name) for name in classes)
            if is_plausible and 2 <= len(classes) <= min(MAX_CLASSES, len(stems) / 2):
                return [labels[token] for token in tokens]
    return None


def _strip_common_words(labels: dict[str, str]) -> dict[str, str]:
    """Strip the leading and trailing words that all values share: `img_cargo_HH`, `img_tug_HH` give `cargo`, `tug`."""
    split_labels = {key: label.split("_") for key, label in labels.items()}
    for index, remainder in ((0, slice(1, None)), (-1, slice(-1))):
        while min(map(len, split_labels.values())) > 1 and len({words[index] for words in split_labels.values()}) == 1:
            split_labels = {key: words[remainder] for key, words in split_labels.items()}
    return {key: _normalize_label("_".join(words)) for key, words in split_labels.items()}


def _normalize_label(label: str) -> str:
    return get_class_key(label) if get_class_key(label) in CANONICAL_CLASSES else label
