"""Caveats: sentences that qualify an experiment's findings."""

from collections.abc import Iterator, Sequence

import pandas as pd

from saraug.evaluation.comparisons import format_sweep_values
from saraug.evaluation.intervals import BETTER, ONE_SEED, WORSE
from saraug.evaluation.runs import TRANSDUCTIVE
from saraug.formats.vehicles import get_class_key
from saraug.report import formatting
from saraug.report.findings import MetricTables, format_ood_set, format_sentence, select_headline_comparisons
from saraug.report.formatting import DAGGER, format_count, join_phrases
from saraug.report.run_group import PrimaryRunGroup
from saraug.settings.learning import BASELINE_DETECTOR
from saraug.specs.results import RunLabels

MIN_TEST_CHIPS, MAX_LISTED_CONTROLS = 100, 4
# In percentage points: accuracy above chance, confidence above accuracy, rejection rate above its target, AUROC tie.
CHANCE_MARGIN, OVERCONFIDENCE_MARGIN, REJECTION_MARGIN, TIE_MARGIN = 10, 10, 10, 1


def list_caveats(
    results: MetricTables,
    primary: PrimaryRunGroup | None,
    non_converged_runs: Sequence[RunLabels],
    probes: Sequence[PrimaryRunGroup],
    tpr: float | None,
) -> list[str]:
    """Return the caveats on `results`, most of which concern the `primary` runs.

    `probes` were trained on chips without target pixels. `tpr` is the threshold's target true positive rate in 0..1.
    """
    caveats = [*_check_convergence(non_converged_runs), *_check_fidelity(results.summary)]
    if primary:
        caveats += [*_check_chance_level(primary), *_check_controls(results, primary)]
        caveats += [*_check_baseline_detector(results, primary), *_check_probes(probes)]
        caveats += [*_check_calibration(results, primary, tpr), *_check_protocol(results, primary)]
    return caveats


def _check_convergence(runs: Sequence[RunLabels]) -> Iterator[str]:
    names = []
    for run in runs:
        settings = [run.model, run.objective, format_sweep_values(run.swept), "+".join(run.holdout), f"seed {run.seed}"]
        names.append(f"`{run.train_set}` ({', '.join(filter(None, settings))})")
    if names:
        train_sets = join_phrases(dict.fromkeys(f"`{run.train_set}`" for run in runs), 4)
        detail = join_phrases(names) if len(names) <= 2 else f"see the learning curves of {train_sets}"
        yield f"The results include {format_count(len(names), 'training run')} that did not converge: {detail}."


def _check_chance_level(primary: PrimaryRunGroup) -> Iterator[str]:
    chips = primary.predictions[primary.test_set]
    chance = _compute_majority_accuracy(chips) if chips.label.nunique() > 1 else 100 / len(primary.classes)
    if primary.accuracy < min(chance + CHANCE_MARGIN, (chance + 100) / 2):
        yield f"The accuracy on `{primary.test_set}` is near or below the chance level of {chance:.1f}%."


def _compute_majority_accuracy(chips: pd.DataFrame) -> float:
    """Return the accuracy in percent of always predicting the most frequent class."""
    return 100 * float(chips.label.map(get_class_key).value_counts(normalize=True).max())


def _check_controls(results: MetricTables, primary: PrimaryRunGroup) -> Iterator[str]:
    rows = select_headline_comparisons(results, primary, "train_set")
    if rows.empty:
        return
    # One seed gives no verdict, but the interval over chips can still show that a gain is too small.
    rows = rows[(rows.verdict != BETTER) & ((rows.verdict != ONE_SEED) | (rows.chips_low <= 0))]
    rows = rows.assign(is_secondary=rows.candidate != primary.first_run.train_set)
    for _, row in rows.sort_values(["is_secondary", "difference"])[:MAX_LISTED_CONTROLS].iterrows():
        outcome = "performs at least as well as" if row.difference <= 0 else "may perform as well as"
        outcome = "outperforms" if row.verdict == WORSE else outcome
        means = f"{'AUROC ' if results.main_metric == 'auroc' else ''}{row.control_mean:.1f}% versus {row['mean']:.1f}%"
        means += ", one seed" if row.verdict == ONE_SEED else ""
        yield format_sentence(f"the control `{row.control}` {outcome} `{row.candidate}` ({means})", row, results)
    if len(rows) > MAX_LISTED_CONTROLS:
        yield f"{format_count(len(rows) - MAX_LISTED_CONTROLS, 'more comparison')} with a control found no clear gain."


def _check_baseline_detector(results: MetricTables, primary: PrimaryRunGroup) -> Iterator[str]:
    aurocs = primary.select_rows(results.summary, metric="auroc", test_set=primary.test_set)
    for ood_set, rows in aurocs.groupby("ood_set", sort=False) if len(aurocs) else ():
        means = rows[rows.holdout == rows.holdout.iloc[0]].set_index("detector")["mean"]
        if (
            BASELINE_DETECTOR in means
            and means[BASELINE_DETECTOR] > (best := means.drop(BASELINE_DETECTOR).max()) - TIE_MARGIN
        ):
            yield (
                f"On {format_ood_set(ood_set)}, `{BASELINE_DETECTOR}`, which uses no network, "
                "performs as well as any detector "
                f"(AUROC {means[BASELINE_DETECTOR]:.1f}% versus {best:.1f}%)."
            )


def _check_probes(probes: Sequence[PrimaryRunGroup]) -> Iterator[str]:
    phrases = []
    for probe in probes:
        chance = _compute_majority_accuracy(probe.predictions[probe.test_set])
        if probe.accuracy > chance + CHANCE_MARGIN:
            phrases.append(f"{probe.accuracy:.1f}% (`{probe.first_run.train_set}`; chance level {chance:.0f}%)")
    if phrases:
        yield f"Without target pixels the accuracy is still {join_phrases(phrases)}: other pixels reveal the class."


def _check_fidelity(summary: pd.DataFrame) -> Iterator[str]:
    means = summary[summary.metric == "correlation"].groupby("model")["mean"].mean()
    if baselines := [f"`{name}`" for name, mean in means.items() if "model" not in name and mean >= means["model"]]:
        yield f"The synthesized poses (`model`) perform no better than {join_phrases(baselines)}."


def _check_calibration(results: MetricTables, primary: PrimaryRunGroup, tpr: float | None) -> Iterator[str]:
    confidence = 100 * primary.predictions[primary.test_set].confidence.mean()
    if confidence > primary.accuracy + OVERCONFIDENCE_MARGIN:
        yield f"The network is overconfident: mean confidence {confidence:.0f}%, accuracy {primary.accuracy:.0f}%."
    rates = primary.select_rows(results.summary, metric="known_rejected", test_set=primary.test_set)["mean"]
    if tpr and len(rates) and rates.iloc[0] > 100 * (1 - tpr) + REJECTION_MARGIN:
        yield (
            f"The threshold was calibrated to reject {1 - tpr:.0%} of known chips, but rejects {rates.iloc[0]:.0f}% of "
            f"`{primary.test_set}`. Recalibrate it on similar chips."
        )


def _check_protocol(results: MetricTables, primary: PrimaryRunGroup) -> Iterator[str]:
    if TRANSDUCTIVE in results.summary:
        yield f"Results marked {DAGGER} are transductive: they do not measure performance on new chips."
    if (count := primary.test_chip_count) < MIN_TEST_CHIPS:
        yield f"The test set has only {format_count(count, 'chip')}: each changes accuracy by {100 / count:.1f} points."
    if results.sweep_keys and "ablated" not in results.sweep_keys:
        yield "A setting selected from this sweep is selected on test chips, so its result is optimistically biased."
    if len(results.comparisons) and (results.comparisons.verdict == ONE_SEED).all():
        yield formatting.SINGLE_SEED_COMPARISON_CAVEAT
    elif results.summary.seeds.max() == 1:
        yield formatting.SINGLE_SEED_CAVEAT
