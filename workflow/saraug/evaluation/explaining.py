"""Explains predictions by their nearest training chips and by attribution maps."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from saraug.chips.storage import Chips
from saraug.evaluation.explanations import NEIGHBOUR_COUNT, Explanations, convert_to_uint8
from saraug.learning.embedding_index import TrainingEmbeddingIndex, load_chip_images
from saraug.learning.inputs import get_class_indices
from saraug.learning.kernels.native import convert_to_native_layers
from saraug.learning.networks.base import compute_logits
from saraug.learning.recognizer import Recognizer

INTEGRATION_STEPS, BATCH_SIZE = 8, 8
# As a fraction of the crop's side. The attribution of single pixels is mostly speckle.
BLUR_SIGMA = 1 / 32


def compute_integrated_gradients(recognizer: Recognizer, images: Tensor, classes: Tensor) -> np.ndarray:
    """Return N×H×W attributions of each logit of `classes` minus the mean logit, blurred and scaled to 0..1.

    These are integrated gradients (Sundararajan et al., 2017), from a constant image at the chip's median. So a shadow
    can count as much as a bright return, and the resolution does not depend on the network's feature maps.
    """
    alphas = ((torch.arange(INTEGRATION_STEPS, device=images.device) + 0.5) / INTEGRATION_STEPS).view(1, -1, 1, 1, 1)
    # Loading the compiled kernels would take longer than explaining a few chips.
    network, attributions = convert_to_native_layers(recognizer.layers).eval().requires_grad_(False), []
    for batch, targets in zip(images.split(BATCH_SIZE), classes.to(images.device).split(BATCH_SIZE), strict=True):
        baseline = batch.flatten(1).median(1).values.view(-1, 1, 1, 1)
        with torch.enable_grad():
            path = (baseline[:, None] + alphas * (batch - baseline)[:, None]).flatten(0, 1).requires_grad_()
            logits = compute_logits(network, path)
            margins = logits.gather(1, targets.repeat_interleave(INTEGRATION_STEPS)[:, None])[:, 0] - logits.mean(1)
            (gradient,) = torch.autograd.grad(margins.sum(), path)
        attributions.append(gradient.unflatten(0, (-1, INTEGRATION_STEPS)).mean(1) * (batch - baseline))
    positions = np.arange(images.shape[-1]) / (BLUR_SIGMA * images.shape[-1])
    blur = np.exp(-((positions - positions[:, None]) ** 2) / 2)
    blurred = (blur @ torch.cat(attributions)[:, 0].cpu().numpy() @ blur).clip(0)
    return blurred / blurred.max((1, 2), keepdims=True).clip(1e-20)


def explain_predictions(
    recognizer: Recognizer,
    images: Tensor,
    table: pd.DataFrame,
    index: TrainingEmbeddingIndex | None,
    chips: Chips | None,
) -> Explanations:
    """`table` has each image's file, label, predicted class and confidence. `chips` are those that `index` lists."""
    chip_count, classes = len(images), recognizer.card.classes
    predicted, labelled = (get_class_indices(table[column].astype(str), classes) for column in ("predicted", "label"))
    near_files = near_labels = np.empty((chip_count, 0), str)
    similarity, near_images = np.empty((chip_count, 0)), np.empty((chip_count, 0), np.uint8)
    if index:
        catalog, cosines = index.catalog, index.compute_similarities(recognizer, images)
        catalog_classes = get_class_indices(catalog.labels, classes)
        nearest_in_class = [
            cosines.where(targets[:, None] == catalog_classes, -2).argmax(1, keepdim=True)
            for targets in ((predicted, labelled) if (table.label != "").all() else ())
        ]
        nearest_overall = cosines.topk(min(NEIGHBOUR_COUNT - bool(nearest_in_class), len(catalog_classes))).indices
        nearest = torch.cat([nearest_overall, *nearest_in_class], 1)
        near_files, near_labels = (np.array(column)[nearest.numpy()] for column in (catalog.files, catalog.labels))
        similarity = cosines.gather(1, nearest).numpy()
        if chips:
            training_images = load_chip_images(recognizer, chips, [catalog.rows[entry] for entry in nearest.flatten()])
            near_images = convert_to_uint8(training_images[:, 0].unflatten(0, (chip_count, -1)).cpu().numpy())
    return Explanations(
        files=np.array(list(table.file), str),
        labels=np.array(list(table.label), str),
        predicted=np.array(list(table.predicted), str),
        confidence=table.confidence.to_numpy(float),
        images=convert_to_uint8(images[:, 0].cpu().numpy()),
        attributions=convert_to_uint8(compute_integrated_gradients(recognizer, images, predicted)),
        nearest_files=near_files,
        nearest_labels=near_labels,
        similarity=similarity,
        nearest_images=near_images,
    )
