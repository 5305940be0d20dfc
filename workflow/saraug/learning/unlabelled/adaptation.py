"""Fine-tuning of a trained model on pseudo-labels and any provided labels."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from torch import nn

from saraug.augment.segment import compute_validated_masks
from saraug.chips.model import DIMS
from saraug.chips.storage import Chips
from saraug.learning.completion import fit_detector_and_threshold
from saraug.learning.embedding_index import attach_embedding_index
from saraug.learning.inputs import get_class_indices
from saraug.learning.metadata import TrainingMetadata
from saraug.learning.model_file import ModelFile, round_weights
from saraug.learning.preprocessing import apply_preprocessing
from saraug.learning.recognizer import Recognizer
from saraug.learning.training import trainer
from saraug.learning.training.sample_ids import get_sample_ids
from saraug.learning.training.sampling import TrainValSplit
from saraug.learning.unlabelled.dataset import UnlabelledDataset
from saraug.learning.unlabelled.pseudo_labels import PseudoLabels
from saraug.settings.learning import SELF_CALIBRATING_DETECTOR, DetectorChoice, DetectorConfig, Recipe, SamplingConfig

# Training samples far fewer batches than more chips could fill, and holds all its chips in memory.
MAX_PSEUDO_LABELS = 8000
# Fractions of the recipe's (epochs, learning rate). Less data gets a shorter schedule, to limit forgetting.
FULL_SCHEDULE, SHORT_SCHEDULE, MINIMAL_SCHEDULE = (0.5, 1), (0.15, 0.1), (0.05, 0.1)
# A class with fewer chips counts as absent: a refitted detector would reject it.
MIN_CHIPS_PER_CLASS = 10


@dataclass
class _FixedClassSplit(TrainValSplit):
    """A split with the base model's classes, in their order, even if some have no chip."""

    model_classes: list[str]

    @property
    def classes(self) -> list[str]:
        return self.model_classes


@dataclass
class FineTuningTask:
    """The inputs of `fine_tune_model`."""

    base_model: Recognizer
    dataset: UnlabelledDataset
    pseudo_labels: PseudoLabels
    labelled: trainer.TrainingInputs | None
    # True if `labelled` is the training set of `base_model`, so that nothing can be forgotten.
    replays_training_set: bool
    recipe: Recipe
    seed: int
    # The fraction of known chips that the new threshold accepts.
    tpr: float


def fine_tune_model(task: FineTuningTask, context: trainer.TrainingContext) -> Recognizer:
    """Train a copy of `task.base_model` in `context`, and refit its detector and threshold.

    Without pseudo-labels the weights are unchanged, and a data set from a new collection only resets the threshold.
    """
    base, metadata, note = task.base_model, task.base_model.card, f"Unlabelled chips: {task.pseudo_labels.reason}"
    if task.pseudo_labels.labels.empty:
        choices = [*metadata.training.choices, note]
        model = base.with_metadata(training=metadata.training.model_copy(update={"choices": choices}))
        needs_threshold = model.detector and not task.replays_training_set
        return _reset_threshold(model, task.dataset.iter_blocks(), task.tpr) if needs_threshold else model
    detector_choice = metadata.detector or DetectorChoice.from_config(SELF_CALIBRATING_DETECTOR, DetectorConfig())
    updates: dict[str, Any] = {"simulated": False, "average_shifts": metadata.average_shifts}
    recipe = task.recipe.model_copy(update=updates).with_calibration_split(detector_choice.method)
    split = _build_split(task, recipe.validation_fraction)
    counts = (targets := get_class_indices(split.training.label, metadata.classes)).bincount(
        minlength=len(split.classes)
    )
    has_full_coverage = task.replays_training_set or int(counts.min()) * len(counts) >= metadata.training.training_chips
    lacks_class = not has_full_coverage and counts.min() < MIN_CHIPS_PER_CLASS
    duration, rate = FULL_SCHEDULE if has_full_coverage else MINIMAL_SCHEDULE if lacks_class else SHORT_SCHEDULE
    updates = {"epochs": math.ceil(duration * recipe.epochs), "learning_rate": rate * recipe.learning_rate}
    recipe = recipe.model_copy(update=updates)
    inputs = replace(
        task.labelled or trainer.TrainingInputs(split),
        split=split,
        start_from=ModelFile(metadata, base.layers.state_dict(), {}),
        # Oversample to balance the classes: their frequencies here do not predict those at inference.
        repeats=(counts.max() / counts[targets]).round().long(),
    )
    objective = metadata.training.objective if task.replays_training_set else "lsm"
    model = trainer.train_recognizer(inputs, metadata.network, objective, recipe, context)
    if lacks_class:
        _average_weights(model.layers, base.layers)
    crop_window = model.card.preprocessing.model_dump(include={"crop_px", "window_px", "rise_px"})
    model = replace(model, trust=base.trust).with_metadata(
        preprocessing=metadata.preprocessing.model_copy(update=crop_window),
        integer_labels=metadata.integer_labels,
        training=_merge_training_metadata(model.card.training, task, note),
    )
    if lacks_class and base.detector:
        model = _reset_threshold(
            model.with_detector(detector_choice, base.detector), split.iterate_training_blocks(), task.tpr
        )
    else:
        model = fit_detector_and_threshold(model, split, detector_choice, recipe, task.tpr)
    return attach_embedding_index(model, split.chips, split.training, model_labelled=True)


def _average_weights(network: nn.Module, base_network: nn.Module) -> None:
    """Average `base_network` into `network`. This keeps most of the gain, and far more accuracy on absent classes."""
    base_state = base_network.state_dict()
    for name, tensor in network.state_dict().items():
        if tensor.is_floating_point():
            tensor.lerp_(base_state[name], 0.5)
    round_weights(network)


def _reset_threshold(model: Recognizer, blocks: Iterable[xr.Dataset], tpr: float) -> Recognizer:
    return model.with_threshold(
        np.sort(np.concatenate([table.ood_score for table in model.predict_blocks(blocks)])), tpr
    )


def _build_split(task: FineTuningTask, validation_fraction: float) -> TrainValSplit:
    """Join the labelled and the pseudo-labelled chips, with `validation_fraction` of the latter held out per class."""
    labels, labelled = task.pseudo_labels.labels, task.labelled.split if task.labelled else None
    # Nodes are ordered by pixel hash, so the first of each class are an unbiased sample of its views.
    ranks = labels.groupby(labels).cumcount().sort_values(kind="stable")
    pseudo_labelled = _load_pseudo_labelled_chips(task, labels[ranks.index[:MAX_PSEUDO_LABELS]].sort_index())
    chips = Chips([*(labelled.chips.parts if labelled else []), pseudo_labelled])
    training, validation = (labelled.training.index, labelled.validation.index) if labelled else ([], [])
    new_rows = chips.table.iloc[-pseudo_labelled.sizes["chip"] :]
    stride = max(round(1 / validation_fraction) if validation_fraction else len(new_rows) + 1, 2)
    is_validation = new_rows.groupby("label").cumcount() % stride == stride - 1
    settings = SamplingConfig(validation_fraction=validation_fraction, seed=task.seed)
    training_rows = chips.table.loc[[*training, *new_rows.index[~is_validation]]]
    validation_rows = chips.table.loc[[*validation, *new_rows.index[is_validation]]]
    return _FixedClassSplit(chips, settings, training_rows, validation_rows, task.base_model.card.classes)


def _load_pseudo_labelled_chips(task: FineTuningTask, labels: pd.Series) -> xr.Dataset:
    model, blocks = task.base_model, task.dataset.chips.iter_blocks(task.dataset.node_rows[labels.index])
    preprocessed = [apply_preprocessing(block, model.card.preprocessing, model.trust) for block in blocks]
    chips = task.dataset.to_labelled_chips(labels, preprocessed)
    # Clutter transfer from a pool needs masks, and the data set dropped the original ones.
    return (
        chips.assign(mask=(DIMS, compute_validated_masks(chips)[0]))
        if task.labelled and task.labelled.clutter
        else chips
    )


def _merge_training_metadata(training: TrainingMetadata, task: FineTuningTask, note: str) -> TrainingMetadata:
    """Add `note` and the sample IDs of both runs to `training`. All unlabelled chips count, as all shape the graph."""
    base_training = task.base_model.card.training
    labelled_ids = set(base_training.seen) - set(base_training.seen_unlabelled)
    if task.labelled:
        labelled_ids |= set(get_sample_ids(task.labelled.split.training, is_trained_on=True))
    all_ids = {*base_training.seen, *labelled_ids, *get_sample_ids(task.dataset.chips.table, is_trained_on=True)}
    updates = {"seen": sorted(all_ids), "seen_unlabelled": sorted(all_ids - labelled_ids), "draw": base_training.draw}
    return training.model_copy(update=updates | {"choices": [note, *training.choices]})
