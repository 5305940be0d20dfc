"""Applies steps to a stream of blocks."""

from collections.abc import Iterable, Iterator
from typing import Any

import xarray as xr

from saraug.plugins import load_import_path
from saraug.settings.steps import STEPS, Step


def parse_step(entry: dict[str, Any]) -> Step:
    """Validate the config `entry`, `{step name: settings}`, and return the step's settings."""
    [(name, values)] = entry.items()
    return STEPS[name].validate_config(values, name)


def apply_step(blocks: Iterable[xr.Dataset], step: Step, **kwargs: Any) -> Iterator[xr.Dataset]:
    """Call the function of `step` on each of `blocks` with `kwargs`, and yield the resulting blocks."""
    function = load_import_path(step.code)
    for block in blocks:
        result = function(block, step, **kwargs)
        yield from [result] if isinstance(result, xr.Dataset) else result
