"""A plain-text summary of an experiment, printed at the end of a run."""

import re
import textwrap
from typing import Any

import pandas as pd

from saraug.report import tables
from saraug.report.formatting import COLUMN_NAMES
from saraug.report.run_group import PrimaryRunGroup
from saraug.report.text_tables import Table, format_plain_text

LINE_WIDTH, MAX_SENTENCE_LINES, MAX_TABLE_ROWS = 100, 4, 7


def format_terminal_summary(content: dict[str, Any], summary: pd.DataFrame, primary: PrimaryRunGroup | None) -> str:
    """Format a section's `content`: its title, one finding, the caveats that fit, and the accuracies in `summary`.

    With several training sets, the table is limited to the network and objective of `primary`.
    """
    title = content["name"] if content["title"] == content["name"] else f"{content['name']}: {content['title']}"
    lines = textwrap.wrap(". ".join(filter(None, [title, content["badge"]])), LINE_WIDTH, max_lines=2)
    # The table shows the accuracy, which is the first finding. Only the report shows confidence intervals.
    findings = content["findings"][1:2] if primary else content["findings"][:1]
    sentences = [re.sub(r" \([+−][^()]*\)", "", finding) for finding in findings]
    max_line_count = len(lines) + MAX_SENTENCE_LINES
    for sentence in [*sentences, *(f"Caveat: {caveat}" for caveat in content["caveats"])]:
        wrapped = textwrap.wrap(sentence.replace("`", ""), LINE_WIDTH, initial_indent="  ", subsequent_indent="    ")
        lines += wrapped if len(lines) + len(wrapped) <= max_line_count else []
    lines += [f"  {line}" for line in (_format_accuracies(summary, primary) if primary else [])]
    return "".join("".join(char if char.isprintable() else " " for char in line) + "\n" for line in lines)


def _format_accuracies(summary: pd.DataFrame, primary: PrimaryRunGroup) -> list[str]:
    rows = summary[summary.metric == "accuracy"]
    if rows.train_set.nunique() > 1:
        rows = rows[(rows.model == primary.first_run.model) & (rows.objective == primary.first_run.objective)]
    cells = tables.format_cells(rows.drop(columns="sd"))
    if len(cells) == 1:
        return [f"Accuracy on {cells[0]['test_set']}: {cells[0]['text']}%"]
    [table] = tables.build_metric_tables(cells)
    label_count, row_count = table.label_count, len(table.rows)
    header = ["Accuracy, %" + (f" ({MAX_TABLE_ROWS} of {row_count} rows)" if row_count > MAX_TABLE_ROWS else "")]
    header += [_format_label(table.groups[-1], name) if table.groups else name for name in table.header[label_count:]]
    text_rows = []
    for row in table.rows[:MAX_TABLE_ROWS]:
        labels = zip(table.header, row[:label_count], strict=False)
        text_rows.append([", ".join(_format_label(name, value) for name, value in labels if value), *row[label_count:]])
    return format_plain_text(Table("", header, text_rows, label_count=1), LINE_WIDTH - 2)


def _format_label(column_name: str, value: str) -> str:
    if column_name == COLUMN_NAMES["test_set"]:
        return f"on {value}"
    return value if column_name in (*COLUMN_NAMES.values(), "objective", "ablated") else f"{column_name} {value}"
