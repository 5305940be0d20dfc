"""Adversarial objectives. After the noise is added, PGD finds each δ with ‖δ‖∞ ≤ ε = `recipe.epsilon` / 255."""

from torch import Tensor, nn

from saraug.learning.attack import run_pgd_attack
from saraug.learning.training.batch import Batch
from saraug.learning.training.objectives.exposure import compute_oe_loss
from saraug.learning.training.objectives.plain import compute_ce_loss
from saraug.settings.learning import Recipe


def compute_at_loss(network: nn.Module, batch: Batch, recipe: Recipe) -> tuple[Tensor, Tensor]:
    """Adversarial training (Madry et al., 2018): max_δ −log p_y(x + δ)."""
    images = run_pgd_attack(network, batch.add_noise().images, batch.labels, recipe.epsilon, recipe.attack_steps)
    return compute_ce_loss(network, Batch(images, batch.labels), recipe)


def compute_advoe_loss(network: nn.Module, batch: Batch, recipe: Recipe) -> tuple[Tensor, Tensor]:
    """Adversarial outlier exposure (Inkawhich et al., 2021; Eq. 4 of Geng et al.).

    max_δ −log p_y(x + δ) + λ max_δ′ −1/C Σ_c log p_c(x′ + δ′), for an outlier x′ and λ = `recipe.outlier_weight`.
    """
    batch = batch.add_noise()
    assert batch.outliers is not None
    images = run_pgd_attack(network, batch.images, batch.labels, recipe.epsilon, recipe.attack_steps)
    outliers = run_pgd_attack(network, batch.outliers, None, recipe.epsilon, recipe.attack_steps)
    return compute_oe_loss(network, Batch(images, batch.labels, outliers), recipe)
