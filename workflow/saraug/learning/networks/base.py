"""The base class of the built-in networks, their construction by name, and the feature interface."""

import torch
from torch import Tensor, nn

from saraug.plugins import load_import_path
from saraug.settings.networks import get_architecture


class Network(nn.Module):
    """Maps N×1×H×W inputs in −1..1 to logits. The output of each of `stages` is a feature map for detectors."""

    def __init__(self, stages: list[nn.Module], head: nn.Module) -> None:
        super().__init__()
        self.stages = nn.Sequential(*stages)
        self.head = head

    def forward(self, inputs: Tensor) -> Tensor:
        """Return the N×C logits of `inputs` (N×1×H×W, in −1..1)."""
        return self.head(self.stages(inputs))

    def forward_with_features(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return the logits and each stage's feature map."""
        feature_maps = [inputs := stage(inputs) for stage in self.stages]
        return self.head(feature_maps[-1]), feature_maps


def create_network(name: str, class_count: int, crop_px: int, dropout: float = 0.0, scale: str = "") -> nn.Module:
    """Build a registered architecture or a user's `module:name`, with its options for chips on `scale`."""
    architecture = get_architecture(name)
    return load_import_path(architecture.builder)(
        class_count, crop_px, dropout, **architecture.options_by_scale.get(scale, {})
    )


class Normalize(nn.Module):
    """Maps intensities in 0..1 to the networks' input range, −1..1."""

    def forward(self, images: Tensor) -> Tensor:
        return images * 2 - 1


def compute_logits(network: nn.Module, images: Tensor) -> Tensor:
    """Return the float32 logits of `network` for `images` in 0..1."""
    return network(images * 2 - 1).float()


def extract_features(network: nn.Module, images: Tensor) -> tuple[Tensor, list[Tensor]]:
    """Return the logits and the N×C×H×W feature maps of `network` for `images` in 0..1.

    A user's module has no declared interface, so hooks capture the outputs of its `stages` or, if it has none, the
    input of its last layer.
    """
    if type(network) is Network:
        return network.forward_with_features(images * 2 - 1)
    captured: list[Tensor] = []
    if hasattr(network, "stages"):
        stages = network.get_submodule("stages").children()
        hooks = [stage.register_forward_hook(lambda _, __, output: captured.append(output)) for stage in stages]
    else:
        last_layer = network.get_submodule(get_last_layer_name(network))
        hooks = [last_layer.register_forward_pre_hook(lambda _, inputs: captured.append(inputs[0]))]
    try:
        logits = compute_logits(network, images)
    finally:
        for hook in hooks:
            hook.remove()
    return logits, [(maps if maps.ndim == 4 else maps.flatten(1)[..., None, None]).float() for maps in captured]


def get_last_layer_name(network: nn.Module) -> str:
    """Return the name of the last dense or convolutional layer, which computes the logits."""
    return [name for name, layer in network.named_modules() if isinstance(layer, nn.Linear | nn.Conv2d)][-1]


class Dropout(nn.Module):
    """Drops single values, or whole `channels`. Uniform sampling is several times faster than torch's Bernoulli."""

    def __init__(self, rate: float, channels: bool = False) -> None:
        super().__init__()
        self.rate, self.channels = rate, channels

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.rate:
            return values
        shape = (*values.shape[:2], 1, 1) if self.channels else values.shape
        scale = torch.rand(shape, device=values.device).ge_(self.rate).div_(1 - self.rate)
        return values * scale.to(values.dtype)
