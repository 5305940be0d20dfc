"""Training as the published code does it.

Float32, the default memory layout, plain Adam, PGD by full backward passes, and a DataLoader whose two workers
restart each epoch and decode PNGs through RGB. `published_loop.py` times it against that code.
"""

from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from saraug.learning.networks.base import Dropout
from saraug.settings.learning import Recipe
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset


class PngDataset(Dataset):
    """The central 64×64 pixels of the 128×128 images at `paths`, with their `labels`."""

    def __init__(self, paths: list[Path], labels: Tensor) -> None:
        self.paths, self.labels = paths, labels

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        image = Image.open(self.paths[index]).convert("RGB").convert("L").crop((32, 32, 96, 96))
        return torch.from_numpy(np.array(image))[None] / 255, self.labels[index]


def convert_to_published_layers(module: nn.Module) -> nn.Module:
    """Change `module`, which has native layers, in place: use torch's dropout, and apply ReLU before pooling."""
    for name, child in module.named_children():
        if isinstance(child, Dropout):
            setattr(module, name, (nn.Dropout2d if child.channels else nn.Dropout)(child.rate))
        convert_to_published_layers(child)
    for (first, pool), (second, relu) in pairwise(list(module.named_children())):
        if isinstance(pool, nn.MaxPool2d) and isinstance(relu, nn.ReLU):
            setattr(module, first, relu)
            setattr(module, second, pool)
    return module


def attack_images(network: nn.Module, images: Tensor, targets: Tensor, recipe: Recipe) -> Tensor:
    """Return N×1×H×W `images` after the PGD of `recipe`, which maximizes the cross-entropy to `targets`."""
    radius = recipe.epsilon / 255
    adversarial = (images + torch.empty_like(images).uniform_(-radius, radius)).clamp(0, 1)
    network.eval()
    for _ in range(recipe.attack_steps):
        adversarial.requires_grad_()
        network.zero_grad()
        functional.cross_entropy(network(adversarial * 2 - 1), targets).backward()
        adversarial = (adversarial + radius / 4 * adversarial.grad.sign()).clamp(images - radius, images + radius)
        adversarial = adversarial.clamp(0, 1).detach()
    network.train()
    return adversarial


def train_network(
    network: nn.Module, chips: PngDataset, outliers: PngDataset | None, recipe: Recipe, class_count: int
) -> None:
    """Train `network` on its device, on `chips`: with `lsm`, or with `advoe` if there are `outliers`."""
    device = next(network.parameters()).device
    optimizer = torch.optim.Adam(network.parameters(), recipe.learning_rate)
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [max(1, round(recipe.epochs * 5 / 6))])

    def add_noise(images: Tensor) -> Tensor:
        return (images + recipe.noise * torch.randn_like(images)).clamp(0, 1)

    def build_loader(dataset: PngDataset) -> DataLoader:
        return DataLoader(dataset, recipe.batch_size, shuffle=True, num_workers=2, multiprocessing_context="fork")

    for _ in range(recipe.epochs):
        outlier_batches = iter(build_loader(outliers)) if outliers else None
        for images, labels in build_loader(chips):
            images, labels = images.to(device), labels.to(device)
            if outlier_batches:
                uniform = torch.full((len(labels), class_count), 1 / class_count, device=device)
                known = attack_images(network, add_noise(images), labels, recipe)
                unknown = attack_images(
                    network, add_noise(next(outlier_batches)[0][: len(labels)].to(device)), uniform, recipe
                )
                logits, outlier_logits = network(torch.cat([known, unknown]) * 2 - 1).split(len(labels))
                loss = functional.cross_entropy(logits, labels)
                loss = loss + recipe.outlier_weight * functional.cross_entropy(outlier_logits, uniform)
            else:
                smoothing = recipe.label_smoothing * class_count / (class_count - 1)
                loss = functional.cross_entropy(network(add_noise(images) * 2 - 1), labels, label_smoothing=smoothing)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        schedule.step()
