"""A chip set as a torch `Dataset`, for external training loops."""

import xarray as xr
from torch import Tensor
from torch.utils.data import Dataset

from saraug.chips.arrays import as_chip_set
from saraug.chips.storage import Chips
from saraug.errors import InputError
from saraug.learning.inputs import get_class_indices, stack_input_tensors
from saraug.learning.training.sampling import get_sorted_classes, has_integer_labels


class ChipDataset(Dataset):
    """Pairs of a 1×`crop_px`×`crop_px` image in 0..1 and a class index. `chips` are cropped and loaded once.

    `classes` gives the order of the indices, and defaults to the sorted labels of `chips`.
    """

    def __init__(self, chips: xr.Dataset, crop_px: int = 64, classes: list[str] | None = None) -> None:
        dataset = Chips([as_chip_set(chips)])
        labels = dataset.table.label
        self.classes = list(map(str, classes)) if classes else get_sorted_classes(labels, has_integer_labels(dataset))
        self.labels = get_class_indices(labels, self.classes)
        if (self.labels < 0).any():
            raise InputError(f"The class {labels[int(self.labels.argmin())]} is not among `classes`. Add it.")
        self.images = stack_input_tensors(dataset.iter_blocks(), crop_px)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.images[index], int(self.labels[index])
