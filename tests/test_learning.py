"""The networks, objectives, optimizer, training loop and attack."""

import copy
import logging

import numpy as np
import pytest
import torch
from saraug.evaluation.scoring import attack_known_chips
from saraug.events import ProgressEvent
from saraug.learning.attack import run_pgd_attack
from saraug.learning.detectors.base import compute_outputs
from saraug.learning.hardware import acquire_gpu_slot
from saraug.learning.networks.base import Dropout, compute_logits
from saraug.learning.networks.tta import ShiftAveraged
from saraug.learning.training.batch import NOISE_BANK_SIZE, Batch
from saraug.learning.training.loop import CheckpointConfig, TrainingData, fit_network
from saraug.learning.training.optimizer import compute_lr_factor
from saraug.plugins import load_import_path
from saraug.settings.learning import MODELS, OBJECTIVES, Recipe
from torch import nn
from torch.nn import functional
from torch.optim.optimizer import register_optimizer_step_pre_hook

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")),
]


@pytest.fixture
def adam_steps():
    """The hyperparameters and the `gradient_norm` of each optimizer step."""
    steps = []

    def record_step(optimizer, args, kwargs):
        (group,) = optimizer.param_groups
        norm = nn.utils.get_total_norm([parameter.grad for parameter in group["params"]])
        steps.append(group | {"gradient_norm": float(norm)})

    with register_optimizer_step_pre_hook(record_step):
        yield steps


def build_network(model="compact", crop_px=32, dropout=0.2):
    torch.manual_seed(0)
    return load_import_path(MODELS[model])(3, crop_px, dropout)


def make_stripes(count=24, size=32, device="cpu"):
    """Return images and labels. Class n has a bright stripe that is 3n + 1 pixels wide."""
    generator = torch.Generator().manual_seed(0)
    images, labels = 0.3 * torch.rand(count, 1, size, size, generator=generator), torch.arange(count) % 3
    images += 0.7 * ((torch.arange(size) - 10) % size <= 3 * labels[:, None, None, None])
    return images.to(device), labels.to(device)


def fit_stripes(objective="ce", seed=0, checkpoint=None, device="cpu", wrap_loader=lambda loader: loader, **settings):
    images, labels = make_stripes(device=device)
    data = TrainingData(wrap_loader(images.__getitem__), labels, 24)
    if "oe" in objective:
        data.load_outliers, data.outlier_count = images.transpose(2, 3).__getitem__, 24
    recipe = Recipe(**{"epochs": 4, "batch_size": 12, "crop_px": 32, "noise": 0.1, "attack_steps": 2} | settings)
    network = build_network()
    return network, fit_network(network, objective, data, recipe, seed, checkpoint)


def have_equal_weights(first, second):
    return all(map(torch.equal, first.state_dict().values(), second.state_dict().values(), strict=True))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("crop_px", [48, 64, 88])
def test_network_returns_logits_and_four_feature_stages(model, crop_px):
    outputs = compute_outputs(build_network(model, crop_px).eval(), torch.rand(2, 1, crop_px, crop_px))
    assert outputs.logits.shape == (2, 3) and [features.ndim for features in outputs.features] == [2] * 4


def test_resnet18_has_the_published_parameter_count():
    # The usual 11,689,512 weights, less two input channels and 997 classes.
    assert (
        sum(parameter.numel() for parameter in build_network("resnet18").parameters())
        == 11_689_512 - 2 * 64 * 49 - 997 * 513
    )


def test_tta_averages_the_outputs_of_five_shifts():
    network, images = build_network().eval(), torch.rand(3, 1, 32, 32)
    views = [
        compute_outputs(network, images.roll(shift, (2, 3))) for shift in ((0, 0), (1, -2), (2, 1), (-1, 2), (-2, -1))
    ]
    averaged = compute_outputs(network, images, average_shifts=True)
    torch.testing.assert_close(averaged.logits, sum(view.logits for view in views) / 5)
    torch.testing.assert_close(averaged.spatial_features, sum(view.spatial_features for view in views) / 5)


def test_dropout_matches_its_rate_and_preserves_the_mean():
    dropped = Dropout(0.3)(torch.ones(200, 500))
    assert float((dropped == 0).float().mean()) == pytest.approx(0.3, abs=0.01)
    assert float(dropped.mean()) == pytest.approx(1, abs=0.01)


def test_step_schedule_decays_adamw_at_epoch_50_of_60(adam_steps):
    fit_stripes(epochs=6, weight_decay=0.1)
    assert [step["lr"] for step in adam_steps] == pytest.approx([1e-3] * 10 + [1e-4] * 2)
    assert all(step["fused"] and step["decoupled_weight_decay"] and step["weight_decay"] == 0.1 for step in adam_steps)
    assert [compute_lr_factor("step", epoch / 60) for epoch in (0, 49.9, 50)] == [1, 1, 0.1]


def test_losses_equal_their_formulas():
    network, (images, labels) = build_network("smpl").eval(), make_stripes(6)
    batch = Batch(images, labels, images.flip(3))
    logits, outliers = compute_logits(network, images), compute_logits(network, batch.outliers).softmax(1)
    log_p = logits.log_softmax(1)
    log_p_true = log_p[range(6), labels]
    expected = {
        "ce": -log_p_true.mean(),
        "lsm": -(0.9 * log_p_true + 0.05 * (log_p.sum(1) - log_p_true)).mean(),
        "cosine": 1 - functional.cosine_similarity(logits, functional.one_hot(labels).float()).mean(),
        "oe": -log_p_true.mean() - 0.5 * (outliers.log() / 3).sum(1).mean(),
    }
    for name, value in expected.items():
        torch.testing.assert_close(load_import_path(OBJECTIVES[name][0])(network, batch, Recipe())[0], value)


def test_one_cycle_equals_linear_warm_up_then_cosine_annealing():
    reference = torch.optim.SGD([torch.zeros(1)], 1)
    schedules = torch.optim.lr_scheduler
    parts = [schedules.LinearLR(reference, 0.04, total_iters=20), schedules.CosineAnnealingLR(reference, 80)]
    schedule = schedules.SequentialLR(reference, parts, [20])
    for step in range(100):
        assert compute_lr_factor("one_cycle", step / 100) == pytest.approx(schedule.get_last_lr()[0])
        reference.step()
        schedule.step()


def test_loop_follows_the_schedule_and_clips_only_the_cosine_gradient(adam_steps):
    fit_stripes(epochs=5, schedule="one_cycle", learning_rate=0.01)
    expected = [0.01 * compute_lr_factor("one_cycle", step / 10) for step in range(10)]
    assert [step["lr"] for step in adam_steps] == pytest.approx(expected)
    images, labels = make_stripes()
    for objective, gain in (("cosine", 1e-3), ("ce", 1e3)):
        network = nn.Sequential(nn.Flatten(), nn.Linear(32 * 32, 3, bias=False))
        network[1].weight.data *= gain
        fit_network(network, objective, TrainingData(images.__getitem__, labels, 24), Recipe(epochs=1, crop_px=32), 0)
    norms = [step["gradient_norm"] for step in adam_steps]
    assert norms[-2] == pytest.approx(10, rel=1e-3) and norms[-1] > 11


class InputRecorder(nn.Module):
    """A linear network that stores its last input, as intensities in 0..1."""

    def __init__(self, pixels):
        super().__init__()
        self.layer = nn.Linear(pixels, 3)

    def forward(self, inputs):
        self.last_input = (inputs.detach() + 1) / 2
        return self.layer(inputs.flatten(1))


def test_mixup_weights_labels_like_images_and_adds_noise_last():
    torch.manual_seed(0)
    # Image n has only pixel n set, so a mixed image shows its mixing weights.
    network, images, labels = InputRecorder(64), torch.eye(64)[:30].view(30, 1, 8, 8), torch.arange(30) % 3
    mixup, recipe, mixing_weights = load_import_path(OBJECTIVES["mixup"][0]), Recipe(mixup_alpha=1), []
    for _ in range(200):
        loss, logits = mixup(network, Batch(images, labels), recipe)
        mixing = network.last_input.flatten(1)[:, :30]
        torch.testing.assert_close(loss, functional.cross_entropy(logits, mixing @ functional.one_hot(labels).float()))
        mixing_weights.append(float(mixing.diagonal().min()))
    # Beta(1, 1) is uniform, and the larger weight is uniform on 0.5 to 1.
    assert np.percentile(mixing_weights, [10, 50, 90]) == pytest.approx([0.55, 0.75, 0.95], abs=0.04)
    constant_batch = Batch(torch.full_like(images, 0.5), labels, noise_bank=0.1 * torch.randn(NOISE_BANK_SIZE + 64))
    mixup(network, constant_batch, Recipe(mixup_alpha=100))
    assert float(network.last_input.std()) == pytest.approx(0.1, abs=0.01)


def test_advoe_is_the_exposure_loss_at_the_worst_case_of_both_batches():
    torch.manual_seed(0)
    # One logit is a sum of pixels, so the worst image is the corner of the ε-ball that lowers or raises that sum.
    network, signs, radius = InputRecorder(16), torch.randn(16).sign(), 8 / 255
    network.layer.weight.data, network.layer.bias.data = torch.outer(torch.eye(3)[0], signs), torch.zeros(3)
    images, labels, signs = 0.4 + 0.2 * torch.rand(4, 1, 4, 4), torch.tensor([0, 1, 2, 0]), signs.view(4, 4)
    directions = torch.tensor([1, -1, 1, -1]).view(4, 1, 1, 1)
    outliers, recipe = 0.5 + 0.1 * directions * signs, Recipe(epsilon=8, attack_steps=8, outlier_weight=0.3)
    loss, _ = load_import_path(OBJECTIVES["advoe"][0])(network, Batch(images, labels, outliers), recipe)
    worst = images + radius * signs * torch.where(labels == 0, -1, 1).view(4, 1, 1, 1)
    known, unknown = (
        compute_logits(network, batch).log_softmax(1) for batch in (worst, outliers + radius * directions * signs)
    )
    torch.testing.assert_close(loss, -known[range(4), labels].mean() - 0.3 * unknown.mean())


def test_aconvnet_channel_dropout_defaults_to_one_half():
    for rate, expected in ((0, 0.5), (0.2, 0.2)):
        dropped = build_network("aconvnet", 88, rate).head[0](torch.ones(100, 128, 3, 3)) == 0
        assert torch.equal(dropped.any((2, 3)), dropped.all((2, 3)))
        assert float(dropped.float().mean()) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_objective_converges(objective, device):
    _, history = fit_stripes(objective, device=device, epochs=10, learning_rate=3e-3)
    assert history[-1]["accuracy"] > 90 and min(row["loss"] for row in history[-3:]) < history[0]["loss"]


@pytest.mark.parametrize("device", DEVICES)
def test_seed_determines_the_weights(device):
    first, repeated, reseeded = (fit_stripes("mixup", seed, device=device)[0] for seed in (1, 1, 2))
    assert have_equal_weights(first, repeated) and not have_equal_weights(first, reseeded)


@pytest.mark.parametrize("recipe_values", [{}, {"deep": True, "schedule": "one_cycle"}], ids=["adam", "muon"])
@pytest.mark.parametrize("corrupt_bytes", [None, lambda data: data[:-9], lambda data: data[:-999] + b"x" + data[-998:]])
def test_interrupted_training_resumes_to_the_same_weights_or_restarts_from_a_corrupt_checkpoint(
    tmp_path, corrupt_bytes, recipe_values
):
    checkpoint, calls = CheckpointConfig(tmp_path / "state", 0), []

    def count_calls(load_images):
        def load_counted(indices):
            calls.append(1)
            if len(calls) == 6:
                raise KeyboardInterrupt
            return load_images(indices)

        return load_counted

    with pytest.raises(KeyboardInterrupt):
        fit_stripes("at", checkpoint=checkpoint, wrap_loader=count_calls, **recipe_values)
    if corrupt_bytes:
        checkpoint.path.write_bytes(corrupt_bytes(checkpoint.path.read_bytes()))
    network, history = fit_stripes("at", checkpoint=checkpoint, wrap_loader=count_calls, **recipe_values)
    expected, expected_history = fit_stripes("at", **recipe_values)
    # Two batches per epoch, and two that recompute the batch-norm statistics.
    assert (
        len(calls) == 6 + (8 if corrupt_bytes else 4) + 2
        and have_equal_weights(network, expected)
        and history == expected_history
    )


def test_each_epoch_emits_a_progress_event(caplog):
    with caplog.at_level(logging.DEBUG, "saraug"):
        fit_stripes(epochs=2)
    assert [record.event for record in caplog.records] == [ProgressEvent(1, 2), ProgressEvent(2, 2)]
    assert caplog.records[-1].levelno == logging.INFO


def test_short_training_recomputes_batch_norm_statistics():
    network, (images, _) = fit_stripes(epochs=3, noise=0, batch_size=24, precision="float32")[0], make_stripes()
    convolution, pool, norm, _ = network.stages[0]
    maps = pool(convolution(images * 2 - 1)).detach()
    torch.testing.assert_close(norm.running_mean, maps.mean((0, 2, 3)))
    torch.testing.assert_close(norm.running_var, maps.var((0, 2, 3)))
    assert norm.momentum == 0.1


@pytest.mark.parametrize("labelled", [True, False])
def test_pgd_stays_in_bounds_increases_the_loss_and_preserves_the_network(labelled):
    network, (images, labels) = fit_stripes()[0].train(), make_stripes()
    images, before = (images * 1.2 - 0.1).clamp(0, 1), copy.deepcopy(network)
    adversarial = run_pgd_attack(network, images, labels if labelled else None, 8, 7)
    assert (
        7.9 / 255 < (adversarial - images).abs().max() <= 8.0001 / 255
        and adversarial.min() >= 0
        and adversarial.max() <= 1
    )
    assert have_equal_weights(network, before) and network.training
    assert all(parameter.grad is None and parameter.requires_grad for parameter in network.parameters())
    noisy = (images + 8 / 255 * torch.randn_like(images).sign()).clamp(0, 1)
    targets = labels if labelled else torch.full((24, 3), 1 / 3)
    clean, random, worst = (
        functional.cross_entropy(compute_logits(network.eval(), batch), targets)
        for batch in (images, noisy, adversarial)
    )
    assert worst > max(clean, random)


def test_attack_on_a_tta_model_targets_the_averaged_logits():
    network, (images, labels) = fit_stripes()[0], make_stripes()
    losses = []
    for attacks_average in (False, True):
        torch.manual_seed(0)
        worst = attack_known_chips(ShiftAveraged(network).eval() if attacks_average else network, images, labels, 8)
        losses.append(functional.cross_entropy(compute_outputs(network, worst, average_shifts=True).logits, labels))
    assert losses[1] > losses[0] and not network.training


def test_jobs_acquire_the_lowest_free_gpu_slot(tmp_path):
    slots = [acquire_gpu_slot(tmp_path) for _ in range(3)]
    slots[1][1].release()
    assert [slot for slot, _ in slots] == [0, 1, 2] and acquire_gpu_slot(tmp_path)[0] == 1
