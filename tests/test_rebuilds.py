"""Which jobs rerun after a change. Snakemake runs on an editable copy of the project."""

import os
import shutil
import signal
import subprocess
import time
from types import SimpleNamespace

import pytest
from helpers import ROOT, SARAUG_COMMAND, create_small_config, parse_job_counts, run_saraug, run_workflow
from saraug.settings.config import merge_values

AFTER_SCORING = {"summarize": 1, "publish": 1, "build_report": 1, "publish_report": 1, "all": 1}
FROM_SCORING = AFTER_SCORING | {"score": 1}
FROM_TRAINING = FROM_SCORING | {"train": 1}
FROM_AUDIT = FROM_TRAINING | {"audit": 1}
REPORT_JOBS = {"build_report": 1, "publish_report": 1, "all": 1}
ALL_JOBS = FROM_AUDIT | {
    "ingest": 1,
    "prepare_chips": 2,
    "fit_phase_history": 1,
    "synthesize_poses": 1,
    "contrast_variant": 2,
}


def build_pose_config(**settings):
    return {"chipsets": {"posed": {"from": "train", "steps": [{"poses": {"azimuth_offsets": [0, 1]} | settings}]}}}


def build_contrast_config(*gammas):
    return {"chipsets": {"levels": {"from": "posed", "steps": [{"contrast": {"gammas": list(gammas)}}]}}}


def build_config():
    config = create_small_config(
        "data", "results", train_sets={"plain": "levels"}, holdouts=["bravo"], detectors=["odin"]
    )
    config["recipes"]["brief"] |= {"epochs": 25, "noise": 0.1, "dropout": 0.1}
    return merge_values(merge_values(config, build_pose_config()), build_contrast_config(1, 0.7))


@pytest.fixture(scope="module")
def project(tmp_path_factory, simulated):
    directory = tmp_path_factory.mktemp("project")
    for name in ("workflow", "rules", "config", "profiles", "envs"):
        shutil.copytree(ROOT / name, directory / "project" / name)
    shutil.copy(ROOT / "Snakefile", directory / "project")
    shutil.copytree(simulated / "mstar_raw", directory / "data" / "mstar_raw")
    env = {"PYTHONPATH": str(directory / "project" / "workflow")}
    assert parse_job_counts(run_workflow(directory, build_config(), env=env)) == ALL_JOBS
    return SimpleNamespace(
        directory=directory,
        env=env,
        metrics=(directory / "results" / "metrics" / "study.csv").read_text(),
        count_reruns=lambda edit={}, *arguments: parse_job_counts(
            run_workflow(directory, merge_values(build_config(), edit), "-n", *arguments, env=env)
        ),
    )


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ({}, {}),
        (build_contrast_config(1, 0.7, 0.5), FROM_AUDIT | {"contrast_variant": 1}),
        (build_pose_config(azimuth_offsets=[0, 2]), FROM_AUDIT | {"synthesize_poses": 1, "contrast_variant": 2}),
        (
            build_pose_config(fit={"bases": 6}),
            FROM_AUDIT | {"fit_phase_history": 1, "synthesize_poses": 1, "contrast_variant": 2},
        ),
        ({"detectors": {"odin": {"options": {"temperature": 10}}}}, FROM_SCORING),
        ({"seeds": 3}, AFTER_SCORING | {"train": 2, "score": 2}),
        ({"recipes": {"brief": {"learning_rate": 0.01}}}, FROM_TRAINING),
        ({"recipes": {"brief": {"epsilon": 4}}}, REPORT_JOBS),
        ({"experiments": {"study": {"title": "Mine"}}}, AFTER_SCORING),
    ],
)
def test_config_edit_reruns_only_affected_jobs(project, edit, expected):
    assert project.count_reruns(edit) == expected


def test_renaming_a_chip_set_reruns_only_the_report(project):
    config = build_config()
    config["chipsets"]["renamed"] = config["chipsets"].pop("posed")
    config["chipsets"]["levels"]["from"] = "renamed"
    assert parse_job_counts(run_workflow(project.directory, config, "-n", env=project.env)) == REPORT_JOBS


@pytest.mark.parametrize(
    ("module", "appended_code", "expected"),
    [
        ("learning/training/loop.py", "# a comment", {}),
        ("learning/networks/smpl.py", "X = 1", {}),
        ("learning/networks/compact.py", "X = 1", FROM_TRAINING),
        ("learning/detectors/odin.py", "X = 1", FROM_SCORING),
        ("augment/contrast.py", "X = 1", FROM_AUDIT | {"contrast_variant": 2}),
        ("settings/learning.py", "X = 1", FROM_AUDIT),
        ("report/plots.py", "X = 1", AFTER_SCORING),
        ("formats/pixels/phoenix.py", "X = 1", ALL_JOBS),
    ],
)
def test_code_edit_reruns_only_affected_jobs(project, module, appended_code, expected):
    path = project.directory / "project" / "workflow" / "saraug" / module
    original = path.read_text()
    path.write_text(original.replace('"""', '"""Reworded. ', 1) + appended_code + "\n")
    try:
        assert project.count_reruns() == expected
    finally:
        path.write_text(original)


@pytest.mark.parametrize("change", ["added", "changed", "removed"])
def test_nested_raw_file_change_reruns_dependents(project, change):
    path = next((project.directory / "data").rglob("HB00002.001"))
    original, file_status, added_path = path.read_bytes(), path.stat(), path.with_name("HB00099.001")
    if change == "removed":
        path.unlink()
    else:
        (added_path if change == "added" else path).write_bytes(original[:-1] + b"x")
        os.utime(path, ns=(file_status.st_atime_ns, file_status.st_mtime_ns))
    try:
        assert project.count_reruns() == ALL_JOBS
    finally:
        added_path.unlink(missing_ok=True)
        path.write_bytes(original)


def test_timestamps_core_count_and_deleted_metadata_rerun_nothing(project):
    shutil.rmtree(project.directory / ".snakemake")
    for name in ("project", "data", "results/store/ingested"):
        for path in (project.directory / name).rglob("*"):
            os.utime(path)
    assert project.count_reruns({}, "--cores", "1") == {}


def test_reverted_config_reuses_artifacts_and_prune_deletes_unused(project):
    directory, metrics = project.directory, project.directory / "results" / "metrics" / "study.csv"
    run_workflow(
        directory, merge_values(build_config(), {"experiments": {"study": {"detectors": ["energy"]}}}), env=project.env
    )
    assert "energy" in metrics.read_text()
    shutil.rmtree(directory / ".snakemake")
    assert parse_job_counts(run_workflow(directory, build_config(), env=project.env)) == {
        "publish": 1,
        "publish_report": 1,
        "all": 1,
    }
    assert metrics.read_text() == project.metrics
    prune = ["prune", "--configfile", "study.yaml"]
    assert "3 artifacts" in run_saraug(directory, *prune, env=project.env)
    assert "3 artifacts" in run_saraug(directory, *prune, "--config", "seeds=1", "--delete", env=project.env)
    assert "0 artifacts" in run_saraug(directory, *prune, "--config", "data_dir=unplugged", env=project.env)
    assert len(list((directory / "results" / "store" / "scores").iterdir())) == 1 and project.count_reruns() == {}


def test_run_resumed_after_kill_on_one_core_gives_same_metrics(project, tmp_path):
    config = build_config() | {"data_dir": str(project.directory / "data"), "save_every_s": 0}
    run_workflow(tmp_path, config, "-n")
    arguments = [*SARAUG_COMMAND, "run", "--cores", "1", "--configfile", "study.yaml"]
    process = subprocess.Popen(arguments, cwd=tmp_path, start_new_session=True, stderr=subprocess.DEVNULL)
    while not list(tmp_path.glob("results/store/models/*.resume")):
        assert process.poll() is None
        time.sleep(0.02)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    assert "resuming after epoch" in run_workflow(tmp_path, config, "--cores", "1")
    assert (tmp_path / "results" / "metrics" / "study.csv").read_text() == project.metrics
    assert len(list((tmp_path / "results" / "store" / "models").iterdir())) == 1


def test_corrupt_chip_fails_run_without_output(simulated, tmp_path):
    data_directory = shutil.copytree(simulated / "mstar_raw", tmp_path / "data" / "mstar_raw")
    path = next(data_directory.rglob("HB00020.002"))
    path.write_bytes(path.read_bytes()[:-100])
    assert "HB00020.002 is truncated" in run_workflow(tmp_path, build_config(), expect_success=False)
    assert not list(tmp_path.glob("results/store/ingested/*"))
