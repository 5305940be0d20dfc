"""The decoders' output type, and the size checks and conversions that they share."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from saraug.errors import InputError

MAX_PIXELS = 4096 * 4096
MAX_STACK_BYTES = 4e9
SPEED_OF_LIGHT_M_S = 299_792_458.0


@dataclass
class Record:
    """One decoded image and its metadata."""

    pixels: np.ndarray
    # `linear` (complex or magnitude, any range), or grey levels in 0..1: `display`, `qpm` or `decibel`.
    scale: str = "linear"
    info: dict[str, Any] = field(default_factory=dict)
    # True if the format defines the radar's direction, and `pixels` already has the radar below the image.
    oriented: bool = False
    # The image's index in its file, if the file stores a stack.
    index: int | None = None
    mask: np.ndarray | None = None


def check_size(path: Path, shape: tuple[int, ...]) -> None:
    """Raise `InputError` if `shape` is empty or exceeds `MAX_PIXELS`. Call it before allocating the pixels."""
    if min(shape, default=0) < 1:
        raise InputError(f"{path} contains no image (its shape is {shape}). Replace the file or remove it.")
    if math.prod(shape) > MAX_PIXELS:
        size = "×".join(map(str, shape))
        raise InputError(f"{path} is {size}, which exceeds the limit of 4096×4096 pixels. Crop chips from it first.")


def check_stack_size(path: Path, shape: tuple[int, ...], item_bytes: int) -> None:
    """Raise `InputError` if a stack exceeds `MAX_STACK_BYTES`, or if a 2-D `shape` fails `check_size`."""
    if len(shape) <= 2:
        check_size(path, shape)
    elif (byte_count := math.prod(shape) * item_bytes) > MAX_STACK_BYTES:
        raise InputError(
            f"{path} contains {byte_count / 1e9:.0f} GB, which exceeds the 4 GB limit. Split it, or save it as .npy."
        )


def convert_polar_to_complex(magnitude: np.ndarray, phase_rad: np.ndarray) -> np.ndarray:
    """Return complex64 pixels from `magnitude` and `phase_rad`, which have one shape."""
    pixels = np.empty(magnitude.shape, np.complex64)
    with np.errstate(invalid="ignore"):
        pixels.real, pixels.imag = magnitude * np.cos(phase_rad), magnitude * np.sin(phase_rad)
    return pixels


def compute_aperture_deg(bandwidth_hz: float, center_frequency_hz: float) -> float:
    """Return the slant-plane aperture whose cross-range resolution equals the range resolution of `bandwidth_hz`."""
    return float(np.degrees(bandwidth_hz / center_frequency_hz))
