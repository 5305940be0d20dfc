"""Writes simulated chips in the real file formats. Every header marks its file as simulated."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy.io import savemat

from saraug.formats.record import SPEED_OF_LIGHT_M_S
from saraug.simulation.radar import Radar

SCENE_HEADER_BYTES = 512


def _create_parent(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_phoenix(path: Path, image: np.ndarray, radar: Radar, depression_deg: float, **fields: Any) -> None:
    """Write the complex H×W `image` to `path` in MSTAR's Phoenix format.

    The header holds the parameters of `radar`, `depression_deg` and `fields`. The file is a target chip if `fields`
    has `TargetType`, and otherwise a clutter scene.
    """
    magnitude, phase = np.abs(image), np.angle(image) % (2 * np.pi)
    if "TargetType" in fields:
        data = np.stack([magnitude, phase]).astype(">f4").tobytes()
        fields |= {"native_header_length": 0, "Chip_MD5_CheckSum": hashlib.md5(data, usedforsecurity=False).hexdigest()}
    else:
        counts = np.stack([magnitude / magnitude.max() * 65535, phase / (2 * np.pi) * 4096]).round()
        data = bytes(SCENE_HEADER_BYTES) + counts.astype(">u2").tobytes()
        fields |= {"native_header_length": SCENE_HEADER_BYTES, "SensorCalibrationFactor": magnitude.max()}
    fields |= {
        "Filename": path.name.lower(),
        "Site": "simulated",
        "NumberOfRows": image.shape[0],
        "NumberOfColumns": image.shape[1],
        **dict.fromkeys(("DesiredDepression", "MeasuredDepression"), depression_deg),
        "CenterFrequency": f"{radar.center_frequency_hz / 1e9} GHz",
        "Bandwidth": f"{radar.bandwidth_hz / 1e9} GHz",
        "RangeWeighting": "-35dB_Taylor",
        **dict.fromkeys(("RangeResolution", "CrossRangeResolution"), 0.6 * SPEED_OF_LIGHT_M_S / radar.bandwidth_hz),
        **dict.fromkeys(("RangePixelSpacing", "CrossRangePixelSpacing"), radar.spacing_m),
    }
    body = "".join(f"{key}= {value}\n" for key, value in fields.items()) + "[EndofPhoenixHeader]\n"
    prefix = "\n[PhoenixHeaderVer01.04]\nPhoenixHeaderLength= {:05d}\n"
    _create_parent(path).write_bytes((prefix.format(len(prefix.format(0) + body)) + body).encode("latin-1") + data)


def write_grey_image(path: Path, levels: np.ndarray, white_percentile: float) -> None:
    """Write the H×W `levels` to `path` as an 8-bit image that saturates at their `white_percentile` (0 to 100)."""
    pixels = (np.minimum(levels / np.percentile(levels, white_percentile), 1) * 255).round().astype(np.uint8)
    Image.fromarray(pixels).save(_create_parent(path), quality=90, compress_level=1, comment="simulated")


def write_mask(path: Path, mask: np.ndarray) -> None:
    """Write the H×W `mask` to `path` in SARBake's CSV format."""
    text = np.full((*mask.shape, 2), ord(","), np.uint8)
    text[..., 0], text[:, -1, 1] = mask + ord("0"), ord("\n")
    _create_parent(path).write_bytes(text.tobytes())


def write_sample(
    root: Path, name: str, image: np.ndarray, radar: Radar, azimuth_deg: float, depression_deg: float, offset_px: tuple
) -> None:
    """Write the complex H×W `image` under `root` as SAMPLE's `.mat` file and QPM PNG, which are MSTAR's transposed.

    `name` is `domain/class/stem`. `radar`, `azimuth_deg` and `depression_deg` go into the `.mat` file's variables.
    `offset_px` is the (row, column) position of the unregistered chip relative to the registered `image`.
    """
    variables = {
        "complex_img": image.T,
        "complex_img_unshifted": np.roll(image, offset_px, (0, 1)).T,
        "azimuth": azimuth_deg,
        "elevation": depression_deg,
        "center_freq": radar.center_frequency_hz,
        "bandwidth": radar.bandwidth_hz,
        "range_pixel_spacing": radar.spacing_m,
        "xrange_pixel_spacing": radar.spacing_m,
        "taylor_weights": -35,
        "explanation": "simulated",
    }
    savemat(_create_parent(root / "mat_files" / f"{name}.mat"), variables)
    write_grey_image(root / "png_images" / "qpm" / f"{name}.png", np.sqrt(np.abs(image.T)), 99.8)
