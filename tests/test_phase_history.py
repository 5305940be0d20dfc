"""The forward operator and solver against dense references, and pose synthesis."""

import numpy as np
import pytest
import saraug
from saraug.augment.phase_history.geometry import Geometry
from saraug.augment.phase_history.operator import ForwardOperator
from saraug.augment.phase_history.solver import solve_coefficients
from saraug.evaluation.fidelity import compute_max_correlations
from scipy import fft
from scipy.optimize import minimize

SPEED_OF_LIGHT = 299_792_458
GEOMETRY = Geometry(9.6e9, 591e6, 3.5, 0.202, 0.21, 30.0, "taylor:35")


def sample_complex_noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=(*shape, 2)).view(complex)[..., 0].astype(np.complex64)


def build_dense_operator(size, bases, width, offset_deg=0.0):
    """Return Eq. (1) with Eq. (2) substituted, as a dense matrix from physical frequencies, azimuths and positions."""
    cos_phi = np.cos(np.radians(GEOMETRY.grazing_deg))
    k_range, k_cross_range = np.meshgrid(
        fft.fftfreq(size, GEOMETRY.range_spacing_m), fft.fftfreq(size, GEOMETRY.cross_range_spacing_m), indexing="ij"
    )
    carrier = 2 * GEOMETRY.center_frequency_hz / SPEED_OF_LIGHT
    band = (abs(k_range) <= GEOMETRY.bandwidth_hz / SPEED_OF_LIGHT) & (
        abs(k_cross_range) <= carrier * np.radians(3.5) / 2
    )
    k_x, k_y = ((carrier - k_range) * cos_phi)[band], -k_cross_range[band]
    frequency, theta = (
        np.hypot(k_x, k_y) * SPEED_OF_LIGHT / (2 * cos_phi),
        np.arctan2(k_y, k_x) + np.radians(offset_deg),
    )
    rows, columns = (axis.ravel() for axis in np.meshgrid(*[fft.fftfreq(size, 1 / size)] * 2, indexing="ij"))
    x, y = -rows * GEOMETRY.range_spacing_m / cos_phi, -columns * GEOMETRY.cross_range_spacing_m
    ranges_m = np.outer(np.cos(theta), x) + np.outer(np.sin(theta), y)
    fourier_terms = np.exp(-4j * np.pi * frequency[:, None] * cos_phi / SPEED_OF_LIGHT * ranges_m)
    fourier_terms *= np.exp(2j * np.pi * carrier * cos_phi * x) / size  # the coefficients absorb the carrier's phase
    aperture = GEOMETRY.aperture_deg / cos_phi
    psi = np.exp(
        -0.5 * ((np.degrees(theta)[:, None] - np.linspace(-0.5, 0.5, bases) * aperture) / (width * aperture)) ** 2
    )
    return (psi[:, :, None] * fourier_terms[:, None]).reshape(len(theta), -1)


def compute_relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("size", [16, 21])
def test_forward_operator_matches_dense_equation_1(size):
    operator, coefficients = ForwardOperator(GEOMETRY, size, 4, 0.5), sample_complex_noise(4, size, size)
    expected = build_dense_operator(size, 4, 0.5) @ coefficients.ravel()
    assert compute_relative_error(operator.apply_forward(coefficients)[operator.band], expected) < 1e-4


@pytest.mark.parametrize("offset_deg", [0.0, 1.0, -6.0])
def test_rotated_aperture_matches_dense_equation_1(offset_deg):
    operator, coefficients = ForwardOperator(GEOMETRY, 16, 4, 0.5), sample_complex_noise(4, 16, 16)
    expected = build_dense_operator(16, 4, 0.5, offset_deg) @ coefficients.ravel()
    assert (
        compute_relative_error(operator.sample_rotated_apertures(coefficients, np.array([offset_deg]))[0], expected)
        < 1e-4
    )


def test_adjoint_is_conjugate_transpose():
    operator = ForwardOperator(GEOMETRY, 16, 4, 0.5)
    samples = sample_complex_noise(int(operator.band.sum()))
    expected = build_dense_operator(16, 4, 0.5).conj().T @ samples
    assert compute_relative_error(operator.apply_adjoint(operator.scatter_to_grid(samples)).ravel(), expected) < 1e-4


def test_solver_reaches_dual_optimum():
    operator, matrix = ForwardOperator(GEOMETRY, 8, 3, 0.3), build_dense_operator(8, 3, 0.3)
    measured = sample_complex_noise(len(matrix)).astype(complex)
    radius = 0.14 * np.linalg.norm(measured)

    def compute_slack(dual):
        return 1 - (abs(matrix.conj().T @ dual.view(complex)) ** 2).reshape(3, -1).sum(0)

    dual = minimize(
        lambda dual: radius * np.linalg.norm(dual) - dual @ measured.view(float),
        0.01 * measured.view(float),
        method="SLSQP",
        constraints={"type": "ineq", "fun": compute_slack},
        options={"maxiter": 500, "ftol": 1e-9},
    )
    assert compute_slack(dual.x).min() > -1e-6
    for iterations, tolerance in ((15, 1e-2), (300, 1e-4)):
        actual = solve_coefficients(operator, operator.scatter_to_grid(measured.astype(np.complex64)), 0.14, iterations)
        assert np.linalg.norm(matrix @ actual.ravel() - measured) <= radius * 1.001
        assert np.linalg.norm(actual, axis=0).sum() == pytest.approx(-dual.fun, rel=tolerance)


@pytest.fixture(scope="module")
def estimate(raw):
    return saraug.fit_phase_history(raw.isel(chip=[0, 13]))


def test_zero_offset_reproduces_input_chip(estimate):
    assert compute_relative_error(saraug.synthesize_poses(estimate, [0]).image.values, estimate.image.values) < 1e-4


def test_integer_pixel_shift_equals_roll(estimate):
    spacing = estimate.range_spacing_m.values[0]
    unshifted, translated = saraug.synthesize_poses(estimate, [2], [(0, 0), (2 * spacing, -spacing)]).image.values[:2]
    assert compute_relative_error(translated, np.roll(unshifted, (2, -1), (0, 1))) < 1e-4


def test_poses_keep_source_and_are_independent_of_threads_and_batch(estimate):
    views = saraug.synthesize_poses(estimate, [-1, 0, 3], [(0, 0), (0.1, 0)], keep=4, threads=2)
    single_chip_poses = saraug.synthesize_poses(
        estimate.isel(chip=1), [-1, 0, 3], [(0, 0), (0.1, 0)], keep=4, threads=1
    )
    assert list(views.source.values) == list(np.repeat(estimate.source.values, 4))
    np.testing.assert_allclose(views.azimuth, (np.repeat(estimate.azimuth.values, 4) + views.azimuth_offset_deg) % 360)
    np.testing.assert_array_equal(views.image.values[4:], single_chip_poses.image.values)


def test_zero_chip_gives_zero_poses(raw):
    empty = raw.isel(chip=[0]).map(np.zeros_like, keep_attrs=True)
    assert not saraug.synthesize_poses(saraug.fit_phase_history(empty), [2]).image.values.any()


def test_magnitude_input_and_invalid_geometry_raise_input_error(raw):
    with pytest.raises(saraug.InputError, match="needs complex chips.*before any `render`"):
        saraug.fit_phase_history(saraug.render(raw))
    with pytest.raises(saraug.InputError, match=r"geometry\.bandwidth_hz"):
        saraug.fit_phase_history(raw.drop_vars("bandwidth_hz"))
    with pytest.raises(saraug.InputError, match="Check its units"):
        saraug.fit_phase_history(raw.assign_coords(bandwidth_hz=raw.bandwidth_hz / 1e6))


def test_real_poses_correlate_better_than_rotation_and_negated_offset(real):
    chips = saraug.read_chips(real / "mstar_raw", classes=["t72"], depressions=[17]).sortby("azimuth")
    indices = np.flatnonzero(abs(np.diff(chips.azimuth) - 1) < 0.01)[::8]
    estimate = saraug.fit_phase_history(chips.isel(chip=indices))
    candidates = [
        saraug.synthesize_poses(estimate, [1]),
        saraug.rotate(estimate, [1]),
        saraug.synthesize_poses(estimate, [-1]),
    ]
    views = np.abs(np.stack([candidate.image.values for candidate in candidates], 1))
    correlations = list(map(compute_max_correlations, views, chips.image.values[indices + 1], strict=True))
    synthesis, rotation, wrong_sign = np.mean(correlations, 0)
    assert synthesis > rotation + 0.04 > wrong_sign + 0.04
