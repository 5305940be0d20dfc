"""Decoder for MSTAR's clutter scenes: Phoenix files with 16-bit magnitudes and 12-bit phases."""

import math
from collections.abc import Iterator
from pathlib import Path

from saraug.formats.pixels.phoenix import PhoenixFile
from saraug.formats.record import Record, convert_polar_to_complex
from saraug.settings.data import Reader


def load_records(path: Path, settings: Reader) -> Iterator[Record]:
    """Yield the one complex record of the Phoenix clutter scene at `path`. `settings` is unused."""
    file = PhoenixFile(path)
    magnitude, phase = file.read_planes(">u2")
    magnitude_step = file.get_number("SensorCalibrationFactor") / 65535
    pixels = convert_polar_to_complex(magnitude * magnitude_step, phase * (math.tau / 4096))
    yield Record(pixels, info={"label": "clutter", "scene": path.stem.lower(), **file.get_geometry()}, oriented=True)
