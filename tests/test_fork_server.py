"""Jobs that are forked by the fork server, with real processes and signals."""

import json
import os
import pkgutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import yaml
from helpers import ROOT, SARAUG_COMMAND, create_small_config
from saraug.planning import fork_client
from saraug.planning.plan import Plan

pytestmark = pytest.mark.skipif(not fork_client.CAN_FORK, reason="this platform has no fork server")

STEP_SOURCE = """
import json, os, sys, tempfile, time
from pathlib import Path
import numpy as np
from threadpoolctl import threadpool_info

def record_process(chips, name, sleep_s=0):
    threads = {pool["num_threads"] for pool in threadpool_info()} | {int(os.environ["OMP_NUM_THREADS"])}
    state = {"pid": os.getpid(), "parent": os.getppid(), "threads": list(threads), "random": np.random.rand()}
    state |= {"tmpdir": tempfile.gettempdir(), "torch": "torch" in sys.modules}
    Path("partial" + name).write_text(json.dumps(state))
    Path("partial" + name).rename(name)
    time.sleep(sleep_s)
    return chips
"""


def start_run(launcher, directory, simulated, monkeypatch, *arguments, sleep_s=0):
    """Start a run that builds two chip sets, whose step writes its process's state to a JSON file."""
    config = create_small_config(simulated, "results")
    for name in ("first", "second"):
        step = {"custom": {"function": "user_steps:record_process", "options": {"name": name, "sleep_s": sleep_s}}}
        config["chipsets"][name] = {"from": "raw", "steps": [step]}
    (directory / "user_steps.py").write_text(STEP_SOURCE)
    (directory / "study.yaml").write_text(yaml.safe_dump(config))
    monkeypatch.chdir(directory)
    targets = [Plan(config).plan_chips(name)[0].path for name in ("first", "second")]
    command_line = [*launcher, *targets, "--cores", "2", *arguments, "--configfile", "study.yaml"]
    return subprocess.Popen(
        command_line,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def wait_for_job_state(process, name):
    """Wait until the job of the chip set `name` has written its state, and return it."""
    while not Path(name).exists():
        assert process.poll() is None or Path(name).exists(), process.stdout.read()
        time.sleep(0.02)
    return json.loads(Path(name).read_text())


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def test_each_job_has_separate_process_thread_count_and_temporary_directory(tmp_path, simulated, monkeypatch):
    (tmp_path / "temporary").mkdir()
    snakemake = [sys.executable, "-m", "snakemake", "--snakefile", ROOT / "Snakefile"]
    options = ["--set-threads", "prepare_chips=2", "--default-resources", f"tmpdir='{tmp_path / 'temporary'}'"]
    process = start_run(snakemake, tmp_path, simulated, monkeypatch, *options)
    first, second = (wait_for_job_state(process, name) for name in ("first", "second"))
    output, _ = process.communicate(timeout=120)
    assert process.returncode == 0, output
    assert first["parent"] == second["parent"] != process.pid and not is_running(first["parent"])
    assert first["pid"] != second["pid"] and first["random"] != second["random"] and not first["torch"]
    assert first["threads"] == [2] and first["tmpdir"] == str(tmp_path / "temporary")


@pytest.mark.parametrize("termination", ["ctrl_c", "run_killed", "jobs_killed"])
def test_no_job_outlives_a_terminated_run(termination, tmp_path, simulated, monkeypatch):
    process = start_run([*SARAUG_COMMAND, "run"], tmp_path, simulated, monkeypatch, sleep_s=300)
    jobs = [wait_for_job_state(process, name) for name in ("first", "second")]
    if termination == "ctrl_c":
        os.killpg(process.pid, signal.SIGINT)
    for pid in {"run_killed": [process.pid], "jobs_killed": [job["pid"] for job in jobs]}.get(termination, []):
        os.kill(pid, signal.SIGKILL)
    output, _ = process.communicate(timeout=60)
    assert not any(is_running(job["pid"]) for job in jobs) and not list(tmp_path.glob("results/store/chips/[!.]*"))
    assert process.returncode == {"ctrl_c": 130, "run_killed": -9, "jobs_killed": 1}[termination], output
    assert output.count("saraug: stopped.") == (termination == "ctrl_c") and "Traceback" not in output
    assert output.count("If memory ran out") == 2 * (termination == "jobs_killed")


def test_imports_start_no_thread_and_do_not_initialize_cuda():
    code = """
import pkgutil, importlib, threading, torch, saraug
torch.cuda._lazy_init = torch.cuda.is_available = torch.cuda.device_count = None
for module in pkgutil.walk_packages(saraug.__path__, "saraug."):
    if module.name.split(".")[1] in ("jobs", "augment", "learning", "formats", "chips", "evaluation", "report"):
        importlib.import_module(module.name)
print(threading.active_count())
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "1"


def test_fork_server_is_bypassed_after_source_edit(tmp_path, monkeypatch):
    source, script = tmp_path / "package" / "module.py", tmp_path / "script"
    source.parent.mkdir()
    source.write_text("")
    script.write_text("raise SystemExit(3)")
    monkeypatch.setattr(fork_client, "PACKAGE_DIRECTORY", source.parent)
    monkeypatch.setattr(fork_client, "PRELOADED_MODULES", [])
    client = fork_client.ForkClient()
    job_script = fork_client.Script(str(script), SimpleNamespace(threads=1), {}, str(tmp_path))
    assert client.run_script(job_script, "") == 3
    source.write_text("edited = True")
    assert client.run_script(job_script, "") is None
    client.close()


def test_preloaded_modules_exist():
    """The server ignores import errors, so a stale name would only slow down every job."""
    for import_path in fork_client.PRELOADED_MODULES:
        pkgutil.resolve_name(import_path)
