"""Training and augmentation from Python. Keyword arguments are recipe keys, and are validated as in the config."""

import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
import xarray as xr
from torch import Tensor, nn

from saraug.api import read_chips
from saraug.chips.arrays import as_chip_set, as_chips
from saraug.chips.sizing import crop_centre
from saraug.chips.storage import Chips
from saraug.errors import InputError, suggest_name
from saraug.formats.listing import list_chips
from saraug.learning.completion import fit_detector_and_threshold
from saraug.learning.dataset import ChipDataset
from saraug.learning.embedding_index import attach_embedding_index
from saraug.learning.hardware import choose_device, scoped_torch_state
from saraug.learning.prediction_table import get_input_paths
from saraug.learning.recognizer import Recognizer
from saraug.learning.training import trainer
from saraug.learning.training.affine_crop import DeviceChips
from saraug.learning.training.auto_policy import resolve_batch_only_config
from saraug.learning.training.batch_augmenter import BatchAugmenter
from saraug.learning.training.sampling import sample_split
from saraug.settings.base import Seed, Settings
from saraug.settings.config import CONFIG_DIRECTORY, merge_values, read_yaml
from saraug.settings.data import Reader
from saraug.settings.experiments import Deploy
from saraug.settings.learning import (
    DetectorChoice,
    DetectorConfig,
    DetectorName,
    ModelName,
    ObjectiveName,
    OnlineAugmentationConfig,
    Recipe,
    SamplingConfig,
    takes_outliers,
)

__all__ = ["ChipDataset", "Recognizer"]


class _TrainArguments(Settings):
    model: ModelName
    objective: ObjectiveName
    detector: DetectorName
    seed: Seed


def train(
    chips: Any,
    labels: Any = None,
    *,
    model: str = "compact",
    objective: str | None = None,
    outliers: Any = None,
    unlabelled: Any = None,
    seed: int = 0,
    recipe: str = "default",
    detector: str = Deploy().detector,
    tpr: float = Deploy().tpr,
    device: str | torch.device = "auto",
    **values: Any,
) -> Recognizer:
    """Train on a chip set, a path, or pixels with `labels`. The default objective is `lsm`; with `outliers`, `oe`."""
    objective = objective or ("lsm" if outliers is None else "oe")
    arguments = _TrainArguments.validate_config(
        {"model": model, "objective": objective, "detector": detector, "seed": seed}
    )
    if takes_outliers(arguments.objective) == (outliers is None):
        raise InputError(
            f"`outliers` go with the objectives oe and advoe, and this is {objective}. Give both or neither."
        )
    values = _nest_augmentation_keys(values)
    pool = (values.get("fresh") or {}).pop("clutter_pool", None)
    settings, tpr = _resolve_recipe(recipe, values), Deploy.validate_config({"tpr": tpr}).tpr
    choice, device = DetectorChoice.from_config(arguments.detector, DetectorConfig()), choose_device(device)
    settings = settings.with_calibration_split(choice.method)
    training_chips = _to_chip_set(chips, labels)
    if (training_chips.label.values == "").any():
        raise InputError("Training needs a label for every chip. Pass `labels`.")
    if unlabelled is not None:
        unlabelled = _validate_unlabelled(unlabelled, training_chips)
    split = sample_split(
        [training_chips], [], SamplingConfig(validation_fraction=settings.validation_fraction, seed=arguments.seed)
    )
    outliers, clutter = (
        None if source is None else Chips([_to_chip_set(source, labelled=False)]) for source in (outliers, pool)
    )
    inputs = trainer.TrainingInputs(
        split, outliers, clutter, Path(settings.start_from) if settings.start_from else None
    )
    with scoped_torch_state(device, settings.threads):
        recognizer = trainer.train_recognizer(
            inputs, arguments.model, arguments.objective, settings, trainer.TrainingContext(device)
        )
        recognizer = replace(recognizer, trust=(*recognizer.trust, choice.method))
        recognizer = fit_detector_and_threshold(recognizer, split, choice, settings, tpr)
        recognizer = attach_embedding_index(recognizer, split.chips, split.training)
        if unlabelled is None:
            return recognizer
        from saraug.learning.unlabelled.pipeline import PseudoLabelPipeline  # scikit-learn is slow to import

        return PseudoLabelPipeline.from_split(recognizer, unlabelled, split).continue_training(inputs, settings, tpr)


def adapt(
    model: Recognizer,
    unlabelled: Any,
    labelled: Any = None,
    *,
    scale: str | None = None,
    seed: int = 0,
    recipe: str = "default",
    **values: Any,
) -> Recognizer:
    """Implement `Recognizer.adapt`."""
    from saraug.learning.unlabelled.pipeline import PseudoLabelPipeline

    settings, seed = resolve_adaptation_recipe(recipe, values), SamplingConfig.validate_config({"seed": seed}).seed
    with scoped_torch_state(model.device, settings.threads):
        return PseudoLabelPipeline.from_inputs(model, unlabelled, labelled, scale).adapt_model(settings, seed)


def propose_labels(model: Recognizer, unlabelled: Any, labelled: Any = None, scale: str | None = None) -> pd.DataFrame:
    """Return the pseudo-labels that `adapt` would train on, a row per chip, and the labelling order in `label_next`."""
    from saraug.learning.unlabelled.pipeline import PseudoLabelPipeline

    with scoped_torch_state(model.device, 1):
        pipeline = PseudoLabelPipeline.from_inputs(model, unlabelled, labelled, scale)
    return pipeline.pseudo_labels.to_chip_table(pipeline.dataset)


def resolve_adaptation_recipe(name: str, values: dict[str, Any]) -> Recipe:
    """Return the recipe `name` with the overrides `values`, validated for adaptation."""
    settings = _resolve_recipe(name, _nest_augmentation_keys(values))
    if settings.start_from or (settings.fresh and settings.fresh.clutter_pool):
        raise InputError("`start_from` and `clutter_pool` do not go with adapting. Leave them out, or use `train`.")
    return settings.model_copy(update={"threshold": True})


def load(path: str | Path, trust: str | Collection[str] = (), device: str | torch.device = "auto") -> Recognizer:
    """Open a saved model. `trust` names the import paths of your own network, detector or step, if it uses any."""
    return Recognizer.load(path, trust, device)


class Augment(nn.Module):
    """A recipe's augmentation and noise, on N×1×H×W grey levels in 0..1. In `eval()` mode it changes nothing."""

    def __init__(self, recipe: str = "default", scale: str = "qpm", noise: float | None = None, **fresh: Any) -> None:
        super().__init__()
        settings = _resolve_recipe(recipe, {"fresh": fresh} | ({} if noise is None else {"noise": noise}))
        self.fresh, self.noise, self.scale = (
            resolve_batch_only_config(settings.fresh or OnlineAugmentationConfig()),
            settings.noise,
            scale,
        )
        if self.fresh.clutter_pool or self.fresh.needs_masks or self.fresh.pose_deg:
            raise InputError(
                "Clutter, depression, `target_gamma` and poses need masks or phase, which a batch lacks. Leave them "
                "out, or use the steps on the chips."
            )

    def forward(self, batch: Tensor) -> Tensor:
        """Return the augmented `batch` (N×1×H×W, in 0..1), or `batch` itself in `eval()` mode."""
        if not isinstance(batch, Tensor) or batch.ndim not in (3, 4) or batch.shape[-3] != 1:
            raise InputError(
                f"Augment takes a tensor of N×1×H×W, and got {type(batch).__name__} {getattr(batch, 'shape', '')}."
            )
        if not self.training or not batch.numel():
            return batch
        if not (batch.is_floating_point() and batch.min() > -1e-3 and batch.max() < 1 + 1e-3):
            raise InputError(
                "Augment takes floating-point grey levels in 0..1. Scale the batch first, and normalise it after."
            )
        rows, columns = batch.shape[-2:]
        images, side = batch.reshape(-1, 1, rows, columns).float().clamp(0, 1), max(rows, columns)
        with torch.autocast(images.device.type, enabled=False):
            augmenter = BatchAugmenter(self.fresh, side, self.scale, DeviceChips(images))
            images = crop_centre(augmenter(torch.arange(len(images), device=images.device)), rows, columns)
        if self.noise:
            images = (images + self.noise * torch.randn_like(images)).clamp(0, 1)
        return images.reshape(batch.shape).to(batch.dtype)


def _nest_augmentation_keys(values: dict[str, Any]) -> dict[str, Any]:
    """Move the keys of `fresh` that were passed as top-level keywords into `fresh`."""
    values = {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in values.items()}
    top_level = {key: values.pop(key) for key in list(values) if key in OnlineAugmentationConfig.model_fields}
    nested = values.get("fresh")
    if nested is not None and not isinstance(nested, dict):
        raise InputError(f"`fresh` is {nested!r}. Give a dict of its keys, or None for no augmentation.")
    return values | ({"fresh": (nested or {}) | top_level} if nested or top_level else {})


def _resolve_recipe(name: str, values: dict[str, Any]) -> Recipe:
    recipes = read_yaml(CONFIG_DIRECTORY / "defaults.yaml")["recipes"]
    if name not in recipes:
        raise InputError(f"recipe: '{name}' is not defined. {suggest_name(str(name), recipes)}")
    return Recipe.validate_config(merge_values(recipes[name], values), "recipe")


def _to_chip_set(chips: Any, labels: Any = None, labelled: bool = True) -> xr.Dataset:
    if isinstance(chips, ChipDataset):
        return as_chips(chips.images, [chips.classes[index] for index in chips.labels])
    is_path = isinstance(chips, str | os.PathLike)
    if not is_path and not isinstance(chips, xr.Dataset):
        return as_chips(chips, labels)
    if labels is not None:
        raise InputError("`labels` go with bare pixels; a chip set or a directory has its own. Leave them out.")
    return read_chips(chips, label_folder=None if labelled else -1) if is_path else as_chip_set(chips)


def _validate_unlabelled(unlabelled: Any, training_chips: xr.Dataset) -> Any:
    """List any paths now, so that a wrong one fails before training. The trained model reads them later."""
    for path in (paths := get_input_paths(unlabelled)):
        list_chips(path.expanduser(), Reader.validate_config(training_chips.attrs.get("reader", {})), labelled=False)
    return paths or _to_chip_set(unlabelled)
