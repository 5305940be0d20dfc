"""Finds the preprocessing steps that new chips still need to match a model's training chips, or names the mismatch.

A chip set lists its preprocessing history in the attribute `preparation`, and a model's metadata lists that of its
training chips.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from saraug.augment.balance import balance_background
from saraug.augment.crop import crop_chips
from saraug.augment.custom import apply_custom_function
from saraug.augment.pipeline import parse_step
from saraug.chips.arrays import SCALE_INFERRED_FROM
from saraug.chips.framing import Frame
from saraug.chips.model import get_chip_table, make_chips
from saraug.chips.rendering import convert_scale, ensure_grey_levels, render_chips
from saraug.chips.sizing import crop_or_pad
from saraug.errors import InputError
from saraug.learning.metadata import PixelStep, Preprocessing
from saraug.learning.pixels import check_extent
from saraug.learning.transforms import PixelPlan

# Always part of the preprocessing. Any other step may be an augmentation, unless `mark_tested_steps` finds otherwise.
ALWAYS_REPEATED = ("render", "balance", "crop")
REPEATABLE_STEPS: dict[str, Any] = {
    "render": render_chips,
    "balance": balance_background,
    "crop": crop_chips,
    "custom": apply_custom_function,
}


def infer_preprocessing(parts: Sequence[xr.Dataset], frame: Frame) -> Preprocessing:
    """Infer it from a few chips of each part of a training set. A step that some parts lack was an augmentation."""
    first, *other_parts = map(ensure_grey_levels, parts)
    steps = _get_steps(first)
    for index, step in enumerate(steps):
        is_shared = step.name == "render" or all(step.entry in _get_history(part) for part in other_parts)
        steps[index] = step.model_copy(update={"repeat": is_shared and step.name in ALWAYS_REPEATED})
    read_attrs = parts[0].attrs if _get_history(parts[0]) else {}
    return Preprocessing(
        reader=first.attrs.get("reader", {}),
        read_shape=read_attrs.get("read_shape", first.image.shape[1:]),
        read_scale=first.attrs.get("read_scale", parts[0].attrs["scale"]),
        scale_guessed=SCALE_INFERRED_FROM in first.attrs and first.attrs["scale"] == "display" and not steps,
        steps=steps,
        scale=first.attrs["scale"],
        **frame._asdict(),
    )


def mark_tested_steps(preprocessing: Preprocessing, test_parts: Sequence[xr.Dataset]) -> Preprocessing:
    """Set `repeat` on each step that all `test_parts` went through too: it is preprocessing, and new chips need it."""
    steps = [
        step.model_copy(update={"repeat": True})
        if test_parts and all(step.entry in _get_history(part) for part in test_parts)
        else step
        for step in preprocessing.steps
    ]
    return preprocessing.model_copy(update={"steps": steps})


def plan_inference(
    chips: xr.Dataset, preprocessing: Preprocessing, trust: Collection[str], is_ood: bool = False
) -> tuple[Tensor, PixelPlan]:
    """Return the arguments of `InferenceModule` for `chips`.

    A mismatch that cannot be undone raises `InputError`, unless `is_ood`: it is then a property of that OOD set.
    """
    chips, plan = _plan_steps(chips, preprocessing, trust, is_ood)
    if any(step.name == "custom" for step in plan.steps):
        # The user's function takes a chip set, and no tensor.
        chips, plan = _apply_steps(chips, plan, preprocessing.scale), PixelPlan(preprocessing.scale)
    return _extract_pixels(chips, plan, preprocessing)


def plan_training_chips(chips: xr.Dataset, preprocessing: Preprocessing) -> tuple[Tensor, PixelPlan]:
    """Like `plan_inference`, for chips of the training set itself, which are used as they were in training."""
    return _extract_pixels(ensure_grey_levels(chips), PixelPlan(preprocessing.scale), preprocessing)


def apply_preprocessing(
    chips: xr.Dataset, preprocessing: Preprocessing, trust: Collection[str], is_ood: bool = False
) -> xr.Dataset:
    """Return `chips` as further training data: an uncropped chip set that has been through the missing steps."""
    return _apply_steps(*_plan_steps(chips, preprocessing, trust, is_ood), preprocessing.scale)


def resolve_guessed_scale(chips: xr.Dataset, preprocessing: Preprocessing) -> xr.Dataset:
    """Resolve the scale of real arrays that were given without one: that of the training chips, where plausible."""
    if SCALE_INFERRED_FROM not in chips.attrs or _get_history(chips):
        return chips
    attrs, images = dict(chips.attrs), chips.image.values
    is_bytes, peak = attrs.pop(SCALE_INFERRED_FROM) == "bytes", images.max()
    scale, history = preprocessing.read_scale, []
    if scale == "linear":
        if is_bytes:
            scale = "display"
        # Rendering clips each chip's brightest pixels to 1, which does not occur in magnitudes.
        elif peak == 1 and np.median((images == 1).sum((1, 2))) > 1:
            scale, history = preprocessing.scale, [step.entry for step in preprocessing.steps if step.repeat]
    elif peak > 1:
        raise InputError(
            f"The pixels reach {peak:g}, and the model was trained on grey levels in 0..1. Scale them to that, or "
            'pass scale="linear" if they are magnitudes.'
        )
    elif scale != preprocessing.scale:
        raise InputError(
            f"The model converts {scale} chips to {preprocessing.scale}, and these pixels could be either. "
            "Say which with `scale`."
        )
    chips = chips.copy()
    chips.attrs = attrs | {"scale": scale, "read_scale": scale, "preparation": history}
    return chips


def check_trusted(import_path: str, trust: Collection[str]) -> None:
    """Raise `InputError` unless the code that a model file names is in `trust`."""
    if import_path not in trust:
        raise InputError(
            f"The model needs the code {import_path!r}, and a model file cannot import code by itself. If you trust "
            "it, name it: `--trust` for the command, `trust` for `saraug.load`, or anywhere that the config takes code."
        )


def _plan_steps(
    chips: xr.Dataset, preprocessing: Preprocessing, trust: Collection[str], is_ood: bool
) -> tuple[xr.Dataset, PixelPlan]:
    chips = _resolve_scale(resolve_guessed_scale(chips, preprocessing), preprocessing, is_ood)
    scale, steps = chips.attrs["scale"], _find_missing_steps(chips, preprocessing, trust, is_ood)
    # A chip's white point and background level depend on how much of the scene it covers.
    needs_read_shape = not _get_history(chips) and (steps or scale == "linear")
    return chips, PixelPlan(scale, steps, preprocessing.read_shape if needs_read_shape else None)


def _extract_pixels(chips: xr.Dataset, plan: PixelPlan, preprocessing: Preprocessing) -> tuple[Tensor, PixelPlan]:
    if not preprocessing.window_px:
        check_extent(chips, preprocessing.crop_px)
    elif "object_px" in chips.coords:
        plan = plan._replace(object_px=chips.object_px.values)
    images = chips.image.values
    pixels = np.require(np.abs(images) if np.iscomplexobj(images) else images, np.float32, ["C", "W"])
    return torch.from_numpy(pixels)[:, None], plan


def _apply_steps(chips: xr.Dataset, plan: PixelPlan, target_scale: str) -> xr.Dataset:
    row_count, column_count = chips.image.shape[1:]
    chips = _resize_canvas(chips, plan.step_shape) if plan.step_shape else chips
    for step in plan.steps:
        chips = REPEATABLE_STEPS[step.name](chips, parse_step(step.entry))
    chips = convert_scale(chips, target_scale)
    return _resize_canvas(chips, (min(row_count, chips.image.shape[1]), min(column_count, chips.image.shape[2])))


def _resolve_scale(chips: xr.Dataset, preprocessing: Preprocessing, is_ood: bool) -> xr.Dataset:
    """Set the attribute `scale` where the rendering of `chips`, or of the training chips, is unknown."""
    if preprocessing.scale_guessed:
        if chips.attrs["scale"] != "linear":
            return chips.assign_attrs(scale=preprocessing.scale)
        if not is_ood:
            raise InputError(
                f"{chips.file.values[0]} is not rendered (scale='linear'), and the model was trained without an "
                "explicit `scale`. Apply the training chips' rendering, or retrain with `as_chips(…, scale=…)`."
            )
    if not _has_unknown_rendering(chips) or preprocessing.read_scale == "display":
        return chips
    # A `scale` that was given for the training files applies to new files too.
    if preprocessing.reader.get("scale") == preprocessing.read_scale != "linear":
        return chips.assign_attrs(scale=preprocessing.read_scale)
    if is_ood:
        return chips.assign_attrs(scale=preprocessing.scale)
    raise InputError(
        f"{chips.file.values[0]} is a grey image of unknown rendering, and the model was trained on "
        f"{preprocessing.read_scale} chips. Say how it was rendered, with `scale` (on its data set, or as a keyword) "
        "or `--scale`."
    )


def _find_missing_steps(
    chips: xr.Dataset, preprocessing: Preprocessing, trust: Collection[str], is_ood: bool
) -> list[PixelStep]:
    extra_steps, missing_steps = _get_steps(chips), []
    for step in preprocessing.steps:
        if (applied := step.model_copy(update={"repeat": True})) in extra_steps:
            extra_steps.remove(applied)
        elif step.repeat:
            missing_steps.append(step)
    for step in missing_steps:
        if step.name == "custom":
            check_trusted(step.settings["function"], trust)
        if not is_ood and (mismatch := _describe_mismatch(step, extra_steps, chips, preprocessing)):
            raise InputError(f"{chips.file.values[0]} {mismatch}")
    return [step for step in missing_steps if step.name in REPEATABLE_STEPS]


def _describe_mismatch(
    expected: PixelStep, extra_steps: list[PixelStep], chips: xr.Dataset, preprocessing: Preprocessing
) -> str | None:
    """Return why applying `expected` now would not reproduce the training pixels, or None if it would."""
    if expected.name not in REPEATABLE_STEPS:
        return f"lacks the step `{expected.name}`, which the model needs and cannot repeat. Add it to the chips' steps."
    actual = next((step for step in extra_steps if step.name == expected.name), None)
    if actual is None or expected.name == "crop":
        return None
    if expected.name == "render":
        # One intensity scale converts to another, but values that were clipped at the white point are lost.
        was_clipped = chips.attrs.get("read_scale") == preprocessing.read_scale == "linear"
        if not was_clipped or actual.settings["clip_percentile"] == expected.settings["clip_percentile"]:
            return None
    if expected.name == "custom" and actual.settings["function"] != expected.settings["function"]:
        return None
    return (
        f"went through `{actual.name}` with {actual.settings}, and the model's training chips with "
        f"{expected.settings}. Use the same settings, or omit the step: the model applies it."
    )


def _has_unknown_rendering(chips: xr.Dataset) -> bool:
    """The readers assign the scale `display` to a grey file whose rendering is not specified."""
    is_specified = chips.attrs.get("reader", {}).get("scale") or any(step.name != "crop" for step in _get_steps(chips))
    return chips.attrs["scale"] == "display" and not is_specified


def _get_history(chips: xr.Dataset) -> list[dict[str, Any]]:
    return chips.attrs.get("preparation", [])


def _get_steps(chips: xr.Dataset) -> list[PixelStep]:
    return [PixelStep(name=name, settings=values) for entry in _get_history(chips) for name, values in entry.items()]


def _resize_canvas(chips: xr.Dataset, shape: tuple[int, int]) -> xr.Dataset:
    """Crop or zero-pad the images and masks to `shape`."""
    if chips.image.shape[1:] == shape:
        return chips
    mask = crop_or_pad(chips["mask"].values, shape) if "mask" in chips else None
    return make_chips(crop_or_pad(chips.image.values, shape), get_chip_table(chips), chips.attrs, mask)
