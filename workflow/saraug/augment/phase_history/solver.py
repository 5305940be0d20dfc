"""Minimize the sum of the scatterers' group norms subject to ‖A c − y‖ ≤ ε, by Douglas–Rachford splitting."""

import numpy as np

from saraug.augment.phase_history.operator import ForwardOperator

RELAXATION = 1.6
MAX_NEWTON_STEPS = 6


def solve_coefficients(operator: ForwardOperator, measured: np.ndarray, residual: float, iterations: int) -> np.ndarray:
    """Return the B×S×S coefficients c after `iterations` steps.

    A is `operator`, y is the S×S phase history `measured`, and ε is `residual` times ‖y‖.
    """
    if (norm := float(np.linalg.norm(measured))) == 0:
        return np.zeros_like(operator.basis)
    measured = measured / np.float32(norm)
    gram = (operator.basis.real**2).sum(0)  # A·Aᴴ is diagonal
    iterate = operator.apply_adjoint(measured / np.where(operator.band, gram, 1))
    threshold = np.sqrt((_compute_group_norms(iterate) ** 2).mean())
    for _ in range(iterations):
        sparse = iterate * np.maximum(1 - threshold / np.maximum(_compute_group_norms(iterate), 1e-20), 0)
        feasible = 2 * sparse - iterate
        misfit = operator.apply_forward(feasible) - measured
        multiplier = _solve_multiplier(np.abs(misfit) ** 2, gram, residual)
        feasible -= operator.apply_adjoint(misfit * (multiplier / (1 + multiplier * gram)))
        iterate += RELAXATION * (feasible - sparse)
    return feasible * np.float32(norm)


def _compute_group_norms(coefficients: np.ndarray) -> np.ndarray:
    components = coefficients.view(np.float32)
    squares = np.einsum("dij,dij->ij", components, components)
    return np.sqrt(squares[:, ::2] + squares[:, 1::2])


def _solve_multiplier(power: np.ndarray, gram: np.ndarray, radius: float) -> float:
    """Find the Lagrange multiplier λ ≥ 0 at which the projected misfit has the norm `radius`.

    Newton's method runs on the norm's reciprocal, which is nearly linear in λ.
    """
    multiplier = 0.0
    for _ in range(MAX_NEWTON_STEPS):
        damping = 1 / (1 + multiplier * gram)
        projected_power = power * damping**2
        if (total := float(projected_power.sum())) <= (radius * (1 + 1e-5)) ** 2:
            break
        multiplier += (total**0.5 / radius - 1) * total / float((projected_power * gram * damping).sum())
    return multiplier
