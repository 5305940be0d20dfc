"""The jobs that pseudo-label unlabelled chips with a model, and fine-tune that model on them."""

import shutil
from pathlib import Path

from saraug.chips.storage import Chips
from saraug.learning.completion import fit_detector_and_threshold
from saraug.learning.hardware import configure_process
from saraug.learning.metadata import MODEL_FILE_NAME
from saraug.learning.recognizer import Recognizer
from saraug.learning.training.loop import CheckpointConfig
from saraug.learning.training.sampling import TrainValSplit, sample_stored_split
from saraug.learning.training.trainer import TrainingContext, TrainingInputs
from saraug.learning.unlabelled.adaptation import FineTuningTask, fine_tune_model
from saraug.learning.unlabelled.dataset import UnlabelledDataset
from saraug.learning.unlabelled.graph import KnnGraph
from saraug.learning.unlabelled.pseudo_labels import PSEUDO_LABEL_CSV, QUERY_CSV, PseudoLabels, compute_pseudo_labels
from saraug.specs.unlabelled import AdaptationInputs, AdaptSpec, PseudoLabelSpec
from saraug.store.job import Job


def propose_labels(spec: PseudoLabelSpec[Path], job: Job) -> None:
    """Write the pseudo-labels for `spec` to the output directory of `job`.

    The base model is saved there too, with its detector: it is the final result if no label is proposed.
    """
    inputs = spec.adaptation_inputs
    model, split, dataset = _load_inputs(spec.model, inputs)
    model = model.with_metadata(average_shifts=inputs.recipe.average_shifts)
    model = fit_detector_and_threshold(model, split, spec.detector, inputs.recipe, inputs.tpr)
    labels = compute_pseudo_labels(
        model, dataset, KnnGraph.load(spec.graph), None if inputs.unlabelled_only else split, spec.method
    )
    model.save(job.output_directory / MODEL_FILE_NAME)
    labels.save(job.output_directory)
    labels.write_tables(dataset, job.output_directory / PSEUDO_LABEL_CSV, job.output_directory / QUERY_CSV)


def adapt_model(spec: AdaptSpec[Path], job: Job) -> None:
    """Fine-tune the base model of `spec`, and write it with the pseudo-label tables to the output of `job`."""
    inputs, labels = spec.adaptation_inputs, PseudoLabels.load(spec.pseudo_labels)
    model, split, dataset = _load_inputs(spec.pseudo_labels, inputs)
    outliers, clutter = (Chips.open(paths) if paths else None for paths in (inputs.sets.outliers, inputs.sets.clutter))
    labelled, seed = None if inputs.unlabelled_only else TrainingInputs(split, outliers, clutter), split.settings.seed
    task = FineTuningTask(model, dataset, labels, labelled, not inputs.unlabelled_only, inputs.recipe, seed, inputs.tpr)
    context = TrainingContext(
        model.device, CheckpointConfig(job.resume_path, spec.save_every_s), job.artifact_path.name
    )
    fine_tune_model(task, context).save(job.output_directory / MODEL_FILE_NAME)
    for name in (PSEUDO_LABEL_CSV, QUERY_CSV):
        shutil.copyfile(spec.pseudo_labels / name, job.output_directory / name)


def _load_inputs(
    model_path: Path, inputs: AdaptationInputs[Path]
) -> tuple[Recognizer, TrainValSplit, UnlabelledDataset]:
    model = Recognizer.load(model_path, inputs.trusted, configure_process(inputs.device, inputs.recipe.threads))
    split = sample_stored_split(inputs.sets.chips, inputs.sets.measured, model.card.training.draw)
    return model, split, UnlabelledDataset(Chips.open(inputs.unlabelled).parts)
