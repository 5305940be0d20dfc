"""Downloads from local repositories that the tests create."""

import logging
import shutil
import subprocess

import pytest
import saraug
from forked_runs import run_forked
from helpers import build_in_process, create_small_config, parse_job_counts
from saraug.events import ProgressEvent
from saraug.planning.plan import Plan
from saraug.store import download


def run_git(directory, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    return subprocess.check_output(["git", "-C", directory, *identity, *arguments], text=True).strip()


def commit_all(directory):
    run_git(directory, "add", "-A")
    run_git(directory, "commit", "-qm", "Simulated")
    return run_git(directory, "rev-parse", "HEAD")


@pytest.fixture
def upstream(simulated, tmp_path):
    directory = tmp_path / "upstream"
    for name in ("mstar_jpeg", "sarbake", "ships"):
        shutil.copytree(simulated / name, directory / "data" / name)
    (directory / "data" / "mstar_jpeg" / "link.jpeg").symlink_to("../../README")
    run_git(directory, "init", "-q", "--object-format=sha1")
    for key in ("allowFilter", "allowAnySHA1InWant"):
        run_git(directory, "config", f"uploadpack.{key}", "true")
    return {"url": directory.as_uri(), "commit": commit_all(directory), "size_mb": 3, "terms": "For tests only."}


@pytest.fixture
def config(upstream, tmp_path):
    config = create_small_config(tmp_path / "data", tmp_path / "results") | {"cache_dir": str(tmp_path / "cache")}
    config["datasets"] = {
        "raw": {
            "path": "jpeg",
            "masks": "masks",
            "get_from": "Ask the archive.",
            "download": upstream | {"folder": "data/mstar_jpeg"},
            "masks_download": upstream | {"folder": "data/sarbake"},
        },
        "ships": {"path": "ships", "download": upstream | {"folder": "data/ships"}},
    }
    return config


def ingest_chips(config):
    return saraug.open_chips(build_in_process(Plan(config).plan_chips("raw")[0])).load()


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_run_announces_downloads_and_shares_cache_between_results_directories(config, tmp_path):
    dry_run_output = run_forked(tmp_path, config, "-n")
    assert (
        "jpeg (3 MB)" in dry_run_output
        and "masks (3 MB)" in dry_run_output
        and "For tests only." in dry_run_output
        and "ships" not in dry_run_output
    )
    assert not (tmp_path / "cache").exists() and not (tmp_path / "results").exists()
    output = run_forked(tmp_path, config)
    assert output.index("masks (3 MB)") < output.index("saraug: downloading") and "72/72" in output
    shutil.rmtree(tmp_path / "upstream")
    second_output = run_forked(tmp_path, config | {"results_dir": "second"})
    assert "download" not in parse_job_counts(second_output) and "saraug: downloading" not in second_output
    assert read_files(tmp_path / "second" / "metrics") == read_files(tmp_path / "results" / "metrics")
    shutil.rmtree(tmp_path / "cache")
    assert "Nothing to be done" in (rerun_output := run_forked(tmp_path, config)) and "to download" not in rerun_output


def test_download_resumes_after_interruption_and_repairs_corrupt_cache(config, simulated, tmp_path, monkeypatch):
    remote, read_blobs, batch_sizes = (
        Plan(config).plan_chips("raw")[0].spec.remotes[0],
        download._Repository.read_blobs,
        [],
    )

    def read_or_interrupt(repository, blobs):
        batch_sizes.append(len(blobs))
        if len(batch_sizes) == 3:
            raise KeyboardInterrupt
        return read_blobs(repository, blobs)

    monkeypatch.setattr(download, "FILES_PER_BATCH", 20)
    monkeypatch.setattr(download._Repository, "read_blobs", read_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        download.fetch_remote(remote)
    min(remote.path.rglob("*.jpeg")).write_bytes(b"half")
    assert not download.is_cached(remote)
    download.fetch_remote(remote)
    assert batch_sizes[3:] == [20, 72 - 40 + 1 - 20] and read_files(remote.path) == read_files(simulated / "mstar_jpeg")
    max(remote.path.rglob("*.jpeg")).unlink()
    assert ingest_chips(config).sizes["chip"] == 72 and read_files(remote.path) == read_files(simulated / "mstar_jpeg")


def test_only_data_missing_from_data_dir_is_downloaded(config, simulated, tmp_path):
    downloaded = ingest_chips(config)
    shutil.rmtree(tmp_path / "cache")
    shutil.copytree(simulated / "mstar_jpeg", tmp_path / "data" / "jpeg")
    assert ingest_chips(config).equals(downloaded) and not list((tmp_path / "cache").rglob("*.jpeg"))
    shutil.copytree(simulated / "sarbake", tmp_path / "data" / "masks")
    assert not Plan(config).plan_chips("raw")[0].spec.remotes


def test_multiple_commits_write_each_blob_once(config, tmp_path):
    ships = tmp_path / "upstream" / "data" / "ships"
    (ships / "00000.jpg").unlink()
    (ships / "00001.xml").write_text("changed")
    entry = config["datasets"]["ships"]["download"]
    entry["commit"] = [entry["commit"], commit_all(tmp_path / "upstream")]
    run_git(tmp_path / "upstream", "config", "uploadpack.allowFilter", "false")
    [remote] = Plan(config).plan_chips("ships")[0].spec.remotes
    download.fetch_remote(remote)
    first_files, second_files = (read_files(remote.path / commit[:7]) for commit in entry["commit"])
    assert len(first_files) == 24 and list(second_files.values()) == [b"changed"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"url": "no_repository"}, "download of data/mstar_jpeg .* failed.*download.url.*data/jpeg. Ask the archive"),
        ({"commit": "1" * 40}, "at 1111111 failed.*Ask the archive"),
        ({"folder": "data/absent"}, "has no directory data/absent"),
    ],
)
def test_unavailable_remote_raises_with_alternative_source(config, change, message):
    config["datasets"]["raw"]["download"] |= change
    with pytest.raises(saraug.InputError, match=message):
        ingest_chips(config)
    assert not download.is_cached(Plan(config).plan_chips("raw")[0].spec.remotes[0])


def test_download_from_sha1_repository_succeeds_when_git_defaults_to_sha256(config, simulated, monkeypatch):
    remote = Plan(config).plan_chips("raw")[0].spec.remotes[0]
    monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256")
    download.fetch_remote(remote)
    assert read_files(remote.path) == read_files(simulated / "mstar_jpeg")


def test_download_emits_progress_event_per_batch(config, monkeypatch, caplog):
    monkeypatch.setattr(download, "FILES_PER_BATCH", 30)
    with caplog.at_level(logging.DEBUG, "saraug"):
        download.fetch_remote(Plan(config).plan_chips("raw")[0].spec.remotes[0])
    events = [record.event for record in caplog.records if hasattr(record, "event")]
    assert events == [ProgressEvent(count, 72) for count in (30, 60, 72)]
