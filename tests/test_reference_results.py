"""The manual's figures are generated from the per-seed metrics in results/reference/."""

import runpy
import shutil
from types import SimpleNamespace

import pandas as pd
import pytest
from helpers import ROOT

COLUMNS = ["model", "train_set", "seed", "metric", "holdout", "value"]


@pytest.fixture(scope="module")
def generator():
    return SimpleNamespace(**runpy.run_path(str(ROOT / "docs" / "make_results.py")))


def add_rows(generator, directory, rows, commit="abc1234"):
    (directory / "run" / "metrics").mkdir(parents=True, exist_ok=True)
    pd.DataFrame(rows, columns=COLUMNS).to_csv(directory / "run" / "metrics" / "study.csv", index=False)
    generator.add_metrics(directory / "run", directory, commit, "a CPU")
    return generator.Reference(directory)


def test_pages_match_the_reference_metrics(generator):
    for path, expected in generator.render_pages().items():
        assert path.read_text("utf-8") == expected, "Run `python docs/make_results.py`."


def test_changed_metrics_make_both_pages_stale(generator, tmp_path):
    shutil.copytree(generator.REFERENCE_DIRECTORY, tmp_path, dirs_exist_ok=True)
    metrics = pd.read_csv(tmp_path / "contrast.csv")
    metrics.assign(value=metrics.value - 1).to_csv(tmp_path / "contrast.csv", index=False)
    assert [path.read_text("utf-8") != text for path, text in generator.render_pages(tmp_path).items()] == [True, True]


def test_every_reference_row_has_a_commit_and_hardware(generator):
    rows = pd.concat(generator.Reference(generator.REFERENCE_DIRECTORY).metrics.values())
    assert len(rows) and rows.commit.str.fullmatch("[0-9a-f]{7,}").all() and (rows.hardware != "").all()


def test_cell_averages_holdouts_then_seeds(generator, tmp_path):
    values = {(0, "a"): 80, (0, "b"): 100, (1, "a"): 92, (1, "b"): 96}
    rows = [("smpl", "plain", seed, "auroc", holdout, value) for (seed, holdout), value in values.items()]
    reference = add_rows(generator, tmp_path, rows)
    assert reference.format_result("study", "auroc") == "92.0 ± 2.8²"
    assert reference.format_result("study", "auroc", holdout="a", seed=1) == "92.0¹"
    assert reference.format_result("study", "auroc", model="resnet18") == "not run"


def test_adding_replaces_the_same_seed_and_keeps_the_others(generator, tmp_path):
    add_rows(generator, tmp_path, [("smpl", "plain", seed, "accuracy", "", 50) for seed in range(3)])
    reference = add_rows(generator, tmp_path, [("smpl", "plain", 0, "accuracy", "", 80)], commit="def5678")
    assert reference.format_result("study") == "60.0 ± 17.3"
    assert list(reference.metrics["study"].commit) == ["def5678", "abc1234", "abc1234"]


def test_ambiguous_selection_raises(generator, tmp_path):
    reference = add_rows(generator, tmp_path, [(model, "plain", 0, "accuracy", "", 50) for model in ("a", "b")])
    with pytest.raises(ValueError, match="selects several cells"):
        reference.format_result("study", train_set="plain")
