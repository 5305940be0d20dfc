"""Training sets with unlabelled chips in the workflow."""

import shutil

import pandas as pd
import pytest
from forked_runs import run_forked
from helpers import build_in_process, build_results
from saraug.errors import InputError
from saraug.planning.plan import Plan
from synthetic_vehicles import make_vehicle_chips, write_png_files


@pytest.fixture
def config(tmp_path):
    write_png_files(make_vehicle_chips({0: 3, 1: 3}, seed=1), tmp_path / "few")
    write_png_files(make_vehicle_chips({0: 80, 1: 80}), tmp_path / "many")
    write_png_files(
        make_vehicle_chips({0: 7, 1: 7}, seed=2), tmp_path / "test", lambda row, label: f"{label}/test_{row}.png"
    )
    train_sets = {"alone": "few", "more": {"chips": "few", "unlabelled": "many"}}
    return {
        "preset": "none",
        "data_dir": str(tmp_path),
        "results_dir": str(tmp_path / "results"),
        "seeds": 1,
        "datasets": {name: {"path": name} for name in ("few", "many", "test")},
        "recipes": {"brief": {"epochs": 2, "batch_size": 16, "crop_px": 32, "threshold": True}},
        "experiments": {"study": {"recipe": "brief", "train_sets": train_sets, "test_sets": {"test": "test"}}},
    }


def get_artifact_kinds(config):
    return {artifact.id: artifact.kind for artifact in Plan(config).plan_experiment("study").iter_ancestry()}


def test_run_publishes_pseudo_labels_and_new_label_does_not_rebuild_graph(config, tmp_path):
    run_forked(tmp_path, config)
    results, original_kinds = tmp_path / "results", get_artifact_kinds(config)
    assert list(original_kinds.values()).count("models") == 1
    stem = results / "tables/study-more-compact-lsm-seed0"
    proposed, queries = (pd.read_csv(f"{stem}-{name}.csv") for name in ("proposed_labels", "label_next"))
    assert (proposed.file.str[:2] == proposed.proposed_class).all()
    assert set(proposed.labelled_by) == {"model"}
    assert (results / "models/study-more-compact-lsm-seed0.safetensors").is_file()
    assert "transductive" not in pd.read_csv(results / "metrics/study.csv")
    shutil.copy(tmp_path / "many" / queries.file[0], tmp_path / "few" / queries.file[0][:2] / "new.png")
    rebuilt_kinds = {kind for name, kind in get_artifact_kinds(config).items() if name not in original_kinds}
    assert {"models", "proposals", "adapted"} <= rebuilt_kinds
    assert "graphs" not in rebuilt_kinds


def test_scoring_on_unlabelled_set_requires_transductive_and_is_flagged(config):
    experiment = config["experiments"]["study"]
    experiment["test_sets"] = {"test": "many"}
    experiment["train_sets"]["more"]["unlabelled"] = {"chips": "many", "alone": True, "method": "self_training"}
    with pytest.raises(InputError, match="transductive: true"):
        build_in_process(Plan(config).plan_experiment("study").spec.audit)
    experiment["transductive"] = True
    results = build_results(config)
    metrics = pd.read_csv(results / "metrics/study.csv")
    assert set(metrics.train_set[metrics.transductive.eq(True)]) == {"more"}

    checkpoint = str(results / "models/study-more-compact-lsm-seed0.safetensors")
    for test_set, transductive, message in (("many", False, "transductive: true"), ("few", True, "Leak")):
        checkpoint_experiment = {
            "checkpoint": checkpoint,
            "test_sets": {"test": test_set},
            "transductive": transductive,
        }
        with pytest.raises(InputError, match=message):
            build_in_process(
                Plan(config | {"experiments": {"study": checkpoint_experiment}}).plan_experiment("study").spec.audit
            )


def test_links_from_builds_graph_from_another_chip_set(config):
    config["chipsets"] = {"background": {"from": "many", "steps": ["segment", {"probe": {"keep": "background"}}]}}
    config["experiments"]["study"]["train_sets"]["more"]["unlabelled"] = {"chips": "many", "links_from": "background"}
    (pseudo_labels,) = (
        artifact for artifact in Plan(config).plan_experiment("study").iter_ancestry() if artifact.kind == "proposals"
    )
    assert set(pd.read_csv(build_in_process(pseudo_labels) / "proposed_labels.csv").status) == {"unsure"}
