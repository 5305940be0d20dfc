"""Numba max-pooling kernels, specialized for a window size, channel count and float width.

The kernels take channels-last maps as (sample, row, column × channel), and floats as integers of the same width, since
NumPy has no bfloat16. Whole pixels are copied to and from a buffer, so that the arithmetic runs along long rows.
"""

from collections.abc import Callable
from functools import cache

import numba
import numpy as np

Kernel = Callable[[np.ndarray, np.ndarray, np.ndarray], None]


@cache
def compile_kernels(size: int, channels: int, bits: int, rectify: bool) -> tuple[Kernel, Kernel]:
    """Return the forward and backward kernels for `size`×`size` windows over `channels` floats of `bits` bits.

    `rectify` fuses a ReLU. The kernels write into preallocated arrays; `argmax` holds each maximum's uint8 offset
    within its window.
    """
    integer = np.dtype(f"int{bits}").type
    pixel = np.dtype([("channels", integer, (channels,))])
    magnitude_mask = np.iinfo(integer).max
    # With ReLU, a window with no positive value gets an offset outside the window, and so no gradient.
    initial_value, initial_offset = (0, size * size) if rectify else (-magnitude_mask - 1, 0)

    def compile_kernel(kernel: Kernel) -> Kernel:
        # One cache file per specialization: Numba's shared index file is not safe under concurrent jobs.
        kernel.__qualname__ = f"{kernel.__name__}_{size}_{channels}_{bits}_{rectify}"
        return numba.njit(cache=True, nogil=True)(kernel)

    @compile_kernel
    def forward(maps: np.ndarray, output: np.ndarray, argmax: np.ndarray) -> None:
        windows = np.empty((size * size, output.shape[2]), integer)
        source, target = maps.view(pixel), windows.view(pixel)
        for sample, row in np.ndindex(output.shape[:2]):
            for offset in range(size * size):
                # Past the edge the last pixel repeats. It is never the argmax, as ties go to the first offset.
                y = np.uintp(min(row * size + offset // size, source.shape[1] - 1))
                for column in range(target.shape[1]):
                    x = np.uintp(min(column * size + offset % size, source.shape[2] - 1))
                    target[offset, column] = source[sample, y, x]
            for index in range(output.shape[2]):
                best, best_offset = integer(initial_value), np.uint8(initial_offset)
                for offset in range(size * size):
                    # Flipping a negative float's non-sign bits makes the integers sort as the floats do.
                    value = windows[offset, index]
                    value = integer(value ^ (value >> bits - 1 & magnitude_mask))
                    best_offset = np.uint8(offset) if value > best else best_offset
                    best = max(best, value)
                output[sample, row, index] = best ^ (best >> bits - 1 & magnitude_mask)
                argmax[sample, row, index] = best_offset

    @compile_kernel
    def backward(output_gradient: np.ndarray, argmax: np.ndarray, maps_gradient: np.ndarray) -> None:
        row_buffer = np.empty(output_gradient.shape[2], integer)
        source, target = row_buffer.view(pixel), maps_gradient.view(pixel)
        for sample, y in np.ndindex(len(target), min(target.shape[1], size * argmax.shape[1])):
            row = np.uintp(y // size)
            for x in range(size):
                offset = np.uint8(y % size * size + x)
                for index in range(len(row_buffer)):
                    row_buffer[index] = output_gradient[sample, row, index] * (argmax[sample, row, index] == offset)
                for column in range(min(len(source), (target.shape[2] - x + size - 1) // size)):
                    target[sample, y, np.uintp(column * size + x)] = source[column]

    return forward, backward
