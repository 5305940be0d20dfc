"""Tables as Markdown, LaTeX and plain text, with user-supplied text escaped."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import batched, groupby

LATEX_ESCAPES = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
LATEX_ESCAPES |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "°": r"$^\circ$", "×": r"$\times$"}
LATEX_ESCAPES |= {"→": r"$\rightarrow$", "†": r"$^\dagger$", "−": "$-$", "*": "{*}", "`": r"\`{}"}
LATEX_ESCAPES |= {"[": "{[}", "]": "{]}", "\n": " "} | {char: "\\" + char for char in "&%$#_{}"}
# Font sizes, keyed by the number of characters that fit in 16 cm.
LATEX_FONT_SIZES = {88: "", 95: r"\small", 103: r"\footnotesize", 118: r"\scriptsize"}
LATEX_ROWS_PER_PAGE = 40


@dataclass(frozen=True)
class Table:
    """A table of formatted text."""

    title: str
    header: list[str]
    rows: list[list[str]]
    # The number of leading columns that hold row labels.
    label_count: int
    # An optional row above the header, with an entry per column. Equal adjacent entries are merged.
    groups: list[str] = field(default_factory=list)
    # Whether the report initially shows the table expanded.
    is_expanded: bool = True

    @property
    def spans(self) -> list[tuple[str, int]]:
        """The merged entries of `groups`, each with its column count."""
        return [(text, len(list(entries))) for text, entries in groupby(self.groups)]

    @property
    def flat_header(self) -> list[str]:
        """The header as one row, with entries of the form "group: column"."""
        groups = self.groups or [""] * len(self.header)
        return [": ".join(filter(None, pair)) for pair in zip(groups, self.header, strict=True)]


def format_markdown(table: Table, caption: str) -> str:
    """Return `caption` followed by `table`, as Markdown."""
    alignments = ["---"] * table.label_count + ["---:"] * (len(table.header) - table.label_count)
    lines = [f"| {' | '.join(map(_escape_markdown, row))} |" for row in (table.flat_header, alignments, *table.rows)]
    return "\n".join([_escape_markdown(caption), "", *lines, ""])


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*<>&|\[\]])", r"\\\1", text).replace("\n", " ")


def format_latex(table: Table, caption: str) -> str:
    """Return `table` with its `caption` as LaTeX that needs no package.

    A wide table gets a smaller font, and the widest are scaled to the line width if graphicx is loaded.
    """
    header_lines = [re.split(r" (?=\()", text) for text in table.header]
    columns = zip([max(lines, key=len) for lines in header_lines], *table.rows, strict=True)
    width = sum(1 + max(map(len, column)) for column in columns)
    size = next((size for max_width, size in LATEX_FONT_SIZES.items() if width <= max_width), r"\tiny")
    alignments = "l" * table.label_count + "c" * (len(table.header) - table.label_count)
    spans = [rf"\multicolumn{{{span}}}{{c}}{{{_escape_latex(text)}}}" for text, span in table.spans]
    preamble = [rf"\smallskip\centering{size}\setlength{{\tabcolsep}}{{3pt}}"]
    preamble += [r"\providecommand{\resizebox}[3]{#3}\resizebox{\linewidth}{!}{%" if size == r"\tiny" else "{%"]
    preamble += [rf"\begin{{tabular}}{{{alignments}}}", r"\hline"]
    preamble += [" & ".join(row) + r" \\" for row in (spans, list(map(_stack_latex_lines, header_lines))) if row]
    lines: list[str] = []
    # LaTeX drops the rows of a float that overflow its page.
    for rows in batched(table.rows, LATEX_ROWS_PER_PAGE, strict=False):
        lines += [r"\begin{table*}", rf"\caption{{{_escape_latex(caption)}{' Continued.' if lines else ''}}}"]
        lines += [*preamble, r"\hline", *(" & ".join(map(_escape_latex, row)) + r" \\" for row in rows)]
        lines += [r"\hline", r"\end{tabular}}", r"\end{table*}", ""]
    return "\n".join(lines)


def _escape_latex(text: str) -> str:
    return "".join(LATEX_ESCAPES.get(char, char) for char in text)


def _stack_latex_lines(lines: Sequence[str]) -> str:
    text = r"\\".join(map(_escape_latex, lines))
    return text if len(lines) == 1 else rf"\shortstack{{{text}}}"


def format_plain_text(table: Table, max_width: int) -> list[str]:
    """Return the aligned lines of `table`, omitting the columns that do not fit in `max_width` characters."""
    rows = [table.flat_header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    count = sum(sum(widths[: index + 1]) + 2 * index + 3 <= max_width for index in range(len(widths)))
    formats = [f"{'<' if index < table.label_count else '>'}{width}" for index, width in enumerate(widths[:count])]
    ellipsis = "  …" if count < len(widths) else ""
    rows = [row for row in rows if any(row[table.label_count : count])]
    return [("  ".join(map(format, row, formats, strict=False)) + ellipsis).rstrip() for row in rows]
