"""Synthetic vehicles at all azimuths: a few fixed point scatterers each, with new speckle in every chip."""

import numpy as np
import saraug
from PIL import Image

SIZE_PX = 64


def render_vehicle(vehicle, count, seed=0):
    """Return `count` uint8 images of the vehicle with the number `vehicle`, in order of azimuth."""
    positions = np.random.default_rng(vehicle).uniform(-1, 1, (14, 2)) * (13, 8)
    positions -= positions.mean(0)
    generator, pixels = np.random.default_rng([vehicle, seed]), np.arange(SIZE_PX) - SIZE_PX // 2
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False) + generator.uniform(0, 0.02)
    rotated = (positions @ (1, 1j)) * np.exp(1j * angles)[:, None] + generator.uniform(-2, 2, (count, 1, 2)) @ (1, 1j)
    rows, columns = (np.exp(-((pixels - centres[..., None]) ** 2) / 3) for centres in (rotated.real, rotated.imag))
    images = 0.6 * rows.transpose(0, 2, 1) @ columns + 0.04 * generator.rayleigh(size=(count, SIZE_PX, SIZE_PX))
    return (255 * images.clip(0, 1)).astype(np.uint8)


def make_vehicle_chips(counts, seed=0):
    """Return a chip set with `counts[n]` chips of vehicle n, whose class is `vn`."""
    labels = [f"v{vehicle}" for vehicle, count in counts.items() for _ in range(count)]
    images = np.concatenate([render_vehicle(vehicle, count, seed) for vehicle, count in counts.items()])
    return saraug.as_chips(images, labels, scale="display")


def make_unrelated_chips(count):
    """Return `count` unlabelled chips, each of a different vehicle."""
    return saraug.as_chips(np.concatenate([render_vehicle(100 + index, 1) for index in range(count)]), scale="display")


def write_png_files(chips, directory, get_file_name=lambda row, label: f"{label}/{label}_{row}.png"):
    """Write `chips` as PNG files under `directory`, and return it."""
    for row, (image, label) in enumerate(zip(chips.image.values, chips.label.values, strict=True)):
        path = directory / get_file_name(row, label)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.round(255 * image).astype(np.uint8)).save(path)
    return directory
