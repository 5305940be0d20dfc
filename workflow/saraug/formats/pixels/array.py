"""Decoder for array files, including SAMPLE's `.mat` files: one chip or a stack, with or without labels."""

import math
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from saraug.errors import InputError, format_list, wrap_read_errors
from saraug.formats.ambiguity import AmbiguousInputError
from saraug.formats.layouts.splits import detect_splits, remove_split_keyword, split_camel_case
from saraug.formats.pixels.containers import Container, open_container
from saraug.formats.pixels.interpretation import combine_parts, select_band, transpose_to_nhwb
from saraug.formats.pixels.sample import UNREGISTERED_VARIABLE, build_unregistered_error, parse_mat_metadata
from saraug.formats.record import Record
from saraug.settings.data import Reader

# Conventional variable names, in order of priority.
IMAGE_KEYS = ("complex_img", "image", "images", "img", "imgs", "x", "data", "chip", "chips")
MAGNITUDE_KEYS = ("magnitude", "mag", "amplitude", "amp", "abs", *IMAGE_KEYS)
PHASE_KEYS = ("phase", "pha", "ph", "phs", "angle", "phi")
REAL_KEYS, IMAGINARY_KEYS = ("real", "re", "i"), ("imag", "imaginary", "im", "q")
PART_KEYS = {"magnitude_phase": (MAGNITUDE_KEYS, PHASE_KEYS), "real_imaginary": (REAL_KEYS, IMAGINARY_KEYS)}
CLASS_NAME_KEYS = ("class_names", "classes", "label_names", "names", "categories")
COLUMN_KEYS = {
    "label": ("labels", "label", "y", "targets", "target", "class", "lbl", "classes"),
    "azimuth": ("azimuth", "azimuths", "az", "aspect"),
    "depression": ("depression", "depressions"),
    "serial": ("serial", "serials"),
    "group": ("group", "groups"),
}
# Variable names by key. A key is the name in lower case, without its split or struct prefix: `x` for `XTrain`.
VariableNames = dict[str, str]


def load_records(path: Path, settings: Reader, labels_file: Path | None = None) -> Iterator[Record]:
    """Yield the chips in `path`. `labels_file` is the label array of a `.npy` stack."""
    if path.suffix.lower() == ".npy":
        with wrap_read_errors(
            labels_file, "a NumPy array of labels", "Save them as numbers or strings, not as objects."
        ):
            columns = {"label": _decode_labels(np.load(labels_file), None)} if labels_file else {}
        with wrap_read_errors(path, "a NumPy array"):
            array = np.load(path, mmap_mode="r")
        yield from _iter_records(path, [array], None, columns, settings)
        return
    description = "a MATLAB file" if path.suffix.lower() == ".mat" else "a file of arrays"
    with wrap_read_errors(path, description), open_container(path) as container:
        indices = count()
        for split, names in _group_by_split(container.shapes, settings).items():
            for record in _read_split(container, names, settings):
                if split:
                    record.info["split"], record.index = split, next(indices)
                yield record


def _group_by_split(shapes: dict[str, tuple[int, ...]], settings: Reader) -> dict[str, VariableNames]:
    """Group variables such as `x_train`, `y_train` and `x_test` by split. Without splits, the only group is ""."""
    keys = {
        name: split_camel_case(remove_split_keyword(name)).lower().rpartition(".")[2] or "images" for name in shapes
    }
    splits = detect_splits(shapes)
    shared = {keys[name]: name for name in shapes if name not in splits}
    # `np.savez(file, images, labels)` names its positional arguments `arr_0` and `arr_1`.
    if set(shared) == {"arr_0", "arr_1"} and len(shapes["arr_0"]) > 2 >= len(shapes["arr_1"]):
        shared = {"images": "arr_0", "labels": "arr_1"}
    groups: dict[str, VariableNames] = {}
    for name, split in splits.items():
        groups.setdefault(split, dict(shared))[keys[name]] = name
    if settings.variable:
        # `variable: x_test` selects the labels `y_test`.
        return {"": groups.get(splits.get(_get_requested_names(settings)[0], ""), shared)}
    return groups or {"": shared}


def _get_requested_names(settings: Reader) -> list[str]:
    return [settings.variable] if isinstance(settings.variable, str) else list(settings.variable or ())


def _read_split(container: Container, names: VariableNames, settings: Reader) -> Iterator[Record]:
    path = container.path
    pixel_names, parts = _select_pixel_variables(container, names, settings)
    if "xrange_pixel_spacing" in names and pixel_names[0].startswith("complex_img"):
        # SAMPLE stores the transposed chip, with its metadata in scalar variables.
        scalar_names = [name for name, shape in container.shapes.items() if math.prod(shape) <= 1]
        values = container.read_checked([*pixel_names, *scalar_names])
        pixels = transpose_to_nhwb(path, values[pixel_names[0]], settings)[0, :, :, 0]
        yield Record(pixels.T, info=parse_mat_metadata(path.stem, values), oriented=True)
        return
    values = container.read_checked(pixel_names)
    # A MATLAB cell array has one chip per cell.
    arrays = [
        np.stack(list(values[name].flat)) if values[name].dtype == object else values[name] for name in pixel_names
    ]
    columns = _read_columns(container, names, pixel_names, is_stack=np.squeeze(arrays[0]).ndim > 2)
    yield from _iter_records(path, arrays, parts, columns, settings)


def _read_columns(
    container: Container, names: VariableNames, pixel_names: list[str], is_stack: bool
) -> dict[str, list[Any]]:
    """Read the per-chip variables of `COLUMN_KEYS`. A single chip has none."""
    variables = {column: next(filter(None, map(names.get, keys)), "") for column, keys in COLUMN_KEYS.items()}
    variables = {column: name for column, name in variables.items() if name and name not in pixel_names}
    # A label vector implies a stack even if the pixels are 2-D. `y` is exempt, since it can be a coordinate axis.
    label_shape = container.shapes.get(label_name := variables.get("label", ""), ())
    has_label_vector = label_name.lower() != "y" and math.prod(label_shape) == max(label_shape, default=0) > 1
    columns: dict[str, list[Any]] = {}
    for column, name in variables.items() if is_stack or has_label_vector else ():
        array = container.read_checked([name])[name]
        if column == "label":
            classes = next((names[key] for key in CLASS_NAME_KEYS if names.get(key, name) != name), None)
            columns[column] = _decode_labels(array, container.read([classes])[classes] if classes else None)
        elif column in ("serial", "group"):
            columns[column] = _decode_strings(array)
        else:
            columns[column] = array.astype(float).ravel().tolist()
    return columns


def _select_pixel_variables(
    container: Container, names: VariableNames, settings: Reader
) -> tuple[list[str], str | None]:
    """Return the name of the pixel variable, or the names of two components, with the `parts` that combines them."""
    shapes = container.shapes
    if settings.unregistered:
        if UNREGISTERED_VARIABLE not in shapes:
            raise build_unregistered_error(container.path)
        return [UNREGISTERED_VARIABLE], None
    matrices = {key: name for key, name in names.items() if sum(size > 1 for size in shapes[name]) > 1}
    matrices = matrices or {key: name for key, name in names.items() if key in IMAGE_KEYS}
    if settings.variable:
        requested = _get_requested_names(settings)
        if set(requested) <= set(shapes) and (len(requested) == 1 or settings.parts):
            return requested, settings.parts
    elif "complex_img" in matrices:
        return [matrices["complex_img"]], None
    else:
        for parts, key_sets in PART_KEYS.items():
            pair = [_find_variable(matrices, keys) for keys in key_sets]
            if all(pair) and shapes[pair[0]] == shapes[pair[1]]:
                return pair, settings.parts or parts
        candidates = {key: name for key, name in matrices.items() if key not in COLUMN_KEYS["label"]}
        if not _find_variable(candidates, PHASE_KEYS + IMAGINARY_KEYS[:2]):
            conventional = [candidates[key] for key in (*IMAGE_KEYS, *MAGNITUDE_KEYS) if key in candidates]
            if conventional or len(candidates) == 1:
                return conventional[:1] or [*candidates.values()], None
    raise AmbiguousInputError(
        f"{container.path} contains the arrays [{format_list(matrices.values(), 12)}]. "
        "Set `variable` to the one with the chips, or to a list of two with `parts`.",
        variable=max(matrices.values(), key=lambda name: math.prod(shapes[name]), default=None),
    )


def _find_variable(names: VariableNames, keywords: tuple[str, ...]) -> str:
    """Return the variable whose key is one of `keywords`, or else contains one as a word (`img_phase`), or else ""."""
    exact_matches = (names[keyword] for keyword in keywords if keyword in names)
    word_matches = (
        name
        for keyword in keywords
        for key, name in names.items()
        if keyword not in IMAGE_KEYS and keyword in key.split("_")
    )
    return next(exact_matches, "") or next(word_matches, "")


def _decode_strings(array: np.ndarray) -> list[str]:
    def decode_value(value: Any) -> str:
        if isinstance(value, float) and value.is_integer():
            return str(int(value))
        return (value.decode() if isinstance(value, bytes) else str(value)).strip()

    return [decode_value(value) for value in array.ravel().tolist()]


def _decode_labels(array: np.ndarray, classes: np.ndarray | None) -> list[str]:
    """Convert strings, indices into `classes`, or one-hot rows or columns to labels."""
    array = np.squeeze(array)
    if array.ndim == 2 and array.dtype.kind in "uifb":
        axis = next((axis for axis in (1, 0) if (array.sum(axis) == 1).all()), None)
        if axis is None:
            raise ValueError(f"labels of shape {array.shape} are neither a vector nor one-hot")
        array = array.argmax(axis)
    if classes is not None and array.dtype.kind in "uif":
        class_names = _decode_strings(classes)
        # MATLAB indices start at 1.
        is_one_based = array.size > 0 and array.min() >= 1 and array.max() == len(class_names)
        return [class_names[int(index) - is_one_based] for index in array.ravel()]
    return _decode_strings(array)


def _iter_records(
    path: Path, arrays: list[np.ndarray], parts: str | None, columns: dict[str, list[Any]], settings: Reader
) -> Iterator[Record]:
    """Yield a record per chip. `arrays` is one stack, or two components that `parts` combines."""
    label_count = len(columns["label"]) if len(columns.get("label", ())) > 1 else None
    stacks = [transpose_to_nhwb(path, array, settings, label_count=label_count) for array in arrays]
    chip_count = len(stacks[0])
    if label_count not in (None, chip_count):
        raise InputError(
            f"{path} contains {chip_count} chips and {label_count} labels. Provide one per chip, or correct `axes`."
        )
    # A column with a single value applies to every chip.
    columns = {name: values for name, values in columns.items() if len(values) in (1, chip_count) and chip_count > 1}
    for index in range(chip_count):
        pixels, *second_part = (np.asarray(select_band(path, stack[index], settings)) for stack in stacks)
        if second_part and parts and pixels.dtype.kind != "c":
            pixels = combine_parts(path, pixels, second_part[0], parts)
        info = {name: values[index % len(values)] for name, values in columns.items()}
        scale = "display" if pixels.dtype == np.uint8 else "linear"
        yield Record(np.array(pixels), scale, info, index=index if chip_count > 1 else None)
