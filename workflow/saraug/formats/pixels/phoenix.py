"""Decoder for MSTAR's Phoenix files: an ASCII header, a magnitude plane and a phase plane."""

import hashlib
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from saraug.errors import InputError, wrap_read_errors
from saraug.formats.record import Record, check_size, compute_aperture_deg, convert_polar_to_complex
from saraug.formats.vehicles import get_class_key, get_mstar_source
from saraug.settings.data import Reader

HEADER_END = b"[EndofPhoenixHeader]"
HERTZ_PER_UNIT = {"ghz": 1e9, "mhz": 1e6, "khz": 1e3}
CORRUPT_FILE_FIX = "Copy it again from the CD, or remove it."


class PhoenixFile:
    """The parsed header of the file at `path`. Only `read_planes` reads pixels."""

    def __init__(self, path: Path) -> None:
        with wrap_read_errors(path, "a Phoenix file", CORRUPT_FILE_FIX), path.open("rb", buffering=0) as file:
            prefix = file.read(16384)
        if b"[PhoenixHeaderVer" not in prefix[:64] or HEADER_END not in prefix:
            raise InputError(f"{path} is truncated or corrupt: it has no complete Phoenix header. {CORRUPT_FILE_FIX}")
        lines = prefix.partition(HEADER_END)[0].decode("latin-1").splitlines()
        self.path = path
        self.fields = {key.strip(): value.strip() for key, _, value in (line.partition("=") for line in lines)}

    def get_number(self, key: str, default: float | None = None) -> float:
        """Return the field `key`, with frequencies in hertz. Without `default`, the field is required."""
        if not self.fields.get(key) and default is not None:
            return default
        value, _, unit = self.fields.get(key, "").partition(" ")
        with suppress(ValueError):
            if math.isfinite(number := float(value) * HERTZ_PER_UNIT.get(unit.strip().lower(), 1)):
                return number
        raise InputError(f"{self.path} is corrupt: the header field {key} is not a finite number. {CORRUPT_FILE_FIX}")

    def get_vehicle(self) -> dict[str, str]:
        """Return the header's class and serial, as `label` and `serial`."""
        if not (target_type := self.fields.get("TargetType")):
            raise InputError(f"{self.path} has no TargetType field. If it is a clutter scene, set `format: scenes`.")
        return {"label": get_class_key(target_type), "serial": self.fields.get("TargetSerNum", "").lower()}

    def read_planes(self, dtype: str) -> np.ndarray:
        """Return the magnitude and phase planes as 2×H×W float32, after checking the file size and checksum."""
        shape = int(self.get_number("NumberOfRows")), int(self.get_number("NumberOfColumns"))
        check_size(self.path, shape)
        offset = int(self.get_number("PhoenixHeaderLength")) + int(self.get_number("native_header_length", 0))
        byte_count, file_size = 2 * math.prod(shape) * np.dtype(dtype).itemsize, self.path.stat().st_size
        if offset < 0 or file_size < offset + byte_count:
            raise InputError(
                f"{self.path} is truncated: expected {offset + byte_count} bytes, got {file_size}. {CORRUPT_FILE_FIX}"
            )
        with self.path.open("rb") as file:
            file.seek(offset)
            data = file.read(byte_count)
        checksum = self.fields.get("Chip_MD5_CheckSum", "").lower()
        if checksum and dtype == ">f4" and hashlib.md5(data, usedforsecurity=False).hexdigest() != checksum:
            raise InputError(f"{self.path} is corrupt: its data fails the header's MD5 checksum. {CORRUPT_FILE_FIX}")
        return np.frombuffer(data, dtype).reshape(2, *shape).astype(np.float32)

    def get_geometry(self) -> dict[str, Any]:
        """Return the header's radar geometry, under the chip set's coordinate names."""
        frequency_hz, bandwidth_hz, range_resolution_m, cross_range_resolution_m = (
            value if (value := self.get_number(key, math.nan)) > 0 else math.nan
            for key in ("CenterFrequency", "Bandwidth", "RangeResolution", "CrossRangeResolution")
        )
        taylor_match = re.match(r"-?(\d+)\s*dB_Taylor", self.fields.get("RangeWeighting", ""), re.IGNORECASE)
        return {
            "center_frequency_hz": frequency_hz,
            "bandwidth_hz": bandwidth_hz,
            "aperture_deg": compute_aperture_deg(bandwidth_hz, frequency_hz)
            * range_resolution_m
            / cross_range_resolution_m,
            "range_spacing_m": self.get_number("RangePixelSpacing", math.nan),
            "cross_range_spacing_m": self.get_number("CrossRangePixelSpacing", math.nan),
            "grazing_deg": self.get_number("MeasuredDepression", math.nan),
            "depression": self.get_number("DesiredDepression", math.nan),
            "window": f"taylor:{taylor_match[1]}" if taylor_match else "",
            "domain": "simulated" if self.fields.get("Site") == "simulated" else "measured",
        }


def load_records(path: Path, settings: Reader) -> Iterator[Record]:
    """Yield the one complex record of the Phoenix chip at `path`. `settings` is unused."""
    file = PhoenixFile(path)
    label, serial = file.get_vehicle().values()
    file_name = file.fields.get("Filename") or path.name
    info = {
        "label": label,
        "serial": serial,
        "azimuth": file.get_number("TargetAz", math.nan),
        "source": get_mstar_source(label, serial, file_name) or f"{label}/{serial}/{file_name}",
    } | file.get_geometry()
    yield Record(convert_polar_to_complex(*file.read_planes(">f4")), info=info, oriented=True)


def read_filter_fields(path: Path) -> dict[str, Any]:
    """Return the label, serial and depression that a filter needs, without reading pixels."""
    file = PhoenixFile(path)
    return file.get_vehicle() | {"depression": file.get_number("DesiredDepression", math.nan)}
