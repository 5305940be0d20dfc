"""The step `poses`: chips at other azimuths, synthesized from a phase-history estimate."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from scipy import fft, ndimage

from saraug.augment.phase_history.geometry import read_geometries
from saraug.augment.phase_history.operator import ForwardOperator, compute_nufft
from saraug.augment.pose_grid import build_rotation_matrix, iter_views, shift_image
from saraug.chips.sizing import crop_centre
from saraug.errors import InputError
from saraug.settings.steps import Poses

OFFSET_BATCH_SIZE = 16
SPECKLE_BLUR_PX = 0.75


def generate_poses(estimate: xr.Dataset, settings: Poses, threads: int = 1) -> Iterator[xr.Dataset]:
    """Yield blocks of complex views of `estimate` at the offsets and shifts of `settings`, on `threads` threads."""
    geometries = read_geometries(estimate)
    if "coefficients" not in estimate:
        raise InputError("Pose synthesis needs an estimate. Pass the result of `fit_phase_history`.")
    images, coefficients = estimate.image.values, estimate.coefficients.values
    bases, size_px = coefficients.shape[1:3]

    def render_views(index: int, offsets_deg: np.ndarray, shifts_px: np.ndarray) -> np.ndarray:
        operator = ForwardOperator(geometries[index], size_px, bases, estimate.attrs["fit"]["basis_width"])
        views = np.empty((len(offsets_deg), *images.shape[1:]), np.complex64)
        rotations = _synthesize_azimuths(images[index], coefficients[index], operator, np.unique(offsets_deg), settings)
        for offset_deg, image in rotations:
            views[offsets_deg == offset_deg] = shift_image(image, shifts_px[offsets_deg == offset_deg])
        return views

    return iter_views(estimate, settings, render_views, threads)


def _synthesize_azimuths(
    chip: np.ndarray, coefficients: np.ndarray, operator: ForwardOperator, offsets_deg: np.ndarray, settings: Poses
) -> Iterator[tuple[float, np.ndarray]]:
    """Yield each of `offsets_deg` with its H×W image: the scatterer model there, plus the fit's rotated residual."""
    size_px, geometry = operator.size_px, operator.geometry
    fitted = operator.form_image(operator.apply_forward(coefficients)[operator.band])
    residual = chip.astype(np.complex64)
    crop_centre(residual, size_px, size_px)[...] -= fitted
    spectra = fft.ifft2(fft.ifftshift(np.stack([residual, chip]), (1, 2)))
    pixels = (np.indices(chip.shape) - np.reshape(chip.shape, (2, 1, 1)) // 2).astype(np.float32)
    for batch_deg in np.split(offsets_deg, range(OFFSET_BATCH_SIZE, len(offsets_deg), OFFSET_BATCH_SIZE)):
        modelled = operator.form_image(operator.sample_rotated_apertures(coefficients, batch_deg))
        # Restore the energy: the Gaussian basis decays outside the measured aperture, and the vehicle does not.
        modelled *= np.linalg.norm(fitted) / np.maximum(np.linalg.norm(modelled, axis=(1, 2), keepdims=True), 1e-30)
        matrices = np.stack([build_rotation_matrix(offset_deg, geometry.pixel_aspect) for offset_deg in batch_deg], 1)
        frequencies = np.tensordot((matrices / np.reshape(chip.shape, (2, 1, 1))).astype(np.float32), pixels, 1)
        images, rotated_chips = compute_nufft(spectra, *frequencies)
        crop_centre(images, size_px, size_px)[...] += modelled
        unmeasured = np.minimum(np.abs(batch_deg) / geometry.ground_aperture_deg, settings.rotation_share)
        for offset_deg, image, rotated, fraction in zip(batch_deg, images, rotated_chips, unmeasured, strict=True):
            yield offset_deg, _mix_power(image, rotated, float(fraction)) if fraction else image


def _mix_power(modelled: np.ndarray, rotated: np.ndarray, fraction: float) -> np.ndarray:
    """Replace `fraction` of the power of `modelled` with that of `rotated`, keeping the phase of `modelled`.

    That fraction of a rotated aperture was not measured, so its phase is unknown: it adds as power, not amplitude.
    """
    # Its speckle is unknown too, so its expected power is the local mean.
    expected_power = ndimage.gaussian_filter(np.abs(rotated) ** 2, SPECKLE_BLUR_PX, radius=1)
    modelled_power = np.maximum(np.abs(modelled) ** 2, expected_power * 1e-12 + 1e-36)
    return modelled * np.sqrt(1 - fraction + fraction * expected_power / modelled_power)
