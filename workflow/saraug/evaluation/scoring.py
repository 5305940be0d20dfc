"""A recognizer's predictions on a chip set, with the scores of further detectors."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from saraug.chips.storage import Chips
from saraug.evaluation.clusters import THUMBNAIL_PX, assign_clusters
from saraug.learning.attack import run_pgd_attack
from saraug.learning.detectors.base import BATCH_SIZE, Detector
from saraug.learning.inputs import get_class_indices
from saraug.learning.networks.tta import ShiftAveraged
from saraug.learning.prediction_table import build_prediction_table
from saraug.learning.recognizer import Recognizer, compute_score_array

ATTACK_STEPS = 10
METADATA_COLUMNS = ["source", "file", "label", "azimuth", "depression", "serial"]


def score_set(
    recognizer: Recognizer,
    detectors: dict[str, Detector],
    chips: Chips,
    attack_epsilon: float | None = None,
    is_ood: bool = False,
) -> pd.DataFrame:
    """Return a row per chip. With `attack_epsilon`, the chips are first attacked. `is_ood` marks an OOD set."""
    torch.manual_seed(0)
    metadata, module, tables, thumbnails = recognizer.card, recognizer.build_inference_module(), [], []
    other_detectors = {name: detector for name, detector in detectors.items() if detector is not recognizer.detector}
    for block in chips.iter_blocks():
        images = recognizer.preprocess_block(block, is_ood)
        thumbnails.append(functional.adaptive_avg_pool2d(images, THUMBNAIL_PX).flatten(1).cpu().numpy())
        if attack_epsilon:
            labels = get_class_indices(block.label.values, metadata.classes).to(images.device)
            network = ShiftAveraged(recognizer.layers).eval() if metadata.average_shifts else recognizer.layers
            images = attack_known_chips(network, images, labels, attack_epsilon)
        outputs = module.compute_outputs(images)
        predictions = build_prediction_table(module.compute_prediction(outputs), recognizer.classes)
        probabilities = outputs.logits.softmax(1).cpu().numpy()
        columns = {"predicted": predictions["class"], "confidence": predictions.confidence}
        columns |= {f"p_{name}": probabilities[:, index] for index, name in enumerate(metadata.classes)}
        # Only the recognizer's own detector corrects for an early exit.
        if other_detectors and outputs.exited_early is not None and outputs.exited_early.any():
            outputs = module.compute_outputs(images, early_exit=False)
        columns |= {
            f"score_{name}": compute_score_array(detector, outputs) for name, detector in other_detectors.items()
        }
        if metadata.detector:
            columns[f"score_{metadata.detector.name}"] = predictions.ood_score
        if metadata.threshold:
            columns["accepted"] = predictions.decision == "accept"
        tables.append(pd.DataFrame(columns))
    metadata = chips.table[METADATA_COLUMNS].assign(block=assign_clusters(chips.table, np.concatenate(thumbnails)))
    return pd.concat([metadata, pd.concat(tables, ignore_index=True)], axis=1)


def attack_known_chips(network: torch.nn.Module, images: Tensor, labels: Tensor, epsilon: float) -> Tensor:
    """Return `images` after a PGD attack. Chips of unknown classes, whose label is −1, are unchanged."""
    images = images.clone()
    for rows in (labels >= 0).nonzero()[:, 0].split(BATCH_SIZE):
        images[rows] = run_pgd_attack(network, images[rows], labels[rows], epsilon, ATTACK_STEPS)
    return images
