"""Trains a recognizer from chips and a recipe."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import torch
import xarray as xr
from torch import Tensor, nn

from saraug.chips.framing import Frame, apply_frame, choose_frame, rescale_clutter
from saraug.chips.storage import Chips
from saraug.errors import InputError
from saraug.learning.hardware import autocast, scoped_torch_state, seed_torch
from saraug.learning.inputs import get_class_indices, stack_input_tensors
from saraug.learning.metadata import ModelMetadata, TrainingMetadata
from saraug.learning.model_file import ModelFile, read_model, round_weights
from saraug.learning.networks.base import create_network, get_last_layer_name
from saraug.learning.preprocessing import apply_preprocessing, infer_preprocessing
from saraug.learning.recognizer import Recognizer
from saraug.learning.training.loop import CheckpointConfig, TrainingData, fit_network
from saraug.learning.training.sample_ids import get_sample_ids
from saraug.learning.training.sampling import TrainValSplit, has_integer_labels
from saraug.plugins import load_import_path
from saraug.settings.learning import Recipe
from saraug.settings.networks import get_architecture, resolve_model

# A run has converged if its training accuracy is this many points above that of predicting the majority class.
CONVERGENCE_MARGIN = 10
# Loaded by name, so that its code stays out of the hash of recipes that do not use it.
AUGMENTATION = "saraug.learning.training.augmentation:OnlineAugmentation"


@dataclass
class TrainingInputs:
    """The inputs of a training run."""

    split: TrainValSplit
    outliers: Chips | None = None
    clutter: Chips | None = None
    start_from: Path | ModelFile | None = None
    # The epoch size of a control run, which takes as many steps as a run on another training set.
    epoch_chips: int | None = None
    # How many times each training chip occurs in an epoch. None means once.
    repeats: Tensor | None = None


@dataclass
class TrainingContext:
    """The device, checkpoint file and log name of a training run."""

    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    resume: CheckpointConfig | None = None
    name: str = "training"


def train_recognizer(
    inputs: TrainingInputs, model: str, objective: str, recipe: Recipe, context: TrainingContext
) -> Recognizer:
    """Return a recognizer without a detector. The caller's random state and thread count are preserved."""
    split, device = inputs.split, context.device
    classes, seed = split.classes, split.settings.seed
    # The first training chip of each part of the set.
    first_rows = split.training.index[
        split.training.index.searchsorted(split.chips.part_offsets[:-1]) % len(split.training)
    ]
    start = read_model(inputs.start_from) if isinstance(inputs.start_from, Path) else inputs.start_from
    frame = _select_frame(split, recipe, start)
    preprocessing = infer_preprocessing(list(split.chips.iter_blocks(set(first_rows))), frame)
    clutter = inputs.clutter
    if clutter and frame.window_px:
        clutter = Chips([rescale_clutter(clutter.load(), frame)])

    def load_unaugmented(blocks: Iterable[xr.Dataset]) -> Callable[[Tensor], Tensor]:
        return (
            stack_input_tensors((apply_frame(block, frame) for block in blocks), frame.crop_px).to(device).__getitem__
        )

    with scoped_torch_state(device, recipe.threads):
        labels = get_class_indices(split.training.label, classes).to(device)
        epoch_chips = max(recipe.min_epoch_chips, inputs.epoch_chips or len(labels))
        augmentation = recipe.fresh and load_import_path(AUGMENTATION)(
            split, clutter, recipe, frame, preprocessing.scale, device
        )
        has_few_masked_chips = bool(augmentation and augmentation.is_few_shot_with_masks)
        network, optimizer = resolve_model(
            model, recipe.deep, has_few_masked_chips, start.metadata.network if start else None
        )
        # The training loop reads `deep` as "use Muon".
        recipe = recipe.model_copy(update={"crop_px": frame.crop_px, "deep": optimizer == "muon"})
        preprocessing = preprocessing.model_copy(update={"rise_px": augmentation.crop_offset_px if augmentation else 0})
        load_batch = (
            augmentation.training_augmenter if augmentation else load_unaugmented(split.iterate_training_blocks())
        )
        data = TrainingData(load_batch, labels, epoch_chips, repeats=inputs.repeats)
        if augmentation and augmentation.uses_masks and get_architecture(network).predicts_aspect:
            data.load_images_and_masks = augmentation.training_augmenter.load_images_and_masks
        if outliers := inputs.outliers:
            # Preprocessed and augmented like the known chips, or the network could detect them by the difference.
            blocks = (apply_preprocessing(block, preprocessing, (), is_ood=True) for block in outliers.iter_blocks())
            data.load_outliers = (
                augmentation.build_outlier_augmenter(blocks) if augmentation else load_unaugmented(blocks)
            )
            data.outlier_count = len(outliers.table)
        seed_torch(seed, device)
        layers = create_network(network, len(classes), frame.crop_px, recipe.dropout, preprocessing.scale)
        if start:
            _load_start_weights(layers, network, classes, start)
        epochs = fit_network(layers, objective, data, recipe, seed, context.resume, context.name)
        round_weights(layers)

    with autocast(device, recipe.precision):
        used_bfloat16 = torch.is_autocast_enabled(device.type)
    majority_accuracy = 100 * float(labels.bincount().max()) / len(labels)
    sample_ids, sample_classes = _collect_training_samples(inputs, start)
    training = TrainingMetadata(
        objective=objective,
        recipe=recipe.to_dict() | ({"fresh": augmentation.config.to_dict()} if augmentation else {}),
        choices=list(augmentation.policy.reasons) if augmentation else [],
        draw=split.settings,
        training_chips=len(labels),
        steps=int(sum(epoch["steps"] for epoch in epochs)),
        learnt=epochs[-1]["accuracy"] > min(majority_accuracy + CONVERGENCE_MARGIN, (majority_accuracy + 100) / 2),
        device=device.type,
        bfloat16=used_bfloat16,
        seen=sample_ids,
        classes_seen=sample_classes,
        epochs=epochs,
    )
    metadata = ModelMetadata(
        network=network,
        classes=classes,
        integer_labels=has_integer_labels(split.chips),
        preprocessing=preprocessing,
        average_shifts=recipe.average_shifts,
        training=training,
    )
    return Recognizer(metadata, layers.requires_grad_(False), trust=(network,))


def _select_frame(split: TrainValSplit, recipe: Recipe, start: ModelFile | None) -> Frame:
    """Prefer the frame of the `start` model, because its weights fit no other."""
    if start and recipe.crop_px in (None, start.metadata.preprocessing.crop_px):
        return Frame(start.metadata.preprocessing.crop_px, start.metadata.preprocessing.window_px)
    return Frame(recipe.crop_px) if recipe.crop_px else choose_frame(split.chips, split.training)


def _collect_training_samples(inputs: TrainingInputs, start: ModelFile | None) -> tuple[list[str], list[str]]:
    """Return the sample IDs and the classes that the leak check must treat as trained on."""
    sample_ids, classes = set(get_sample_ids(inputs.split.training, is_trained_on=True)), set(inputs.split.classes)
    if inputs.outliers:
        sample_ids |= set(get_sample_ids(inputs.outliers.table, is_trained_on=True))
        classes |= set(inputs.outliers.table.label)
    if inputs.clutter:
        sample_ids |= set(get_sample_ids(inputs.clutter.table, is_clutter=True, is_trained_on=True))
    if start:
        sample_ids |= set(start.metadata.training.seen)
        classes |= set(start.metadata.training.classes_seen)
    return sorted(sample_ids), sorted(classes)


def _load_start_weights(layers: nn.Module, network: str, classes: list[str], start: ModelFile) -> None:
    """Copy the weights of `start` into `layers`, except those of the last layer if the classes differ."""
    metadata, initial_weights, last_layer = start.metadata, layers.state_dict(), get_last_layer_name(layers)
    if metadata.network != network:
        raise InputError(f"`start_from` holds the network {metadata.network}, not {network}. Change the model.")
    weights = {
        name: tensor
        for name, tensor in start.weights.items()
        if metadata.classes == classes or name.rpartition(".")[0] != last_layer
    }
    if any(name not in initial_weights or initial_weights[name].shape != weights[name].shape for name in weights):
        raise InputError(
            f"`start_from` was trained on a {metadata.preprocessing.crop_px}-pixel crop. Give the same `crop_px`."
        )
    layers.load_state_dict(initial_weights | weights)
