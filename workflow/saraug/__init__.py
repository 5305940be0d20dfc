"""SAR data augmentation and recognition. The functions are documented in docs/python.md."""

from importlib import import_module
from typing import Any

__all__ = [
    "Augment",
    "ChipDataset",
    "InputError",
    "Recognizer",
    "as_chips",
    "balance",
    "export_chips",
    "fit_phase_history",
    "iter_poses",
    "load",
    "ood_metrics",
    "open_chips",
    "propose_labels",
    "read_chips",
    "render",
    "rotate",
    "save_chips",
    "segment",
    "split_clutter",
    "synthesize_poses",
    "train",
    "transfer_clutter",
    "vary_contrast",
]
_TORCH_EXPORTS = ("Augment", "ChipDataset", "Recognizer", "load", "propose_labels", "train")


def __getattr__(name: str) -> Any:
    # Lazy, so that building the DAG imports no torch, xarray or zarr.
    if name not in __all__:
        raise AttributeError(f"module 'saraug' has no attribute {name!r}")
    return getattr(import_module("saraug.api_learning" if name in _TORCH_EXPORTS else "saraug.api"), name)


def __dir__() -> list[str]:
    return __all__
