"""Image formation by direct summation of echoes and Fourier terms. It shares no code with the estimator."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.signal import get_window

from saraug.formats.mask import SHADOW, TARGET
from saraug.formats.record import SPEED_OF_LIGHT_M_S
from saraug.simulation.vehicle import Vehicle

# Diffuse reflectivity of grass, a vehicle and its shadow, indexed by mask value.
REFLECTIVITY = np.array([1, 2.2, 0.25])
ECHO_GAIN = 7


@dataclass(frozen=True)
class Radar:
    """A sensor that forms S×S slant-plane images, where S is `size_px`. `window` is an argument of `get_window`."""

    size_px: int = 96
    center_frequency_hz: float = 9.6e9
    bandwidth_hz: float = 591e6
    spacing_m: float = 0.2025
    window: tuple = ("taylor", 4, 35)

    @cached_property
    def pixel_positions_m(self) -> np.ndarray:
        """The S pixel coordinates. Slant range decreases with the row index, and cross-range with the column index."""
        return (self.size_px // 2 - np.arange(self.size_px)) * self.spacing_m

    @cached_property
    def frequencies(self) -> np.ndarray:
        """The in-band spatial frequencies in cycles per metre from the carrier. Both axes have the same resolution."""
        step = 1 / (self.size_px * self.spacing_m)
        max_index = int(self.bandwidth_hz / SPEED_OF_LIGHT_M_S / step)
        return np.arange(-max_index, max_index + 1) * step

    @cached_property
    def _fourier_matrix(self) -> np.ndarray:
        return np.exp(2j * np.pi * np.outer(self.pixel_positions_m, self.frequencies))

    def _form_image(self, echoes: np.ndarray) -> np.ndarray:
        weights = get_window(self.window, len(self.frequencies), fftbins=False)
        transform = self._fourier_matrix * weights / weights.sum()
        return (transform @ echoes @ transform.T).astype(np.complex64)

    def simulate_clutter(self, reflectivity: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """Return a complex image of the S×S `reflectivity` with speckle: one scatterer per pixel, from `generator`."""
        field = reflectivity * generator.normal(size=(*reflectivity.shape, 2)).view(complex)[..., 0]
        return self._form_image(self._fourier_matrix.T.conj() @ field @ self._fourier_matrix.conj()) / 2

    def simulate_chip(
        self,
        vehicle: Vehicle,
        azimuth_deg: float,
        depression_deg: float,
        clutter_level: float,
        offset_m: complex,
        generator: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the complex S×S image and the mask of `vehicle`, viewed from `azimuth_deg` and `depression_deg`.

        `clutter_level` scales the diffuse reflectivity, and `generator` draws its speckle. `offset_m` is the
        vehicle's position on the ground plane, as range + j·cross-range.
        """
        cos, sin = np.cos(np.radians(depression_deg)), np.sin(np.radians(depression_deg))
        rotation = np.exp(-1j * np.radians(azimuth_deg))
        ground_m = (vehicle.positions_m[:, 0] + 1j * vehicle.positions_m[:, 1]) * rotation + offset_m
        slant_m = ground_m.real * cos - vehicle.positions_m[:, 2] * sin
        carrier = 2 * self.center_frequency_hz / SPEED_OF_LIGHT_M_S
        pulse_azimuths_deg = azimuth_deg + np.degrees(self.frequencies / (carrier * cos))
        off_aspect = (pulse_azimuths_deg - vehicle.aspects_deg[:, None] + 180) % 360 - 180
        amplitudes = vehicle.amplitudes[:, None] * np.exp(-0.5 * (off_aspect / vehicle.persistence_deg[:, None]) ** 2)
        range_terms = np.exp(-2j * np.pi * np.outer(carrier + self.frequencies, slant_m))
        cross_range_terms = amplitudes * np.exp(-2j * np.pi * np.outer(ground_m.imag, self.frequencies))
        mask = self._make_mask(vehicle, rotation, offset_m, cos, sin)
        background = self.simulate_clutter(clutter_level * REFLECTIVITY[mask], generator)
        return ECHO_GAIN * self._form_image(range_terms @ cross_range_terms) + background, mask

    def _make_mask(self, vehicle: Vehicle, rotation: complex, offset_m: complex, cos: float, sin: float) -> np.ndarray:
        local_m = (self.pixel_positions_m[:, None] / cos + 1j * self.pixel_positions_m - offset_m) / rotation
        body = (np.abs(local_m.real) < vehicle.size_m[0] / 2) & (np.abs(local_m.imag) < vehicle.size_m[1] / 2)
        shadow_px = int(vehicle.size_m[2] / sin * cos**2 / self.spacing_m) | 1
        shadow = ndimage.maximum_filter1d(body, shadow_px, 0, mode="constant", origin=-(shadow_px // 2))
        return np.where(ndimage.binary_dilation(body), TARGET, SHADOW * shadow).astype(np.uint8)
