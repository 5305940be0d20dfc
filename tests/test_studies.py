"""End-to-end experiments, configured as a user would for a custom data set."""

import csv
import html
import io
import re
import shlex
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import saraug
from helpers import ROOT, SARAUG_COMMAND, build_results, create_small_config, parse_job_counts, run_saraug, run_workflow
from saraug.cli import main
from saraug.evaluation.runs import ScoredRun, build_ensembles, compute_metric_rows
from saraug.learning.metadata import read_metadata
from saraug.learning.model_file import read_model
from saraug.planning.plan import Plan
from saraug.report import summary
from scipy import stats

HTML_CLASS_NAME = '<b>&"x'


def build_and_read_metrics(config):
    return pd.read_csv(build_results(config) / "metrics" / "study.csv")


@pytest.fixture(scope="module")
def tutorial_directory(tmp_path_factory, simulated):
    """The working directory after running each command of the tutorial, with fewer epochs."""
    directory = tmp_path_factory.mktemp("a study")
    for label, name in {"ALPHA": HTML_CLASS_NAME, "BRAVO": "=танк $1$", "CHARLIE": "charlie"}.items():
        shutil.copytree(simulated / "mstar_jpeg" / "17_DEG" / label / "SN_SIM", directory / "chips" / name)
    shutil.copytree(simulated / "mstar_jpeg" / "15_DEG", directory / "new_chips")
    lines = re.findall(r"^saraug (.*)$", (ROOT / "docs" / "tutorial.md").read_text(), re.MULTILINE)
    assert len(lines) >= 4
    for line in lines:
        override = " --config 'recipes={default: {epochs: 2}}'" if line.startswith("run") else ""
        subprocess.run(f"{shlex.join(SARAUG_COMMAND)} {line}{override}", shell=True, check=True, cwd=directory)
    return directory


def test_tutorial_writes_predictions_and_exports(tutorial_directory):
    predictions = pd.read_csv(tutorial_directory / "predictions.csv")
    assert list(predictions) == ["file", "class", "confidence", "ood_score", "decision"] and len(predictions) == 36
    assert set(predictions["class"]) <= {HTML_CLASS_NAME, "'=танк $1$", "charlie"}
    assert set(saraug.read_chips(tutorial_directory / "exported" / "manifest.csv").label.values) == {
        HTML_CLASS_NAME,
        "=танк $1$",
        "charlie",
    }


def test_report_is_self_contained_and_escapes_class_names(tutorial_directory):
    report_html = (tutorial_directory / "results" / "report.html").read_text()
    assert HTML_CLASS_NAME not in report_html and f"<td>{HTML_CLASS_NAME}</td>" in html.unescape(report_html)
    assert {source[:10] for source in re.findall(r'src="(.*?)"', report_html)} == {"data:image"}
    assert r"=танк \$1\$" in next((tutorial_directory / "results" / "tables").glob("*views.tex")).read_text()


def run_predict(capsys, *arguments):
    main(["predict", *map(str, arguments)])
    return list(csv.DictReader(io.StringIO(capsys.readouterr().out)))


@pytest.fixture(scope="module")
def model_path(tmp_path_factory, simulated):
    config = create_small_config(simulated, tmp_path_factory.mktemp("saved"))
    config["recipes"]["brief"]["validation_fraction"] = 0.25
    config["chipsets"]["train"]["steps"].append({"render": {"mode": "decibel"}})
    return next((build_results(config) / "models").iterdir())


def test_predict_applies_the_training_preprocessing(model_path, simulated, capsys):
    scores = pd.read_csv(next(model_path.parents[4].glob("scores/*/scores.csv")))
    rows = run_predict(capsys, model_path, simulated / "mstar_raw" / "15_DEG")
    assert [row["class"] for row in rows] == list(scores.predicted)
    np.testing.assert_allclose([float(row["ood_score"]) for row in rows], scores.score_spacing, atol=1e-4)
    with pytest.raises(SystemExit, match="unknown rendering.*--scale"):
        run_predict(capsys, model_path, simulated / "mstar_jpeg")
    with pytest.raises(SystemExit, match="cannot be read as a saraug model"):
        run_predict(capsys, simulated / "README.TXT", simulated / "mstar_raw")


def test_threshold_is_calibrated_on_validation_chips(model_path, simulated, capsys):
    metadata = read_metadata(model_path)
    rows = run_predict(capsys, model_path, simulated / "mstar_raw" / "17_DEG")
    chips = saraug.read_chips(simulated / "mstar_raw" / "17_DEG")
    validation_rows = [
        row
        for row, source in zip(rows, chips.source.values, strict=True)
        if f"measurement {source}" not in metadata.training.seen
    ]
    assert len(validation_rows) == metadata.threshold.calibration_chips == 36 - metadata.training.training_chips > 0
    assert metadata.threshold.score == pytest.approx(min(float(row["ood_score"]) for row in validation_rows), abs=1e-4)


def test_saved_model_supports_evaluation_recalibration_and_fine_tuning(model_path, simulated, tmp_path):
    config = create_small_config(simulated, tmp_path, train_sets={}, checkpoint=str(model_path))
    original = pd.read_csv(model_path.parents[1] / "metrics" / "study.csv")
    assert list(build_and_read_metrics(config).value) == list(original.value)

    config["chipsets"] |= {
        part: {"from": "test", "steps": [{"split": {"part": side}}]} for part, side in (("a", "train"), ("b", "test"))
    }
    config["experiments"]["study"] |= {"test_sets": {"b": "b"}, "deploy": {"calibrate_on": "a", "tpr": 0.5}}
    before, after = (
        read_metadata(path).threshold for path in (model_path, next((build_results(config) / "models").iterdir()))
    )
    assert after.score != before.score and after.tpr == 0.5

    config = create_small_config(simulated, tmp_path)
    config["recipes"]["brief"] |= {"start_from": str(model_path), "learning_rate": 1e-9}
    build_results(config)
    fine_tuned, initial = (
        read_model(path).weights for path in (next((tmp_path / "store" / "models").iterdir()), model_path)
    )
    np.testing.assert_allclose(fine_tuned["stages.0.0.weight"], initial["stages.0.0.weight"], atol=1e-6)

    config = create_small_config(
        simulated, tmp_path, train_sets={}, checkpoint=str(model_path), test_sets={"leaked": "train"}
    )
    with pytest.raises(saraug.InputError, match="Leak"):
        build_results(config)


def test_duplicate_image_under_another_name_is_a_leak(simulated, tmp_path):
    for side, depression in (("train", "17_DEG"), ("test", "15_DEG")):
        for label in ("ALPHA", "BRAVO"):
            shutil.copytree(simulated / "mstar_jpeg" / depression / label / "SN_SIM", tmp_path / "user" / side / label)
    shutil.copy(tmp_path / "user/train/ALPHA/HB00013.000.jpeg", tmp_path / "user/test/ALPHA/copy.jpg")
    config = create_small_config(tmp_path, tmp_path / "results")
    config["datasets"] = {"user": {"path": "user"}}
    config["chipsets"] = {part: {"from": "user", "steps": [{"split": {"part": part}}]} for part in ("train", "test")}
    with pytest.raises(saraug.InputError, match="HB00013.000.jpeg and test/ALPHA/copy.jpg have the same image"):
        build_results(config)


def test_shared_clutter_scene_is_a_leak(simulated, tmp_path):
    config = create_small_config(simulated, tmp_path)
    config["datasets"]["clutter"] = {"path": "mstar_clutter", "size_px": 64}
    for part in ("train", "test"):
        config["chipsets"][part]["steps"] += ["segment", {"transfer": {"pool": "clutter"}}]
    with pytest.raises(saraug.InputError, match="same clutter scene hb9000"):
        build_results(config)


def test_histogram_matching_to_the_test_set_is_a_leak_but_not_the_reverse(simulated, tmp_path):
    config = create_small_config(simulated, tmp_path, train_sets={"plain": "matched"})
    config["chipsets"]["matched"] = {"from": "train", "steps": [{"match_tone": {"like": "test"}}]}
    with pytest.raises(saraug.InputError, match="Leak.*`test`.*same measurement"):
        build_results(config)
    config = create_small_config(simulated, tmp_path, test_sets={"test": "matched"})
    config["chipsets"]["matched"] = {"from": "test", "steps": [{"match_tone": {"like": "train"}}]}
    assert len(build_and_read_metrics(config)) == 1


def test_initial_weights_trained_on_the_held_out_class_are_a_leak_transitively(model_path, raw, simulated, tmp_path):
    without_bravo = raw.isel(chip=raw.label.values != "bravo")
    saraug.train(without_bravo, recipe="paper", epochs=1, crop_px=32, start_from=model_path).save(tmp_path / "second")
    for checkpoint in (model_path, tmp_path / "second"):
        config = create_small_config(
            simulated, tmp_path, holdouts=["bravo"], overrides={"all": {"start_from": str(checkpoint)}}
        )
        with pytest.raises(
            saraug.InputError, match=f"Leak: .*{checkpoint.name} was trained on the held-out class bravo"
        ):
            build_results(config)


def test_enabling_tta_rescores_without_retraining(simulated, tmp_path):
    configs = [
        create_small_config(simulated, tmp_path, overrides={"all": {"average_shifts": enabled}})
        for enabled in (False, True)
    ]
    without_tta, with_tta = (Plan(config).plan_experiment("study").spec.runs[0] for config in configs)
    assert without_tta.training.id == with_tta.training.id and without_tta.scores.id != with_tta.scores.id
    [checkpoint] = pd.read_csv(build_results(configs[1]) / "tables" / "study-trainings.csv").checkpoint
    predictions = saraug.load(tmp_path / checkpoint).predict(simulated / "mstar_raw" / "15_DEG")
    scores = pd.read_csv(with_tta.scores.path / "scores.csv")
    np.testing.assert_allclose(predictions.confidence, scores.confidence, atol=1e-6)


def test_model_file_names_are_unique_ignoring_case(simulated, tmp_path):
    sets = {"Aug": "train", "aug": "train"}
    config = create_small_config(
        simulated, tmp_path, train_sets=sets, holdouts=["a/b", "a:b", ["c", "d"], "c-d", "танк" * 50]
    )
    config["recipes"]["brief"]["validation_fraction"] = 0.25
    names = [run.model_file for run in Plan(config).plan_experiment("study").spec.runs]
    assert len({name.casefold() for name in names}) == 10 and max(len(name.encode()) for name in names) < 255
    assert names[0] == "study-Aug-compact-lsm-a_b-seed0.safetensors"


def test_rejection_rates_use_known_and_unknown_chips_separately():
    scores = pd.DataFrame({"set": "test/t", "label": list("aaaabbbbb"), "predicted": "a", "score_knn": 0.0})
    scores["accepted"] = [True, True, True, False, True, True, False, False, False]
    values = {
        row["metric"]: row["value"] for row in compute_metric_rows(ScoredRun("smpl", "ce", "s", 0, ["b"], [], scores))
    }
    assert (values["accuracy"], values["known_rejected"], values["unknown_rejected"]) == (100, 25, 60)


def test_summary_uses_the_t_interval_and_finds_the_worst_holdout():
    labels = dict.fromkeys(["model", "objective", "train_set", "test_set", "ood_set", "detector"], "x")
    values = {"a": [1.0, 4.0, 10.0], "b": [20.0, 30.0, 70.0]}
    metrics = pd.DataFrame(
        labels | {"holdout": holdout, "metric": metric, "seed": seed, "value": value}
        for metric in ("auroc", "known_rejected")
        for holdout in values
        for seed, value in enumerate(values[holdout])
    )
    table = summary.aggregate_seeds(metrics)
    low, high = stats.ttest_1samp(values["a"], 0).confidence_interval(0.95)
    assert table.ci95[0] == pytest.approx((high - low) / 2, abs=0.006)
    worst = summary.find_worst_holdouts(table)[["metric", "worst", "worst_holdout"]].to_numpy().tolist()
    assert worst == [["auroc", 5, "a"], ["known_rejected", 40, "b"]]


def test_steps_like_control_matches_the_step_count(simulated, tmp_path):
    sets = {"plain": "train", "levels": "levels", "long": {"chips": "train", "steps_like": "levels"}}
    config = create_small_config(simulated, tmp_path, train_sets=sets)
    config["chipsets"]["levels"] = {"from": "train", "steps": ["contrast"]}
    training_runs = pd.read_csv(build_results(config) / "tables" / "study-trainings.csv")
    assert list(training_runs.training_chips) == [36, 108, 36] and list(training_runs.steps) == [6, 14, 14]


def test_ensemble_averages_class_probabilities():
    def make_member(objective, p_a):
        scores = pd.DataFrame({"set": "test/t", "label": "a", "p_a": p_a, "p_b": 1 - np.array(p_a)})
        return ScoredRun("smpl", objective, "s", 0, [], [], scores)

    [ensemble] = build_ensembles(
        [make_member("ce", [0.99, 0.1]), make_member("lsm", [0.4, 0.6]), make_member("at", [0.4, 0.6])]
    )
    assert list(ensemble.scores.predicted) == ["a", "b"]


USER_CODE = """
from torch import nn
from saraug.learning.detectors.base import Detector
from user_helpers import WIDTH

def build_network(classes, crop_px, dropout):
    return nn.Sequential(nn.Flatten(), nn.Linear(crop_px**2, WIDTH), nn.ReLU(), nn.Linear(WIDTH, classes))

class MaxLogit(Detector):
    def score(self, outputs):
        return outputs.logits.amax(1)
"""


def test_user_code_is_loaded_hashed_and_requires_trust(simulated, tmp_path):
    (tmp_path / "user_code.py").write_text(USER_CODE)
    (tmp_path / "user_helpers.py").write_text("WIDTH = 8\n")
    (tmp_path / "user_step.py").write_text(
        "def scale_image(chips, factor):\n    return chips.assign(image=chips.image * factor)\n"
    )
    config = create_small_config(
        simulated, "results", models=["user_code:build_network"], deploy={"detector": "max_logit"}
    )
    config["recipes"]["brief"]["validation_fraction"] = 0.25
    config["detectors"] = {"max_logit": {"method": "user_code:MaxLogit"}}
    config["chipsets"]["train"]["steps"].append(
        {"custom": {"function": "user_step:scale_image", "options": {"factor": 2}}}
    )
    run_workflow(tmp_path, config)
    model_file = next((tmp_path / "results" / "models").iterdir())
    predict_arguments = ["predict", model_file, simulated / "mstar_raw" / "15_DEG"]
    assert "--trust" in run_saraug(tmp_path, *predict_arguments, expect_success=False)
    trust_arguments = ["--trust", "user_code:build_network", "--trust", "user_code:MaxLogit"]
    assert len(run_saraug(tmp_path, *predict_arguments, *trust_arguments).splitlines()) == 37
    (tmp_path / "user_helpers.py").write_text("WIDTH = 9\n")
    reruns = parse_job_counts(run_workflow(tmp_path, config, "-n"))
    assert "train" in reruns and "prepare_chips" not in reruns
    (tmp_path / "user_step.py").write_text("def scale_image(chips, factor):\n    return chips\n")
    assert parse_job_counts(run_workflow(tmp_path, config, "-n"))["prepare_chips"] == 1
