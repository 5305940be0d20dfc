"""A Zarr store that verifies each file on read. By default Zarr reads a missing chunk as the fill value."""

import json
import math
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from zarr.storage import LocalStore

from saraug.errors import InputError

# The group attribute that maps each file's key to its size and CRC-32C.
CHECKSUMS = "checksums"
# Zarr omits only chunks that equal the fill value, so every chunk of these arrays must exist.
NONEMPTY_ARRAYS = ("image", "mask", "coefficients", "label", "source", "file")


class CheckedStore(LocalStore):
    def __init__(self, root: Path, *, read_only: bool = True) -> None:
        super().__init__(root, read_only=read_only)
        checksums = json.loads((root / "zarr.json").read_bytes())["attributes"].get(CHECKSUMS)
        self.expected = checksums or self._infer_chunk_sizes()
        for key, (size, _) in self.expected.items():
            if not size or self._get_file_size(key) != size:
                raise self._build_corruption_error(key)

    async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Any:
        return self.get_sync(key, prototype=prototype, byte_range=byte_range)

    def get_sync(self, key: str, *, prototype: Any = None, byte_range: Any = None) -> Any:
        """Read the whole file even for a `byte_range`, because the checksum covers all of it."""
        buffer = super().get_sync(key, prototype=prototype)
        if key in self.expected:
            size, crc = self.expected[key]
            if buffer is None or len(buffer) != size or crc not in (None, google_crc32c.value(buffer.as_numpy_array())):
                raise self._build_corruption_error(key)
        return buffer if buffer is None or byte_range is None else buffer[byte_range.start : byte_range.end]

    def _infer_chunk_sizes(self) -> dict[str, tuple[int, None]]:
        """For stores without `CHECKSUMS`: the array metadata gives each chunk's key and, if uncompressed, its size."""
        expected = {}
        for name in filter(lambda name: name == "image" or (self.root / name).is_dir(), NONEMPTY_ARRAYS):
            metadata = json.loads((self.root / name / "zarr.json").read_bytes())
            chunk_shape = metadata["chunk_grid"]["configuration"]["chunk_shape"]
            is_uncompressed = [codec["name"] for codec in metadata["codecs"]] == ["bytes"]
            chunk_bytes = math.prod(chunk_shape) * np.dtype(metadata["data_type"]).itemsize if is_uncompressed else 0
            for index in range(math.ceil(metadata["shape"][0] / chunk_shape[0])):
                key = f"{name}/c/{index}" + "/0" * (len(chunk_shape) - 1)
                expected[key] = chunk_bytes or self._get_file_size(key), None
        return expected

    def _get_file_size(self, key: str) -> int:
        return (self.root / key).stat().st_size if (self.root / key).is_file() else 0

    def _build_corruption_error(self, key: str) -> InputError:
        return InputError(
            f"{self.root / key} is corrupt or missing. In a results directory, rerun the workflow to rebuild it; "
            "otherwise restore it from a backup."
        )
