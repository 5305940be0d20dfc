"""Segmentation masks, as SARBake CSV files or images: 0 is clutter, 1 target and 2 shadow."""

import re
from itertools import dropwhile
from pathlib import Path

import numpy as np
from PIL import Image

from saraug.errors import InputError, wrap_read_errors
from saraug.formats.pixels.image import PILLOW_FORMATS
from saraug.formats.record import MAX_PIXELS, check_size

CLUTTER, TARGET, SHADOW = 0, 1, 2
DELIMITERS_TO_SPACES = str.maketrans(',;|"\t', "     ")
NUMERIC_ROW = re.compile(r" *[\d+-][\d .eE+-]*")


def load_mask(path: Path) -> np.ndarray:
    """Return the H×W uint8 mask at `path`. A CSV file may start with header lines."""
    if path.suffix.lower() != ".csv":
        values = _read_mask_image(path)
    elif path.stat().st_size > 4 * MAX_PIXELS:
        raise InputError(f"{path} exceeds the 64 MB limit for a mask. Crop the mask and its chip.")
    else:
        with wrap_read_errors(path, "a mask", "Save it as UTF-8 CSV, with one row of values 0, 1 and 2 per pixel row."):
            lines = path.read_text("utf-8-sig").translate(DELIMITERS_TO_SPACES).splitlines()
            if not (rows := list(dropwhile(lambda line: not NUMERIC_ROW.fullmatch(line), lines))):
                raise ValueError("no numeric row")
            values = np.loadtxt(rows, np.float32, ndmin=2)
    mask = values.astype(np.uint8)
    if (is_invalid := (mask != values) | (mask > SHADOW)).any():
        raise InputError(
            f"{path} contains the value {values[is_invalid][0]:g}. Expected 0 (clutter), 1 (target) or 2 (shadow)."
        )
    return mask


def _read_mask_image(path: Path) -> np.ndarray:
    with wrap_read_errors(path, "a mask"), Image.open(path, formats=PILLOW_FORMATS) as image:
        check_size(path, image.size)
        values = np.asarray(image.convert("L") if len(image.getbands()) > 1 else image)
        # Palette indices are the mask values, unless the palette's colours are the grey levels 0, 1 and 2.
        if image.mode == "P" and (grey := np.asarray(image.convert("L"))).max() <= SHADOW and grey.any():
            return grey
    # In a binary mask, 255 is the target and there is no shadow.
    return values // 255 if values.max() == 255 and np.isin(values, (0, 255)).all() else values
