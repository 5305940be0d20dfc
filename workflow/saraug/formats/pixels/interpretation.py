"""Interpretation of an array's axes, bands and value scale. Ambiguous input raises an error that names the setting."""

import math
from pathlib import Path

import numpy as np

from saraug.errors import InputError
from saraug.formats.ambiguity import AmbiguousInputError
from saraug.formats.record import Record, check_size, convert_polar_to_complex
from saraug.settings.data import Reader

MAX_BANDS = 4
GREY_SCALES = ("display", "qpm", "decibel")
AXIS_ORDERS_BY_NDIM = {3: ("nhw", "hwn", "hwb", "bhw"), 4: ("nhwb", "nbhw", "hwbn", "hwnb")}


def transpose_to_nhwb(
    path: Path, array: np.ndarray, settings: Reader, axes: str = "", label_count: int | None = None
) -> np.ndarray:
    """Return a chips × rows × columns × bands view of `array`.

    The axis order is `settings.axes`, or else the file format's `axes`, or else inferred from the shape and
    `label_count`.
    """
    if array.dtype.kind not in "uifcb":
        raise InputError(f"{path} has the non-numeric dtype {array.dtype}. Save numeric pixels, or set `variable`.")
    if not axes and len(settings.axes or "") != array.ndim:
        array = np.squeeze(array)
    if settings.axes and len(settings.axes) == array.ndim:
        axes = settings.axes
    axes = axes or _infer_axes(path, array.shape, settings, label_count)
    for axis in "nb":
        if axis not in axes:
            array, axes = array[..., None], axes + axis
    array = array.transpose([axes.index(axis) for axis in "nhwb"])
    check_size(path, array.shape[1:3])
    return array


def _infer_axes(path: Path, shape: tuple[int, ...], settings: Reader, label_count: int | None) -> str:
    if len(shape) == 2 and label_count in (None, 1):
        return "hw"
    expects_bands = settings.band is not None or settings.parts
    is_square = {}  # by axis order, for the orders that fit `shape`
    for axes in AXIS_ORDERS_BY_NDIM.get(len(shape), ()):
        sizes = dict(zip(axes, shape, strict=True))
        min_side = min(sizes["h"], sizes["w"])
        bands_fit = sizes.get("b", 0) <= MAX_BANDS or (expects_bands and sizes["b"] < min_side)
        if min_side > MAX_BANDS and bands_fit and label_count in (None, sizes.get("n", 1)):
            is_square[axes] = sizes["h"] == sizes["w"]
    candidates = list(is_square)
    if len(shape) == 3 and any("b" in axes for axes in candidates):
        # A short last axis is a band axis. A short first axis can be bands or chips.
        candidates = [axes for axes in candidates if "b" in axes or (axes == "nhw" and not expects_bands)]
    elif candidates:
        # Prefer square chips, then the format's convention: the chip axis is first in NumPy and last in MATLAB.
        first_axis = "h" if path.suffix.lower() == ".mat" else "n"
        return max(candidates, key=lambda axes: (is_square[axes], axes[0] == first_axis))
    if len(candidates) != 1:
        label_text = "" if label_count is None else f" and {label_count} labels"
        raise AmbiguousInputError(
            f"{path} contains an array of shape {shape}{label_text}, and its axis order is ambiguous. Set `axes`, with "
            "n for chips, h for rows, w for columns and b for bands, such as nhw; for bands also set `band`.",
            axes=next(iter(candidates), None),
        )
    return candidates[0]


def select_band(path: Path, bands: np.ndarray, settings: Reader) -> np.ndarray:
    """Reduce H×W×B `bands` to H×W: the only band, `settings.band`, or two bands combined by `settings.parts`."""
    band_count = bands.shape[-1]
    indices = [settings.band] if isinstance(settings.band, int) else settings.band
    if band_count == 1:
        return bands[..., 0]
    if indices and max(indices) >= band_count:
        raise InputError(f"{path} has {band_count} bands, and `band` is {settings.band}. Use 0 to {band_count - 1}.")
    if indices and len(indices) == 1:
        return bands[..., indices[0]]
    if settings.parts and (indices or band_count == 2):
        first_index, second_index = indices or (0, 1)
        return combine_parts(path, bands[..., first_index], bands[..., second_index], settings.parts)
    # Greyscale stored as RGB, or as RGBA with constant alpha.
    if band_count in (3, 4) and (bands[..., 1:3] == bands[..., :1]).all() and (bands[..., 3:] == bands[0, 0, 3:]).all():
        return bands[..., 0]
    parts = _guess_parts(bands[..., 0], bands[..., 1])
    raise AmbiguousInputError(
        f"{path} has {band_count} bands. Set `band` to the 0-based index of the one to read. If two bands form a "
        "complex chip, set `parts` to real_imaginary, magnitude_phase or magnitude_degrees.",
        band=0 if not parts else [0, 1] if band_count > 2 else None,
        parts=parts,
    )


def _guess_parts(first: np.ndarray, second: np.ndarray) -> str | None:
    """Return the `parts` value that the statistics of two bands suggest, or None if they look independent."""
    if first.min() < 0 < first.max() and abs(first.mean()) < first.std() / 4:
        return "real_imaginary"
    return "magnitude_phase" if first.min() >= 0 and abs(np.ptp(second) - math.tau) < 0.1 else None


def combine_parts(path: Path, first: np.ndarray, second: np.ndarray, parts: str) -> np.ndarray:
    """Combine two real arrays into complex64 pixels, as the `parts` setting defines."""
    first, second = first.astype(np.float32), second.astype(np.float32)
    if parts == "real_imaginary":
        if min(first.min(), second.min()) >= 0 and second.any():
            raise InputError(
                f"{path} has no negative values, so it contains no real and imaginary parts. "
                "Read it as a separate data set, with `band`."
            )
        return first + np.complex64(1j) * second
    if first.min() < 0:
        raise InputError(f"{path} has negative values in its magnitude part. Check `parts` and `variable`.")
    if parts == "magnitude_phase" and np.abs(second).max() > math.tau * 1.001:
        fix = "If they are in degrees, set `parts: magnitude_degrees`."
        raise AmbiguousInputError(f"{path} has phases that exceed 2π. {fix}", parts="magnitude_degrees")
    return convert_polar_to_complex(first, np.radians(second) if parts == "magnitude_degrees" else second)


def normalize_record(path: str | Path, record: Record, scale: str | None) -> None:
    """Convert `record` in place to complex64, or to float32 magnitudes or grey levels. `scale` overrides its scale."""
    stored = record.pixels
    if stored.dtype.kind in "fc" and not np.isfinite(stored.ravel("K").view(stored.real.dtype)).all():
        raise InputError(f"{path} has NaN or infinite pixels. Replace them, for example with 0.")
    if stored.dtype.kind == "c":
        record.pixels, record.scale = stored.astype(np.complex64, copy=False), "linear"
        return
    scale = scale or record.scale
    if stored.dtype.kind == "u" and (record.scale in GREY_SCALES or (scale in GREY_SCALES and stored.itemsize <= 2)):
        pixels, minimum, maximum = np.divide(stored, 256**stored.itemsize - 1, dtype=np.float32), 0.0, 1.0
    else:
        pixels = stored.astype(np.float32)
        minimum, maximum = float(pixels.min()), float(pixels.max())
    if scale == "decibel" and (minimum < 0 or maximum > 1) and maximum < 300:
        pixels, scale = 10 ** (pixels / 20), "linear"
    elif scale == "intensity" and minimum >= 0:
        pixels, scale = np.sqrt(pixels), "linear"
    elif scale not in ("linear", *GREY_SCALES) or minimum < 0 or (scale != "linear" and maximum > 1):
        raise AmbiguousInputError(
            f"{path} has values from {minimum:g} to {maximum:g}, which are invalid for the scale '{scale}'. "
            "Set `scale`: decibel for decibels, intensity for power, linear for magnitudes, "
            "or display or qpm for grey levels in 0..1.",
            scale="decibel",
        )
    record.pixels, record.scale = pixels, scale
