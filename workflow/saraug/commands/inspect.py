"""`saraug inspect`."""

import re
import sys
import tempfile
import textwrap
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import yaml

from saraug.chips.contact_sheet import write_contact_sheet
from saraug.chips.findings import iter_findings
from saraug.chips.survey import Survey, survey_dataset
from saraug.errors import InputError, format_list, wrap_read_errors

DEFAULT_SHEET_NAME = "contact-sheet.png"
MAX_CLASSES = 60
SCALE_DESCRIPTIONS = {"linear": "magnitudes", "display": "grey levels"}


def main(arguments: Namespace) -> None:
    """Print a survey of the chips at `arguments.path`, and write their contact sheet."""
    path = Path(arguments.path).expanduser()
    survey = survey_dataset(path, _parse_settings(arguments.settings))
    sheet_path = Path(arguments.sheet or DEFAULT_SHEET_NAME)
    # Inside the data set, the sheet would later be read as a chip.
    if not arguments.sheet and Path.cwd().resolve().is_relative_to(path.resolve()):
        sheet_path = Path(tempfile.mkdtemp(prefix="saraug-"), DEFAULT_SHEET_NAME)
    write_contact_sheet(survey.examples, sheet_path)
    problems = [
        textwrap.fill(
            message, 110, initial_indent="- ", subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
        )
        for message in iter_findings(survey)
    ]
    name = re.sub(r"[^A-Za-z0-9]+", "_", path.resolve().stem).strip("_").lower() or "mine"
    entry = {"datasets": {name: {"path": str(path.absolute()), **survey.settings}}}
    lines = [
        *_iter_summary_lines(survey, path),
        f"Contact sheet: {sheet_path}",
        "",
        *(["Problems", *problems] if problems else ["No problems found."]),
        "",
        "For your config:",
        yaml.safe_dump(entry, sort_keys=False, allow_unicode=True, width=1000).rstrip(),
    ]
    sys.stdout.buffer.write("\n".join([*lines, ""]).encode("utf-8", "replace"))


def _parse_settings(arguments: list[str]) -> dict[str, object]:
    """Parse `key=value` arguments. Values that start with `[` or `{` are YAML."""
    if invalid := [argument for argument in arguments if "=" not in argument]:
        raise InputError(f"'{invalid[0]}' is not KEY=VALUE. Give a data set setting, such as band=1.")
    pairs = [argument.split("=", 1) for argument in arguments]
    with wrap_read_errors(" ".join(arguments), "settings", "Write lists as [a, b]."):
        return {
            key: yaml.load(value, yaml.BaseLoader) if key != "label_pattern" and value.startswith(("[", "{")) else value
            for key, value in pairs
        }


def _iter_summary_lines(survey: Survey, path: Path) -> Iterator[str]:
    table, sampled, file_count = survey.all_chips, survey.table, len(survey.listing.entries)
    yield f"{path}\nFiles: {file_count}, read by {survey.listing.layout}"
    if survey.sampled_file_count < file_count:
        description = "The checks cover" if len(table) > len(sampled) else "The counts and checks cover"
        yield f"{description} {survey.sampled_file_count} of them, sampled at a fixed stride."
    counts = table.label.value_counts().sort_index().to_frame("chips")
    if "split" in table:
        counts = counts.join(pd.crosstab(table.label, table.split.replace("", "no split")))
    yield f"\nChips: {len(table)}; classes: {len(counts)}"
    yield counts.rename_axis(None).to_string(max_rows=MAX_CLASSES) + "\n"
    if "split" not in table:
        yield "Split: not predefined, so the step `split` draws one at random"
    for column in ("serial", "depression"):
        if values := sorted(set(table[column].dropna()) - {""}):
            formatted = (f"{value:g}" if isinstance(value, float) else value for value in values)
            yield f"{column.capitalize()}s: {format_list(formatted, 20)}"
    sizes = sampled.get("object_px", sampled.extent_px)
    description = "objects' longer sides" if "object_px" in sampled else "chips' shorter sides"
    rows, columns = survey.shape
    yield f"Size: read as {rows}×{columns} pixels; {description} range from {sizes.min():g} to {sizes.max():g}"
    description = "complex" if survey.is_complex else SCALE_DESCRIPTIONS.get(survey.scale, "grey levels")
    yield f"Scale: {survey.scale} ({description})"
