"""This project's class-normalized nearest-neighbour distance: −log(d₂ · d₃ · m).

dₛ is the cosine distance, in stage s's spatial features, to the nearest training chip of the predicted class. It is
divided by the class's spacing: the mean distance from a training chip to its second nearest neighbour. m is the
Mahalanobis distance. Chips of a bright vehicle lie closer together than those of a dim one, so without the division one
threshold is too strict for some classes and too lax for others.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from saraug.learning.detectors.base import Detector, EarlyExitCriterion, Outputs, get_spatial_stages
from saraug.learning.detectors.feature_bank import FeatureBank, quantize_features
from saraug.learning.detectors.gaussian import sum_squared_distances
from saraug.learning.detectors.mahalanobis import MahalanobisDetector
from saraug.learning.networks.tta import compute_margins

MAX_BANK_SIZE, MAX_QUERY_COUNT, FOLD_COUNT = 10_000, 3_000, 5
# Smaller distances are rounding error, and no cosine distance is larger.
MIN_DISTANCE, MAX_DISTANCE = 1e-4, 2.0
# Leave-k-out scores skip a neighbour per CHIPS_PER_SKIP chips of the class. A new collection is no nearer than a chip's
# fourth neighbour; in a small class the second is already an azimuth sector away.
MAX_SKIPPED_NEIGHBOURS, CHIPS_PER_SKIP = 3, 10
# The quantization step, as a fraction of the root of the spacing. Below FULL_STEP_BANK_SIZE it shrinks in proportion.
RELATIVE_STEP_SIZE, FULL_STEP_BANK_SIZE = 0.14, 2_500
# A bank of up to this many values is stored in float16.
MAX_UNQUANTIZED_VALUES = 250_000
# Early exit needs this fraction of the training chips' median margin, and this quantile of their leave-k-out scores.
EARLY_EXIT_MARGIN_FRACTION, EARLY_EXIT_SCORE_QUANTILE = 0.55, 0.05
# The bank holds means over five shifts, so a single pass over a known chip scores lower, by 0.4 to 0.75.
EARLY_EXIT_SCORE_OFFSET = 0.5


class NormalizedKnnDetector(Detector):
    # After `fit`: the training chips' leave-k-out scores. Empty if no class has two chips.
    held_out_scores: Tensor
    # The tensors of `state` that the banks were built from, and the banks.
    _cache: tuple[list[Tensor], list[FeatureBank]] | None = None

    def fit(self, outputs: Outputs, labels: Tensor) -> None:
        order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0)).to(labels.device)
        # Round-robin over the classes, so that a small class keeps all of its chips.
        ranks_in_class = functional.one_hot(labels[order]).cumsum(0).gather(1, labels[order, None])[:, 0]
        rows = order[ranks_in_class.argsort(stable=True)][:MAX_BANK_SIZE]
        outputs, labels = outputs.select_rows(rows), labels[rows]
        self.state, class_sizes = {"labels": labels}, labels.bincount(minlength=outputs.logits.shape[1])
        query_rows = (class_sizes[labels] > 1).nonzero()[:, 0]
        query_rows = query_rows[:: max(1, math.ceil(len(query_rows) / MAX_QUERY_COUNT))]
        query_labels, class_count = labels[query_rows], len(class_sizes)
        neighbour_counts = class_sizes[query_labels, None] - 1
        skip_counts = ((neighbour_counts + 1) // CHIPS_PER_SKIP).clamp(1, MAX_SKIPPED_NEIGHBOURS)
        skip_counts = skip_counts.minimum(neighbour_counts - 1)
        product = self._fit_mahalanobis(outputs, labels)[query_rows]
        channel_counts = [outputs.features[stage].shape[1] for stage in get_spatial_stages(len(outputs.features))][::-1]
        for stage, features in enumerate((outputs.early_spatial_features, outputs.spatial_features)):
            self._store_bank(stage, features, channel_counts[stage], query_rows)
            distances = _find_nearest(FeatureBank(self.state, stage), features[query_rows], query_labels)
            second_nearest = distances.gather(1, neighbour_counts.clamp(max=2))[:, 0]
            spacing = query_labels.bincount(second_nearest, class_count) / query_labels.bincount(minlength=class_count)
            spacing = spacing.nan_to_num(float(second_nearest.mean().nan_to_num(1)))
            self.state[f"spacing.{stage}"] = spacing.float()
            product = product * distances.gather(1, skip_counts + 1)[:, 0] / spacing[query_labels]
        self.held_out_scores = -product.log()
        if outputs.average_shifts and len(query_rows):
            self.state["sure_margin"] = EARLY_EXIT_MARGIN_FRACTION * compute_margins(outputs.logits).median()
            self.state["sure_score"] = self.held_out_scores.quantile(EARLY_EXIT_SCORE_QUANTILE)

    def score(self, outputs: Outputs) -> Tensor:
        product, predicted = _compute_mahalanobis_distance(self.state, outputs), outputs.logits.argmax(1)
        for stage, features in enumerate((outputs.early_spatial_features, outputs.spatial_features)):
            distances = _find_nearest(self._get_banks()[stage], features, predicted, count=1)[:, 0]
            product = product * distances / self.state[f"spacing.{stage}"][predicted]
        return -product.log() + (0 if outputs.exited_early is None else EARLY_EXIT_SCORE_OFFSET * outputs.exited_early)

    @property
    def early_exit(self) -> EarlyExitCriterion | None:
        if "sure_margin" not in self.state:
            return None
        min_score = float(self.state["sure_score"]) + EARLY_EXIT_SCORE_OFFSET
        return EarlyExitCriterion(float(self.state["sure_margin"]), min_score)

    def _get_banks(self) -> list[FeatureBank]:
        """The banks cache their decoded vectors, so they are kept until `state` changes."""
        tensors = list(self.state.values())
        if not self._cache or list(map(id, self._cache[0])) != list(map(id, tensors)):
            self._cache = tensors, [FeatureBank(self.state, stage) for stage in (0, 1)]
        return self._cache[1]

    def _store_bank(self, stage: int, features: Tensor, channel_count: int, query_rows: Tensor) -> None:
        self.state[f"mean.{stage}"] = features.mean(0)
        vectors = functional.normalize(features - features.mean(0))
        if vectors.numel() <= MAX_UNQUANTIZED_VALUES:
            self.state[f"views.{stage}"] = vectors.half()
            return
        exact_bank = FeatureBank(self.state | {f"views.{stage}": vectors}, stage)
        distances = _find_nearest(exact_bank, features[query_rows], self.state["labels"][query_rows])
        spacing = max(float(distances[:, 1].median().nan_to_num(0)), MIN_DISTANCE)
        step_size = RELATIVE_STEP_SIZE * math.sqrt(spacing) * min(1, len(vectors) / FULL_STEP_BANK_SIZE)
        for name, tensor in quantize_features(vectors, channel_count, step_size).items():
            self.state[f"{name}.{stage}"] = tensor

    def _fit_mahalanobis(self, outputs: Outputs, labels: Tensor) -> Tensor:
        """Store the Gaussians, and return each chip's cross-validated distance."""
        detector, distances = MahalanobisDetector(perturbation=0), torch.empty_like(labels, dtype=torch.double)
        folds = labels.argsort(stable=True).argsort() % FOLD_COUNT
        for fold in folds.unique():
            detector.fit(outputs.select_rows(folds != fold), labels[folds != fold])
            distances[folds == fold] = _compute_mahalanobis_distance(detector.state, outputs.select_rows(folds == fold))
        detector.fit(outputs, labels)
        for name, tensor in detector.state.items():
            fits_float16 = name.startswith("whitening") and tensor.half().isfinite().all()
            self.state[name] = tensor.half() if fits_float16 else tensor
        return distances


def _compute_mahalanobis_distance(state: dict[str, Tensor], outputs: Outputs) -> Tensor:
    return sum_squared_distances(state, outputs.features).clamp(min=MIN_DISTANCE).sqrt()


def _find_nearest(
    bank: FeatureBank, features: Tensor, labels: Tensor, count: int = MAX_SKIPPED_NEIGHBOURS + 2
) -> Tensor:
    """Return each row's `count` smallest cosine distances within its class, padded with MAX_DISTANCE.

    For a training chip, the first is the distance to itself.
    """
    queries, distances = bank.build_queries(features), features.new_full((len(labels), count), MAX_DISTANCE)
    for label in labels.unique().tolist():
        cosines = bank.compute_cosines(queries[labels == label], label)
        largest = cosines.topk(min(cosines.shape[1], count)).values
        distances[labels == label, : largest.shape[1]] = 1 - largest
    return distances.clamp(min=MIN_DISTANCE)
