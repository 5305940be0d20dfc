"""The values that `fresh: {auto: true}` derives from the training chips. docs/methods.md gives the evidence."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from saraug.formats.mask import SHADOW, TARGET
from saraug.formats.vehicles import get_class_key
from saraug.settings.learning import OnlineAugmentationConfig

# Up to the sparse count, the augmentation is tuned to fill gaps in azimuth. From the dense count, there are no gaps.
SPARSE_CHIPS_PER_CLASS, DENSE_CHIPS_PER_CLASS = 10, 100
# No vehicle is exactly symmetric, so from this count a horizontal flip lowers accuracy. `compact_ground` then gains
# nothing either.
FEW_SHOT_CHIPS_PER_CLASS = 40
# Divided by the chips per class, the first is about half the gap in azimuth between them. The range clips the result.
ROTATION_BUDGET_DEG, ROTATION_RANGE_DEG, POSE_DEG = 400, (5, 40), 6
# Shadows that reach this fraction of the crop from its centre count as long.
LONG_SHADOW_FRACTION = 0.4
MEASURED_DEFAULTS = {"shift_px": 3, "gamma": (0.82, 1.22), "gain_db": 2.6, "speckle_share": 0.6}
SIMULATED_DEFAULTS = {"shift_px": 8, "gamma": (0.74, 1.35), "erase_px": 28, "glint_share": 0.5}


@dataclass
class AutoAugmentationPolicy:
    """Fills in the unset keys of `config`, if `config.auto`. In its methods, `table` has one row per training chip."""

    config: OnlineAugmentationConfig
    # One sentence for each property of the chips that determined a value.
    reasons: list[str] = field(default_factory=list)

    def set_defaults(self, reason: str, defaults: dict[str, Any]) -> None:
        """Set the keys of `defaults` that are still unset in `config`, and record `reason` with them."""
        values = {key: value for key, value in defaults.items() if key not in self.config.model_fields_set}
        if self.config.auto and values:
            text = ", ".join(
                f"{key} {list(value) if isinstance(value, tuple) else value}" for key, value in values.items()
            )
            self.config = OnlineAugmentationConfig.validate_config(self.config.to_dict() | values)
            self.reasons.append(f"{reason}: {text}.")

    def choose_poses(self, table: pd.DataFrame, has_phase_history: bool) -> None:
        """Enable pose synthesis if the chips have a phase history, leave gaps in azimuth and are not yet poses."""
        if (
            has_phase_history
            and _count_chips_per_class(table) < DENSE_CHIPS_PER_CLASS
            and "azimuth_offset_deg" not in table
        ):
            self.set_defaults("Few complex chips", {"pose_deg": POSE_DEG})

    def choose_transforms(self, table: pd.DataFrame, has_masks: bool, can_segment: bool, is_simulated: bool) -> None:
        """Set all other keys. `has_masks` means provided masks, and `can_segment` that automatic masks are valid."""
        if is_simulated:
            self.set_defaults("Simulated chips", SIMULATED_DEFAULTS)
            return
        count, few_shot = _count_chips_per_class(table), is_few_shot(table)
        rotation_deg = round(float(np.clip(ROTATION_BUDGET_DEG / count - self.config.pose_deg, *ROTATION_RANGE_DEG)))
        if (has_masks or can_segment) and few_shot:
            # `compact_ground` normalizes by the clutter level, so a gain only changes which pixels saturate.
            self.set_defaults("Few chips on open ground", {"gamma": (0.91, 1.1), "gain_db": 5.2})
        self.set_defaults("Measured chips", MEASURED_DEFAULTS)
        if not (has_masks or can_segment):
            reason = f"No masks suit these objects, so clutter and shadow are unchanged; {count} chips per class"
            self.set_defaults(reason, {"turn_deg": rotation_deg, "mirror_share": 0.5})
            return
        self.set_defaults(
            f"{count} chips per class", {"turn_deg": rotation_deg, "mirror_share": 0.5 if few_shot else 0.0}
        )
        # Rises from 0 at the sparse count to 1 at the dense count.
        weight = min(
            max(math.log(count / SPARSE_CHIPS_PER_CLASS, DENSE_CHIPS_PER_CLASS / SPARSE_CHIPS_PER_CLASS), 0), 1
        )
        swap = {} if self.config.clutter_pool else {"swap_share": 0.5 + 0.1 * weight, "terrain_share": 0.6 * weight}
        probabilities = {key: round(value, 2) for key, value in (swap | {"depression_share": 0.5 * weight}).items()}
        sources = " and ".join(
            name for name, is_used in (("provided", has_masks), ("automatic", can_segment)) if is_used
        )
        self.set_defaults(f"With {sources} masks", probabilities | ({} if few_shot else {"target_gamma": (0.74, 1.35)}))

    def choose_crop_offset(self, masks: np.ndarray, crop_px: int) -> int:
        """Return how many rows to move a crop of `crop_px` towards shadows that it would cut, given N×H×W `masks`.

        The offset is limited so that the crop keeps the targets and stays inside the chips.
        """
        height, (shadow_rows, target_rows) = masks.shape[1], ((masks == region).any(2) for region in (SHADOW, TARGET))
        above_px = np.median((height // 2 - shadow_rows.argmax(1)) * shadow_rows.any(1))
        below_px = np.percentile(height // 2 - target_rows[:, ::-1].argmax(1), 90)
        offset_px = int(min(crop_px // 10, crop_px // 2 - below_px, (height - crop_px) // 2))
        if not self.config.auto or above_px < LONG_SHADOW_FRACTION * crop_px or offset_px <= 0:
            return 0
        self.reasons.append(f"Long shadows: the crop is {offset_px} pixels higher.")
        return offset_px


def resolve_batch_only_config(config: OnlineAugmentationConfig) -> OnlineAugmentationConfig:
    """Return `config` with the automatic values that need neither masks nor statistics of the training set."""
    policy = AutoAugmentationPolicy(config)
    policy.set_defaults("A batch of images", MEASURED_DEFAULTS | {"turn_deg": ROTATION_RANGE_DEG[0]})
    return policy.config


def is_few_shot(table: pd.DataFrame) -> bool:
    """Return whether the chips in `table` number fewer than `FEW_SHOT_CHIPS_PER_CLASS` per class."""
    return _count_chips_per_class(table) < FEW_SHOT_CHIPS_PER_CLASS


def _count_chips_per_class(table: pd.DataFrame) -> int:
    """Count the distinct measurements in the median class. An augmented set holds several copies of each."""
    counts = table.source.groupby(table.label.map(get_class_key)).nunique()
    # With pseudo-labels, use the smallest class: the larger classes would otherwise absorb its gaps in azimuth.
    return int(counts.min() if "is_proposed" in table else counts.median())
