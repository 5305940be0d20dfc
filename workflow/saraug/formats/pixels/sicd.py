"""Decoder for all SICD versions (NGA.STND.0024). jbpy locates the NITF segments."""

import logging
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree import ElementTree

import jbpy
import numpy as np
from numpy.polynomial import polynomial

from saraug.errors import InputError, wrap_read_errors
from saraug.formats.record import SPEED_OF_LIGHT_M_S, Record, check_size, convert_polar_to_complex
from saraug.settings.data import Reader

# jbpy warns of each blank header field, and this module reads none of those.
logging.getLogger("jbpy").setLevel(logging.ERROR)
COMPONENT_DTYPES = {"RE32F_IM32F": ">f4", "RE16I_IM16I": ">i2", "AMP8I_PHS8I": "u1"}
AXES = ("Row", "Col")


class SicdMetadata:
    """Access to SICD XML by path, in any namespace. The paths used here are the same in all versions."""

    def __init__(self, xml: bytes) -> None:
        self.root = ElementTree.fromstring(xml.strip(b"\0 \r\n"))

    def find_elements(self, key: str) -> list[ElementTree.Element]:
        """Return the elements at the slash-separated path `key`, in any namespace."""
        return self.root.findall("/".join("{*}" + part for part in key.split("/")))

    def get_text(self, key: str) -> str:
        """Return the text at `key`, or "" if it is absent."""
        return next(((element.text or "").strip() for element in self.find_elements(key)), "")

    def get_number(self, key: str) -> float:
        """Return the number at `key`, or NaN if it is absent."""
        return float(self.get_text(key) or math.nan)

    def get_positive(self, key: str) -> float:
        """Return the number at `key` if it is positive, or else NaN."""
        return number if (number := self.get_number(key)) > 0 else math.nan

    def get_polynomial(self, key: str) -> np.ndarray:
        """Return the coefficients of the 2-D polynomial at `key`, indexed by its two exponents."""
        terms = {
            (int(term.attrib["exponent1"]), int(term.attrib["exponent2"])): term.text
            for term in self.find_elements(f"{key}/Coef")
        }
        if max(map(max, terms), default=0) > 50:
            raise ValueError(f"{key} has an order above the limit of 50")
        coefficients = np.zeros(np.max([(0, 0), *terms], 0) + 1)
        for exponents, value in terms.items():
            coefficients[exponents] = float(value or 0)
        return coefficients


def load_records(path: Path, settings: Reader) -> Iterator[Record]:
    """Yield the complex record of the SICD file at `path`, with its geometry."""
    with wrap_read_errors(path, "SICD"), path.open("rb") as file:
        nitf = jbpy.Jbp()
        nitf.load(file)  # type: ignore[arg-type]
        documents = (_read_segment(file, segment["DESDATA"]) for segment in nitf["DataExtensionSegments"])
        xml = next((data for data in documents if b"urn:SICD" in data[:2000] and b"<SIDD" not in data[:2000]), None)
        if not xml:
            raise InputError(f"{path} is NITF with no SICD metadata. Convert it to SICD or TIFF.")
        metadata = SicdMetadata(xml)
        shape = int(metadata.get_number("ImageData/NumRows")), int(metadata.get_number("ImageData/NumCols"))
        check_size(path, shape)
        data = b"".join(_read_segment(file, segment["Data"]) for segment in nitf["ImageSegments"])
        pixels = _decode_pixels(data, shape, metadata)
        if (sign := metadata.get_number("Grid/Row/Sgn")) not in (-1, 1):
            raise InputError(f"{path} has Grid/Row/Sgn {sign:g}; expected -1 or +1. Replace the file.")
        pixels = pixels * np.exp(sign * 1j * math.tau * _compute_skew_cycles(metadata, shape))
        info = _parse_geometry(metadata)
    # Range increases with the row index in SICD, and decreases with it in a chip set.
    yield Record(np.rot90(pixels.conj() if sign == 1 else pixels, 2), info=info, oriented=True)


def _read_segment(file: BinaryIO, segment: Any) -> bytes:
    file.seek(segment.get_offset())
    return file.read(segment.size)


def _decode_pixels(data: bytes, shape: tuple[int, int], metadata: SicdMetadata) -> np.ndarray:
    pixel_type = metadata.get_text("ImageData/PixelType")
    first, second = np.frombuffer(data, COMPONENT_DTYPES[pixel_type]).reshape(*shape, 2).transpose(2, 0, 1)
    if pixel_type != "AMP8I_PHS8I":
        return first + 1j * second
    amplitudes = np.arange(256.0)
    for element in metadata.find_elements("ImageData/AmpTable/Amplitude"):
        amplitudes[int(element.attrib["index"])] = float(element.text or "")
    return convert_polar_to_complex(amplitudes[first], second * (math.tau / 256))


def _compute_skew_cycles(metadata: SicdMetadata, shape: tuple[int, int]) -> np.ndarray:
    """Return the phase in cycles whose gradient is DeltaKCOA, the spectrum's offset from the carrier.

    The phase-history model assumes zero offset. The polynomials take metres from the scene centre point. The row
    polynomial is integrated at every pixel and the column polynomial along the middle row, because no single phase
    matches both unless they form a gradient field.
    """
    x, y = (
        (
            np.arange(size)
            + metadata.get_number(f"ImageData/First{axis}")
            - metadata.get_number(f"ImageData/SCPPixel/{axis}")
        )
        * metadata.get_number(f"Grid/{axis}/SS")
        for axis, size in zip(AXES, shape, strict=True)
    )
    x_centre, y_centre = x[len(x) // 2], y[len(y) // 2]
    row_coefficients, column_coefficients = (metadata.get_polynomial(f"Grid/{axis}/DeltaKCOAPoly") for axis in AXES)
    if not row_coefficients.any() and not column_coefficients.any():
        return np.zeros(shape)
    row_cycles = polynomial.polygrid2d(x, y, polynomial.polyint(row_coefficients, lbnd=x_centre, axis=0))
    column_integral = polynomial.polyint(polynomial.polyval(x_centre, column_coefficients), lbnd=y_centre)
    return row_cycles + polynomial.polyval(y, column_integral)


def _parse_geometry(metadata: SicdMetadata) -> dict[str, Any]:
    grazing_deg = metadata.get_positive("SCPCOA/GrazeAng")
    is_ground_plane = metadata.get_text("Grid/ImagePlane") == "GROUND"
    hertz_per_wavenumber = SPEED_OF_LIGHT_M_S / 2 / (math.cos(math.radians(grazing_deg)) if is_ground_plane else 1)
    frequency_hz = metadata.get_positive("Grid/Row/KCtr") * hertz_per_wavenumber
    return {
        "center_frequency_hz": frequency_hz,
        "bandwidth_hz": metadata.get_positive("Grid/Row/ImpRespBW") * hertz_per_wavenumber,
        "aperture_deg": math.degrees(
            metadata.get_positive("Grid/Col/ImpRespBW") * SPEED_OF_LIGHT_M_S / 2 / frequency_hz
        ),
        "range_spacing_m": metadata.get_positive("Grid/Row/SS"),
        "cross_range_spacing_m": metadata.get_positive("Grid/Col/SS"),
        "grazing_deg": grazing_deg,
        "depression": float(np.rint(grazing_deg)),
        "plane": "ground" if is_ground_plane else "slant",
        "window": _parse_window(metadata),
    }


def _parse_window(metadata: SicdMetadata) -> str:
    """Return the row weighting in the syntax of the `geometry.window` setting, or "" if it is unsupported."""
    # Before version 0.5, WgtType is a single string such as `TAYLOR NBAR=4 SLL=-35`.
    text = metadata.get_text("Grid/Row/WgtType/WindowName") or metadata.get_text("Grid/Row/WgtType") or "uniform"
    name, *tokens = text.lower().split()
    parameters = {key: value for key, _, value in (token.partition("=") for token in tokens)}
    for element in metadata.find_elements("Grid/Row/WgtType/Parameter"):
        parameters[element.attrib["name"].lower()] = element.text or ""
    if name == "taylor":
        return f"taylor:{abs(float(parameters.get('sll', 35))):g}:{int(float(parameters.get('nbar', 4)))}"
    if name == "kaiser" and "beta" in parameters:
        return f"kaiser:{float(parameters['beta']):g}"
    if name == "hamming" and "coefficient" in parameters:
        return f"hamming:{float(parameters['coefficient']):g}"
    return {"uniform": "none", "hamming": "hamming", "hanning": "hann", "hann": "hann"}.get(name, "")
