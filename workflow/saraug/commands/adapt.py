"""`saraug adapt`."""

import csv
from argparse import Namespace
from functools import partial
from pathlib import Path

from saraug.api_learning import resolve_adaptation_recipe
from saraug.errors import InputError, log_warning
from saraug.learning.hardware import configure_process
from saraug.learning.metadata import resolve_model_path
from saraug.learning.model_file import is_model_file
from saraug.learning.recognizer import Recognizer
from saraug.learning.unlabelled.pipeline import PseudoLabelPipeline
from saraug.learning.unlabelled.pseudo_labels import PSEUDO_LABEL_COLUMNS, PSEUDO_LABEL_CSV, QUERY_COLUMNS, QUERY_CSV
from saraug.overwrite import check_overwrite


def main(arguments: Namespace) -> None:
    """Adapt `arguments.model` to the chips at `arguments.paths`, and write it and two tables to `arguments.output`."""
    output = Path(arguments.output).expanduser()
    label_csv, query_csv = (output.with_name(f"{output.stem}.{name}") for name in (PSEUDO_LABEL_CSV, QUERY_CSV))
    if output.resolve() == resolve_model_path(arguments.model).resolve():
        raise InputError(f"{output} is the input model, which would be overwritten. Give a new file name.")
    check_overwrite(output, "a saraug model", is_model_file)
    for path, columns in ((label_csv, PSEUDO_LABEL_COLUMNS), (query_csv, QUERY_COLUMNS)):
        kind = "an unedited table from `saraug adapt` (pass any labels in it with --labelled)"
        check_overwrite(path, kind, partial(_is_unedited_table, columns=columns))
    recipe = resolve_adaptation_recipe(arguments.recipe, {})
    model = Recognizer.load(arguments.model, arguments.trust, configure_process(arguments.device, recipe.threads))
    # Absolute paths, so that the table of chips to label is a valid manifest in any directory.
    paths = [Path(path).expanduser().absolute() for path in arguments.paths]
    pipeline = PseudoLabelPipeline.from_inputs(model, paths, arguments.labelled or None, arguments.scale)
    if len(pipeline.pseudo_labels.labels):
        log_warning(f"{pipeline.pseudo_labels.reason} Training on the proposed labels.")
    pipeline.adapt_model(recipe, 0).save(output)
    pipeline.pseudo_labels.write_tables(pipeline.dataset, label_csv, query_csv)
    print(f"Model:                 {output}\nModel-labelled chips:  {label_csv}\nChips to label next:   {query_csv}")


def _is_unedited_table(path: Path, columns: list[str]) -> bool:
    """Return whether the CSV file at `path` has exactly `columns`, and no label or extra cell added by the user."""
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        rows = csv.DictReader(file)
        return rows.fieldnames == columns and not any(row.get("label") or None in row for row in rows)
