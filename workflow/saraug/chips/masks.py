"""Finds and loads each chip's mask file."""

from pathlib import Path

import numpy as np

from saraug.errors import InputError
from saraug.formats.files import list_masks
from saraug.formats.listing import Entry
from saraug.formats.mask import load_mask
from saraug.formats.record import Record
from saraug.formats.vehicles import get_class_key


class MaskFiles:
    def __init__(self, root: Path, mask_directory: Path | None) -> None:
        self.root, self.mask_directory = root, mask_directory
        self.files = {_get_lookup_key(name): name for name in list_masks(mask_directory)} if mask_directory else {}

    def load(self, record: Record, entry: Entry) -> np.ndarray | None:
        """Return the H×W mask of `record`, whose listing entry is `entry`, or None if the data set has no masks."""
        if "mask" not in entry and not self.mask_directory:
            return None
        chip_path = self.root / entry["path"]
        path = self.root / entry["mask"] if "mask" in entry else self._find_mask_path(chip_path, record.info["label"])
        mask = load_mask(path)
        if mask.shape != record.pixels.shape:
            raise InputError(
                f"{path} is {mask.shape[0]}×{mask.shape[1]}, and its chip {chip_path} is "
                f"{record.pixels.shape[0]}×{record.pixels.shape[1]}. The sizes must match."
            )
        return mask

    def _find_mask_path(self, chip_path: Path, label: str) -> Path:
        name = chip_path.name.casefold()
        for parent in (get_class_key(label), get_class_key(chip_path.parent.name), ""):
            for key in ((parent, name), (parent, name.rpartition(".")[0])):
                if self.mask_directory and key in self.files:
                    return self.mask_directory / self.files[key]
        raise InputError(
            f"{chip_path} has no mask in {self.mask_directory}. Add {label}/{chip_path.stem}.csv there, "
            "exclude the chip, or use the step `segment` instead of `masks`."
        )


def _get_lookup_key(name: str) -> tuple[str, str]:
    *_, parent, file = f"/{name}".split("/")
    return get_class_key(parent), file.rpartition(".")[0].casefold()
