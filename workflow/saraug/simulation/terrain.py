"""Reflectivity maps of clutter scenes, ships and aircraft."""

import numpy as np
from scipy import ndimage


def make_scene_reflectivity(size_px: int, generator: np.random.Generator) -> np.ndarray:
    """Return a `size_px` square of fields, furrows, roads, and trees with shadows, drawn from `generator`."""

    def sample_smooth_noise(sigma_px: float) -> np.ndarray:
        noise = ndimage.gaussian_filter(generator.normal(size=(size_px, size_px)), sigma_px)
        return noise / noise.std()

    rows, columns = np.ogrid[:size_px, :size_px]
    angle = generator.uniform(0, np.pi)
    distance_px = rows * np.cos(angle) + columns * np.sin(angle)
    fields = np.exp(0.3 * sample_smooth_noise(20)) * (1 + generator.uniform(0, 0.6) * np.sin(distance_px / 2))
    fields[distance_px % 170 < 14] *= 0.3
    is_tree = sample_smooth_noise(5) > generator.uniform(0.6, 2)
    return np.where(is_tree, 3, np.where(np.roll(is_tree, -14, 0), 0.25, fields))


def make_outlier_reflectivity(
    size_px: int, centre_px: tuple[int, int], has_wings: bool, generator: np.random.Generator
) -> np.ndarray:
    """Return a `size_px` square with a ship at `centre_px` (row, column), or an aircraft if `has_wings`.

    `generator` draws the heading, the size and the reflectivities.
    """
    rows, columns = np.ogrid[:size_px, :size_px]
    local_px = (rows - centre_px[0] + 1j * (columns - centre_px[1])) * np.exp(1j * generator.uniform(0, np.pi))
    length, width = generator.uniform((8, 2), (22, 6))
    body = (local_px.real / length) ** 2 + (local_px.imag / width) ** 2 < 1
    body |= has_wings & (np.abs(local_px.real) < 2) & (np.abs(local_px.imag) < length)
    return np.where(body, generator.lognormal(1.5, 0.8, body.shape), generator.uniform(0.3, 2))
