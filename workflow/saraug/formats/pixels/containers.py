"""Files of named arrays: `.npz`, MATLAB `.mat` up to version 7, and HDF5, which includes MATLAB 7.3."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from scipy.io import loadmat, whosmat

from saraug.formats.record import check_stack_size

HDF5_SIGNATURES = (b"\x89HDF", b"MATLAB 7.3")


@dataclass
class Container:
    """An open file: the shape of each variable, and a function that reads variables by name."""

    path: Path
    shapes: dict[str, tuple[int, ...]]
    read: Callable[[list[str]], dict[str, np.ndarray]]

    def read_checked(self, names: list[str]) -> dict[str, np.ndarray]:
        """Read the variables `names`, after checking their shapes against the size limits."""
        for name in names:
            if len(shape := self.shapes[name]) >= 2 and min(shape):
                check_stack_size(self.path, shape, item_bytes=4)
        return self.read(names)


@contextmanager
def open_container(path: Path) -> Iterator[Container]:
    """Open the HDF5, npz or MATLAB file at `path`, whose variables are read on demand."""
    with path.open("rb") as file:
        if file.peek(10).startswith(HDF5_SIGNATURES):
            import h5py  # slow to import

            with h5py.File(path, "r") as hdf5_file:
                yield _index_hdf5(path, hdf5_file)
        elif path.suffix.lower() == ".npz":
            with np.load(file) as arrays:
                shapes = {name: _read_npy_shape(arrays.zip, f"{name}.npy") for name in arrays}
                yield Container(path, shapes, lambda names: {name: arrays[name] for name in names})
        else:
            yield _index_matlab(path, file)


def _read_npy_shape(archive: zipfile.ZipFile, name: str) -> tuple[int, ...]:
    with archive.open(name) as file:
        is_version_1 = np.lib.format.read_magic(file) == (1, 0)
        return (np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0)(file)[0]


def _index_matlab(path: Path, file: BinaryIO) -> Container:
    variables = whosmat(file)
    shapes = {name: shape for name, shape, matlab_class in variables if matlab_class != "struct"}
    fields: dict[str, np.ndarray] = {}
    # The array fields of a scalar struct are exposed as variables named `struct.field`.
    for name in (name for name, shape, matlab_class in variables if matlab_class == "struct" and shape == (1, 1)):
        struct = loadmat(file, simplify_cells=True, variable_names=[name])[name]
        fields |= {f"{name}.{key}": value for key, value in struct.items() if isinstance(value, np.ndarray)}

    def read_variables(names: list[str]) -> dict[str, np.ndarray]:
        values = loadmat(file, squeeze_me=True, variable_names=names) | fields
        return {name: np.asarray(values[name]) for name in names}

    return Container(path, shapes | {name: array.shape for name, array in fields.items()}, read_variables)


def _index_hdf5(path: Path, hdf5_file: Any) -> Container:
    datasets, shapes = {}, {}

    def register_dataset(name: str, node: Any) -> None:
        # External and virtual datasets would read other files, so they are skipped.
        if hasattr(node, "shape") and not name.startswith("#") and not node.external and not node.is_virtual:
            name, matlab_class = name.replace("/", "."), node.attrs.get("MATLAB_class")
            shape = node.shape if matlab_class is None else node.shape[::-1]
            datasets[name], shapes[name] = node, shape[:1] if matlab_class == b"char" else shape

    def read_dataset(dataset: Any) -> np.ndarray:
        array, matlab_class = np.asarray(dataset[()]), dataset.attrs.get("MATLAB_class")
        if array.dtype.names:
            array = array[array.dtype.names[0]] + 1j * array[array.dtype.names[1]]
        if matlab_class == b"cell":
            return np.array([read_dataset(hdf5_file[reference]) for reference in array.ravel()])
        if matlab_class == b"char":
            return np.squeeze(["".join(map(chr, row)) for row in np.atleast_2d(array.T)])
        # MATLAB stores arrays in column-major order.
        return np.squeeze(array.T) if matlab_class else array

    hdf5_file.visititems(register_dataset)
    return Container(path, shapes, lambda names: {name: read_dataset(datasets[name]) for name in names})
