"""Findings: a few sentences computed from an experiment's metrics. Config names are enclosed in backticks."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from saraug.evaluation.comparisons import format_sweep_values
from saraug.evaluation.intervals import BETTER, ONE_SEED, UNCLEAR, WORSE
from saraug.report.formatting import DAGGER, format_count, format_interval, format_signed, join_phrases
from saraug.report.run_group import PrimaryRunGroup
from saraug.settings.learning import BASELINE_DETECTOR

VERDICT_PHRASES = {BETTER: "is better than", WORSE: "is worse than", UNCLEAR: "is not clearly different from"}
# In order of priority.
FACTOR_PHRASES = {"train_set": "training on", "objective": "the objective", "model": "the network"}


@dataclass(frozen=True)
class MetricTables:
    """The tables that findings and caveats are computed from."""

    # Statistics over seeds, with hold-outs of equal size averaged.
    summary: pd.DataFrame
    # Statistics over seeds with one row per hold-out, and any published values.
    per_holdout: pd.DataFrame
    comparisons: pd.DataFrame
    sweep_keys: list[str]
    # The column heading of the published values, or "" if there are none.
    published_heading: str

    def select_comparisons(self, factor: str, metric: str) -> pd.DataFrame:
        """Return the comparisons of `metric` that vary `factor`."""
        rows = self.comparisons
        return rows[(rows.varied == factor) & (rows.metric == metric)] if len(rows) else rows

    @property
    def main_metric(self) -> str:
        """AUROC for an OOD experiment, otherwise accuracy."""
        return "auroc" if "auroc" in set(self.summary.metric) else "accuracy"


def list_findings(results: MetricTables, primary: PrimaryRunGroup | None) -> list[str]:
    """Return sentences on the `primary` runs, if there are any, then on the measurements in `results`."""
    findings = []
    if primary:
        describers = [_describe_accuracy, _describe_best_detector, _describe_sweep, _describe_gains]
        # After the sentences on a sweep, it would be ambiguous which model's threshold or class is meant.
        describers += [] if primary.sweep_label else [_describe_threshold, _describe_worst_class]
        findings = [sentence for describe in describers for sentence in describe(results, primary)]
    return [*findings, *_describe_measurements(results.summary)]


def format_sentence(clause: str, comparison: pd.Series, results: MetricTables) -> str:
    """Make `clause` a sentence, which first names the test set of `comparison` if `results` have several."""
    if results.summary.test_set[results.summary.metric == "accuracy"].nunique() > 1:
        clause = f"tested on `{comparison.test_set}`, {clause}"
    return f"{clause[0].upper()}{clause[1:]}."


def format_ood_set(ood_set: str) -> str:
    """Return the phrase for `ood_set` in a sentence."""
    return "the held-out chips" if ood_set == "holdout" else f"`{ood_set}`"


def _describe_accuracy(results: MetricTables, primary: PrimaryRunGroup) -> Iterator[str]:
    first, *rest = primary.select_rows(results.summary, metric="accuracy").drop_duplicates("test_set").itertuples()
    run, name = primary.first_run, "The saved model"
    chips = "known classes" if run.holdout else format_count(primary.test_chip_count, "chip")
    phrases = [f"{first.mean:.1f}% on the test set `{first.test_set}` ({chips}, {format_count(first.seeds, 'seed')})"]
    phrases += [f"{row.mean:.1f}% on `{row.test_set}`" for row in rest]
    if run.objective:
        name = f"Trained on `{run.train_set}`{DAGGER if run.transductive else ''}, {primary.method_name}"
    sentence = f"{name} has an accuracy of {join_phrases(phrases)}."
    if results.published_heading:
        published_rows = primary.select_rows(results.per_holdout, metric="accuracy").dropna(subset="paper_mean")
        for row in published_rows[:1].itertuples():
            sentence += f" {results.published_heading}: {row.paper_mean:.1f}%{f' on `{row.test_set}`' if rest else ''}."
    yield sentence


def _rank_detectors(results: MetricTables, primary: PrimaryRunGroup) -> pd.DataFrame:
    """Return the AUROC rows on the first OOD set, best first. The baseline counts only if it is the sole detector."""
    rows = primary.select_rows(results.summary, metric="auroc", test_set=primary.test_set)
    if len(rows):
        rows = rows[(rows.ood_set == rows.ood_set.iloc[0]) & (rows.holdout == rows.holdout.iloc[0])]
    rows = rows[rows.detector != BASELINE_DETECTOR] if len(rows) > 1 else rows
    return rows.sort_values("mean", ascending=False, kind="stable")


def _describe_best_detector(results: MetricTables, primary: PrimaryRunGroup) -> Iterator[str]:
    if (detectors := _rank_detectors(results, primary)).empty:
        return
    best = detectors.iloc[0]
    ood_set = f"held-out chips ({best.holdout})" if best.ood_set == "holdout" else f"`{best.ood_set}`"
    sentence = f"The {'best' if len(detectors) > 1 else "model's"} detector is `{best.detector}`, "
    sentence += f"which separates {ood_set} from known chips with an AUROC of {best['mean']:.1f}%"
    rows = primary.select_rows(results.per_holdout, metric="auroc", test_set=primary.test_set, detector=best.detector)
    rows = rows[(rows.ood_set == "holdout") & (rows.holdout.str.count(r"\+") == len(primary.first_run.holdout) - 1)]
    if len(rows) > 1 and best.ood_set == "holdout":
        worst = rows.loc[rows["mean"].idxmin()]
        sentence += f"; the worst hold-out is {worst.holdout}, at {worst['mean']:.1f}%"
    yield f"{sentence}."


def select_headline_comparisons(results: MetricTables, primary: PrimaryRunGroup, factor: str) -> pd.DataFrame:
    """Return, per candidate and control of `factor`, the comparison whose other factors best match `primary`."""
    rows, run = results.select_comparisons(factor, results.main_metric), primary.first_run
    if rows.empty:
        return rows
    labels = {"train_set": run.train_set, "model": run.model, "objective": run.objective, "swept": primary.sweep_label}
    for best in _rank_detectors(results, primary)[:1].itertuples():
        labels |= {"detector": best.detector, "ood_set": best.ood_set}
    mismatch_counts = sum(rows[name] != value for name, value in labels.items() if name != factor)
    closest_first = rows.assign(mismatch_count=mismatch_counts).sort_values("mismatch_count", kind="stable")
    return closest_first.drop_duplicates(["candidate", "control"]).sort_index()


def _describe_gains(results: MetricTables, primary: PrimaryRunGroup) -> Iterator[str]:
    """Describe one candidate against its controls, for the first of `FACTOR_PHRASES` that the experiment varies."""
    for factor, phrase in FACTOR_PHRASES.items():
        if len(rows := select_headline_comparisons(results, primary, factor)):
            is_primary = rows.candidate == getattr(primary.first_run, factor)
            rows = rows[is_primary if is_primary.any() else rows.candidate == rows.candidate.iloc[-1]]
            first = rows.iloc[0]
            metric = f"by the AUROC of `{first.detector}`, " if results.main_metric == "auroc" else ""
            yield format_sentence(f"{metric}{phrase} `{first.candidate}` {_format_verdicts(rows)}", first, results)
            return


def _format_verdicts(comparisons: pd.DataFrame) -> str:
    clauses = []
    # Only the first interval spells out its units.
    separator = " points; 95% interval "
    for verdict, rows in comparisons[comparisons.verdict != ONE_SEED].groupby("verdict", sort=False):
        phrases = []
        for row in rows.itertuples():
            interval = format_interval(row.low, row.high)
            phrases.append(f"`{row.control}` ({format_signed(row.difference)}{separator}{interval})")
            separator = "; "
        clauses.append(f"{VERDICT_PHRASES[str(verdict)]} {join_phrases(phrases)}")
    rows = comparisons[comparisons.verdict == ONE_SEED]
    for verb, selected in (("leads", rows[rows.difference >= 0]), ("trails", rows[rows.difference < 0])):
        if phrases := [f"`{row.control}` by {abs(row.difference):.1f}" for row in selected.itertuples()]:
            clauses.append(f"{verb} {join_phrases(phrases)} points on one seed")
    return "; it ".join(clauses)


def _describe_sweep(results: MetricTables, primary: PrimaryRunGroup) -> Iterator[str]:
    summary = results.summary
    rows = summary[(summary[results.sweep_keys] != "").any(axis=1) & (summary.metric == "accuracy")]
    if rows.empty:
        return
    # The first row of the primary training set, or else the first row.
    first = rows.loc[(rows.train_set == primary.first_run.train_set).idxmax()]

    def select_same_condition(table: pd.DataFrame) -> pd.DataFrame:
        columns = [name for name in ("model", "objective", "train_set", "test_set", "holdout") if name in table]
        return table[(table[columns] == first[columns]).all(axis=1)]

    if len(rows := select_same_condition(rows)) < 2:
        return
    means = rows["mean"].set_axis([format_sweep_values(row) for row in rows[results.sweep_keys].to_dict("records")])
    yield (
        f"Over the {len(means)} settings of `{first.train_set}`, accuracy on `{first.test_set}` ranges from "
        f"{means.min():.1f}% ({means.idxmin()}) to {means.max():.1f}% ({means.idxmax()})."
    )
    rows = results.select_comparisons("swept", "accuracy")
    if len(rows) and len(rows := select_same_condition(rows[rows.verdict != ONE_SEED])):
        significant = rows[rows.verdict != UNCLEAR]
        phrases = [f"{row.candidate} ({format_signed(row.difference)})" for row in significant.itertuples()]
        listing = "; ".join(phrases[:6]) + (f"; and {len(phrases) - 6} more" if len(phrases) > 6 else "")
        yield f"Clearly different from the first setting ({rows.control.iloc[0]}): {listing or 'none'}."


def _describe_threshold(results: MetricTables, primary: PrimaryRunGroup) -> Iterator[str]:
    rows = primary.select_rows(results.summary, test_set=primary.test_set)
    if phrases := [f"{rate:.1f}% of the known chips" for rate in rows[rows.metric == "known_rejected"][:1]["mean"]]:
        if len(unknown := rows[rows.metric == "unknown_rejected"]):
            unknown = unknown.drop_duplicates("ood_set")
        phrases += [f"{row.mean:.1f}% of {format_ood_set(row.ood_set)}" for row in unknown.itertuples()]
        yield f"The model's threshold rejects {join_phrases(phrases)} as unknown."


def _describe_worst_class(results: MetricTables, primary: PrimaryRunGroup) -> Iterator[str]:
    chips = primary.predictions[primary.test_set]
    recall = 100 * chips.correct.groupby(chips.label).mean()
    if results.main_metric == "accuracy" and len(recall) > 1 and recall.min() < recall.mean() - 2:
        worst = recall.idxmin()
        predicted = chips.predicted[(chips.label == worst) & ~chips.correct].mode()[0]
        yield f"The model's worst class is `{worst}` ({recall.min():.1f}%), most often misclassified as `{predicted}`."


def _describe_measurements(summary: pd.DataFrame) -> Iterator[str]:
    if len(rows := summary[summary.metric == "correlation"]):
        means = rows.groupby("model")["mean"].mean().sort_values(ascending=False)
        ranking = join_phrases(f"{mean:.1f}% for `{name}`" for name, mean in means.items())
        yield f"Averaged over all offsets, the correlation with the measured chip is {ranking}."
    for row in summary[(summary.metric == "iou") & (summary.test_set == "all")].itertuples():
        yield f"The automatic masks have an intersection over union of {row.mean:.1f}% with the provided masks."
    if len(rows := summary[summary.metric == "background_level"]):
        levels = rows.groupby("train_set", sort=False)["mean"]
        ranges = join_phrases(f"{spread:.1f} in `{name}`" for name, spread in (levels.max() - levels.min()).items())
        yield f"In percent of white, the classes' background levels differ by up to {ranges}."
