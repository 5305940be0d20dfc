"""The inputs and the rows of a prediction table."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from saraug.errors import InputError
from saraug.learning.inference import Prediction

type OnError = Callable[[str, InputError], None]
type FileErrors = list[tuple[str, InputError]]


def build_prediction_table(prediction: Prediction, classes: list[Any]) -> pd.DataFrame:
    """Return a row per chip. Without a detector `ood_score` is NaN, and without a threshold `decision` is empty."""
    logits, scores, accepted = (None if tensor is None else tensor.cpu().numpy() for tensor in prediction)
    assert logits is not None
    columns = {
        "class": np.array(classes)[logits.argmax(1)],
        "confidence": 1 / np.exp(logits - logits.max(1, keepdims=True)).sum(1),
        "ood_score": np.nan if scores is None else scores,
        "decision": "" if accepted is None else np.where(accepted, "accept", "reject"),
    }
    return pd.DataFrame(columns)


def build_error_table(errors: FileErrors) -> pd.DataFrame:
    """Return a row per failed file, with the error message as its `decision`."""
    columns = {"class": "", "confidence": np.float32("nan"), "ood_score": np.nan}
    files = pd.Index([file for file, _ in errors], name="file")
    return pd.DataFrame(columns | {"decision": [f"error: {error}" for _, error in errors]}, files)


def summarize_errors(errors: FileErrors) -> str:
    """Return one sentence that counts the failed files in `errors` and quotes the first."""
    return f"No prediction for {len(errors)} of the files; their rows say why. {errors[0][1]}"


def get_input_paths(chips: Any) -> list[Path]:
    """Return `chips` as a list of paths, or an empty list unless it is a path or a list or tuple of paths."""
    items = chips if isinstance(chips, list | tuple) else [chips]
    return [Path(item) for item in items] if all(isinstance(item, str | os.PathLike) for item in items) else []
