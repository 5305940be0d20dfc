"""The job that writes a model's per-chip scores, explanations of its worst errors, and the calibrated model."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
import torch

from saraug.chips.storage import Chips
from saraug.evaluation import explanations
from saraug.evaluation.explaining import explain_predictions
from saraug.evaluation.scoring import score_set
from saraug.formats.tables import write_table
from saraug.learning.calibration import fit_detectors, select_threshold
from saraug.learning.detectors.base import Detector
from saraug.learning.embedding_index import TrainingEmbeddingIndex
from saraug.learning.hardware import configure_process
from saraug.learning.inputs import get_class_indices
from saraug.learning.metadata import MODEL_FILE_NAME
from saraug.learning.preprocessing import mark_tested_steps
from saraug.learning.recognizer import Recognizer
from saraug.learning.training.sampling import TrainValSplit, sample_stored_split
from saraug.specs.learning import ScoreSpec
from saraug.store.job import Job

MAX_EXPLAINED_ERRORS = 8


def score_model(spec: ScoreSpec[Path], job: Job) -> None:
    """Score `spec.model` on `spec.sets`. Write the per-chip scores, explanations and calibrated model of `job`."""
    loaded = Recognizer.load(spec.model, spec.trusted, configure_process(spec.device, 1))
    sets = {name: Chips.open(scored.chips) for name, scored in spec.sets.items()}
    fitting, settings = spec.fitting, loaded.card.training.draw
    # The report shows the first seed's errors.
    should_explain = settings.seed == 0 or not fitting
    needs_chips = fitting and (fitting.detectors or should_explain)
    split = sample_stored_split(fitting.chips, fitting.measured, settings) if fitting and needs_chips else None
    recognizer, detectors = _fit_and_calibrate(loaded, spec, sets, split)
    tables = {
        name: score_set(recognizer, detectors, sets[name], scored.attack_epsilon, name.startswith("ood/"))
        for name, scored in spec.sets.items()
    }
    write_table(
        pd.concat(table.assign(set=name) for name, table in tables.items()), job.output_directory / "scores.csv"
    )
    should_save = spec.deployment or recognizer.card != loaded.card
    index = TrainingEmbeddingIndex.from_tensors(loaded.references, spec.model) if loaded.references else None
    if fitting and split and (should_save or should_explain):
        stores = ["/".join(path.parts[-2:]) for path in (*fitting.chips, *fitting.measured)]
        index = TrainingEmbeddingIndex.from_chips(recognizer, split.chips, split.training, stores)
        recognizer = replace(recognizer, references=index.to_tensors())
    if should_save:
        recognizer.save(job.output_directory / MODEL_FILE_NAME)
    unattacked = [name for name in spec.sets if name.startswith("test/") and not spec.sets[name].attack_epsilon]
    for name in unattacked[: int(should_explain)]:
        if len(errors := _select_worst_errors(tables[name], recognizer.card.classes)):
            images = torch.cat([recognizer.preprocess_block(block) for block in sets[name].iter_blocks(errors.index)])
            explanation = explain_predictions(recognizer, images, errors, index, split.chips if split else None)
            explanation.save(
                job.output_directory / explanations.ERRORS_FILE_PATTERN.format(test_set=name.removeprefix("test/"))
            )


def _select_worst_errors(scores: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    """Select the most confident errors on known classes, in stored order. One per `block` avoids near-duplicates."""
    expected, actual = (
        get_class_indices(scores[column].astype(str), classes).numpy() for column in ("label", "predicted")
    )
    errors = scores[(expected >= 0) & (expected != actual)].sort_values("confidence", ascending=False, kind="stable")
    return errors.drop_duplicates("block")[:MAX_EXPLAINED_ERRORS].sort_index()


def _fit_and_calibrate(
    recognizer: Recognizer, spec: ScoreSpec[Path], sets: dict[str, Chips], split: TrainValSplit | None
) -> tuple[Recognizer, dict[str, Detector]]:
    """Apply what leaves the weights unchanged, and so needs no retraining: TTA, the detectors and the threshold."""
    fitting, deployment, metadata, detectors = spec.fitting, spec.deployment, recognizer.card, {}
    if fitting:
        test_parts = [part for name, chips in sets.items() if name.startswith("test/") for part in chips.parts]
        preprocessing = mark_tested_steps(metadata.preprocessing, test_parts)
        recognizer = recognizer.with_metadata(average_shifts=fitting.average_shifts, preprocessing=preprocessing)
    if fitting and split and fitting.detectors:
        detectors = fit_detectors(recognizer, split, fitting.detectors)
    if deployment and deployment.detector:
        recognizer = recognizer.with_detector(deployment.detector, detectors[deployment.detector.name])
    if deployment and deployment.calibration:
        recognizer = recognizer.calibrate(Chips.open(deployment.calibration), deployment.tpr)
    elif deployment and deployment.detector and split:
        originals = Chips.open(deployment.source_datasets) if len(split.validation) else None
        recognizer = select_threshold(recognizer, split, deployment.tpr, originals)
    return recognizer, detectors
