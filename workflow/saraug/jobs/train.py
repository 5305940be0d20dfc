"""The job of one training run: one network, objective, training set and seed."""

from pathlib import Path

import pandas as pd

from saraug.chips.storage import Chips
from saraug.learning.hardware import configure_process
from saraug.learning.metadata import MODEL_FILE_NAME
from saraug.learning.training.loop import CheckpointConfig
from saraug.learning.training.sampling import sample_stored_split
from saraug.learning.training.trainer import TrainingContext, TrainingInputs, train_recognizer
from saraug.specs.learning import TrainSpec
from saraug.store.job import Job


def train_model(spec: TrainSpec[Path], job: Job) -> None:
    """Train the model that `spec` describes, and write it and `epochs.csv` to the output directory of `job`."""
    sets = spec.sets
    inputs = TrainingInputs(
        sample_stored_split(sets.chips, sets.measured, spec.sampling),
        outliers=Chips.open(sets.outliers) if sets.outliers else None,
        clutter=Chips.open(sets.clutter) if sets.clutter else None,
        start_from=sets.start_from.model if sets.start_from else None,
        epoch_chips=len(sample_stored_split(spec.steps_like, [], spec.sampling).training) if spec.steps_like else None,
    )
    device = configure_process(spec.device, spec.recipe.threads)
    context = TrainingContext(device, CheckpointConfig(job.resume_path, spec.save_every_s), job.artifact_path.name)
    recognizer = train_recognizer(inputs, spec.network, spec.objective, spec.recipe, context)
    recognizer.save(job.output_directory / MODEL_FILE_NAME)
    pd.DataFrame(recognizer.card.training.epochs).to_csv(job.output_directory / "epochs.csv", index=False)
