"""Samples a training run's chips: held-out classes, chips per class, the measured fraction K, the validation split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from saraug.chips.filters import check_classes_exist
from saraug.chips.selecting import select_chips
from saraug.chips.splitting import draw_holdout, find_near_duplicates
from saraug.chips.storage import Chips
from saraug.errors import InputError, format_list
from saraug.formats.vehicles import get_class_key
from saraug.settings.learning import SamplingConfig
from saraug.settings.steps import Select


@dataclass
class TrainValSplit:
    """The rows of `chips.table` that `settings` selected for `training` and for `validation`."""

    chips: Chips
    settings: SamplingConfig
    training: pd.DataFrame
    validation: pd.DataFrame

    @property
    def classes(self) -> list[str]:
        """The training classes, in the order of the logits."""
        return get_sorted_classes(self.training.label, has_integer_labels(self.chips))

    def iterate_training_blocks(self) -> Iterator[xr.Dataset]:
        """Yield the training chips in blocks that fit in memory."""
        return self.chips.iter_blocks(self.training.index)


def sample_split(
    primary_sets: Sequence[xr.Dataset], measured_sets: Sequence[xr.Dataset], config: SamplingConfig
) -> TrainValSplit:
    """Sample the training and validation chips from `primary_sets`, as `config` specifies.

    Chips of `measured_sets`, which may be empty, replace the fraction `config.measured_fraction` of each class.
    """
    chips = Chips([*primary_sets, *measured_sets])
    table, primary_count = _drop_holdout_classes(chips.table, config.holdout), chips.part_offsets[len(primary_sets)]
    if config.per_class:
        primary = table[table.index < primary_count]
        selected = select_chips(
            chips, primary.drop_duplicates("source"), Select(per_class=config.per_class, seed=config.seed)
        )
        table = table.drop(primary.index[~primary.source.isin(selected.source)])
    if measured_sets:
        table = substitute_measured_chips(table, table.index >= primary_count, config.measured_fraction, config.seed)
    is_validation = pd.Series(False, table.index)
    if config.validation_fraction:
        is_validation = draw_holdout(
            table, config.validation_fraction, config.seed, copies=find_near_duplicates(table, chips)
        )
    return TrainValSplit(chips, config, table[~is_validation], table[is_validation])


def sample_stored_split(
    primary_paths: Sequence[Path], measured_paths: Sequence[Path], config: SamplingConfig
) -> TrainValSplit:
    """Call `sample_split` with `config` on the chip sets stored at `primary_paths` and `measured_paths`."""
    return sample_split(
        Chips.open(primary_paths).parts, Chips.open(measured_paths).parts if measured_paths else [], config
    )


def has_integer_labels(chips: Chips) -> bool:
    """Return whether all `chips` were labelled with integers, which predictions then return as integers."""
    is_marked = all(part.attrs.get("integer_labels") for part in chips.parts)
    return is_marked and bool(chips.table.label.astype(str).str.fullmatch(r"-?\d+").all())


def get_sorted_classes(labels: pd.Series, are_integers: bool) -> list[str]:
    """Return one spelling of each class in `labels`, in the order of the logits: numeric if `are_integers`."""
    return sorted(labels.groupby(labels.map(get_class_key)).first(), key=int if are_integers else str)


def is_in_classes(table: pd.DataFrame, classes: list[str]) -> pd.Series:
    """Return for each row of `table` whether its label is one of `classes`, in any spelling."""
    return table.label.map(get_class_key).isin([get_class_key(name) for name in classes])


def _drop_holdout_classes(table: pd.DataFrame, holdout: list[str]) -> pd.DataFrame:
    check_classes_exist(holdout, table.label, "The hold-out is invalid: the training set")
    table = table[~is_in_classes(table, holdout)]
    if table.label.map(get_class_key).nunique() < 2:
        fix = f"Hold out fewer than {format_list(holdout, 12)}." if holdout else "Add a class."
        raise InputError(
            f"Training needs two classes, and only [{format_list(table.label.unique())}] would be left. {fix}"
        )
    return table


def substitute_measured_chips(table: pd.DataFrame, is_measured: np.ndarray, fraction: float, seed: int) -> pd.DataFrame:
    """Return the synthetic rows of `table`, with round(`fraction` · n) of each class's n replaced by measured rows.

    `is_measured` has one boolean per row. A measured chip replaces its synthetic twin if all chips are paired, and
    otherwise a random chip. `seed` determines the selection.
    """
    is_paired = "pair" in table and (table.pair != "").all()
    names = table.pair if is_paired else table.source
    if is_paired and (unpaired := set(names[is_measured]) ^ set(names[~is_measured])):
        raise InputError(
            f"{format_list(sorted(unpaired))}: the twin is missing. Restore it, or remove the unpaired chip."
        )
    generator, keys = np.random.default_rng(seed), table.label.map(get_class_key)
    added, removed = [], []
    for key in sorted(set(keys[~is_measured])):
        synthetic, measured = (sorted(set(names[mask & (keys == key)])) for mask in (~is_measured, is_measured))
        count = int(fraction * len(synthetic) + 0.5)
        if count > len(measured):
            raise InputError(
                f"K = {fraction} needs {count} measured chips of {key}, and there are {len(measured)}. Lower it."
            )
        selected = generator.permutation(measured)[:count]
        added += list(selected)
        removed += list(selected if is_paired else generator.permutation(synthetic)[:count])
    return table[np.where(is_measured, names.isin(added), ~names.isin(removed))]
