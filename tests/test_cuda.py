"""Training on a real GPU, and the absence of host synchronization in a training step."""

import numpy as np
import pytest
import saraug
import torch
from saraug.learning.training import loop
from saraug.settings.learning import OBJECTIVES
from test_learning import fit_stripes, have_equal_weights
from torch.utils._python_dispatch import TorchDispatchMode

requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
SHORT_RUN = {"epochs": 3, "min_epoch_chips": 70, "batch_size": 16, "crop_px": 48, "device": "cuda"}
SYNCHRONIZING_OPERATORS = {"_local_scalar_dense", "nonzero", "masked_select", "lift_fresh", "is_nonzero", "equal"}


@requires_cuda
def test_training_resumes_to_the_same_weights(tmp_path):
    checkpoint = loop.CheckpointConfig(tmp_path / "checkpoint", 0)
    # The first run leaves the checkpoint of its last epoch but one.
    expected, expected_history = fit_stripes("at", checkpoint=checkpoint, device="cuda")
    assert checkpoint.path.exists()
    resumed, history = fit_stripes("at", checkpoint=checkpoint, device="cuda")
    assert have_equal_weights(expected, resumed) and history == expected_history


@requires_cuda
def test_model_trained_on_gpu_predicts_the_same_on_cpu(masked, tmp_path):
    model = saraug.train(masked, **SHORT_RUN | {"epochs": 20})
    model.save(tmp_path / "model")
    on_gpu, on_cpu = (saraug.load(tmp_path / "model", device=device).predict(masked) for device in ("cuda", "cpu"))
    assert list(on_gpu["class"]) == list(on_cpu["class"])
    assert np.allclose(on_gpu.confidence, on_cpu.confidence, atol=0.02)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_training_step_never_synchronizes_with_the_host(monkeypatch, masked, clutter, objective):
    """Records on the CPU the operators that would make a step wait for a GPU."""
    operators, iterate_batches = set(), loop._iterate_batches

    class OperatorRecorder(TorchDispatchMode):
        is_recording = False

        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            if self.is_recording:
                operators.add(operator.overloadpacket.__name__)
            return operator(*args, **kwargs or {})

    def iterate_and_record(*args):
        monkeypatch.undo()  # the batch-norm pass is no training step
        for step, batch in enumerate(iterate_batches(*args)):
            yield batch
            # The second and third steps, with the loading of their batches. The first may fill caches.
            recorder.is_recording = step < 2

    recorder = OperatorRecorder()
    monkeypatch.setattr(loop, "_iterate_batches", iterate_and_record)
    transforms = {"depression_share": 0.5, "terrain_share": 0.5, "glint_share": 0.5, "erase_px": 8, "noise": 0.1}
    options = SHORT_RUN | transforms | {"device": "cpu", "epochs": 1, "crop_px": 32, "attack_steps": 1}
    with recorder:
        saraug.train(masked, objective=objective, outliers=clutter if "oe" in objective else None, **options)
    assert {"convolution_backward", "_fused_adamw_"} <= operators
    assert not operators & SYNCHRONIZING_OPERATORS
