"""One experiment's tables and figures, as files and as a section of the report."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
from PIL.Image import Image

from saraug.formats.file_names import FileNameAllocator
from saraug.formats.tables import write_table
from saraug.report.image_grid import DPI, add_title, quantize_heatmap
from saraug.report.text_tables import Table, format_latex, format_markdown
from saraug.store.publish import PUBLIC_DIRECTORY

PAGE_DPI = 100


class Section:
    """Writes an experiment's published files, and collects the `content` that the report template renders."""

    def __init__(self, output_directory: Path, name: str, title: str, data_note: str, badge: str) -> None:
        """`data_note` names the data sets. `badge` flags simulated or stand-in data, and transductive results."""
        self.output_directory, self.name, self.badge = output_directory, name, badge
        self.content: dict[str, Any] = {"name": name, "title": title, "data_note": data_note, "badge": badge}
        self.content |= {"findings": [], "caveats": [], "notes": [], "auto_settings": [], "parts": []}
        # Appended to table captions, because exported tables are read without the report's caveats.
        self.caption_caveat = ""
        self._file_names = FileNameAllocator(allowed_characters=".-", max_bytes=200)
        self.start_part("")

    def make_path(self, kind: str, name: str, extension: str) -> Path:
        """Return a sanitized path `<kind>/<experiment>-<name>.<extension>`, and create its directory."""
        return self.make_directory(kind) / f"{self._file_names(self.name + (name and f'-{name}'))}.{extension}"

    def make_directory(self, kind: str) -> Path:
        """Create and return the published directory `kind`, such as "tables"."""
        directory = self.output_directory / PUBLIC_DIRECTORY / kind
        directory.mkdir(parents=True, exist_ok=True)
        return directory

    def add_note(self, text: str) -> None:
        """Add `text`, unless it is empty, to the section and to the captions of later tables."""
        self.content["notes"] += [text] if text else []

    def start_part(self, heading: str) -> None:
        """Start a subsection under `heading`, which receives all later tables and figures."""
        self.content["parts"].append({"heading": heading, "tables": [], "figures": []})

    def add_tables(self, name: str, values: pd.DataFrame, tables: Sequence[Table], on_page: bool = True) -> None:
        """Write `values` as CSV and `tables` as Markdown and LaTeX under `name`. The report shows them if `on_page`."""
        source = " ".join(filter(None, [self.badge, self.content["data_note"]]))
        write_table(values.round(2).assign(data=source), self.make_path("tables", name, "csv"))
        notes = " ".join([source, *self.content["notes"], self.caption_caveat])
        for extension, format_table in (("md", format_markdown), ("tex", format_latex)):
            text = "\n".join(format_table(table, f"{table.title}. {notes}".strip()) for table in tables)
            self.make_path("tables", name, extension).write_text(text, "utf-8")
        self.content["parts"][-1]["tables"] += [asdict(table) | {"spans": table.spans} for table in tables if on_page]

    def add_figure(self, name: str, title: str, image: Image, has_heatmaps: bool = False) -> None:
        """Write `image` with its `title` as the PNG figure `name`, in the heatmap palette if it `has_heatmaps`."""
        path, image = self.make_path("figures", name, "png"), add_title(image, f"{title}. {self.badge}")
        (quantize_heatmap(image) if has_heatmaps else image).save(path, dpi=(DPI, DPI), compress_level=1)
        file, width = str(path.relative_to(self.output_directory)), image.width * PAGE_DPI // DPI
        self.content["parts"][-1]["figures"].append({"title": title, "file": file, "width": width})
