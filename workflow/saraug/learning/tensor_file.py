"""Groups of tensors with JSON metadata and a checksum, in safetensors, whose loading executes no code."""

import json
import zlib
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from saraug.store.atomic import atomic_write


def write_tensors(path: Path, groups: dict[str, dict[str, Tensor]], metadata: dict[str, Any]) -> None:
    """Write each tensor under the key `group/name`, and replace `path` atomically."""
    tensors = {
        f"{group}/{name}": tensor.detach().cpu().contiguous().clone()
        for group, members in groups.items()
        for name, tensor in members.items()
    }
    header = {"saraug": json.dumps(metadata | {"checksum": _compute_checksum(tensors, metadata)})}
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(save(tensors, header))


def read_tensors(path: Path) -> tuple[dict[str, dict[str, Tensor]], dict[str, Any]]:
    """Return the groups and the metadata. Raise `ValueError` if the checksum does not match."""
    with safe_open(path, "pt") as file:
        # Cloned, because overwriting a memory-mapped file would change the tensors or crash the process.
        tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118 (not a dict)
        metadata = json.loads(file.metadata()["saraug"])
    checksum = metadata.pop("checksum", None)
    is_exempt = checksum is None and metadata.get("format_version") == 1
    if not is_exempt and checksum != _compute_checksum(tensors, metadata):
        raise ValueError("it is corrupt: its checksum does not match")
    groups: dict[str, dict[str, Tensor]] = {}
    for key, tensor in tensors.items():
        group, _, name = key.partition("/")
        groups.setdefault(group, {})[name] = tensor
    return groups, metadata


def _compute_checksum(tensors: dict[str, Tensor], metadata: dict[str, Any]) -> int:
    checksum = zlib.crc32(json.dumps(metadata).encode())
    for key, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{key} {tensor.dtype} {list(tensor.shape)}".encode(), checksum)
        checksum = zlib.crc32(tensor.flatten().view(torch.uint8).numpy().data, checksum)
    return checksum
