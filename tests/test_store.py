import errno
import json
import os
import subprocess
import sys
import time
from threading import Thread

import numpy as np
import pytest
import saraug
from helpers import build_in_process, create_small_config
from saraug.chips.zarr_writing import _VariableWriter
from saraug.errors import InputError
from saraug.planning.plan import Plan
from saraug.store.atomic import atomic_write, remove_atomically
from saraug.store.build import build_artifact
from saraug.store.checksums import is_complete
from saraug.store.code import compute_source_digest
from saraug.store.job_log import capture_job_log


def test_a_full_disk_leaves_no_partial_output_and_a_retry_succeeds(simulated, tmp_path, monkeypatch):
    [artifact] = Plan(create_small_config(simulated, tmp_path)).plan_chips("raw")

    def raise_disk_full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(SystemExit), capture_job_log(tmp_path / "log"):
        patch.setattr(_VariableWriter, "append", raise_disk_full)
        build_artifact(artifact.serialize_job(), artifact.path)
    assert "the disk is full" in (tmp_path / "log").read_text() and not list(artifact.path.parent.iterdir())
    assert json.loads((build_in_process(artifact) / "settings.json").read_text())["format_version"] == 2


def test_inputs_changed_after_planning_are_not_built_under_the_old_id(simulated, tmp_path):
    config = create_small_config(simulated, tmp_path)
    [artifact] = Plan(config).plan_chips("raw")
    for key, message in (("code_digest", "code was edited"), ("fingerprint", "changed during this run")):
        with pytest.raises(InputError, match=message):
            build_artifact(artifact.serialize_job().replace(f'"{key}": "', f'"{key}": "0'), artifact.path)
    assert Plan(config).find_artifact(artifact.id).serialize_job() == artifact.serialize_job()
    config["datasets"]["raw"]["size_px"] = 48
    with pytest.raises(InputError, match="no longer makes"):
        Plan(config).find_artifact(artifact.id)


def test_two_experiments_share_a_model_regardless_of_set_names(simulated, tmp_path):
    config = create_small_config(simulated, tmp_path)
    config["chipsets"]["renamed"] = config["chipsets"]["train"]
    config["experiments"]["other"] = config["experiments"]["study"] | {"train_sets": {"mine": "renamed"}}
    first, second = (Plan(config).plan_experiment(name).spec.runs[0].training for name in ("study", "other"))
    assert first.path == second.path


def test_a_concurrent_build_waits_and_preserves_the_temporary_directory(simulated, tmp_path, monkeypatch):
    [artifact] = Plan(create_small_config(simulated, tmp_path)).plan_chips("raw")
    append, second = (
        _VariableWriter.append,
        Thread(target=build_artifact, args=(artifact.serialize_job(), artifact.path)),
    )

    def append_and_start_second_build(*arguments):
        append(*arguments)
        if second.ident is None:
            second.start()
            second.join(0.5)
            assert second.is_alive()

    monkeypatch.setattr(_VariableWriter, "append", append_and_start_second_build)
    build_artifact(artifact.serialize_job(), artifact.path)
    second.join()
    assert saraug.open_chips(artifact.path).image.equals(saraug.read_chips(simulated / "mstar_raw").image)


def test_an_atomic_write_fails_if_its_temporary_directory_is_deleted(tmp_path):
    """This can happen on a file system whose locks are local to each node."""
    with pytest.raises(InputError, match="deleted while"), atomic_write(tmp_path / "artifact") as temporary_path:
        remove_atomically(temporary_path.parent)
        temporary_path.mkdir(parents=True)
    assert not list(tmp_path.iterdir())


CORRUPTIONS = {
    "missing": lambda path: path.unlink(),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-7]),
    "flipped": lambda path: path.write_bytes(bytes([path.read_bytes()[0] ^ 1]) + path.read_bytes()[1:]),
}


@pytest.mark.parametrize("file", ["image/c/0/0/0", "label/c/0", "mask/zarr.json"])
@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_loading_a_corrupt_chip_set_raises(masked, tmp_path, corruption, file):
    saraug.save_chips(masked, tmp_path / "set")
    CORRUPTIONS[corruption](tmp_path / "set" / file)
    with pytest.raises(InputError, match=f"{file} is corrupt"):
        saraug.open_chips(tmp_path / "set").load()


def test_a_chunk_deleted_after_opening_is_not_read_as_zeros(masked, tmp_path):
    saraug.save_chips(masked, tmp_path / "set")
    chips = saraug.open_chips(tmp_path / "set")
    (tmp_path / "set" / "image/c/0/0/0").unlink()
    with pytest.raises(InputError, match="is corrupt"):
        chips.load()


def test_a_job_detects_corruption_older_than_the_manifest_and_flags_it_for_the_planner(simulated, tmp_path):
    [artifact] = Plan(create_small_config(simulated, tmp_path)).plan_chips("train")
    parent = build_in_process(artifact.parents[0])
    CORRUPTIONS["flipped"](parent / "settings.json")
    time.sleep(0.02)
    os.utime(parent / "checksums")
    time.sleep(0.02)
    assert is_complete(parent)
    with pytest.raises(InputError, match="settings.json is corrupt"):
        build_artifact(artifact.serialize_job(), artifact.path)
    assert not is_complete(parent) and not artifact.path.exists()


def test_a_corrupt_manifest_is_detected(simulated, tmp_path):
    manifest = build_in_process(Plan(create_small_config(simulated, tmp_path)).plan_chips("raw")[0]) / "checksums"
    content = manifest.read_bytes()
    manifest.write_bytes(content[:-3] + bytes([content[-3] ^ 1]) + content[-2:])
    assert not is_complete(manifest.parent)


@pytest.mark.parametrize("corruption", ["truncated", "flipped"])
def test_a_corrupt_fingerprint_cache_does_not_change_artifact_ids(simulated, tmp_path, corruption):
    config = create_small_config(simulated, tmp_path)
    before = build_in_process(Plan(config).plan_chips("raw")[0])
    CORRUPTIONS[corruption](next((tmp_path / "store" / "fingerprints").iterdir()))
    assert Plan(config).plan_chips("raw")[0].path == before


def test_the_hash_includes_installed_library_versions(simulated, tmp_path, monkeypatch):
    config = create_small_config(simulated, tmp_path)
    [before] = Plan(config).plan_chips("raw")
    assert (
        before.cache_key_inputs["libraries"]["numpy"] == np.__version__
        and "torch" not in before.cache_key_inputs["libraries"]
    )
    code = f"from saraug.planning.plan import Plan; print(Plan({config!r}).plan_chips('raw')[0].id)"
    (tmp_path / "numpy-0.1.dist-info").mkdir()
    (tmp_path / "numpy-0.1.dist-info" / "METADATA").write_text("Name: numpy\nVersion: 0.1\n")
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=tmp_path).strip() != before.id
    with pytest.raises(InputError, match="planned with numpy 0.1, and this job finds"):
        build_artifact(before.serialize_job().replace(f'"numpy": "{np.__version__}"', '"numpy": "0.1"'), before.path)


def test_the_source_digest_is_independent_of_the_python_version(tmp_path, monkeypatch):
    """Python 3.14 and 3.15 must both give this digest, although their `ast.dump` of the source differs."""
    source = 'import os\nclass A:\n    def f(self, x=0):\n        return f"{x:{x}}" f"{x!r:>3}é", [], None\n'
    (tmp_path / "pinned_digest.py").write_text(source, "utf-8")
    monkeypatch.chdir(tmp_path)
    assert compute_source_digest(("pinned_digest:A",)).digest[:16] == "42e0a845fc29865e"
