"""`saraug predict --explain`: the nearest training chip as columns, and an HTML page of attribution maps."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from saraug.chips.storage import Chips
from saraug.evaluation.explaining import explain_predictions
from saraug.learning.embedding_index import TrainingEmbeddingIndex
from saraug.learning.metadata import resolve_model_path
from saraug.learning.prediction_table import OnError, build_prediction_table
from saraug.learning.recognizer import Recognizer
from saraug.overwrite import check_overwrite
from saraug.report import explanation_page
from saraug.store.atomic import atomic_write
from saraug.store.checksums import is_complete

MAX_SHOWN_CHIPS = 200
NO_INDEX_NOTE = "This model does not name its training chips. One that is trained now, as in models/, does."
NO_IMAGES_NOTE = "The training chips are named only: a model holds no pixels, and is not in its results directory."


def predict_with_explanations(
    recognizer: Recognizer, arguments: Namespace, on_error: OnError
) -> Iterator[pd.DataFrame]:
    """Yield `Recognizer.predictions` with the `nearest_*` columns, and write the page after the last block."""
    output = Path(arguments.output) if arguments.output else None
    page = output.with_name(f"{output.stem}-explained.html") if output else Path("explained.html")
    check_overwrite(
        page, "a page from `saraug predict --explain`, which is named after `-o`", explanation_page.is_explanation_page
    )
    index = (
        TrainingEmbeddingIndex.from_tensors(tensors, arguments.model) if (tensors := recognizer.references) else None
    )
    module = recognizer.build_inference_module()
    shown_rows, shown_images, chip_count = pd.DataFrame(), torch.empty(0), 0
    for block in recognizer.read_blocks(arguments.paths, arguments.scale, on_error):
        images = recognizer.preprocess_block(block)
        table = build_prediction_table(module.compute_prediction(module.compute_outputs(images)), recognizer.classes)
        table = table.set_index(pd.Index(block.file.values, name="file"))
        yield table.assign(**_get_nearest_columns(recognizer, index, images))
        shown_rows = pd.concat([shown_rows, table]) if chip_count else table
        shown_images = torch.cat([shown_images, images.cpu()])
        least_confident = np.sort(np.argsort(shown_rows.confidence.to_numpy(), kind="stable")[:MAX_SHOWN_CHIPS])
        shown_rows, shown_images = shown_rows.iloc[least_confident], shown_images[least_confident]
        chip_count += len(table)
    if not chip_count:
        return
    chips = _open_training_chips(resolve_model_path(arguments.model), index) if index else None
    table = shown_rows.reset_index().assign(label="", predicted=shown_rows["class"].to_numpy())
    explanation = explain_predictions(recognizer, shown_images.to(recognizer.device), table, index, chips)
    notes = [f"These are the {len(shown_rows)} least confident of {chip_count:,} chips."] * (
        chip_count > len(shown_rows)
    )
    notes += [] if chips else [NO_IMAGES_NOTE if index else NO_INDEX_NOTE]
    notes += ["The training chips' classes are model-labelled."] * bool(index and index.catalog.model_labelled)
    html = explanation_page.render_explanation_page(
        explanation, list(shown_rows.decision), Path(arguments.model).name, notes
    )
    with atomic_write(page) as temporary_path:
        temporary_path.write_text(html, "utf-8")
    print(" ".join([f"saraug: the explanations are in {page}.", *notes]), file=sys.stderr)


def _get_nearest_columns(
    recognizer: Recognizer, index: TrainingEmbeddingIndex | None, images: torch.Tensor
) -> dict[str, object]:
    if not index:
        return dict.fromkeys(("nearest_file", "nearest_class", "nearest_similarity"), "")
    cosines, rows = index.compute_similarities(recognizer, images).max(1)
    return {
        "nearest_file": [index.catalog.files[row] for row in rows.tolist()],
        "nearest_class": [index.catalog.labels[row] for row in rows.tolist()],
        "nearest_similarity": cosines.double().numpy().round(3),
    }


def _open_training_chips(model: Path, index: TrainingEmbeddingIndex) -> Chips | None:
    """Open the indexed chips from the store of the results directory that contains `model`, if they are there."""
    for directory in model.resolve().parents:
        stores = [directory / "store" / name for name in index.catalog.stores]
        if stores and all(map(is_complete, stores)):
            chips = Chips.open(stores)
            return chips if list(chips.table.file.reindex(index.catalog.rows)) == index.catalog.files else None
    return None
