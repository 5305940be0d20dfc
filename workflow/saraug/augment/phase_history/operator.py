"""The forward operator of Eq. (1), sampled on the chip's spectrum.

With x up the rows and y towards the first column, the 2-D FFT of a chip samples Eq. (1) on a Cartesian grid,
each sample at a different frequency and azimuth. Scatterers lie on the pixel grid and their coefficients absorb
the carrier's phase, so the operator is one FFT per azimuth basis function. Arrays are in FFT order: index 0 is the
chip's centre, or the carrier.

Shapes: S is the side of the fitted region in pixels, B the number of basis functions, and M the number of in-band
samples. Coefficients are B×S×S.
"""

from functools import cache

import finufft
import numpy as np
from scipy import fft

from saraug.augment.phase_history.geometry import Geometry
from saraug.formats.record import SPEED_OF_LIGHT_M_S

# The minimum weight that is divided out. Without it, the zeros of a Hann window would amplify the noise.
WINDOW_FLOOR = 0.05


class ForwardOperator:
    """The linear map from scatterer coefficients to the phase history of a `size_px` square with `geometry`.

    Each scatterer's amplitude is a sum of `bases` Gaussians in azimuth, of `basis_width` times the aperture.
    """

    def __init__(self, geometry: Geometry, size_px: int, bases: int, basis_width: float) -> None:
        self.geometry, self.size_px = geometry, size_px
        self.carrier = 2 * geometry.center_frequency_hz / SPEED_OF_LIGHT_M_S  # cycles per metre
        k_range = fft.fftfreq(size_px, geometry.range_spacing_m)
        k_cross_range = fft.fftfreq(size_px, geometry.cross_range_spacing_m)
        in_bandwidth = np.abs(k_range) <= geometry.bandwidth_hz / SPEED_OF_LIGHT_M_S
        in_aperture = np.abs(k_cross_range) <= self.carrier * np.radians(geometry.aperture_deg) / 2
        self.band = np.outer(in_bandwidth, in_aperture)
        # The ground-plane wavenumber of each in-band sample: (2 f cos φ / c)(cos θ + j sin θ).
        self.wavenumbers = ((self.carrier - k_range[:, None]) * geometry.cos_grazing - 1j * k_cross_range)[self.band]
        self.azimuth_deg = np.degrees(np.angle(self.wavenumbers)).astype(np.float32)
        windows = (_build_window(geometry.window, int(axis.sum())) for axis in (in_bandwidth, in_aperture))
        self.window = np.outer(*windows).ravel().astype(np.float32)
        half_aperture_deg = geometry.ground_aperture_deg / 2
        self.centres_deg = np.linspace(-half_aperture_deg, half_aperture_deg, bases, dtype=np.float32) * (bases > 1)
        self.width_deg = basis_width * geometry.ground_aperture_deg
        self.basis = self.scatter_to_grid(self.evaluate_basis(self.azimuth_deg)).astype(np.complex64)

    def evaluate_basis(self, azimuth_deg: np.ndarray) -> np.ndarray:
        """Evaluate the Gaussians ψ of Eq. (2) at `azimuth_deg`. The result has a new leading axis of length B."""
        distance = np.subtract.outer(self.centres_deg, azimuth_deg) / np.float32(self.width_deg)
        # The cap keeps the tails out of the slow denormal range.
        return np.exp(-0.5 * np.minimum(distance**2, 60))

    def scatter_to_grid(self, samples: np.ndarray) -> np.ndarray:
        """Write the …×M in-band `samples` into a …×S×S spectrum that is zero outside the band."""
        grid = np.zeros((*samples.shape[:-1], *self.band.shape), samples.dtype)
        grid[..., self.band] = samples
        return grid

    def apply_forward(self, coefficients: np.ndarray) -> np.ndarray:
        """Map `coefficients` to an S×S spectrum."""
        spectra = fft.fft2(coefficients, norm="ortho")
        spectra *= self.basis
        return spectra.sum(0)

    def apply_adjoint(self, spectrum: np.ndarray) -> np.ndarray:
        """Map the S×S `spectrum` to coefficients by the conjugate transpose of `apply_forward`."""
        return fft.ifft2(self.basis * spectrum, norm="ortho", overwrite_x=True)

    def sample_rotated_apertures(self, coefficients: np.ndarray, offsets_deg: np.ndarray) -> np.ndarray:
        """Return the K×M in-band samples of `coefficients` with the aperture rotated by each of K `offsets_deg`."""
        wavenumbers = np.exp(1j * np.radians(offsets_deg))[:, None] * self.wavenumbers
        row_frequencies = (self.carrier - wavenumbers.real / self.geometry.cos_grazing) * self.geometry.range_spacing_m
        column_frequencies = -wavenumbers.imag * self.geometry.cross_range_spacing_m
        spectra = compute_nufft(coefficients, row_frequencies, column_frequencies) / self.size_px
        return (spectra * self.evaluate_basis(self.azimuth_deg + offsets_deg[:, None].astype(np.float32))).sum(0)

    def sample_stretched_range(self, coefficients: np.ndarray, factor: float) -> np.ndarray:
        """Return the M in-band samples of `coefficients` with each range from the centre multiplied by `factor`."""
        row_frequencies, column_frequencies = (fft.fftfreq(self.size_px)[index] for index in self.band.nonzero())
        spectra = compute_nufft(coefficients, row_frequencies * factor, column_frequencies) / self.size_px
        return (spectra * self.evaluate_basis(self.azimuth_deg)).sum(0)

    def compute_phase_history(self, region: np.ndarray) -> np.ndarray:
        """Return the S×S spectrum of the centred complex S×S image `region`, with the window divided out."""
        return self.scatter_to_grid(fft.fft2(fft.ifftshift(region), norm="ortho")[self.band] / self.window)

    def form_image(self, samples: np.ndarray) -> np.ndarray:
        """Apply the window to the …×M in-band `samples`, and return the centred complex …×S×S images."""
        return fft.fftshift(fft.ifft2(self.scatter_to_grid(samples * self.window), norm="ortho"), (-2, -1))


def compute_nufft(arrays: np.ndarray, row_frequencies: np.ndarray, column_frequencies: np.ndarray) -> np.ndarray:
    """Evaluate the 2-D DFT of each of the N×H×W `arrays` at arbitrary frequencies (a type-2 NUFFT).

    `row_frequencies` and `column_frequencies` are in cycles per sample and have one shape; the result is N×that shape.
    """
    x, y = ((2 * np.pi * (f - np.rint(f))).astype(np.float32).ravel() for f in (row_frequencies, column_frequencies))
    values = finufft.nufft2d2(x, y, np.ascontiguousarray(arrays, np.complex64), eps=2e-5, modeord=1, nthreads=1)
    return values.reshape(len(arrays), *row_frequencies.shape)


@cache
def _build_window(name: str, length: int) -> np.ndarray:
    from scipy.signal import windows  # slow to import, and not needed to read an estimate

    kind, *parameters = name.split(":")
    if kind == "taylor":
        sidelobes_db, nbar = (*parameters, *("35", "4")[len(parameters) :])
        values = windows.taylor(length, int(nbar), float(sidelobes_db))
    else:
        kind = {"none": "boxcar", "hamming": "general_hamming" if parameters else kind}.get(kind, kind)
        values = windows.get_window((kind, *map(float, parameters)), length, False)
    return fft.ifftshift(np.maximum(values, WINDOW_FLOOR))
