"""Fits detectors on a recognizer's training chips, and selects its threshold."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from saraug.augment.seeding import POSE_COLUMNS
from saraug.chips.splitting import find_near_duplicates
from saraug.chips.storage import Chips
from saraug.learning.detectors.base import Detector
from saraug.learning.inputs import get_class_indices
from saraug.learning.recognizer import Recognizer, create_detector
from saraug.learning.training.sampling import TrainValSplit
from saraug.settings.learning import SELF_CALIBRATING_DETECTOR, DetectorChoice
from saraug.settings.networks import get_architecture

# An architecture's `few_shot_score_offset` applies in full up to the first count, and falls to 0 at the second.
FEW_SHOT_CHIPS_PER_CLASS = (5, 20)


def fit_detectors(
    recognizer: Recognizer, split: TrainValSplit, choices: Sequence[DetectorChoice]
) -> dict[str, Detector]:
    """Fit each of `choices` from one pass over the training chips, and return the detectors by name."""
    outputs = recognizer.compute_outputs(
        recognizer.load_training_images(split.iterate_training_blocks()), early_exit=False
    )
    detectors = {choice.name: create_detector(choice, recognizer.trust) for choice in choices}
    labels = get_class_indices(split.training.label, recognizer.card.classes).to(recognizer.device)
    for choice in choices:
        if choice.method == SELF_CALIBRATING_DETECTOR:
            rows = torch.from_numpy(split.training.index.isin(_drop_duplicates(split).index)).to(recognizer.device)
            detectors[choice.name].fit(outputs.select_rows(rows), labels[rows])
        else:
            detectors[choice.name].fit(outputs, labels)
    return detectors


def select_threshold(
    recognizer: Recognizer, split: TrainValSplit, tpr: float | None, originals: Chips | None = None
) -> Recognizer:
    """Return `recognizer` with a threshold that accepts the fraction `tpr` of the calibration scores.

    Those are the scores of the validation chips or, if `split` has no `validation_fraction`, the leave-k-out scores of
    the training chips. `originals` are the data sets that the training set was derived from.
    """
    if len(split.validation):
        return recognizer.with_threshold(_score_validation_chips(recognizer, split, originals), tpr)
    if split.settings.validation_fraction:
        return recognizer
    scores = getattr(recognizer.detector, "held_out_scores").cpu().numpy()  # noqa: B009 (only SELF_CALIBRATING has it)
    if not len(scores):
        logging.getLogger(__name__).warning(
            "No class has two distinct chips, so the model has no threshold. Call `calibrate` with more chips."
        )
        return recognizer
    chips_per_class = len(scores) / len(recognizer.card.classes)
    max_offset = get_architecture(recognizer.card.network).few_shot_score_offset
    offset = np.interp(np.log(chips_per_class), np.log(FEW_SHOT_CHIPS_PER_CLASS), (max_offset, 0))
    return recognizer.with_threshold(scores + offset, tpr)


def select_least_augmented(table: pd.DataFrame) -> pd.DataFrame:
    """Select one row per `source`: the copy that augmentation changed least."""
    parameters = table.reindex(columns=[*POSE_COLUMNS, "gain_db", "gamma"]).astype(float)
    changes = parameters.assign(gamma=np.log(parameters.gamma)).abs().sum(axis=1)
    if "clutter_source" in table:
        changes += table.clutter_source != ""
    return table.loc[changes.sort_values(kind="stable").index].drop_duplicates("source").sort_index()


def _drop_duplicates(split: TrainValSplit) -> pd.DataFrame:
    """A near-duplicate would be its chip's nearest neighbour, and make the threshold far too strict."""
    rows = select_least_augmented(split.training).drop_duplicates(["label", "digest"])
    pairs, labels = find_near_duplicates(rows, split.chips), rows.label.to_numpy()
    pairs = pairs[labels[pairs["first"]] == labels[pairs["second"]]]
    return rows.drop(rows.index[pairs[["first", "second"]].max(axis=1).unique().astype(int)])


def _score_validation_chips(recognizer: Recognizer, split: TrainValSplit, originals: Chips | None) -> np.ndarray:
    """Score them as they were measured: augmented copies score lower, so their threshold would accept OOD chips.

    Without `originals`, each chip's least augmented copy is used.
    """
    chips, rows = split.chips, select_least_augmented(split.validation)
    # A model of histogram-matched chips was never trained on their measured intensities.
    is_histogram_matched = any(step.name == "match_tone" for step in recognizer.card.preprocessing.steps)
    if originals and not is_histogram_matched:
        measured_rows = select_least_augmented(originals.table[originals.table.source.isin(rows.source)])
        if len(measured_rows) == len(rows):
            chips, rows = originals, measured_rows
    return np.concatenate(
        [table.ood_score for table in recognizer.predict_blocks(chips.iter_blocks(rows.index), is_ood=True)]
    )
