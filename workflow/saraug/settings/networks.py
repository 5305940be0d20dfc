"""The registry of network architectures. It imports no torch, so the planner can read it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Optimizer = Literal["adam", "muon"]


@dataclass(frozen=True)
class Architecture:
    """A network, and the properties that training and calibration read in place of its name."""

    # The import path of `build_network(class_count, crop_px, dropout, **options)`.
    builder: str
    # The builder's options for each intensity scale of the training chips.
    options_by_scale: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    # The optimizer when the recipe sets `deep`.
    deep_optimizer: Optimizer = "adam"
    # The network has a logit per class and aspect, which training supervises from the masks.
    predicts_aspect: bool = False
    # With few chips per class, leave-k-out scores of the training chips are lower than those of new chips by this much.
    few_shot_score_offset: float = 0


# A square root lifts the shadows of a linear display image out of the black.
_DISPLAY_GAMMA = {"display": {"gamma": 0.5}}
ARCHITECTURES = {
    "smpl": Architecture("saraug.learning.networks.smpl:build_network"),
    "aconvnet": Architecture("saraug.learning.networks.aconvnet:build_network"),
    "resnet18": Architecture("saraug.learning.networks.resnet18:build_network"),
    "heiligers": Architecture("saraug.learning.networks.heiligers:build_network"),
    "compact": Architecture("saraug.learning.networks.compact:build_network"),
    "compact_deep": Architecture("saraug.learning.networks.compact:build_deep", _DISPLAY_GAMMA, deep_optimizer="muon"),
    "compact_ground": Architecture(
        "saraug.learning.networks.compact:build_ground",
        _DISPLAY_GAMMA,
        deep_optimizer="muon",
        predicts_aspect=True,
        few_shot_score_offset=1.2,
    ),
}


class ResolvedModel(NamedTuple):
    network: str
    optimizer: Optimizer


def get_architecture(network: str) -> Architecture:
    """Look up a built-in name. Any other `network` is the import path of a user's builder, which takes no options."""
    return ARCHITECTURES.get(network) or Architecture(network)


def resolve_model(model: str, deep: bool, has_few_masked_chips: bool, start_network: str | None) -> ResolvedModel:
    """Resolve the config's `model` and `deep` into an architecture name and an optimizer.

    `compact` selects one of three variants: that of the `start_from` weights (`start_network`) if there are any, and
    otherwise by `deep` and the training chips.
    """
    network = model
    if model == "compact" and start_network in ("compact_deep", "compact_ground"):
        network = start_network
    elif model == "compact" and deep and not start_network:
        network = "compact_ground" if has_few_masked_chips else "compact_deep"
    return ResolvedModel(network, get_architecture(network).deep_optimizer if deep else "adam")
