"""The job that checks an experiment for data leakage and mismatched classes, before training starts."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import pandas as pd

from saraug.chips.storage import Chips
from saraug.errors import InputError, format_list
from saraug.learning.metadata import read_metadata
from saraug.learning.training.sample_ids import get_sample_ids
from saraug.learning.training.sampling import is_in_classes, sample_stored_split
from saraug.settings.learning import SamplingConfig
from saraug.specs.learning import AuditCase, AuditSpec
from saraug.store.job import Job

# Maps each sample ID to the file or model that it came from, for error messages.
SampleIds = dict[str, str]
TRANSDUCTIVE_FIX = "Remove them from one set, or set the experiment's `transductive: true`."


def audit_experiment(spec: AuditSpec[Path], job: Job) -> None:
    """Raise `InputError` if one of `spec.cases` is scored on its training chips or on a class it does not train on."""
    load_table = cache(lambda *paths: Chips.open(paths).table)
    for case in spec.cases:
        context = f"{spec.experiment}, training set `{case.name}`"
        training_ids, unlabelled_ids, classes = _collect_training_ids(case, load_table)
        calibration_ids = get_sample_ids(load_table(*case.calibration)) if case.calibration else {}
        if case.training.chips:
            _check_disjoint(training_ids, calibration_ids, f"{context} and the set `calibrate_on`")
        for key, paths in case.scored_sets.items():
            name, scored_ids = key.removeprefix("test/"), get_sample_ids(load_table(*paths))
            _check_disjoint(training_ids, scored_ids, f"{context} and the set `{name}`")
            if not case.transductive:
                description = f"{context}: its unlabelled chips and the set `{name}`"
                _check_disjoint(unlabelled_ids, scored_ids, description, TRANSDUCTIVE_FIX)
            if key.startswith("test/"):
                _check_classes(load_table(*paths), classes, case.holdout, f"{context}: the test set `{name}`")
                _check_disjoint(calibration_ids, scored_ids, f"{context}: `calibrate_on` and the set `{name}`")


def _collect_training_ids(
    case: AuditCase[Path], load_table: Callable[..., pd.DataFrame]
) -> tuple[SampleIds, SampleIds, list[str]]:
    """Return the IDs of the labelled and of the unlabelled chips that any seed can train on, and the classes."""
    sets, training_ids, classes = case.training, {}, []
    unlabelled_ids = get_sample_ids(load_table(*case.unlabelled), is_trained_on=True) if case.unlabelled else {}
    if checkpoint := sets.start_from:
        metadata = read_metadata(checkpoint.model, checkpoint.path)
        history, classes = metadata.training, metadata.classes
        _check_no_held_out_class(
            pd.DataFrame({"label": history.classes_seen}), case, f"{checkpoint.path} was trained on"
        )
        labelled_ids = set(history.seen) - set(history.seen_unlabelled)
        training_ids = dict.fromkeys(labelled_ids, f"a training chip of {checkpoint.path}")
        unlabelled_ids |= dict.fromkeys(history.seen_unlabelled, f"an adaptation chip of {checkpoint.path}")
    if sets.chips:
        settings = SamplingConfig(holdout=case.holdout, measured_fraction=case.measured_fraction)
        split = sample_stored_split(sets.chips, sets.measured, settings)
        table, classes = split.chips.table, split.classes
        training_ids |= get_sample_ids(table[~is_in_classes(table, case.holdout)], is_trained_on=True)
    if sets.outliers:
        _check_no_held_out_class(load_table(*sets.outliers), case, f"the outliers of `{case.name}` contain")
        training_ids |= get_sample_ids(load_table(*sets.outliers), is_trained_on=True)
    if sets.clutter:
        training_ids |= get_sample_ids(load_table(*sets.clutter), is_clutter=True, is_trained_on=True)
    return training_ids, unlabelled_ids, classes


def _check_no_held_out_class(table: pd.DataFrame, case: AuditCase[Path], context: str) -> None:
    if len(leaked := table.label[is_in_classes(table, case.holdout)].unique()):
        raise InputError(f"Leak: {context} the held-out class {format_list(leaked)}. Exclude that class there too.")


def _check_disjoint(first: SampleIds, second: SampleIds, context: str, fix: str = "Remove them from one set.") -> None:
    if common_ids := [sample_id for sample_id in second if sample_id in first]:
        example, chip_count = common_ids[0], len({second[sample_id] for sample_id in common_ids})
        raise InputError(
            f"Leak: {context} have {chip_count} chip(s) in common. "
            f"For example, {first[example]} and {second[example]} have the same {example}. {fix}"
        )


def _check_classes(test_table: pd.DataFrame, classes: list[str], holdout: list[str], context: str) -> None:
    if len(unknown_classes := test_table.label[~is_in_classes(test_table, [*classes, *holdout])].unique()):
        raise InputError(
            f"{context} has the class {format_list(unknown_classes)}, which is not trained on. "
            "Select the trained classes, or list these chips under `ood_sets`."
        )
    if not is_in_classes(test_table, classes).any():
        raise InputError(f"{context} has no chip of a trained class. Add chips of those classes.")
