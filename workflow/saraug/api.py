"""The Python API. Keyword settings match the config's steps and data sets, and get the same validation."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from saraug.augment.pipeline import apply_step
from saraug.chips.arrays import as_chip_set, as_chips
from saraug.chips.model import join_chips
from saraug.chips.parallel import get_core_count
from saraug.chips.reading import ChipReader
from saraug.chips.storage import Chips, open_chips, write_blocks
from saraug.errors import InputError
from saraug.evaluation.ood import ood_metrics
from saraug.formats.listing import list_chips
from saraug.overwrite import check_output_directory
from saraug.plugins import load_import_path
from saraug.settings import steps
from saraug.settings.data import Reader
from saraug.store.atomic import atomic_write

__all__ = ["InputError", "as_chips", "ood_metrics", "open_chips"]

MAX_RESULT_BYTES = 8e9
THREADS = get_core_count()


def read_chips(path: str | Path, masks: str | Path | None = None, **settings: Any) -> xr.Dataset:
    """Read the file, directory or manifest at `path` as a chip set."""
    reader = Reader.validate_config(settings)
    listing = list_chips(Path(path).expanduser(), reader)
    return ChipReader(listing, reader, Path(masks) if masks else None, threads=THREADS).read_all()


def save_chips(chips: xr.Dataset, path: str | Path) -> None:
    """Store a chip set or an estimate as Zarr at `path`, a new or empty directory."""
    check_output_directory(Path(path))
    with atomic_write(Path(path).resolve()) as temporary_path:
        write_blocks(_iter_blocks(chips), temporary_path)


def export_chips(chips: xr.Dataset, folder: str | Path, format: str = "png") -> None:
    """Write one file per chip (png, mat or npz) and manifest.csv to the directory `folder`."""
    load_import_path("saraug.chips.exporting:export_blocks")(_iter_blocks(chips), Path(folder), format)


def fit_phase_history(chips: xr.Dataset, threads: int = THREADS, **settings: Any) -> xr.Dataset:
    """Fit scatterer coefficients to complex `chips`, and return the estimate that `synthesize_poses` takes."""
    return load_import_path("saraug.augment.phase_history.estimate:estimate_scatterers")(
        as_chip_set(chips), steps.Fit.validate_config(settings), threads
    )


def iter_poses(
    estimate: xr.Dataset,
    azimuth_offsets: Sequence[float],
    shifts: Sequence[tuple[float, float]] = ((0, 0),),
    threads: int = THREADS,
    **settings: Any,
) -> Iterator[xr.Dataset]:
    """Yield the result of `synthesize_poses` in blocks of a few hundred images, in bounded memory."""
    step = steps.Poses.validate_config({"azimuth_offsets": azimuth_offsets, "shifts": shifts, **settings})
    return apply_step(_iter_blocks(estimate), step, threads=threads)


def synthesize_poses(
    estimate: xr.Dataset,
    azimuth_offsets: Sequence[float],
    shifts: Sequence[tuple[float, float]] = ((0, 0),),
    **settings: Any,
) -> xr.Dataset:
    """Synthesize each chip at all `azimuth_offsets` (degrees) and `shifts` (metres along the row and column axes)."""
    blocks = iter_poses(estimate, azimuth_offsets, shifts, **settings)
    copy_count = settings.get("keep") or len(azimuth_offsets) * len(shifts)
    if (size := estimate.image.nbytes * copy_count) > MAX_RESULT_BYTES:
        raise InputError(f"These poses need {size / 1e9:.0f} GB, above the limit of 8 GB. Use `iter_poses`.")
    return join_chips(blocks, as_chip_set(estimate).sizes["chip"] * copy_count)


def rotate(
    chips: xr.Dataset,
    azimuth_offsets: Sequence[float],
    shifts: Sequence[tuple[float, float]] = ((0, 0),),
    **settings: Any,
) -> xr.Dataset:
    """Rotate the magnitude images by each of `azimuth_offsets`, without a scattering model."""
    step = steps.Rotate.validate_config({"azimuth_offsets": azimuth_offsets, "shifts": shifts, **settings})
    return _apply_and_join(chips, step, step.keep or len(azimuth_offsets) * len(shifts), threads=THREADS)


def render(chips: xr.Dataset, mode: str = "qpm", **settings: Any) -> xr.Dataset:
    """Convert `chips` to grey levels in 0..1. `mode` is qpm, decibel or linear."""
    return _apply_and_join(chips, steps.Render.validate_config({"mode": mode, **settings}))


def balance(chips: xr.Dataset, **settings: Any) -> xr.Dataset:
    """Scale each chip so that its background magnitude equals `level`."""
    return _apply_and_join(chips, steps.Balance.validate_config(settings))


def vary_contrast(chips: xr.Dataset, **settings: Any) -> xr.Dataset:
    """Return a copy of each chip for each of `gammas`."""
    step = steps.Contrast.validate_config(settings)
    return _apply_and_join(chips, step, len(step.gammas))


def segment(chips: xr.Dataset) -> xr.Dataset:
    """Add a `mask` variable: 0 clutter, 1 target, 2 shadow."""
    return _apply_and_join(chips, steps.Segment())


def split_clutter(clutter: xr.Dataset, **settings: Any) -> tuple[xr.Dataset, xr.Dataset]:
    """Split `clutter` into a training pool and a test pool with disjoint scenes."""
    source = Chips([clutter])
    train, test = (
        source.load(
            load_import_path(steps.Pool.code)(
                source, source.table, steps.Pool.validate_config({"part": part, **settings})
            ).index
        )
        for part in ("train", "test")
    )
    return train, test


def transfer_clutter(chips: xr.Dataset, pool: xr.Dataset, **settings: Any) -> xr.Dataset:
    """Replace each chip's background with clutter from `pool`, keeping target and shadow."""
    step = steps.Transfer.validate_config({"pool": "input", **settings})
    return _apply_and_join(chips, step, step.copies, pool=as_chip_set(pool).compute())


def _apply_and_join(chips: xr.Dataset, step: steps.Step, copy_count: int = 1, **extras: Any) -> xr.Dataset:
    return join_chips(apply_step(_iter_blocks(chips), step, **extras), as_chip_set(chips).sizes["chip"] * copy_count)


def _iter_blocks(chips: xr.Dataset) -> Iterator[xr.Dataset]:
    return Chips([as_chip_set(chips)]).iter_blocks()
