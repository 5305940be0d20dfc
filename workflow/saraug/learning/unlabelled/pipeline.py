"""Pseudo-labelling and fine-tuning in one process, for the Python API and the command.

The workflow runs the same stages as separate cached jobs.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xarray as xr

from saraug.chips.arrays import as_chip_set
from saraug.chips.storage import Chips
from saraug.errors import InputError, format_list
from saraug.learning.dataset import ChipDataset
from saraug.learning.inputs import get_class_indices
from saraug.learning.prediction_table import get_input_paths
from saraug.learning.preprocessing import apply_preprocessing, resolve_guessed_scale
from saraug.learning.recognizer import Recognizer
from saraug.learning.training.sampling import TrainValSplit
from saraug.learning.training.trainer import TrainingContext, TrainingInputs
from saraug.learning.unlabelled.adaptation import FineTuningTask, fine_tune_model
from saraug.learning.unlabelled.dataset import UnlabelledDataset
from saraug.learning.unlabelled.graph import KnnGraph
from saraug.learning.unlabelled.pseudo_labels import PseudoLabels, compute_pseudo_labels
from saraug.settings.experiments import Deploy
from saraug.settings.learning import Recipe, SamplingConfig


@dataclass
class PseudoLabelPipeline:
    """A model, an unlabelled data set, optional labelled chips, and the pseudo-labels computed from them."""

    model: Recognizer
    dataset: UnlabelledDataset
    labelled: TrainValSplit | None
    pseudo_labels: PseudoLabels

    @classmethod
    def from_split(
        cls, model: Recognizer, unlabelled: Any, labelled: TrainValSplit | None, scale: str | None = None
    ) -> Self:
        """Pseudo-label `unlabelled` with `model` and the split `labelled`.

        `unlabelled` is any input that `predict` accepts, and `scale` is its intensity scale if that is not recorded.
        """
        if get_input_paths(unlabelled):
            dataset = UnlabelledDataset.from_blocks_on_disk(model.read_blocks(unlabelled, scale))
        else:
            dataset = UnlabelledDataset(_load_chip_sets(model, unlabelled, scale))
        return cls(
            model, dataset, labelled, compute_pseudo_labels(model, dataset, KnnGraph.from_dataset(dataset), labelled)
        )

    @classmethod
    def from_inputs(cls, model: Recognizer, unlabelled: Any, labelled: Any, scale: str | None) -> Self:
        """Like `from_split`, where `labelled` is None or any labelled input that `predict` accepts."""
        return cls.from_split(
            model, unlabelled, None if labelled is None else _load_labelled(model, labelled, scale), scale
        )

    def continue_training(self, inputs: TrainingInputs, recipe: Recipe, tpr: float) -> Recognizer:
        """Fine-tune with `recipe` on the pseudo-labels and the model's original training `inputs`.

        The new threshold accepts the fraction `tpr` of known chips.
        """
        seed = inputs.split.settings.seed
        task = FineTuningTask(self.model, self.dataset, self.pseudo_labels, inputs, True, recipe, seed, tpr)
        return fine_tune_model(task, TrainingContext(self.model.device))

    def adapt_model(self, recipe: Recipe, seed: int) -> Recognizer:
        """Fine-tune with `recipe` and `seed` on the pseudo-labels and `labelled`, without the original training set."""
        model, inputs, tpr = self.model, None, (self.model.card.threshold or Deploy()).tpr
        if self.labelled:
            parts = [
                apply_preprocessing(block, model.card.preprocessing, model.trust)
                for block in self.labelled.chips.iter_blocks()
            ]
            inputs = TrainingInputs(replace(self.labelled, chips=Chips(parts)))
        task = FineTuningTask(model, self.dataset, self.pseudo_labels, inputs, False, recipe, seed, tpr)
        return fine_tune_model(task, TrainingContext(model.device))


def _load_chip_sets(model: Recognizer, chips: Any, scale: str | None) -> list[xr.Dataset]:
    # A chip set is not divided into blocks, so that a stored one stays on disk.
    if isinstance(chips, xr.Dataset) and not scale:
        return [resolve_guessed_scale(as_chip_set(chips), model.card.preprocessing)]
    return list(model.read_blocks(chips.images if isinstance(chips, ChipDataset) else chips, scale))


def _load_labelled(model: Recognizer, labelled: Any, scale: str | None) -> TrainValSplit:
    chips, classes = (
        Chips(_load_chip_sets(model, labelled, scale if get_input_paths(labelled) else None)),
        model.card.classes,
    )
    if (table := chips.table[chips.table.label != ""]).empty:
        raise InputError("The `labelled` chips have no labels. Pass a directory per class, a manifest or a chip set.")
    if len(unknown_labels := table.label[get_class_indices(table.label, classes).numpy() < 0]):
        raise InputError(
            f"The labelled chips have the class {format_list(np.unique(unknown_labels))}, and the model has only "
            f"{format_list(classes, 12)}. Remove those chips, or train a new model with `unlabelled`."
        )
    return TrainValSplit(chips, SamplingConfig(), table, table.iloc[:0])
