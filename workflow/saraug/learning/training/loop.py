"""The training loop."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from saraug.events import emit_progress
from saraug.learning.hardware import autocast, seed_torch
from saraug.learning.kernels.pooling import select_pooling_kernels
from saraug.learning.networks.base import compute_logits
from saraug.learning.tensor_file import read_tensors, write_tensors
from saraug.learning.training.aspects import AspectLoss
from saraug.learning.training.batch import NOISE_BANK_SIZE, Batch
from saraug.learning.training.optimizer import build_optimizers, compute_lr_factor
from saraug.plugins import load_import_path
from saraug.settings.learning import GRADIENT_LIMITS, OBJECTIVES, Recipe

Objective = Callable[[nn.Module, Batch, Recipe], tuple[Tensor, Tensor]]
# Batch norm's running statistics start far from their true values and lag the weights by tens of steps. A shorter
# training run than this recomputes them, from this many chips.
BATCH_NORM_MIN_STEPS, BATCH_NORM_CHIPS = 150, 512
BATCH_NORM_TYPES = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)
LOG_INTERVAL_S = 15
log = logging.getLogger(__name__)


@dataclass
class TrainingData:
    """A training set on the device. Each callable maps N sample indices to N×1×crop×crop images in 0..1."""

    load_images: Callable[[Tensor], Tensor]
    # One class index per sample.
    labels: Tensor
    # The samples per epoch. A smaller set is repeated.
    epoch_chips: int
    load_outliers: Callable[[Tensor], Tensor] | None = None
    outlier_count: int = 0
    # Also returns the masks. If set, it replaces `load_images` and enables `AspectLoss`.
    load_images_and_masks: Callable[[Tensor], tuple[Tensor, Tensor | None]] | None = None
    # How many times each sample appears in one shuffle, on the CPU. None means once.
    repeats: Tensor | None = None


@dataclass
class CheckpointConfig:
    """The checkpoint's `path`, and the minimum seconds between two saves."""

    path: Path
    interval_s: float


def fit_network(
    network: nn.Module,
    objective: str,
    data: TrainingData,
    recipe: Recipe,
    seed: int,
    checkpoint: CheckpointConfig | None = None,
    name: str = "",
) -> list[dict[str, float]]:
    """Train `network` in place on the device of `data`, and leave it in evaluation mode.

    Args:
        network: Maps images in −1..1 to logits.
        objective: A key of `OBJECTIVES`.
        data: The training set.
        recipe: The hyperparameters. With `noise`, its `crop_px` must be set.
        seed: Determines the shuffles, augmentation, noise and dropout.
        checkpoint: Saved between epochs. If its file exists, training resumes from it, to the same final weights.
        name: The prefix of log messages.

    Returns:
        One row per epoch: `epoch`, `steps`, the mean `loss`, and the training `accuracy` in percent.
    """
    device = data.labels.device
    network.to(device).to(memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    compute_loss: Objective = load_import_path(OBJECTIVES[objective][0])
    optimizers = build_optimizers(network, recipe)
    history = _load_checkpoint(checkpoint.path, network, optimizers) if checkpoint and checkpoint.path.exists() else []
    if first_epoch := len(history):
        log.info("%s: resuming after epoch %d", name, first_epoch)
    steps = max(1, math.ceil((data.epoch_chips - 1) / recipe.batch_size))

    def get_lr_factor(step: int) -> float:
        return compute_lr_factor(recipe.schedule, (first_epoch + step // steps + step % steps / steps) / recipe.epochs)

    schedulers = [LambdaLR(optimizer, get_lr_factor) for optimizer in optimizers]
    _seed_epoch(device, seed, 0)
    bank_size = NOISE_BANK_SIZE + (recipe.crop_px or 0) ** 2
    noise_bank = torch.randn(bank_size, device=device) * recipe.noise if recipe.noise else None
    attack_steps = recipe.attack_steps if "attack_steps" in OBJECTIVES[objective][1] else 0
    select_pooling_kernels(network, data.epoch_chips * recipe.epochs * (1 + attack_steps))
    aspect_loss = AspectLoss(network) if data.load_images_and_masks else None
    logged_at = saved_at = time.monotonic()
    for epoch in range(first_epoch + 1, recipe.epochs + 1):
        _seed_epoch(device, seed, epoch)  # so that a checkpoint needs no generator state
        totals, sample_count = torch.zeros(2, device=device), 0
        # A step transfers no value between the host and the device, so it never synchronizes with a GPU.
        for batch in _iterate_batches(data, recipe.batch_size, noise_bank):
            with autocast(device, recipe.precision):
                loss, logits = compute_loss(network, batch, recipe)
            (loss if aspect_loss is None else loss + aspect_loss(batch)).backward()
            if objective in GRADIENT_LIMITS:
                nn.utils.clip_grad_norm_(network.parameters(), GRADIENT_LIMITS[objective])
            with autocast(device, recipe.precision):  # for Muon's matrix products
                for scheduler in schedulers:
                    scheduler.optimizer.step()
                    scheduler.optimizer.zero_grad()
                    scheduler.step()
            totals[0] += loss.detach() * len(logits)
            totals[1] += (logits.argmax(1) == batch.labels).sum()
            sample_count += len(logits)
        loss_sum, correct_count = totals.tolist()
        mean_loss, accuracy = loss_sum / sample_count, 100 * correct_count / sample_count
        history.append({"epoch": epoch, "steps": steps, "loss": mean_loss, "accuracy": accuracy})
        now, level = time.monotonic(), logging.DEBUG
        if now - logged_at > LOG_INTERVAL_S or epoch == recipe.epochs:
            logged_at, level = now, logging.INFO
        message = f"{name}: epoch {epoch}/{recipe.epochs}, loss {mean_loss:.3f}, accuracy {accuracy:.1f}%"
        emit_progress(epoch, recipe.epochs, message, level)
        if checkpoint and now - saved_at >= checkpoint.interval_s and epoch < recipe.epochs:
            _save_checkpoint(checkpoint.path, network, optimizers, history)
            saved_at = time.monotonic()
    if aspect_loss:
        aspect_loss.hook.remove()
    if steps * recipe.epochs < BATCH_NORM_MIN_STEPS:
        _recompute_batch_norm_statistics(network, _iterate_batches(data, recipe.batch_size, noise_bank), recipe)
    network.eval()
    return history


def _seed_epoch(device: torch.device, seed: int, epoch: int) -> None:
    seed_torch(int(np.random.SeedSequence((seed, epoch)).generate_state(1)[0]), device)


def _shuffle_indices(count: int, length: int) -> Tensor:
    """Concatenate permutations of `count` indices up to `length`, so that every sample appears equally often."""
    return torch.cat([torch.randperm(count) for _ in range(math.ceil(length / count))])[:length]


def _iterate_batches(data: TrainingData, batch_size: int, noise_bank: Tensor | None) -> Iterator[Batch]:
    """Yield the batches of one epoch."""
    repeated = torch.arange(len(data.labels)) if data.repeats is None else torch.repeat_interleave(data.repeats)
    sample_order = repeated[_shuffle_indices(len(repeated), data.epoch_chips)]
    outlier_order = _shuffle_indices(data.outlier_count, data.epoch_chips) if data.load_outliers else sample_order
    for indices, outlier_indices in (
        torch.stack([sample_order, outlier_order]).to(data.labels.device).split(batch_size, 1)
    ):
        # A last batch of one sample is skipped, because batch norm needs two.
        if len(indices) > 1 or data.epoch_chips == 1:
            images, masks = (
                data.load_images_and_masks(indices) if data.load_images_and_masks else (data.load_images(indices), None)
            )
            outliers = data.load_outliers(outlier_indices) if data.load_outliers else None
            yield Batch(images, data.labels[indices], outliers, noise_bank, masks)


def _recompute_batch_norm_statistics(network: nn.Module, batches: Iterable[Batch], recipe: Recipe) -> None:
    """Set the running statistics to their mean over `batches`, weighted by batch size, under the final weights."""
    layers = [layer for layer in network.modules() if isinstance(layer, BATCH_NORM_TYPES)]
    momenta, sample_count = [layer.momentum for layer in layers], 0
    for batch in map(Batch.add_noise, batches if layers else ()):
        sample_count += len(batch.labels)
        for layer in layers:
            layer.momentum = len(batch.labels) / sample_count
        with torch.no_grad(), autocast(batch.labels.device, recipe.precision):
            compute_logits(
                network, batch.images if batch.outliers is None else torch.cat([batch.images, batch.outliers])
            )
        if sample_count >= BATCH_NORM_CHIPS:
            break
    for layer, momentum in zip(layers, momenta, strict=True):
        layer.momentum = momentum


def _save_checkpoint(
    path: Path, network: nn.Module, optimizers: list[Optimizer], history: list[dict[str, float]]
) -> None:
    """Write the weights, and one tensor group of optimizer state per parameter name."""
    states = {parameter: state for optimizer in optimizers for parameter, state in optimizer.state.items()}
    groups = {f"optimizer.{name}": states.get(parameter, {}) for name, parameter in network.named_parameters()}
    write_tensors(path, groups | {"network": network.state_dict()}, {"history": history})


def _load_checkpoint(path: Path, network: nn.Module, optimizers: list[Optimizer]) -> list[dict[str, float]]:
    """Restore `network` and `optimizers`, and return the history. A corrupt file restores nothing and gives []."""
    try:
        groups, metadata = read_tensors(path)
    except (SafetensorError, ValueError, KeyError, TypeError, AttributeError) as error:
        log.warning("The checkpoint %s cannot be read (%s), so training restarts from epoch 1.", path, error)
        return []
    network.load_state_dict(groups["network"])
    names = {parameter: name for name, parameter in network.named_parameters()}
    for optimizer in optimizers:
        for parameter in optimizer.param_groups[0]["params"]:
            # Fused AdamW needs each moment in its parameter's strides, which `load_state_dict` would not restore.
            optimizer.state[parameter] = {
                key: tensor.to(parameter.device) if key == "step" else torch.empty_like(parameter).copy_(tensor)
                for key, tensor in groups.get(f"optimizer.{names[parameter]}", {}).items()
            }
    return metadata["history"]
