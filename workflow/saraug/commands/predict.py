"""`saraug predict`."""

import gc
import sys
from argparse import Namespace
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from saraug.chips.parallel import get_core_count
from saraug.errors import InputError
from saraug.formats.spreadsheet import write_rows
from saraug.learning.hardware import configure_process
from saraug.learning.prediction_table import FileErrors, OnError, build_error_table, summarize_errors
from saraug.learning.recognizer import Recognizer
from saraug.overwrite import check_overwrite
from saraug.plugins import load_import_path
from saraug.store.atomic import atomic_write

HEADER: tuple[str, ...] = ("file", "class", "confidence", "ood_score", "decision")
EXPLAINED_HEADER = (*HEADER, "nearest_file", "nearest_class", "nearest_similarity")
MAX_THREADS = 8
# From this many blocks on, a thread per block uses the cores better than torch's intra-op threads.
MIN_PARALLEL_BLOCKS = 3


def main(arguments: Namespace) -> None:
    """Write the predictions of `arguments.model` as CSV, to `arguments.output` or standard output."""
    # Keeps the garbage collector from traversing torch's objects, during the run and at exit.
    gc.freeze()
    output = Path(arguments.output) if arguments.output else None
    if output:
        check_overwrite(output, "an earlier output of `saraug predict`", _is_prediction_file)
    recognizer = Recognizer.load(
        arguments.model, arguments.trust, configure_process(arguments.device, min(MAX_THREADS, get_core_count()))
    )
    if not recognizer.card.threshold:
        print("saraug: this model has no threshold, so it rejects nothing. Those in models/ have one.", file=sys.stderr)
    errors: FileErrors = []
    header = EXPLAINED_HEADER if arguments.explain else HEADER
    predict = (
        load_import_path("saraug.commands.explain:predict_with_explanations") if arguments.explain else _predict_blocks
    )
    rows = _format_rows(predict(recognizer, arguments, lambda *error: errors.append(error)), errors, len(header))
    # The first row is computed before anything is written, so that invalid arguments write nothing.
    table = chain([header], list(islice(rows, 1)), rows)
    if output:
        with atomic_write(output) as temporary_path, temporary_path.open("w", encoding="utf-8", newline="") as file:
            write_rows(file, table)
    else:
        sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
        write_rows(sys.stdout, table)
    if errors:
        raise InputError(summarize_errors(errors))


def _predict_blocks(recognizer: Recognizer, arguments: Namespace, on_error: OnError) -> Iterator[pd.DataFrame]:
    blocks = iter(recognizer.read_blocks(arguments.paths, arguments.scale, on_error, digests=False))
    first_blocks, thread_count = list(islice(blocks, MIN_PARALLEL_BLOCKS)), 1
    if recognizer.is_thread_safe and recognizer.device.type == "cpu" and len(first_blocks) == MIN_PARALLEL_BLOCKS:
        thread_count = torch.get_num_threads()
        torch.set_num_threads(1)
    return recognizer.predict_blocks(chain(first_blocks, blocks), thread_count)


def _format_rows(tables: Iterator[pd.DataFrame], errors: FileErrors, column_count: int) -> Iterator[tuple[Any, ...]]:
    """Yield the rows of `tables`, and then a row for each of `errors`, which fills while `tables` is consumed."""
    for table in tables:
        yield from table.astype({"confidence": float}).round({"confidence": 4}).itertuples()
    for row in build_error_table(errors).itertuples():
        yield *row, *[""] * (column_count - len(HEADER))


def _is_prediction_file(path: Path) -> bool:
    """False if the user has added a column."""
    with path.open("rb") as file:
        return file.readline(200).rstrip() in (",".join(header).encode() for header in (HEADER, EXPLAINED_HEADER))
