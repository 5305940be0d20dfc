"""Vehicles as boxes of scattering centres, each visible over a limited range of aspect angles."""

import zlib
from dataclasses import dataclass, replace

import numpy as np

# Some scatterers are common to all vehicles, so that no single bright point identifies a class.
COMMON_SCATTERER_COUNT, CLASS_SCATTERER_COUNT = 22, 26


@dataclass(frozen=True)
class Vehicle:
    """A box of N scatterers. Each one's amplitude is a Gaussian in azimuth."""

    size_m: np.ndarray  # length, width, height
    positions_m: np.ndarray  # N×3
    amplitudes: np.ndarray  # N complex peak amplitudes
    aspects_deg: np.ndarray  # N means of the Gaussians
    persistence_deg: np.ndarray  # N standard deviations

    def add_model_error(self, error_m: float, generator: np.random.Generator) -> Vehicle:
        """Return an imperfect CAD model: `generator` perturbs amplitudes, and positions by `error_m` rms per axis."""
        positions_m = self.positions_m + generator.normal(0, error_m, self.positions_m.shape)
        amplitudes = self.amplitudes * generator.lognormal(0, 0.3, len(positions_m))
        return replace(self, positions_m=positions_m, amplitudes=amplitudes)


def make_vehicle(name: str, seed: int) -> Vehicle:
    """Return the random vehicle of the class `name`. Vehicles with one `seed` have the same common scatterers."""
    common_parameters = np.random.default_rng(seed).random((COMMON_SCATTERER_COUNT, 7))
    generator = np.random.default_rng([seed, zlib.crc32(name.encode())])
    size_m = generator.uniform((6.0, 2.8, 1.7), (6.8, 3.2, 2.1))
    class_parameters = generator.random((CLASS_SCATTERER_COUNT, 7))
    x, y, z, strength, aspect, persistence, phase = np.r_[common_parameters, class_parameters].T
    left_positions_m = np.c_[x - 0.5, np.sqrt(y) / 2, z] * size_m
    # Vehicles are left-right symmetric: each scatterer has a reflected copy with the negated aspect.
    return Vehicle(
        size_m,
        np.r_[left_positions_m, left_positions_m * (1, -1, 1)],
        np.tile(10 ** (0.8 * strength**2) * np.exp(2j * np.pi * phase), 2),
        np.r_[360 * aspect, -360 * aspect],
        np.tile(6 * 8**persistence, 2),
    )
