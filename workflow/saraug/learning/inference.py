"""The one torch module from pixels to decision, which Python, the command, the workflow and the ONNX export run."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from saraug.learning.detectors.base import Detector, Outputs, compute_outputs, forward_unshifted
from saraug.learning.metadata import ModelMetadata
from saraug.learning.networks.tta import average_over_shifts, compute_margins
from saraug.learning.transforms import PixelPlan, preprocess_pixels


class Prediction(NamedTuple):
    logits: Tensor
    # In float64. None without a detector.
    scores: Tensor | None
    # None without a threshold.
    accepted: Tensor | None


class InferenceModule(nn.Module):
    """Preprocessing, `network` with test-time augmentation, `detector` and the threshold, as `metadata` describes them.

    `forward` chains three methods, which callers that attack or explain the images call separately.
    """

    def __init__(self, metadata: ModelMetadata, network: nn.Module, detector: Detector | None) -> None:
        super().__init__()
        self.metadata, self.network, self.detector = metadata, network, detector
        # A user's detector need not derive from `Detector`.
        self.criterion = getattr(detector, "early_exit", None) if metadata.average_shifts else None

    def forward(self, pixels: Tensor, plan: PixelPlan) -> Prediction:
        """Return the prediction for `pixels`, which are preprocessed as `plan` says."""
        return self.compute_prediction(self.compute_outputs(self.preprocess_pixels(pixels, plan)))

    def preprocess_pixels(self, pixels: Tensor, plan: PixelPlan) -> Tensor:
        """Return the network's N×1×crop×crop input in 0..1, from `pixels` and their `plan`."""
        return preprocess_pixels(pixels, plan, self.metadata.preprocessing)

    @torch.no_grad()
    def compute_outputs(self, images: Tensor, early_exit: bool = True) -> Outputs:
        """Run the network on preprocessed `images`.

        With `early_exit`, a chip that meets the detector's criterion skips the shifted passes. Its logits are the same
        either way, but other detectors, and fitting one, need the features of all passes.
        """
        min_margin = self.criterion.min_margin if self.criterion else None
        if not (early_exit and self.criterion and self.detector):
            return compute_outputs(self.network, images, self.metadata.average_shifts, min_margin)
        forward = partial(forward_unshifted, self.network)
        to_outputs = partial(Outputs.from_tensors, self.network, images, average_shifts=True)
        unshifted = forward(images)
        has_margin = compute_margins(unshifted[0]) >= self.criterion.min_margin
        as_if_exited = replace(to_outputs(unshifted), exited_early=torch.ones_like(has_margin))
        exit_scores = compute_scores(self.detector, as_if_exited)
        exited_early = has_margin & (exit_scores >= self.criterion.min_score)
        averaged = average_over_shifts(forward, images, unshifted, min_margin, skipped=exited_early)
        return replace(to_outputs(averaged), exited_early=exited_early, exit_scores=exit_scores)

    def compute_prediction(self, outputs: Outputs) -> Prediction:
        """Score `outputs` with the detector, and compare the scores with the threshold."""
        if self.detector is None:
            return Prediction(outputs.logits, None, None)
        if outputs.exited_early is None or outputs.exit_scores is None:
            scores = compute_scores(self.detector, outputs)
        elif (remaining := ~outputs.exited_early).any():
            scores = outputs.exit_scores.index_put(
                (remaining,), compute_scores(self.detector, outputs.select_rows(remaining))
            )
        else:
            scores = outputs.exit_scores
        return Prediction(
            outputs.logits, scores, scores >= self.metadata.threshold.score if self.metadata.threshold else None
        )


@torch.no_grad()
def compute_scores(detector: Detector, outputs: Outputs) -> Tensor:
    """Return `detector`'s float64 score for each chip of `outputs`."""
    return detector.score(outputs).detach().double()
