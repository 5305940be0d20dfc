"""A model's index of its training chips, for naming the nearest ones: an embedding and a file name each, no pixels.

An embedding is the projection of the network's spatial features onto their leading principal axes.
"""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
import pandas as pd
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from saraug.chips.storage import Chips
from saraug.errors import wrap_read_errors
from saraug.learning.calibration import select_least_augmented
from saraug.learning.metadata import Record
from saraug.learning.recognizer import Recognizer

MAX_CHIPS, EMBEDDING_SIZE, MAX_CATALOG_BYTES = 4000, 32, 2**23


class ChipCatalog(Record):
    files: list[str]
    labels: list[str]
    # The chip sets in a results directory's store that hold the pixels, and each chip's row in them.
    stores: list[Annotated[str, Field(pattern=r"^\w+/\w+-\w+$")]]
    rows: list[Annotated[int, Field(ge=0)]]
    model_labelled: bool


@dataclass(frozen=True)
class TrainingEmbeddingIndex:
    catalog: ChipCatalog
    axes: Tensor
    centre: Tensor
    embeddings: Tensor

    @classmethod
    def from_chips(
        cls,
        recognizer: Recognizer,
        chips: Chips,
        rows: pd.DataFrame,
        stores: list[str] | None = None,
        model_labelled: bool = False,
    ) -> Self:
        """Index up to MAX_CHIPS of `rows`, the rows of `chips.table` that were trained on."""
        rows = select_least_augmented(rows).drop_duplicates(["label", "digest"])
        # Round-robin over the shuffled classes, so that a small class keeps all of its chips.
        ranks_in_class = rows.iloc[np.random.default_rng(0).permutation(len(rows))].groupby("label").cumcount()
        rows = rows.loc[ranks_in_class.sort_values(kind="stable").index[:MAX_CHIPS].sort_values()]
        features = _compute_spatial_features(recognizer, load_chip_images(recognizer, chips, list(rows.index)))
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            axes = torch.pca_lowrank(features, min(EMBEDDING_SIZE, *features.shape))[2]
        axes = _quantize_to_int8(axes / axes.abs().max())
        projected = features @ axes.float()
        centre = projected.mean(0)
        catalog = ChipCatalog(
            files=list(rows.file),
            labels=list(rows.label),
            stores=stores or [],
            rows=list(rows.index),
            model_labelled=model_labelled,
        )
        return cls(catalog, axes, centre, _quantize_to_int8(functional.normalize(projected - centre, torch.inf)))

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor], path: object) -> Self:
        """Invert `to_tensors`. `path` names the model in an error message."""
        with wrap_read_errors(path, "a model that names its training chips", "Restore the file."):
            text = zlib.decompressobj().decompress(tensors["names"].numpy().tobytes(), MAX_CATALOG_BYTES)
            catalog = ChipCatalog.model_validate_json(text)
            if not len(catalog.files) == len(catalog.labels) == len(catalog.rows) == len(tensors["codes"]) > 0:
                raise ValueError("the counts of its names and embeddings differ")
            return cls(catalog, tensors["axes"], tensors["centre"], tensors["codes"])

    def to_tensors(self) -> dict[str, Tensor]:
        """Return the index as named tensors for a model file."""
        names = torch.frombuffer(bytearray(zlib.compress(self.catalog.model_dump_json().encode())), dtype=torch.uint8)
        return {"names": names, "axes": self.axes, "centre": self.centre, "codes": self.embeddings}

    def compute_similarities(self, recognizer: Recognizer, images: Tensor) -> Tensor:
        """Return cosine similarities, with a row per image and a column per training chip."""
        embeddings = _compute_spatial_features(recognizer, images) @ self.axes.float() - self.centre
        return functional.normalize(embeddings) @ functional.normalize(self.embeddings.float()).T


def attach_embedding_index(
    recognizer: Recognizer, chips: Chips, rows: pd.DataFrame, model_labelled: bool = False
) -> Recognizer:
    """Return `recognizer` with an index of the training `rows` of `chips`."""
    index = TrainingEmbeddingIndex.from_chips(recognizer, chips, rows, model_labelled=model_labelled)
    return replace(recognizer, references=index.to_tensors())


def load_chip_images(recognizer: Recognizer, chips: Chips, rows: list[int]) -> Tensor:
    """Return the preprocessed images of the training `chips`, in the order of `rows`, which may repeat."""
    unique_rows, indices = np.unique(rows, return_inverse=True)
    return recognizer.load_training_images(chips.iter_blocks(unique_rows))[indices]


def _compute_spatial_features(recognizer: Recognizer, images: Tensor) -> Tensor:
    outputs = recognizer.with_metadata(average_shifts=False).compute_outputs(images.to(recognizer.device))
    return outputs.spatial_features.float().cpu()


def _quantize_to_int8(values: Tensor) -> Tensor:
    return (values * 127).round().to(torch.int8)
