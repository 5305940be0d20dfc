"""Metadata in the variables of SAMPLE's `.mat` files."""

from pathlib import Path, PurePosixPath
from typing import Any

from saraug.errors import InputError
from saraug.formats.layouts.names import parse_sample_stem
from saraug.formats.record import compute_aperture_deg
from saraug.formats.vehicles import get_mstar_source

# The chip at its measured position and size. `complex_img` is shifted to register with its synthetic counterpart.
UNREGISTERED_VARIABLE = "complex_img_unshifted"


def build_unregistered_error(path: Path | str) -> InputError:
    """Return the error for reading `path` with `unregistered: true` when it contains no unregistered image."""
    return InputError(
        f"`unregistered` is true, and {path} has no variable {UNREGISTERED_VARIABLE}. "
        "Read SAMPLE's .mat files, or remove `unregistered`."
    )


def parse_mat_metadata(stem: str, variables: dict[str, Any]) -> dict[str, Any]:
    """Return a chip's metadata from its file's `stem` and the scalar `variables` of its SAMPLE `.mat` file."""
    frequency_hz, bandwidth_hz = float(variables["center_freq"]), float(variables["bandwidth"])
    resolution_ratio = float(variables.get("range_resolution", 1)) / float(variables.get("xrange_resolution", 1))
    info: dict[str, Any] = parse_sample_stem(stem) or {"depression": round(float(variables["elevation"]))}
    info |= {
        "azimuth": float(variables["azimuth"]),
        "grazing_deg": float(variables["elevation"]),
        "center_frequency_hz": frequency_hz,
        "bandwidth_hz": bandwidth_hz,
        "aperture_deg": compute_aperture_deg(bandwidth_hz, frequency_hz) * resolution_ratio,
        "range_spacing_m": float(variables["range_pixel_spacing"]),
        "cross_range_spacing_m": float(variables["xrange_pixel_spacing"]),
        "window": f"taylor:{abs(int(variables['taylor_weights']))}",
    }
    if info.get("domain") == "measured":
        mstar_file_name = PurePosixPath(str(variables.get("source_mstar_file", ""))).name
        info["source"] = get_mstar_source(info["label"], info["serial"], mstar_file_name) or info["source"]
    return info
