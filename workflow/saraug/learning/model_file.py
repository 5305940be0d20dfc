"""A model on disk: one safetensors file with the metadata, the weights and the detector's state."""

from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor, nn

from saraug.errors import InputError, wrap_read_errors
from saraug.learning.metadata import (
    FILE_KIND,
    FORMAT_VERSION,
    READ_ERROR_HINT,
    ModelMetadata,
    parse_metadata,
    read_metadata,
    resolve_model_path,
)
from saraug.learning.tensor_file import read_tensors, write_tensors
from saraug.overwrite import check_overwrite


@dataclass
class ModelFile:
    metadata: ModelMetadata
    weights: dict[str, Tensor]
    detector_state: dict[str, Tensor]
    references: dict[str, Tensor] = field(default_factory=dict)


def read_model(path: str | Path) -> ModelFile:
    """Read a file of any format version, with float16 weights converted to float32."""
    with wrap_read_errors(path, FILE_KIND, READ_ERROR_HINT):
        groups, header = read_tensors(resolve_model_path(path))
        weights = {
            name: tensor.float() if tensor.dtype == torch.float16 else tensor
            for name, tensor in groups["network"].items()
        }
        metadata = parse_metadata(header, path)
        return ModelFile(metadata, weights, groups.get("detector", {}), groups.get("references", {}))


def write_model(path: Path, model: ModelFile) -> None:
    """Write `model`, with weights in float16 where that is lossless. Only an earlier model at `path` is replaced."""
    check_overwrite(path, FILE_KIND, is_model_file)
    weights = {
        name: tensor.half() if tensor.dtype == torch.float32 and (tensor.half() == tensor).all() else tensor
        for name, tensor in model.weights.items()
    }
    groups = {"network": weights, "detector": model.detector_state, "references": model.references}
    write_tensors(path, groups, {"format_version": FORMAT_VERSION, **model.metadata.model_dump()})


@torch.no_grad()
def round_weights(layers: nn.Module) -> None:
    """Round weight matrices to float16 values in place, so that they are saved losslessly in half the space."""
    for weight in layers.parameters():
        if weight.ndim > 1 and weight.is_floating_point() and weight.half().isfinite().all():
            weight.copy_(weight.half())


def is_model_file(path: Path) -> bool:
    """Check whether `path` holds a saraug model."""
    try:
        return bool(read_metadata(path))
    except InputError:
        return False
