"""Galleries: grids of example images from chip sets."""

from pathlib import Path

import numpy as np
from PIL.Image import Image

from saraug.chips.filters import check_classes_exist
from saraug.chips.rendering import ensure_grey_levels
from saraug.chips.storage import Chips
from saraug.evaluation.explanations import convert_to_uint8
from saraug.formats.vehicles import get_class_key
from saraug.report.image_grid import draw_image_grid
from saraug.report.section import Section
from saraug.settings.experiments import Gallery


def add_galleries(section: Section, galleries: dict[str, Gallery], chip_set_paths: dict[str, list[Path]]) -> None:
    """Add a figure to `section` for each of `galleries`. `chip_set_paths` maps chip set names to their artifacts."""
    for name, settings in galleries.items():
        section.add_figure(name, name.replace("_", " ").capitalize(), _draw_gallery(settings, chip_set_paths))


def _draw_gallery(settings: Gallery, chip_set_paths: dict[str, list[Path]]) -> Image:
    """Draw a row per chip set. Classes are sampled round-robin, so sets with equal sources show the same chips."""
    images, captions = [], []
    for chip_set in settings.rows.values():
        chips = Chips.open(chip_set_paths[chip_set])
        table = chips.table.sort_values(["label", "source"], kind="stable").drop_duplicates("source")
        if settings.classes:
            check_classes_exist(settings.classes, table.label, "A gallery's chip set")
            table = table[table.label.map(get_class_key).isin(map(get_class_key, settings.classes))]
        if table.label.nunique() > 2 * settings.columns or table.label.nunique() == 1:
            rows = table.iloc[:: max(1, len(table) // settings.columns)][: settings.columns]
        else:
            rows = table.loc[table.groupby("label").cumcount().sort_values(kind="stable").index[: settings.columns]]
        in_stored_order = [
            image
            for block in chips.iter_blocks(rows.index)
            for image in convert_to_uint8(ensure_grey_levels(block).image.values)
        ]
        images.append([in_stored_order[rank] for rank in np.argsort(np.argsort(rows.index))])
        azimuths = ["" if np.isnan(azimuth) else f" {azimuth:.0f}°" for azimuth in rows.azimuth]
        captions.append([label + azimuth for label, azimuth in zip(rows.label, azimuths, strict=True)])
    return draw_image_grid(images, captions, list(settings.rows))
