"""Diagnostics for a surveyed data set. Each message states a problem and its fix or automatic handling."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from saraug.chips.framing import DEFAULT_CROP_PX, fit_frame
from saraug.chips.splitting import MATCH_THRESHOLDS, find_label_conflicts, group_duplicates
from saraug.chips.survey import Survey
from saraug.errors import InputError, format_list

# Report label leakage if background brightness closes this fraction of the gap from chance to perfect accuracy.
LEAKAGE_THRESHOLD = 0.25
MIN_PEAK_LEVEL = 0.1


def iter_findings(survey: Survey) -> Iterator[str]:
    """Yield a sentence for each problem or inferred setting in `survey`."""
    for key, reason in survey.inferred_settings.items():
        yield f"`{key}` was inferred; verify it on the contact sheet. {reason}"
    if survey.read_errors:
        yield f"{len(survey.read_errors)} files cannot be read, and would stop a run. {survey.read_errors[0]}"
    yield from survey.listing.notes
    for check in (_check_classes, _check_duplicates, _check_object_sizes, _check_background):
        yield from check(survey)


def _check_classes(survey: Survey) -> Iterator[str]:
    table = survey.all_chips
    if table.label.nunique() == 1:
        yield "There is one class, and training needs two. If file names contain the class, set `label_pattern`."
    if "split" in table and (table.split == "").any():
        yield f"{(table.split == '').sum()} chips have no split, but others do."
    elif "split" in table and (missing_classes := sorted(set(table.label) - set(table.label[table.split == "train"]))):
        yield f"No training chip has the class {format_list(missing_classes)}."
    if survey.scale == "display" and survey.table.peak.max() < MIN_PEAK_LEVEL:
        yield "Every chip is almost black. If the files contain magnitudes, not grey levels, set `scale: linear`."


def _check_duplicates(survey: Survey) -> Iterator[str]:
    table = survey.table
    duplicates = survey.duplicates[survey.duplicates.match_count >= MATCH_THRESHOLDS[-1]]
    groups = group_duplicates(table, duplicates)
    if groups.duplicated().any():
        pair = table.file[groups == groups[groups.duplicated()].iloc[0]].iloc[:2]
        yield (
            f"Near-duplicates: {len(table)} chips are about {groups.nunique()} distinct images (for example, "
            f"{' and '.join(pair)} match). A random split keeps each image's duplicates in one partition."
        )
    if (has_conflict := find_label_conflicts(table, duplicates)).any():
        conflicting = table[groups == groups[has_conflict].iloc[0]].drop_duplicates("label")
        yield (
            f"Duplicates with conflicting labels: {has_conflict.sum()} chips, such as "
            f"{' and '.join(conflicting.file.iloc[:2])}. The step `split` excludes them."
        )
    if "split" in table:
        is_evaluated = table.split.isin(["val", "test"])
        if leak_count := (is_evaluated & groups.isin(groups[table.split == "train"])).sum():
            yield (
                f"{leak_count} of the {is_evaluated.sum()} val and test chips have a near-duplicate in training, so "
                "the predefined split inflates accuracy. Set `redraw: true` on the step `split`."
            )


def _check_object_sizes(survey: Survey) -> Iterator[str]:
    table, has_object_sizes = survey.table, "object_px" in survey.table
    sizes = (table.object_px if has_object_sizes else table.span_px).dropna()
    try:
        frame = fit_frame(sizes, table.label[sizes.index], min(survey.shape), has_object_sizes)
    except InputError as error:
        yield str(error)
        return
    window_px = frame.window_px or frame.crop_px
    if window_px > DEFAULT_CROP_PX:
        yield (
            f"Objects larger than the crop: {(sizes > DEFAULT_CROP_PX).mean():.0%} exceed {DEFAULT_CROP_PX} pixels. "
            f"Unless the recipe sets `crop_px`, the central {window_px} pixels are resized to {frame.crop_px}."
        )
    if not has_object_sizes and not frame.window_px and (small_files := table.file[table.extent_px < window_px]).size:
        examples = format_list(small_files, 2)
        yield f"{len(small_files)} chips are smaller than the crop ({examples}). Set `enlarge: true`."


def _check_background(survey: Survey) -> Iterator[str]:
    """Test for label leakage with a nearest-median classifier on the log background level."""
    table = survey.table
    level = np.log(table.background_level + 1e-3 * table.background_level.mean() + 1e-30)
    medians = level.groupby(table.label).median()
    if not 1 < len(medians) <= len(table) / 5:
        return
    nearest = medians.index[np.abs(level.to_numpy()[:, None] - medians.to_numpy()).argmin(1)]
    accuracy, chance = pd.Series(nearest == table.label).groupby(table.label).mean().mean(), 1 / len(medians)
    if accuracy - chance > max(LEAKAGE_THRESHOLD * (1 - chance), 3 * math.sqrt(chance * (1 - chance) / len(table))):
        yield (
            f"The background leaks the label: its brightness alone classifies {accuracy:.0%} of the chips "
            f"correctly, against {chance:.0%} by chance. Add the step `balance` or `transfer`."
        )
