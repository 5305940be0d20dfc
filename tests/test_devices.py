"""Device placement of training, scoring and adapting, on a simulated GPU.

The simulation computes on the CPU with the CPU's generator, so its results must also match those of `device="cpu"`.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import saraug
import torch
from helpers import build_results, create_small_config
from saraug.learning.training.loop import CheckpointConfig
from saraug.settings.learning import DETECTORS, OBJECTIVES
from simulated_cuda import DEVICE, DeviceError, simulate_cuda
from synthetic_vehicles import make_vehicle_chips
from test_learning import fit_stripes, have_equal_weights

SHORT_RUN = {"epochs": 1, "min_epoch_chips": 1, "batch_size": 18, "crop_px": 32, "precision": "float32"}
ALL_TRANSFORMS = {"depression_share": 0.5, "terrain_share": 0.5, "glint_share": 0.5, "erase_px": 8, "noise": 0.1}


@pytest.fixture
def gpu():
    with simulate_cuda():
        yield DEVICE


class CpuConstant(torch.nn.Module):
    """Has a device bug: `Module.to` does not move a tensor that is no buffer."""

    def __init__(self):
        super().__init__()
        self.offset = torch.zeros(1)

    def forward(self, images):
        return images + self.offset


def build_faulty_network(class_count, crop_px, dropout):
    return torch.nn.Sequential(CpuConstant(), torch.nn.Flatten(), torch.nn.Linear(crop_px**2, class_count))


@pytest.mark.parametrize(
    "operation",
    [
        lambda tensor: tensor + torch.ones(2),
        lambda tensor: torch.cat([tensor[:1].exp(), torch.ones(2)]),
        lambda tensor: torch.nn.Linear(2, 2)(tensor),
        lambda tensor: torch.ones(2)[tensor > 0],
        lambda tensor: tensor.__setitem__(tensor > 0, torch.ones(2)),
        lambda tensor: tensor.cpu() * tensor,
        lambda tensor: tensor.numpy(),
        lambda tensor: np.asarray(tensor),
        lambda tensor: tensor.uniform_(generator=torch.Generator()),
        lambda tensor: ThreadPoolExecutor(1).submit(lambda: tensor.numpy()).result(),
    ],
)
def test_simulation_rejects_what_cuda_rejects(gpu, operation):
    with pytest.raises(DeviceError):
        operation(torch.ones(2, device=gpu))


def test_simulation_accepts_what_cuda_accepts(gpu):
    source, layer = torch.ones(2), torch.nn.Linear(2, 2).to(gpu)
    output = layer(source.to(gpu) * torch.tensor(2.0))[torch.arange(2)]
    output.sum().backward()
    assert output.is_cuda and layer.weight.grad.is_cuda and source.is_cpu
    assert output.detach().cpu().numpy().tolist() == output.tolist()


def test_training_fails_on_a_network_with_a_device_bug(raw, gpu):
    options = SHORT_RUN | {"model": "test_devices:build_faulty_network", "recipe": "paper"}
    saraug.train(raw, device="cpu", **options)
    with pytest.raises(DeviceError, match="same device"):
        saraug.train(raw, **options)


def check_gpu_matches_cpu(chips, **options):
    """Train on `chips` on the default device and on the CPU, and compare the predictions."""
    model = saraug.train(chips, **SHORT_RUN | options)
    assert model.card.training.device == "cuda" and model.inputs(chips).is_cuda
    expected = saraug.train(chips, device="cpu", **SHORT_RUN | options).predict(chips)
    pd.testing.assert_frame_equal(model.predict(chips), expected, atol=1e-3)


def test_default_recipe_with_all_transforms_and_outliers(masked, clutter, gpu):
    check_gpu_matches_cpu(masked, outliers=clutter, target_gamma=(0.8, 1.2), **ALL_TRANSFORMS)


def test_default_recipe_with_poses_and_a_clutter_pool(raw, clutter, gpu):
    check_gpu_matches_cpu(raw.isel(chip=slice(0, None, 6)), pose_deg=1, clutter_pool=clutter)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_objective(masked, clutter, gpu, objective):
    outliers = clutter if "oe" in objective else None
    options = SHORT_RUN | {"recipe": "paper", "model": "smpl", "crop_px": 16, "noise": 0.1, "attack_steps": 1}
    assert saraug.train(masked, objective=objective, outliers=outliers, **options).card.training.device == "cuda"


@pytest.mark.parametrize("network", ["aconvnet", "heiligers", "resnet18"])
def test_network_under_attack(masked, gpu, network):
    chips, options = masked.isel(chip=slice(0, None, 9)), {"crop_px": 48, "dropout": 0.1, "attack_steps": 1}
    model = saraug.train(chips, model=network, recipe="paper", objective="at", **SHORT_RUN | options)
    assert model.predict(chips).confidence.notna().all()


@pytest.mark.parametrize("detector", DETECTORS)
def test_detector_is_fitted_calibrated_saved_and_loaded(masked, gpu, tmp_path, detector):
    model = saraug.train(masked, recipe="tuned", threshold=True, detector=detector, **SHORT_RUN | {"crop_px": 16})
    model.calibrate(masked, tpr=0.5).save(path := tmp_path / "model.safetensors")
    actual, expected = (saraug.load(path, device=device).predict(masked) for device in ("cuda", "cpu"))
    pd.testing.assert_frame_equal(actual, expected, atol=1e-3)


def test_fine_tuning_starts_from_a_saved_model(masked, gpu, tmp_path):
    saraug.train(masked, recipe="tuned", **SHORT_RUN).save(path := tmp_path / "model.safetensors")
    assert saraug.train(masked, recipe="tuned", start_from=path, **SHORT_RUN).card.training.device == "cuda"


def test_training_resumes_to_the_same_weights(gpu, tmp_path):
    # The first run leaves the checkpoint of its last epoch but one.
    options = {"checkpoint": CheckpointConfig(tmp_path / "checkpoint", 0), "device": gpu, "epochs": 2, "deep": True}
    assert have_equal_weights(fit_stripes(**options)[0], fit_stripes(**options)[0])


def test_adapting_to_unlabelled_chips(gpu):
    unlabelled = make_vehicle_chips({0: 80, 1: 80})
    labelled = make_vehicle_chips({0: 3, 1: 3}, seed=1)
    options = SHORT_RUN | {"epochs": 3, "min_epoch_chips": 36}
    model = saraug.train(labelled, unlabelled=unlabelled, **options)
    for adapted in (model, model.adapt(unlabelled, **SHORT_RUN), model.adapt(unlabelled, labelled, **SHORT_RUN)):
        # More chips than were labelled, so pseudo-labels were trained on.
        assert adapted.card.training.device == "cuda" and adapted.card.training.training_chips > 6
        assert adapted.predict(labelled).ood_score.notna().all()


def test_augment_keeps_the_batch_on_its_device(gpu):
    assert saraug.Augment(noise=0.1, glint_share=0.5)(torch.rand(4, 1, 32, 32, device=gpu)).is_cuda


def test_workflow_jobs_train_score_and_explain(simulated, gpu, tmp_path):
    config = create_small_config(simulated, tmp_path, recipe="default", overrides={"all": SHORT_RUN}) | {
        "device": str(gpu)
    }
    assert "accuracy" in set(pd.read_csv(build_results(config) / "metrics/study.csv").metric)
