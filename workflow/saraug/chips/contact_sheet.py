"""The contact sheet: a grid of example chips per class."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from PIL.PngImagePlugin import PngInfo

from saraug.overwrite import check_overwrite
from saraug.store.atomic import atomic_write

CELL_PX, CAPTION_PX, MAX_CLASSES = 128, 20, 60
SIGNATURE = "Software", "saraug inspect"


def write_contact_sheet(examples: dict[str, list[np.ndarray]], path: Path) -> None:
    """Write one row per class from grey levels in 0..1. `path` may be an existing contact sheet."""
    check_overwrite(path, "a contact sheet", lambda file: "\0".join(SIGNATURE).encode() in file.read_bytes()[:200])
    rows = sorted(examples.items())[:MAX_CLASSES]
    sheet = Image.new("L", (CELL_PX * max(map(len, examples.values())), (CELL_PX + CAPTION_PX) * len(rows)), 255)
    for row, (label, images) in enumerate(rows):
        top = row * (CELL_PX + CAPTION_PX)
        ImageDraw.Draw(sheet).text((2, top + 2), label, 0, font_size=14)
        for column, image in enumerate(images):
            factor = (CELL_PX - 2) / max(image.shape)
            size = max(1, round(image.shape[1] * factor)), max(1, round(image.shape[0] * factor))
            cell = Image.fromarray(np.rint(255 * image.clip(0, 1)).astype(np.uint8)).resize(size)
            sheet.paste(cell, (column * CELL_PX, top + CAPTION_PX))
    png_info = PngInfo()
    png_info.add_text(*SIGNATURE)
    with atomic_write(path) as temporary_path:
        sheet.save(temporary_path, "PNG", pnginfo=png_info)
