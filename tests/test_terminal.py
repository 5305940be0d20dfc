"""The terminal output of `saraug run`, and the events behind it."""

import logging
import os
import pty
import re
import shutil
import subprocess
from importlib.metadata import version

import pytest
import yaml
from helpers import SARAUG_COMMAND, create_small_config, parse_job_counts, run_saraug
from saraug.commands.progress import Progress
from saraug.errors import InputError, log_warning
from saraug.events import FailureEvent, ProgressEvent, WarningEvent, emit_progress
from saraug.planning.plan import Plan
from saraug.settings.config import merge_values
from saraug.store.job_log import EventFile, capture_job_log

RUN_ARGUMENTS = ["run", "--cores", "2", "--configfile", "study.yaml"]
WARNING_STEP = """
import logging

def log_and_return(chips):
    logging.getLogger("saraug.user_steps").warning("first line\\nsecond line")
    return chips
"""


@pytest.fixture
def directory(simulated, tmp_path):
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(create_small_config(simulated, "results")))
    return tmp_path


def test_run_prints_results_and_redirects_snakemake_output_to_log(directory):
    planned_counts = parse_job_counts(run_saraug(directory, *RUN_ARGUMENTS, "-n"))
    assert planned_counts["train"] == 1 and not (directory / "results").exists()
    lines = run_saraug(directory, *RUN_ARGUMENTS).strip().splitlines()
    assert len(lines) <= 30 and lines[-1] == "Report: results/report.html"
    accuracy = float((directory / "results" / "metrics" / "study.csv").read_text().split()[1].split(",")[-1])
    assert f"{accuracy:.1f}%" in lines[-3]
    assert not any("rule" in line or "\033" in line for line in lines)
    assert parse_job_counts((directory / "results" / "logs" / "snakemake.log").read_text()) == planned_counts

    directory_arguments = ["run", "--directory", directory, "--configfile", directory / "study.yaml"]
    assert run_saraug(directory.parent, *directory_arguments).strip().splitlines()[2:] == [
        *lines[lines.index("") + 1 : -1],
        f"Report: {directory / 'results' / 'report.html'}",
    ]

    # On a terminal, the progress line is redrawn in place and erased before the results.
    master_descriptor, slave_descriptor = pty.openpty()
    command_line = [*SARAUG_COMMAND, *RUN_ARGUMENTS, "--config", "seeds=2"]
    with subprocess.Popen(
        command_line,
        cwd=directory,
        stdout=slave_descriptor,
        stderr=slave_descriptor,
        env=os.environ | {"TERM": "xterm"},
    ) as process:
        os.close(slave_descriptor)
        output = b""
        while not output.endswith(b"report.html\r\n"):
            output += os.read(master_descriptor, 4096)
    os.close(master_descriptor)
    progress, _, summary = output.decode().rpartition("\r\033[K")
    assert process.returncode == 0 and "\n" not in progress and re.search(r"\] \d/\d jobs in \d+ s, .*left", progress)
    assert re.match(r"\d jobs in", summary)


def test_job_failure_message_is_printed_once(directory, simulated):
    data_directory = shutil.copytree(simulated / "mstar_raw", directory / "data" / "mstar_raw")
    chip_path = next(data_directory.rglob("HB00020.002"))
    chip_path.write_bytes(chip_path.read_bytes()[:-100])
    message, summary = run_saraug(
        directory, *RUN_ARGUMENTS, "--retries", "1", "--config", "data_dir=data", expect_success=False
    ).splitlines()
    assert message.startswith("saraug: ") and "HB00020.002 is truncated" in message and "snakemake.log" in summary


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["stdy"], "no experiment 'stdy'. Did you mean 'study'?"),
        (["--config", "sedes=2"], "Did you mean 'seeds'?"),
        (["--config", "seeds=2", "study"], "Name the experiments before it."),
        (["--bogus"], "unrecognized arguments: --bogus"),
    ],
)
def test_invalid_arguments_print_one_line_error(directory, arguments, message):
    [line] = run_saraug(directory, "run", *arguments, *RUN_ARGUMENTS[1:], expect_success=False).strip().splitlines()
    assert message in line


def test_dag_version_and_help_are_printed(directory):
    assert "digraph snakemake_dag" in run_saraug(directory, *RUN_ARGUMENTS, "--dag")
    assert run_saraug(directory, "--version").split() == ["saraug", version("saraug")]
    lines = run_saraug(directory, "run", "--help").splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 80 and any("--verbose" in line for line in lines)


def test_job_log_converts_records_to_events_by_level_and_not_by_text(tmp_path):
    log_path, logger = tmp_path / "job.log", logging.getLogger("saraug.library")
    event_file = EventFile(log_path)
    event_file.append_event(FailureEvent("from an earlier attempt"))
    with pytest.raises(SystemExit), capture_job_log(log_path):
        logger.info("saraug: model: epoch 9/10\nThe job failed.")
        emit_progress(1, 10, "any text")
        assert event_file.read_new_events() == [ProgressEvent(1, 10)]
        log_warning("3 chips are skipped.")
        logger.warning("%d masks are empty.", 2)
        raise InputError("a.b: too small.\na.c: too large.")
    assert event_file.read_new_events() == [
        WarningEvent("3 chips are skipped."),
        WarningEvent("2 masks are empty."),
        FailureEvent("a.b: too small.\na.c: too large."),
    ]
    assert "any text\nsaraug: 3 chips are skipped.\n" in log_path.read_text()
    assert log_path.read_text().endswith("saraug: a.b: too small.\n  a.c: too large.\n")


def test_partially_written_event_is_read_once_complete(tmp_path):
    event_file, path = EventFile(tmp_path / "job.log"), tmp_path / "job.log.events"
    assert event_file.read_new_events() == []
    event_file.append_event(ProgressEvent(1, 2))
    line = path.read_bytes()
    path.write_bytes(line[:10])
    assert event_file.read_new_events() == []
    path.write_bytes(line)
    assert event_file.read_new_events() == [ProgressEvent(1, 2)] and event_file.read_new_events() == []


def test_warning_from_two_jobs_is_printed_once(simulated, tmp_path, monkeypatch):
    config = create_small_config(simulated, "results")
    for name in ("train", "test"):
        config["chipsets"][name]["steps"].append({"custom": {"function": "user_steps:log_and_return"}})
    (tmp_path / "user_steps.py").write_text(WARNING_STEP)
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(config))
    monkeypatch.chdir(tmp_path)
    targets = [Plan(config).plan_chips(name)[0].path for name in ("train", "test")]
    assert run_saraug(tmp_path, "run", *targets, *RUN_ARGUMENTS[1:]).count("saraug: first line\n  second line\n") == 1


def test_remaining_time_is_extrapolated_from_progress_events(simulated, tmp_path):
    config = merge_values(create_small_config(simulated, tmp_path), {"seeds": 4, "recipes": {"brief": {"epochs": 10}}})
    models = [run.training for run in Plan(config).plan_experiment("study").spec.runs]
    progress = Progress(models, 4, now=0)
    for job_id in (0, 1):
        progress.start_job(job_id, "train", models[job_id].id, now=0)
    assert progress.estimate_remaining_seconds(5) is None
    # At 10 s per epoch, two rounds of two training runs end after 200 s.
    for job_id in (0, 1):
        progress.update_job(job_id, ProgressEvent(2, 10), now=20)
    assert progress.estimate_remaining_seconds(25) == pytest.approx(175)
    assert progress.format_line(25) == "0/4 jobs in 25 s, about 3 min left: train (2), epoch 2/10"
    for job_id in (0, 1):
        progress.finish_job(job_id, now=100)
    progress.start_job(2, "train", models[2].id, now=100)
    assert progress.estimate_remaining_seconds(100) == pytest.approx(100)
