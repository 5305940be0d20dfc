"""Pose fidelity: the correlation of synthesized chips with the measured chips at the same azimuths."""

from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np
import pandas as pd
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view

from saraug.augment.pose_grid import shift_image
from saraug.augment.poses import generate_poses
from saraug.augment.rotate import rotate_chips
from saraug.chips.sizing import crop_centre
from saraug.errors import InputError
from saraug.settings.experiments import Fidelity
from saraug.settings.steps import Poses, Rotate

WINDOW_PX, MAX_SHIFT_PX, EXAMPLE_COUNT = 48, 4, 4
HALF_PIXEL_SHIFTS = np.array([(0, 0), (0, 0.5), (0.5, 0), (0.5, 0.5)])


def compute_mean_correlations(chips: xr.Dataset, pairs: pd.DataFrame, settings: Fidelity, threads: int) -> dict:
    """Return the mean correlation in percent, keyed by nominal offset (degrees) and synthesis method.

    `chips` is a phase-history estimate, and `pairs` comes from `find_azimuth_pairs`. `threads` is the worker count.
    """
    images = chips.image.values

    def correlate_chip(source_index: int) -> list[tuple[str, float, float]]:
        chip_pairs = pairs[pairs.source_index == source_index]
        views = _synthesize_views(chips, source_index, list(chip_pairs.offset), settings.rotation_share)
        return [
            (method, pair.nominal, value)
            for pair, predicted in zip(chip_pairs.itertuples(), np.stack(list(views.values()), 1), strict=True)
            for method, value in zip(views, compute_max_correlations(predicted, images[pair.target_index]), strict=True)
        ]

    with ThreadPoolExecutor(threads) as executor:
        rows = list(chain.from_iterable(executor.map(correlate_chip, pairs.source_index.unique())))
    groups = pd.DataFrame(rows, columns=["method", "nominal", "value"]).groupby(["nominal", "method"]).value
    return {key: 100 * float(values.mean()) for key, values in groups}


def _synthesize_views(chips: xr.Dataset, index: int, offsets_deg: list[float], weight: float) -> dict[str, np.ndarray]:
    """Return, per method, chip `index` at each offset, as magnitudes (offsets, H, W). `weight` is `rotation_share`."""
    chip = chips.isel(chip=[index]).compute()
    views = {
        "model": generate_poses(chip, Poses(azimuth_offsets=offsets_deg, rotation_share=weight)),
        "model_alone": generate_poses(chip, Poses(azimuth_offsets=offsets_deg, rotation_share=0)),
        "rotation": rotate_chips(chip, Rotate(azimuth_offsets=offsets_deg)),
        "rotation_bilinear": rotate_chips(chip, Rotate(azimuth_offsets=offsets_deg, spline_order=1)),
    }
    unchanged = np.abs(chip.image.values).repeat(len(offsets_deg), 0)
    return {method: np.abs(next(blocks).image.values) for method, blocks in views.items()} | {"unchanged": unchanged}


def compute_max_correlations(predicted: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """Return the correlation of each `predicted` magnitude image (N, H, W) with the complex `measured` chip (H, W).

    It compares square-root magnitudes in the central window, and takes the maximum over shifts of `measured` in
    half-pixel steps.
    """
    size = min(WINDOW_PX, min(measured.shape) - 2 * MAX_SHIFT_PX)
    search_area = crop_centre(
        shift_image(measured, HALF_PIXEL_SHIFTS), size + 2 * MAX_SHIFT_PX, size + 2 * MAX_SHIFT_PX
    )
    windows = sliding_window_view(np.sqrt(np.abs(search_area)), (size, size), (1, 2)).reshape(-1, size * size)
    templates = np.sqrt(crop_centre(predicted, size, size)).reshape(len(predicted), -1)
    windows, templates = (vectors - vectors.mean(1, keepdims=True) for vectors in (windows, templates))
    return ((templates @ windows.T) / np.linalg.norm(windows, axis=1)).max(1) / np.linalg.norm(templates, axis=1)


def find_azimuth_pairs(table: pd.DataFrame, settings: Fidelity) -> pd.DataFrame:
    """Return the ordered pairs of chips in `table`, of one vehicle and depression, that are `offsets_deg` apart.

    The columns are source_index, target_index, and the signed `offset` and its `nominal` value in degrees.
    Raises `InputError` if an offset has no pair within `settings.tolerance_deg`.
    """
    parts = []
    for _, chips in table.groupby(["label", "serial", "depression"], dropna=False):
        offsets = (chips.azimuth.to_numpy() - chips.azimuth.to_numpy()[:, None] + 180) % 360 - 180
        for nominal in settings.offsets_deg:
            sources, targets = np.nonzero(np.abs(np.abs(offsets) - nominal) <= settings.tolerance_deg)
            indices = {"source_index": chips.index[sources], "target_index": chips.index[targets]}
            parts.append(pd.DataFrame(indices).assign(offset=offsets[sources, targets], nominal=nominal))
    pairs = pd.concat(parts, ignore_index=True)
    if missing := set(settings.offsets_deg) - set(pairs.nominal):
        raise InputError(f"No vehicle has two chips {min(missing):g}° apart. Change `offsets_deg` or `tolerance_deg`.")
    return pairs


def build_examples(chips: xr.Dataset, pairs: pd.DataFrame, settings: Fidelity) -> tuple[np.ndarray, np.ndarray]:
    """Return the images (examples, 4, H, W) and titles (examples, 4) of the paper's Figure 4.

    The examples are spaced evenly through `pairs`. The parameters are those of `compute_mean_correlations`.
    """
    images, titles = [], []
    for pair in pairs.sort_values("nominal", kind="stable").iloc[:: -(-len(pairs) // EXAMPLE_COUNT)].itertuples():
        views = _synthesize_views(chips, pair.source_index, [pair.offset], settings.rotation_share)
        measured = np.abs(chips.image[pair.target_index].values)
        images.append([views["unchanged"][0], views["model"][0], views["rotation"][0], measured])
        source_deg, target_deg = chips.azimuth.values[[pair.source_index, pair.target_index]]
        target_titles = [f"{name} {target_deg:.0f}°" for name in ("synthesized", "rotated", "measured")]
        titles.append([f"{chips.label.values[pair.source_index]} {source_deg:.0f}°", *target_titles])
    size = min(64, *chips.image.shape[1:])
    return np.sqrt(crop_centre(np.array(images), size, size)), np.array(titles)
