"""Chip sets from in-memory arrays and tensors."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from saraug.chips.model import make_chips
from saraug.errors import InputError, suggest_name, wrap_read_errors

# Attribute set when the scale of real-valued pixels was inferred: "bytes" for 8-bit levels, otherwise "floats".
SCALE_INFERRED_FROM = "scale_guessed_from"
SCALES = ("linear", "display", "qpm", "decibel")
DEFAULT_COLUMNS: dict[str, Any] = {"azimuth": np.nan, "depression": np.nan, "serial": ""}
OPTIONAL_COLUMNS = DEFAULT_COLUMNS | {"group": ""}
# Float pixels whose maximum is below this are inferred to be magnitudes, not grey levels.
MIN_DISPLAY_PEAK = 0.25


def as_chips(images: Any, labels: Any = None, scale: str | None = None, **columns: Any) -> xr.Dataset:
    """Build a chip set from H×W, N×H×W or N×1×H×W `images`, illuminated from the bottom edge.

    `columns` accepts `azimuth`, `depression`, `serial` and `group`.
    """
    pixels, scale, inferred_from = _normalize_pixels(_stack_images(images), scale)
    chip_count, shape = len(pixels), pixels.shape[1:]
    digests = [hashlib.sha256(image.data).hexdigest()[:16] for image in pixels]
    names, integer_labels = _convert_labels(labels, chip_count)
    table = pd.DataFrame({"label": names, **DEFAULT_COLUMNS, "file": [f"chip {index}" for index in range(chip_count)]})
    table = table.assign(digest=digests, source=[f"array#{digest}" for digest in digests], extent_px=float(min(shape)))
    for name, values in columns.items():
        if name not in OPTIONAL_COLUMNS:
            raise InputError(f"`as_chips` has no keyword '{name}'. {suggest_name(name, [*OPTIONAL_COLUMNS, 'scale'])}")
        with wrap_read_errors(f"`{name}`", f"one value for each of the {chip_count} chips", "Correct it."):
            column = np.asarray(_to_numpy(values), type(OPTIONAL_COLUMNS[name]))
            table[name] = np.broadcast_to(column, chip_count).tolist()
    reader_settings = {} if inferred_from or np.iscomplexobj(pixels) else {"scale": scale}
    attrs: dict[str, Any] = {"scale": scale, "reader": reader_settings, "read_shape": list(shape), "read_scale": scale}
    attrs |= ({SCALE_INFERRED_FROM: inferred_from} if inferred_from else {}) | (
        {"integer_labels": True} if integer_labels else {}
    )
    return make_chips(pixels, table, attrs)


def as_chip_set(chips: xr.Dataset) -> xr.Dataset:
    """Validate `chips`, and restore the `chip` dimension that `chips.isel(chip=0)` drops."""
    if not isinstance(chips, xr.Dataset) or "image" not in chips or not chips.image.size:
        raise InputError("`chips` must be a chip set with at least one chip, from `read_chips` or `as_chips`.")
    if "chip" in chips.dims:
        return chips
    return chips.expand_dims("chip").assign_coords(
        {name: ("chip", coord.values[None]) for name, coord in chips.coords.items()}
    )


def _to_numpy(values: Any) -> Any:
    """Convert tensors, which NumPy rejects if they are on a GPU, require gradients or are bfloat16."""
    if isinstance(values, list | tuple):
        return [_to_numpy(value) for value in values]
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        return (values.float() if values.is_floating_point() else values).numpy()
    return values


def _stack_images(images: Any) -> np.ndarray:
    with wrap_read_errors("The input", "pixels", "Give one array, or a list of chips of one size."):
        array = np.asarray(_to_numpy(images))
    shape = array.shape
    if array.ndim == 4 and 1 in (shape[1], shape[3]):
        array = array.squeeze(1 if shape[1] == 1 else 3)
    elif array.ndim == 2 or (array.ndim == 3 and shape[2] == 1):
        array = array.reshape(1, *shape[:2])
    if array.ndim != 3 or array.dtype.kind not in "uifc" or not array.size or min(array.shape[1:]) < 8:
        raise InputError(
            f"`images` has dtype {array.dtype} and shape {shape}. Give a numeric array of shape H×W, N×H×W or "
            "N×1×H×W, with one channel and at least one chip."
        )
    if not (is_finite := np.isfinite(array).all((1, 2))).all():
        raise InputError(f"Chip {is_finite.argmin()} has NaN or infinite pixels. Replace them, for example with 0.")
    return array


def _normalize_pixels(array: np.ndarray, scale: str | None) -> tuple[np.ndarray, str, str | None]:
    if scale not in (None, *SCALES):
        raise InputError(f"'{scale}' is not a valid `scale`. {suggest_name(str(scale), SCALES)}")
    if np.iscomplexobj(array):
        if scale not in (None, "linear"):
            raise InputError(f"Complex pixels cannot have scale={scale!r}. Omit `scale` and use `render`.")
        return np.array(array, np.complex64, order="C"), "linear", None
    low, high, pixels = array.min(), array.max(), np.array(array, np.float32, order="C")
    is_bytes = array.dtype == np.uint8 or (1 < high <= 255 and not (pixels % 1).any())
    if scale != "linear" and (is_bytes or (scale and array.dtype == np.uint16)):
        pixels /= 65535 if array.dtype == np.uint16 and not is_bytes else 255
    peak = pixels.max()
    if low < 0 or (scale not in (None, "linear") and peak > 1):
        raise InputError(
            f"Pixel values run from {low:g} to {high:g}. Give magnitudes, or grey levels in 0..1 or 0..255."
        )
    if scale:
        return pixels, scale, None
    is_display = is_bytes or MIN_DISPLAY_PEAK <= peak <= 1
    return pixels, "display" if is_display else "linear", "bytes" if is_bytes else "floats"


def _convert_labels(labels: Any, chip_count: int) -> tuple[list[str], bool]:
    """Return `labels` as strings, and whether they were integers."""
    if labels is None:
        return [""] * chip_count, False
    values = np.asarray(_to_numpy(labels), object)
    if values.size != chip_count or values.squeeze().ndim > 1:
        raise InputError(f"There are {chip_count} chips, and labels of shape {values.shape}. Give one label per chip.")
    column = pd.Series([np.asarray(label).item() for label in values.ravel()])
    if (is_missing := column.isna()).any():
        raise InputError(f"Chip {is_missing.argmax()} has no label. Add a label or exclude the chip.")
    is_integer = column.dtype.kind in "iuf" and not (column % 1).any()
    return list((column.astype(int) if is_integer else column).astype(str)), is_integer
