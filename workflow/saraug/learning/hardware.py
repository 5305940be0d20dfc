"""The device, threads, precision and memory allocator of a process."""

import ctypes
import getpass
import itertools
import os
import platform
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import torch
from filelock import BaseFileLock, FileLock, Timeout

from saraug.errors import InputError

# Parameters of glibc's `mallopt`.
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def configure_process(device: str, threads: int) -> torch.device:
    """Configure torch and the allocator for `threads` CPU threads, and return the resolved `device`.

    This cannot be undone, so call it only in a process that saraug started. Without a GPU index in `device`,
    concurrent jobs are distributed over the GPUs.
    """
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    if platform.system() == "Linux" and platform.libc_ver()[0] == "glibc":
        # Keep freed pages: otherwise every step maps and zeroes the memory of its activations again.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
    resolved = choose_device(device)
    if resolved.type == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.backends.cudnn.deterministic = True
        if ":" not in device:
            resolved = torch.device("cuda", _get_process_slot()[0] % torch.cuda.device_count())
        torch.cuda.set_device(resolved)
    return resolved


def choose_device(device: str | torch.device) -> torch.device:
    """Resolve `device`: "cpu", "cuda", "cuda:N", or "auto" for CUDA if available. Raise if that GPU is absent."""
    name, gpu_count = str(device).lower(), torch.cuda.device_count()
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not re.fullmatch(r"auto|cuda(:\d+)?", name) or int(name.partition(":")[2] or 0) >= gpu_count:
        raise InputError(f"`device` is {device}, and torch finds {gpu_count} CUDA devices. Set device=cpu or auto.")
    return torch.device(name.replace("auto", "cuda"))


@contextmanager
def scoped_torch_state(device: torch.device, threads: int) -> Iterator[None]:
    """Set up torch for training on `device` with `threads` CPU threads, and restore the caller's state on exit.

    That covers the thread count, denormal flushing, cuDNN determinism, the gradient mode and the random generators.
    """
    previous_threads, flushed_denormals = torch.get_num_threads(), sys.float_info.min / 2 == 0
    was_deterministic = torch.backends.cudnn.deterministic
    # Freeing this block raises glibc's dynamic mmap threshold to nearly its limit of 32 MB, so that the memory of a
    # step's activations, which are smaller, is reused.
    torch.empty(2**25 - 2**16, dtype=torch.uint8, device="cpu")
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    torch.backends.cudnn.deterministic = True
    gpus = [device] if device.type == "cuda" else []
    try:
        with torch.random.fork_rng(gpus), torch.inference_mode(False), torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(previous_threads)
        torch.set_flush_denormal(flushed_denormals)
        torch.backends.cudnn.deterministic = was_deterministic


def seed_torch(seed: int, device: torch.device) -> None:
    """Set `seed` on the generators of the CPU and of `device`, and on no other GPU's."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)


def uses_bfloat16(device: torch.device, precision: str) -> bool:
    """Return whether `precision` means bfloat16 on `device`. "auto" does if the hardware supports it natively."""
    if precision != "auto":
        return precision == "bfloat16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_tile"))


def autocast(device: torch.device, precision: str) -> torch.autocast:
    """Return the autocast context for `precision` ("auto", "float32" or "bfloat16") on `device`."""
    return torch.autocast(device.type, torch.bfloat16, enabled=uses_bfloat16(device, precision))


def acquire_gpu_slot(lock_directory: Path) -> tuple[int, BaseFileLock]:
    """Return the lowest slot number that no running job holds in `lock_directory`, and its acquired lock."""
    lock_directory.mkdir(mode=0o700, exist_ok=True)
    for slot in itertools.count():
        with suppress(Timeout):
            (lock := FileLock(lock_directory / f"{slot}.lock")).acquire(blocking=False)
            break
    return slot, lock


@cache
def _get_process_slot() -> tuple[int, BaseFileLock]:
    """The cache keeps the lock until the process exits."""
    return acquire_gpu_slot(Path(tempfile.gettempdir()) / f"saraug-gpus-{getpass.getuser()}")
