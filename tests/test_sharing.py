"""A results directory under corruption, forced and concurrent runs, removed experiments and other studies."""

import os
import shutil
import signal
import time

import pytest
import saraug
from forked_runs import ForkedCommand, run_forked
from helpers import build_in_process, build_results, create_small_config, parse_job_counts
from saraug.planning.plan import Plan
from saraug.settings.config import merge_values

MODEL_PATH = "results/models/study-plain-compact-lsm-seed0.safetensors"


@pytest.fixture(scope="module")
def config(simulated):
    return merge_values(
        create_small_config(simulated, "results"), {"recipes": {"brief": {"validation_fraction": 0.25}}}
    )


@pytest.fixture(scope="module")
def completed_directory(config, tmp_path_factory):
    directory = tmp_path_factory.mktemp("completed")
    run_forked(directory, config)
    return directory


@pytest.fixture
def directory(completed_directory, tmp_path):
    return shutil.copytree(completed_directory, tmp_path / "copy")


def read_metrics(directory, name="study"):
    return (directory / "results" / "metrics" / f"{name}.csv").read_text()


def list_artifact_ids(directory):
    return {path.name for path in directory.glob("results/store/*/*-*") if path.is_dir()}


def test_interrupted_second_run_does_not_affect_first(config, completed_directory, tmp_path):
    run_forked(tmp_path, config | {"results_dir": str(tmp_path / "results")}, "-n")
    arguments = ["run", "--cores", "1", "--configfile", tmp_path / "study.yaml"]
    first = ForkedCommand(tmp_path / "first", *arguments)
    while not list(tmp_path.glob("results/store/ingested/.*.partial")):
        assert first.process.is_alive(), first.log_path.read_text()
        time.sleep(0.002)
    os.kill(first.process.pid, signal.SIGSTOP)
    try:
        second = ForkedCommand(tmp_path / "second", *arguments)
        while "waiting for another run" not in second.log_path.read_text():
            assert second.process.is_alive(), second.log_path.read_text()
            time.sleep(0.02)
        os.kill(second.process.pid, signal.SIGINT)
        second.wait_for_exit(expect_success=None)
    finally:
        os.kill(first.process.pid, signal.SIGCONT)
    first.wait_for_exit()
    assert read_metrics(tmp_path) == read_metrics(completed_directory)


@pytest.mark.parametrize(
    ("pattern", "expected_jobs"),
    # A selection refers to its parent's pixels.
    [("ingested/*/chips.zarr/image/c/0/0/0", {"ingest": 1, "prepare_chips": 2}), ("scores/*/scores.csv", {"score": 1})],
)
def test_only_corrupt_artifact_is_rebuilt(config, directory, pattern, expected_jobs):
    [path] = (directory / "results" / "store").glob(pattern)
    content = path.read_bytes()
    path.write_bytes(content[:200])
    assert (
        parse_job_counts(run_forked(directory, config, "-n")) == expected_jobs | {"all": 1}
        and path.stat().st_size == 200
    )
    run_forked(directory, config)
    assert path.read_bytes() == content


def test_corrupt_input_is_rebuilt_and_missing_inputs_rerun_no_training(config, directory, completed_directory):
    [scores] = directory.glob("results/store/scores/*/scores.csv")
    scores.write_text("".join(scores.read_text().splitlines(keepends=True)[:3]))
    shutil.rmtree(directory / "results" / "store" / "chips")
    counts = parse_job_counts(
        run_forked(directory, merge_values(config, {"experiments": {"study": {"title": "Mine"}}}))
    )
    assert (
        "train" not in counts and counts["score"] == 1 and read_metrics(directory) == read_metrics(completed_directory)
    )


def list_rebuilt_kinds(directory, config, *arguments):
    """Run `config`, and return the store kinds in which an artifact was written."""

    def read_mtimes():
        return {path: path.stat().st_mtime_ns for path in directory.glob("results/store/*/*/settings.json")}

    initial_mtimes = read_mtimes()
    run_forked(directory, config, *arguments)
    return {path.parents[1].name for path, mtime in read_mtimes().items() if mtime != initial_mtimes.get(path)}


def test_forcerun_rebuilds_downstream_artifacts_and_nothing_else(config, directory):
    published_jobs = {"summarize": 1, "publish": 1, "build_report": 1, "publish_report": 1, "all": 1}
    assert parse_job_counts(run_forked(directory, config, "-n", "--forcerun", "train")) == published_jobs | {
        "train": 1,
        "score": 1,
    }
    assert "Nothing to be done" in run_forked(directory, config, "-n")
    initial_mtime = (directory / MODEL_PATH).stat().st_mtime_ns
    assert list_rebuilt_kinds(directory, config, "--forcerun", "train") == {"models", "scores", "results", "reports"}
    assert (directory / MODEL_PATH).stat().st_mtime_ns > initial_mtime
    assert "Nothing to be done" in run_forked(directory, config)


def test_forcerun_invalidates_downstream_artifacts_outside_the_run(config, directory):
    [model_path] = directory.glob("results/store/models/*")
    assert list_rebuilt_kinds(directory, config, model_path.relative_to(directory), "--force") == {"models"}
    assert list_rebuilt_kinds(directory, config) == {"scores", "results", "reports"}


def test_forcerun_of_one_experiment_retrains_no_other(config, directory):
    config = merge_values(config, {"experiments": {"second": config["experiments"]["study"] | {"models": ["smpl"]}}})
    run_forked(directory, config)
    assert parse_job_counts(run_forked(directory, config, "study", "--forcerun", "train"))["train"] == 1
    assert 'id="second"' in (directory / "results" / "report.html").read_text()


def test_touch_is_rejected_and_writes_nothing(config, tmp_path):
    output = run_forked(tmp_path, config, "--touch", expect_success=False)
    assert "`--touch` is not supported" in output and "Traceback" not in output and "Job stats" not in output
    assert not (tmp_path / "results").exists()


def test_export_rebuilds_corrupt_chip_set(directory):
    [chunk] = directory.glob("results/store/ingested/*/chips.zarr/image/c/0/0/0")
    chunk.unlink()
    ForkedCommand(directory, "export", "train", "out", "--format", "npz", "--configfile", "study.yaml").wait_for_exit()
    assert abs(saraug.read_chips(directory / "out").image).max(["range", "cross_range"]).min() > 0


def test_published_model_path_resolves_to_model_of_current_run(config, tmp_path):
    reuse = {"checkpoint": MODEL_PATH, "test_sets": {"test": "test"}}
    tuned = config["experiments"]["study"] | {"overrides": {"all": {"start_from": f"./{MODEL_PATH}"}}}
    config = config | {"experiments": {"reuse": reuse, "tuned": tuned, **config["experiments"]}}
    for epochs in (1, 12):
        config = merge_values(config, {"recipes": {"brief": {"epochs": epochs}}})
        assert parse_job_counts(run_forked(tmp_path, config))["train"] == 2
        expected, actual = (
            [row.split(",")[-2:] for row in read_metrics(tmp_path, name).split()] for name in ("study", "reuse")
        )
        assert actual == expected
    config["experiments"]["study"] = tuned
    with pytest.raises(saraug.InputError, match="needs its own model"):
        Plan(config | {"results_dir": "results"}).plan_experiment("study")


def test_checkpoint_replaced_after_planning_raises(config, directory):
    model = shutil.copy(directory / MODEL_PATH, directory / "mine.safetensors")
    reuse = {"reuse": {"checkpoint": str(model), "test_sets": {"test": "test"}}}
    planned = Plan(config | {"results_dir": str(directory / "results"), "experiments": reuse}).plan_experiment("reuse")
    shutil.copy(next(directory.glob("results/store/models/*/model.safetensors")), model)
    with pytest.raises(saraug.InputError, match="mine.safetensors changed during this run"):
        build_in_process(planned)


@pytest.mark.parametrize("manifests_deleted", [False, True])
def test_outdated_results_are_archived(config, directory, manifests_deleted):
    results, study = directory / "results", config["experiments"]["study"]
    (results / "figures" / "mine.png").write_text("the user's")
    if manifests_deleted:
        shutil.rmtree(results / "store" / "published")
    run_forked(directory, config | {"experiments": {"second": study, "third": study}})
    assert not list(results.glob("[mtf]*/study*.[cptm]*")) and (results / "outdated/metrics/study.csv").exists()
    assert (directory / MODEL_PATH).exists() and (results / "figures" / "mine.png").exists()
    edited = config | {"experiments": {"second": study, "third": study | {"test_sets": {"renamed": "test"}}}}
    run_forked(directory, edited, "second")
    assert [path.name for path in (results / "metrics").iterdir()] == ["second.csv"]
    assert 'id="third"' not in (results / "report.html").read_text()


def test_prune_keeps_results_and_artifacts_of_other_study(config, directory):
    initial_ids = list_artifact_ids(directory)
    other_config = merge_values(config, {"recipes": {"brief": {"epochs": 1}}})
    other_config["experiments"] = {"other": other_config["experiments"]["study"]}
    run_forked(directory, other_config, config_file="other.yaml")
    output = ForkedCommand(directory, "prune", "--delete", "--configfile", "other.yaml").wait_for_exit()
    assert (
        "another study (preset none, ../study.yaml)" in output
        and initial_ids < list_artifact_ids(directory)
        and read_metrics(directory)
    )


def test_results_directory_inside_data_directory_is_not_read_as_class(simulated, tmp_path):
    for label in ("ALPHA", "BRAVO"):
        shutil.copytree(simulated / "mstar_jpeg" / "17_DEG" / label / "SN_SIM", tmp_path / label)
    config = create_small_config(".", "results/mine") | {"datasets": {"raw": {"path": "."}}}
    config["chipsets"] = {part: {"from": "raw", "steps": [{"split": {"part": part}}]} for part in ("train", "test")}
    run_forked(tmp_path, config)
    assert "Nothing to be done" in run_forked(tmp_path, config)
    for results in (tmp_path, tmp_path / "ALPHA"):
        with pytest.raises(saraug.InputError, match="holds files of datasets.raw. Give the results a new directory"):
            build_results(config | {"data_dir": str(tmp_path), "results_dir": str(results)})
