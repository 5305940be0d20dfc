"""The job that turns an experiment's scores and measurements into metrics, findings, tables and figures."""

import json
import shutil
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from saraug.errors import format_list
from saraug.evaluation.comparisons import compare_conditions
from saraug.evaluation.explanations import convert_to_uint8
from saraug.evaluation.runs import ScoredRun, build_metrics_table, collect_metric_rows, get_sweep_keys
from saraug.formats.tables import read_scores, write_table
from saraug.learning.metadata import MODEL_FILE_NAME, ModelMetadata, read_metadata
from saraug.report import figures, summary, tables
from saraug.report.caveats import list_caveats
from saraug.report.findings import MetricTables, list_findings
from saraug.report.formatting import DAGGER
from saraug.report.image_grid import draw_image_grid
from saraug.report.run_group import PrimaryRunGroup
from saraug.report.section import Section
from saraug.report.terminal import format_terminal_summary
from saraug.report.text_tables import Table
from saraug.specs.results import PlannedRun, RunLabels, SummarySpec
from saraug.store.job import Job

TRANSDUCTIVE_BADGE = f"TRANSDUCTIVE where marked {DAGGER}: fitted to the test chips, without their labels."


def summarize_experiment(spec: SummarySpec[Path], job: Job) -> None:
    """Write the published files of the experiment `spec`, its report section, and summary.txt for the terminal."""
    presentation = spec.presentation
    badges = ["SIMULATED DATA."] if spec.simulated else ["Stand-in data."] if spec.stand_in else []
    badges += [TRANSDUCTIVE_BADGE] if any(run.transductive for run in spec.runs) else []
    data_note = f"Data: {'; '.join(spec.dataset_descriptions)}."
    section = Section(job.output_directory, spec.name, presentation.title or spec.name, data_note, " ".join(badges))
    section.add_note(presentation.note)
    for planned_run in spec.runs:
        _copy_run_files(section, planned_run)

    runs = [_load_scored_run(run) for run in spec.runs]
    rows = collect_metric_rows(runs, presentation.ensemble)
    rows += [row for path in spec.measurements for row in _add_measurement(section, path)]
    metrics = seed_summary = build_metrics_table(rows)
    write_table(metrics, section.make_path("metrics", "", "csv"))

    groups = PrimaryRunGroup.select_groups(runs, presentation.details or _select_primary_train_set(spec))
    primary = groups[-1] if groups else None
    planned_runs = dict(zip(map(id, runs), spec.runs, strict=True))
    trained_runs = [(run, read_metadata(run.training)) for run in spec.runs if run.training]
    _add_training_table(section, trained_runs)
    if rows:
        class_counts = {len(metadata.classes) + len(run.holdout) for run, metadata in trained_runs}
        comparisons = compare_conditions(rows, spec.controls, get_sweep_keys(metrics))
        results = _add_metric_tables(section, metrics, comparisons, spec.published, class_counts)
        tpr = _read_target_tpr(planned_runs[id(primary.first_run)]) if primary else None
        non_converged_runs = [run for run, metadata in trained_runs if not metadata.training.learnt]
        probes = PrimaryRunGroup.select_groups(runs, spec.probes)
        section.content["findings"] = list_findings(results, primary)
        section.content["caveats"] = list_caveats(results, primary, non_converged_runs, probes, tpr)
        figures.add_metric_plots(section, metrics, presentation.plots)
        seed_summary = results.summary
    if primary and trained_runs:
        figures.add_learning_curves(section, primary, [(run, metadata.training) for run, metadata in trained_runs])
    if presentation.galleries:
        from saraug.report.galleries import add_galleries  # only galleries need xarray and zarr, which import slowly

        add_galleries(section, presentation.galleries, spec.gallery_sets)
    for group in groups:
        figures.add_details(section, group, planned_runs[id(group.first_run)].scores)
    (job.output_directory / "section.json").write_text(json.dumps(section.content))
    (job.output_directory / "summary.txt").write_text(
        format_terminal_summary(section.content, seed_summary, primary), "utf-8"
    )


def _copy_run_files(section: Section, run: PlannedRun[Path]) -> None:
    """Copy the model and, for a run with unlabelled chips, its pseudo-labels and active-learning queries."""
    if run.model_file:
        shutil.copyfile(run.scores / MODEL_FILE_NAME, section.make_directory("models") / run.model_file)
    for file in sorted(run.training.glob("*label*.csv")) if run.training else ():
        parts = run.train_set, run.model, run.objective, *run.swept.values(), *run.holdout, f"seed{run.seed}"
        shutil.copyfile(file, section.make_path("tables", "-".join(map(str, (*parts, file.stem))), "csv"))


def _select_primary_train_set(spec: SummarySpec[Path]) -> list[str]:
    """Return a list of at most one name: the first swept set, else the last that is not a probe or only a control."""
    if swept_sets := [run.train_set for run in spec.runs if run.swept]:
        return swept_sets[:1]
    names = list(dict.fromkeys(run.train_set for run in spec.runs))
    candidates = [name for name in names if name in spec.controls]
    return (candidates or [name for name in names if name not in spec.probes] or names)[-1:]


def _add_measurement(section: Section, path: Path) -> list[dict[str, Any]]:
    """Add the note and any example images of the measurement artifact at `path`, and return its metric rows."""
    measurement = json.loads((path / "rows.json").read_text())
    section.add_note(measurement["note"])
    if (path / "examples.npz").exists():
        with np.load(path / "examples.npz") as examples:
            images = examples["images"] / np.percentile(examples["images"], 99.8, (2, 3), keepdims=True)
            grid = draw_image_grid(list(convert_to_uint8(images)), examples["titles"].tolist())
            section.add_figure("examples", "Synthesized poses and the measured chips at the same azimuths", grid)
    return measurement["rows"]


def _load_scored_run(run: PlannedRun[Path]) -> ScoredRun:
    labels = {field.name: getattr(run, field.name) for field in fields(RunLabels)}
    return ScoredRun(**labels, scores=read_scores(run.scores / "scores.csv"))


def _read_target_tpr(run: PlannedRun[Path]) -> float | None:
    threshold = read_metadata(run.scores).threshold if run.model_file else None
    return threshold.tpr if threshold else None


def _add_training_table(section: Section, trained_runs: list[tuple[PlannedRun[Path], ModelMetadata]]) -> None:
    """Write a row per training run, and record the automatic recipe settings and the runs that did not converge."""
    rows, non_converged = [], []
    train_sets_by_policy: dict[str, dict[str, None]] = {}
    for run, metadata in trained_runs:
        if policy := " ".join(metadata.training.choices):
            train_sets_by_policy.setdefault(policy, {})[run.train_set] = None
        if not metadata.training.learnt:
            non_converged.append(f"{run.model} {run.objective} {run.train_set} seed {run.seed}")
        # The scoring job saves a copy of the model whenever it modifies the model.
        checkpoint = run.training if run.training and not (run.scores / MODEL_FILE_NAME).exists() else run.scores
        rows.append(
            {"model": run.model, "objective": run.objective, "train_set": run.train_set}
            | {"holdout": "+".join(run.holdout), "seed": run.seed}
            | metadata.training.model_dump(include={"training_chips", "steps", "learnt", "device", "bfloat16"})
            | {"classes": len(metadata.classes) + len(run.holdout)}
            | {"checkpoint": "/".join(checkpoint.parts[-3:]), "scores": "/".join(run.scores.parts[-3:])}
            | run.swept
        )
    section.content["auto_settings"] = [
        f"For {format_list(names, 8)}: {text}" for text, names in train_sets_by_policy.items()
    ]
    if rows:
        write_table(pd.DataFrame(rows, dtype=object), section.make_path("tables", "trainings", "csv"))
    if non_converged:
        section.caption_caveat = f"Includes training runs that did not converge: {format_list(non_converged, 8)}."


def _add_metric_tables(
    section: Section, metrics: pd.DataFrame, comparisons: pd.DataFrame, published: dict | None, class_counts: set[int]
) -> MetricTables:
    """Add the main, hold-out and comparison tables, and return the data that they were built from."""
    per_holdout, heading = summary.aggregate_seeds(metrics), ""
    averaged = summary.aggregate_seeds(summary.average_holdouts(metrics)) if "holdout" in metrics else per_holdout
    if published and class_counts and not published.get("shape_only"):
        seed_counts = set(per_holdout.seeds[per_holdout.metric == "accuracy"])
        heading = _add_published_note(section, published, {"classes": class_counts, "seeds": seed_counts})
        per_holdout = summary.merge_published(per_holdout, published)
        averaged = averaged if "shape" in published else summary.merge_published(averaged, published)
    main_tables: list[Table] = []
    covers_all = False
    if published and "shape" in published:
        main_tables, covers_all = tables.build_published_tables(tables.format_cells(per_holdout), published, heading)
    if not covers_all:
        suffix = ", all conditions" if main_tables else ""
        main_tables += tables.build_metric_tables(tables.format_cells(averaged), heading, suffix)
    section.add_tables("", per_holdout, main_tables)
    if "holdout" in per_holdout and len(held_out := per_holdout[per_holdout.holdout != ""]):
        worst = summary.find_worst_holdouts(held_out)
        section.add_tables("holdouts", worst, tables.build_holdout_tables(worst, held_out), worst.holdouts.max() > 1)
    if len(comparisons):
        section.add_tables("comparisons", comparisons, tables.build_comparison_tables(comparisons))
    return MetricTables(averaged, per_holdout, comparisons, get_sweep_keys(metrics), heading.capitalize())


def _add_published_note(section: Section, published: dict[str, Any], actual_counts: dict[str, set[int]]) -> str:
    """Add a note on the source of the published values and any protocol differences. Return their column heading."""
    heading = published.get("heading", "paper")
    differences = [
        f"{' or '.join(map(str, sorted(counts)))} {key} instead of {published[key]}"
        for key, counts in actual_counts.items()
        if key in published and counts != {published[key]}
    ]
    differences += ["settings edited from the preset"] if published["edited"] else []
    differences += [f"stand-in data ({description})" for description in published["stand_ins"]]
    section.add_note(f"{heading.capitalize()}: {published['title']}.")
    section.add_note(f"The protocol differs: {'; '.join(differences)}." if differences else "")
    return f"{heading} (other protocol)" if differences else heading
