"""A simulated CUDA device, for testing device placement on a machine without a GPU.

Every tensor stays in CPU memory. A flag on its storage marks it as being on the device, so views, parameters and
`.data` assignments carry it along. Such a tensor reports a CUDA device, and raises where a CUDA tensor would: when it
is combined with a CPU tensor or a CPU generator, or converted to NumPy. Kernels, autocast, CUDA's generators and the
inside of a backward pass are not simulated.
"""

import threading
from contextlib import contextmanager, nullcontext

import pytest
import torch
from saraug.learning.training.optimizer import preload_optimizers
from torch import Tensor
from torch.overrides import TorchFunctionMode

# Not index 0, so that caches keyed by device never serve a simulated tensor to the tests of a real GPU.
DEVICE = torch.device("cuda", 1)
DEVICE_PROPERTIES = {"device": DEVICE, "is_cuda": True, "is_cpu": False}
# These accept a second tensor on any device, and their result is on the first tensor's.
CROSS_DEVICE_FUNCTIONS = {"copy_", "view_as", "reshape_as", "expand_as", "__set__", "_has_compatible_shallow_copy_type"}
CUDA_API_STUBS = {
    "is_available": lambda: True,
    "device_count": lambda: DEVICE.index + 1,
    "current_device": lambda: DEVICE.index,
    "is_bf16_supported": lambda **_: False,
    "device": nullcontext,
    "get_rng_state": lambda *_: None,
    **dict.fromkeys(("set_device", "manual_seed", "set_rng_state", "synchronize"), lambda *_: None),
}


class DeviceError(BaseException):
    """An operation that CUDA would reject. It is no `Exception`, so that the code under test cannot handle it."""


def is_on_device(tensor):
    return getattr(tensor.untyped_storage(), "is_on_simulated_device", False)


def find_tensors(value):
    """Return the tensors in `value`, which may be nested lists and tuples."""
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in find_tensors(item)]
    return [value] if isinstance(value, Tensor) else []


def mark_on_device(value):
    for tensor in find_tensors(value):
        tensor.untyped_storage().is_on_simulated_device = True
    return value


def is_cuda_device(target):
    return is_on_device(target) if isinstance(target, Tensor) else torch.device(target).type == "cuda"


def transfer_tensor(tensor, source, to_device):
    """Return `tensor`, which was converted from `source`, on the target device. A change of device makes a copy."""
    tensor = tensor if is_on_device(source) == to_device else tensor.clone()
    return mark_on_device(tensor) if to_device else tensor


def call_tensor_to(tensor, *args, **kwargs):
    target = kwargs.pop("device", None)
    if args and isinstance(args[0], str | torch.device | Tensor):
        target = args[0]
        args = args if isinstance(target, Tensor) else ("cpu", *args[1:])
    to_device = is_on_device(tensor) if target is None else is_cuda_device(target)
    return transfer_tensor(tensor.to(*args, **kwargs), tensor, to_device)


def check_operands(name, args, tensors):
    """Raise `DeviceError` if CUDA would reject the devices of `tensors` in a call of `name` with `args`."""
    if name in ("__getitem__", "__setitem__"):
        if not is_on_device(args[0]) and any(is_on_device(index) and index.ndim for index in find_tensors(args[1])):
            raise DeviceError("indices should be either on cpu or on the same device as the indexed tensor")
        # CPU indices are allowed, and assigning to a slice is a copy between devices.
        tensors = find_tensors([args[0], *args[2:]]) if find_tensors(args[1]) else []
    # A CPU tensor of no dimensions counts as a Python scalar.
    if any(map(is_on_device, tensors)) and any(tensor.ndim and not is_on_device(tensor) for tensor in tensors):
        raise DeviceError(f"{name}: expected all tensors to be on the same device")


class SimulatedCudaMode(TorchFunctionMode):
    """Runs each torch call on the CPU, and tracks which device its result would be on."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        if name == "__get__" and (key := function.__self__.__name__) in DEVICE_PROPERTIES and is_on_device(args[0]):
            return DEVICE_PROPERTIES[key]
        if name in ("to", "type_as"):
            return call_tensor_to(*args, **kwargs)
        if name in ("cpu", "cuda"):
            return call_tensor_to(args[0], name)
        if name in ("numpy", "__array__") and is_on_device(args[0]) and not kwargs.get("force"):
            raise DeviceError("can't convert a cuda tensor to numpy")
        tensors = find_tensors([*args, *kwargs.values()])
        if name in CROSS_DEVICE_FUNCTIONS:
            tensors = tensors[:1]
        target = kwargs.get("device")
        if target is not None and name != "_parse_to":
            to_device, kwargs["device"] = is_cuda_device(target), "cpu"
            if name in ("as_tensor", "asarray"):
                result = function(*args, **kwargs)
                return transfer_tensor(result, tensors[0] if tensors else result, to_device)
        else:
            check_operands(name, args, tensors)
            to_device = any(map(is_on_device, tensors[:1] if name == "__getitem__" else tensors))
        if to_device and kwargs.get("generator") is not None:
            raise DeviceError(f"{name}: expected a 'cuda' device type for generator but found 'cpu'")
        result = function(*args, **kwargs)
        return mark_on_device(result) if to_device and name != "__set__" else result


@contextmanager
def simulate_cuda():
    """Within the context, torch finds a GPU, also in threads that start there."""
    run_thread = threading.Thread.run

    def run_thread_in_mode(thread):
        with SimulatedCudaMode():  # modes are thread-local
            run_thread(thread)

    preload_optimizers()  # so that no torch module is imported while it finds a GPU
    with pytest.MonkeyPatch.context() as patch, SimulatedCudaMode():
        for name, stub in CUDA_API_STUBS.items():
            patch.setattr(torch.cuda, name, stub)
        patch.setattr(torch.accelerator, "current_accelerator", lambda **_: None)
        patch.setattr(threading.Thread, "run", run_thread_in_mode)
        yield
