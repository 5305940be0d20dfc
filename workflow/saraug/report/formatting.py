"""Display names of columns and metrics, and text formatting for the report."""

from collections.abc import Iterable

COLUMN_NAMES = {
    "model": "network",
    "train_set": "training set",
    "test_set": "test set",
    "holdout": "held out",
    "ood_set": "OOD set",
    "swept": "swept values",
    "J": "classes held out",
}
METRIC_NAMES = {
    "accuracy": "Accuracy",
    "auroc": "AUROC",
    "tnr95": "TNR at 95% TPR",
    "known_rejected": "Rejection rate of known chips",
    "unknown_rejected": "Rejection rate of unknown chips",
    "correlation": "Correlation",
    "iou": "Mask IoU",
    "background_level": "Background level",
}
# Measurements that involve no training reuse the standard columns with these meanings.
MEASUREMENT_COLUMN_NAMES = {
    "correlation": {"model": "method", "test_set": "offset"},
    "iou": {"model": "step", "test_set": "class"},
    "background_level": {"train_set": "chip set", "test_set": "class"},
}
# Marks transductive results.
DAGGER = "†"
# The report shows these two once for all experiments. They are defined here so that its job need not import pandas.
SINGLE_SEED_CAVEAT = "These results are from one seed. Set `seeds` to 3 or more to measure their variance."
SINGLE_SEED_COMPARISON_CAVEAT = "One seed cannot separate a gain from seed variance. Set `seeds` to 3 or more."


def get_column_name(column: str, metric: str = "") -> str:
    """Return the display name of `column` in a table or plot of `metric`."""
    return MEASUREMENT_COLUMN_NAMES.get(metric, {}).get(column) or COLUMN_NAMES.get(column, column)


def join_phrases(phrases: Iterable[str], max_items: int = 6) -> str:
    """Join `phrases` as "a, b and c". If there are more than `max_items`, the last item is "N more"."""
    items = list(phrases)
    items = items if len(items) <= max_items else [*items[: max_items - 1], f"{len(items) - max_items + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, in the plural unless `count` is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_signed(points: float) -> str:
    """Format percentage `points` with one decimal and an explicit sign."""
    return f"{points:+z.1f}".replace("-", "−")


def format_interval(low: float, high: float) -> str:
    """Format the interval from `low` to `high`, in percentage points."""
    return f"{format_signed(low)} to {format_signed(high)}"


def truncate_middle(text: str, max_length: int = 48) -> str:
    """Shorten `text` to the even `max_length` with an ellipsis in the middle, as names tend to differ at their ends."""
    return text if len(text) <= max_length else f"{text[: max_length // 2]}…{text[1 - max_length // 2 :]}"
