"""A network with its classes, preprocessing, detector and threshold, which turns chips into predictions."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
import xarray as xr
from torch import Tensor, nn

from saraug.chips.arrays import as_chip_set, as_chips
from saraug.chips.parallel import map_ordered
from saraug.chips.storage import Chips
from saraug.errors import InputError, format_list, wrap_read_errors
from saraug.learning.detectors.base import Detector, Outputs
from saraug.learning.hardware import choose_device
from saraug.learning.inference import InferenceModule, compute_scores
from saraug.learning.inputs import get_class_indices
from saraug.learning.metadata import ModelMetadata, Threshold
from saraug.learning.model_file import ModelFile, read_model, write_model
from saraug.learning.networks.base import Normalize, create_network
from saraug.learning.networks.fusion import fuse_network
from saraug.learning.networks.tta import ShiftAveraged
from saraug.learning.prediction_table import (
    FileErrors,
    OnError,
    build_error_table,
    build_prediction_table,
    get_input_paths,
    summarize_errors,
)
from saraug.learning.preprocessing import check_trusted, plan_inference, plan_training_chips, resolve_guessed_scale
from saraug.learning.threshold import compute_threshold
from saraug.learning.transforms import PixelPlan, preprocess_pixels
from saraug.plugins import load_import_path
from saraug.settings.experiments import Deploy
from saraug.settings.learning import DETECTORS, MODELS, DetectorChoice

# In standard deviations of the scores. The chip that sets the threshold must reach it again in another batch, whose
# rounding differs.
THRESHOLD_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False, repr=False)
class Recognizer:
    """Returned by `saraug.train` and `saraug.load`. It runs in float32, so that a threshold holds on any machine."""

    card: ModelMetadata
    # Takes inputs in −1..1, whereas `network` takes intensities in 0..1.
    layers: nn.Module
    detector: Detector | None = None
    # The import paths of the user's code that `card` may name.
    trust: Collection[str] = ()
    # The serialized `TrainingEmbeddingIndex`, for explanations.
    references: Mapping[str, Tensor] = field(default_factory=dict)

    @classmethod
    def load(cls, path: str | Path, trust: str | Collection[str] = (), device: str | torch.device = "auto") -> Self:
        """Open a model file. A network, detector or step that is not built in must be named in `trust`."""
        trust, device = (trust,) if isinstance(trust, str) else tuple(trust), choose_device(device)
        saved = read_model(path)
        metadata = saved.metadata
        check_trusted(metadata.network, (*MODELS, *trust))
        with wrap_read_errors(
            path, f"the network {metadata.network}", "Restore the file, or the code that it was trained with."
        ):
            with torch.random.fork_rng([]):
                layers = create_network(metadata.network, len(metadata.classes), metadata.preprocessing.crop_px)
            layers.load_state_dict(saved.weights)
        detector = create_detector(metadata.detector, trust) if metadata.detector else None
        if detector:
            detector.state = {name: tensor.to(device) for name, tensor in saved.detector_state.items()}
        layers.to(device, memory_format=torch.channels_last).eval().requires_grad_(False)  # type: ignore[call-overload]
        return cls(metadata, layers, detector, trust, saved.references)

    def save(self, path: str | Path) -> None:
        """Write one safetensors file. `path` may be an earlier model, and no other existing file."""
        detector_state = self.detector.state if self.detector else {}
        saved = ModelFile(self.card, self.layers.state_dict(), detector_state, dict(self.references))
        write_model(Path(path).expanduser(), saved)

    @property
    def classes(self) -> list[Any]:
        """The class labels, in the order of the logits."""
        return list(map(int if self.card.integer_labels else str, self.card.classes))

    @property
    def device(self) -> torch.device:
        return next(self.layers.parameters()).device

    @property
    def network(self) -> nn.Module:
        """The trainable module from `inputs` (N×1×crop×crop, in 0..1) to the logits that `predict` uses."""
        criterion = InferenceModule(self.card, self.layers, self.detector).criterion
        averaged = ShiftAveraged(self.layers, criterion.min_margin if criterion else None)
        network = nn.Sequential(Normalize(), averaged if self.card.average_shifts else self.layers)
        return network.train(self.layers.training)

    @property
    def is_thread_safe(self) -> bool:
        """Whether several threads may predict at once, which is unknown for a user's network or detector."""
        return self.card.network in MODELS and (not self.card.detector or self.card.detector.method in DETECTORS)

    def __repr__(self) -> str:
        detector, threshold, classes = self.card.detector, self.card.threshold, format_list(self.card.classes, 12)
        rejection = f"{detector.name} below {threshold.score:.4g}" if detector and threshold else "nothing"
        return f"<Recognizer: {self.card.network} for {classes}; rejects {rejection}>"

    def predict(self, chips: Any, scale: str | None = None) -> pd.DataFrame:
        """Return a row per chip of a chip set, an array or paths: class, confidence, ood_score and decision.

        A file that fails gets a final row with the error as its decision. If all files fail, the first error is raised.
        """
        errors: FileErrors = []
        tables = list(self.predictions(chips, scale, lambda *error: errors.append(error)))
        if errors and not tables:
            raise errors[0][1]
        if errors:
            logging.getLogger(__name__).warning(summarize_errors(errors))
            tables.append(build_error_table(errors))
        table = pd.concat(tables)
        return table if get_input_paths(chips) else table.reset_index(drop=True)

    def predictions(
        self, chips: Any, scale: str | None = None, on_error: OnError | None = None
    ) -> Iterator[pd.DataFrame]:
        """Yield the rows of `predict` a block at a time, in bounded memory, indexed by file.

        With `on_error`, a file that fails is passed to `on_error(file, error)` and skipped.
        """
        yield from self.predict_blocks(self.read_blocks(chips, scale, on_error, digests=False))

    def inputs(self, chips: Any, scale: str | None = None) -> Tensor:
        """Return the preprocessed images that `network` takes, for any `chips` that `predict` accepts."""
        return torch.cat([self.preprocess_block(block) for block in self.read_blocks(chips, scale)])

    def calibrate(self, chips: Any, tpr: float | None = None, scale: str | None = None) -> Self:
        """Return a copy whose threshold accepts the fraction `tpr` of `chips`. Chips of other classes are ignored."""
        if self.detector is None:
            raise InputError(
                "This saved model has no detector to recalibrate. Give one from a results directory's models/."
            )
        module, score_blocks, labels = self.build_inference_module(), [], []
        for block in self.read_blocks(chips, scale):
            score_blocks.append(module(*self._plan_block(block)).scores.cpu().numpy())
            labels += list(block.label.values)
        scores, is_known = np.concatenate(score_blocks), get_class_indices(labels, self.card.classes).numpy() >= 0
        # The name of a directory of unsorted chips is read as their label, so paths are exempt.
        if not is_known.any() and any(labels) and not get_input_paths(chips):
            raise InputError(
                f"No chip of the model's classes ({format_list(self.card.classes)}) is there to calibrate on, only "
                f"{format_list(sorted(set(labels)))}. "
                "Give chips of those classes (in a config, as `deploy.calibrate_on`)."
            )
        return self.with_threshold(scores[is_known] if is_known.any() else scores, tpr)

    def adapt(self, unlabelled: Any, labelled: Any = None, **settings: Any) -> Self:
        """Return a copy that is fine-tuned on pseudo-labels for `unlabelled`, and has its threshold from them."""
        # Loaded by name, so that the adaptation code stays out of the hash of scoring jobs.
        return load_import_path("saraug.api_learning:adapt")(self, unlabelled, labelled, **settings)

    def with_threshold(self, known_scores: np.ndarray, tpr: float | None = None) -> Self:
        """Return a copy that accepts the fraction `tpr` of `known_scores`; by default, the current fraction."""
        tpr = Deploy.validate_config({"tpr": tpr}).tpr if tpr is not None else (self.card.threshold or Deploy()).tpr
        score = compute_threshold(known_scores, tpr) - THRESHOLD_TOLERANCE * float(known_scores.std())
        return self.with_metadata(threshold=Threshold(score=score, tpr=tpr, calibration_chips=len(known_scores)))

    def with_detector(self, choice: DetectorChoice, detector: Detector) -> Self:
        """Return a copy with the fitted `detector` and no threshold."""
        return replace(self.with_metadata(detector=choice, threshold=None), detector=detector)

    def with_metadata(self, **changes: Any) -> Self:
        """Return a copy whose metadata has the field values in `changes`."""
        return replace(self, card=self.card.model_copy(update=changes))

    def build_inference_module(self) -> InferenceModule:
        """Not cached, because fine-tuning `network` changes the shared layers and leaves them in training mode."""
        return InferenceModule(self.card, fuse_network(self.layers.eval()), self.detector)

    def read_blocks(
        self, chips: Any, scale: str | None = None, on_error: OnError | None = None, digests: bool = True
    ) -> Iterable[xr.Dataset]:
        """Return any `chips` that `predict` accepts as chip sets of bounded size, not yet preprocessed."""
        if paths := get_input_paths(chips):
            # Loaded by name, so that the file readers stay out of the hash of jobs, which pass no paths.
            return load_import_path("saraug.learning.files:read_files")(
                paths, self.card.preprocessing, scale, on_error, digests
            )
        if isinstance(chips, Chips):
            return chips.iter_blocks()
        if not isinstance(chips, xr.Dataset):
            # A `ChipDataset` has its pixels in `images`.
            chips = as_chips(getattr(chips, "images", chips), scale=scale)
        elif scale:
            raise InputError("A chip set says its own scale. Pass `scale` to `read_chips` or `as_chips`.")
        return Chips([resolve_guessed_scale(as_chip_set(chips), self.card.preprocessing)]).iter_blocks()

    def predict_blocks(
        self, blocks: Iterable[xr.Dataset], thread_count: int = 0, is_ood: bool = False
    ) -> Iterator[pd.DataFrame]:
        """Yield a prediction table per block. `thread_count` threads run the module while the caller's thread reads."""
        module = self.build_inference_module()

        def predict_block(block: tuple[Tensor, PixelPlan, np.ndarray]) -> pd.DataFrame:
            pixels, plan, files = block
            return build_prediction_table(module(pixels, plan), self.classes).set_index(pd.Index(files, name="file"))

        planned_blocks = ((*self._plan_block(block, is_ood), block.file.values) for block in blocks)
        return map_ordered(predict_block, planned_blocks, thread_count)

    def preprocess_block(self, block: xr.Dataset, is_ood: bool = False) -> Tensor:
        """Return the preprocessed images of `block`. `is_ood` is that of `plan_inference`."""
        return preprocess_pixels(*self._plan_block(block, is_ood), self.card.preprocessing)

    def load_training_images(self, blocks: Iterable[xr.Dataset]) -> Tensor:
        """Return the images of this model's own training chips, which need no step repeated."""
        preprocessing = self.card.preprocessing
        planned_blocks = (plan_training_chips(block, preprocessing) for block in blocks)
        return torch.cat([preprocess_pixels(*block, preprocessing) for block in planned_blocks]).to(self.device)

    def compute_outputs(self, images: Tensor, early_exit: bool = True) -> Outputs:
        """Run `InferenceModule.compute_outputs` on preprocessed `images`."""
        return self.build_inference_module().compute_outputs(images, early_exit)

    def _plan_block(self, block: xr.Dataset, is_ood: bool = False) -> tuple[Tensor, PixelPlan]:
        pixels, plan = plan_inference(block, self.card.preprocessing, self.trust, is_ood)
        return pixels.to(self.device), plan


def create_detector(choice: DetectorChoice, trust: Collection[str]) -> Detector:
    """Return an unfitted detector for `choice`. One that is not built in must be named in `trust`."""
    check_trusted(choice.method, (*DETECTORS, *trust))
    with wrap_read_errors(choice.method, "a detector", "Correct its code or its options."):
        return load_import_path(choice.import_path)(**choice.options)


def compute_score_array(detector: Detector, outputs: Outputs) -> np.ndarray:
    """Return `detector`'s float64 scores of `outputs` as an array."""
    return compute_scores(detector, outputs).cpu().numpy()
