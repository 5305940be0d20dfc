"""The base model's class probabilities and OOD scores for each node of an unlabelled data set."""

import copy
from dataclasses import replace

import numpy as np
import torch

from saraug.learning.networks.base import compute_logits
from saraug.learning.recognizer import Recognizer, compute_score_array
from saraug.learning.training.loop import BATCH_NORM_TYPES
from saraug.learning.unlabelled.dataset import UnlabelledDataset

# Batch norm statistics move this fraction towards the data set's. A momentum of 1 would assume balanced classes.
BATCH_NORM_MOMENTUM, MAX_BATCH_NORM_CHIPS, BATCH_SIZE = 0.5, 400, 256


def predict_nodes(
    model: Recognizer, dataset: UnlabelledDataset, adapt_batch_norm: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the N×C class probabilities and N OOD scores of `model` on `dataset`; the scores are 0 with no detector.

    With `adapt_batch_norm`, the probabilities use batch norm statistics updated on a sample of `dataset`.
    """
    images = dataset.map_blocks(model.preprocess_block)
    # No test-time augmentation: propagation averages far more views than its shifts would.
    classifier = model.with_metadata(average_shifts=False)
    if adapt_batch_norm:
        classifier = _update_batch_norm(classifier, images[:: -(-len(images) // MAX_BATCH_NORM_CHIPS)])
    probabilities, scores = [], []
    for batch in images.split(BATCH_SIZE):
        probabilities.append(classifier.compute_outputs(batch).logits.softmax(1).double().cpu().numpy())
        scores.append(
            compute_score_array(model.detector, model.compute_outputs(batch))
            if model.detector
            else np.zeros(len(batch))
        )
    return np.concatenate(probabilities), np.concatenate(scores)


def _update_batch_norm(model: Recognizer, images: torch.Tensor) -> Recognizer:
    network = copy.deepcopy(model.layers).eval()
    for layer in network.modules():
        if isinstance(layer, BATCH_NORM_TYPES):
            layer.train().momentum = BATCH_NORM_MOMENTUM
    with torch.no_grad():
        compute_logits(network, images)
    return replace(model, layers=network.eval())
