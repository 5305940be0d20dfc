"""The presets' grids and downloads, substitute data sets, and the effect of stand-in data on published results."""

from dataclasses import replace

import pytest
from helpers import build_results, create_small_config
from saraug.errors import InputError
from saraug.planning.grid import expand_grid, resolve_run
from saraug.planning.plan import Plan
from saraug.settings.config import load_config

GRID_KEYS = {"models", "objectives", "budget", "seeds"}
STAND_IN_DESCRIPTION = "replacement chips"


def create_plan(tmp_path, preset, **overrides):
    """Return a plan of `preset` whose data, cache and results directories are under `tmp_path`."""
    directories = {key: str(tmp_path / key) for key in ("data_dir", "cache_dir", "results_dir")}
    return Plan({"preset": preset, "seeds": 1, **directories, **overrides})


def get_artifact_ids(config, chipset_name):
    return [artifact.id for artifact in Plan(config).plan_chips(chipset_name)]


def test_subset_and_paper_differ_only_in_grid_keys():
    excluded = {"preset": True, "results_dir": True, "seeds": True, "experiments": {"__all__": GRID_KEYS}}
    subset, paper = (load_config({"preset": preset}).model_dump(exclude=excluded) for preset in ("subset", "paper"))
    assert all(subset[key] for key in ("datasets", "chipsets", "recipes", "experiments"))
    assert subset == paper


@pytest.mark.parametrize("experiment", load_config({"preset": "subset"}).experiments)
def test_every_subset_run_is_a_paper_run_with_the_same_recipe(experiment):
    subset, paper = load_config({"preset": "subset"}), load_config({"preset": "paper"})
    paper_runs = list(expand_grid(paper, experiment))
    subset_runs = list(expand_grid(subset, experiment))
    assert bool(subset_runs) == bool(paper_runs)
    for run in subset_runs:
        matches = [paper_run for paper_run in paper_runs if replace(paper_run, seed_count=run.seed_count) == run]
        assert len(matches) == 1 and run.seed_count <= matches[0].seed_count, run
        assert resolve_run(subset, experiment, run) == resolve_run(paper, experiment, matches[0])


@pytest.mark.parametrize("substitute", ["ships", "test"], ids=["dataset", "chipset"])
def test_a_substitute_is_used_only_if_the_path_is_missing(simulated, tmp_path, substitute):
    config = create_small_config(simulated, tmp_path)
    config["datasets"]["preferred"] = {"path": "mstar_jpeg"}
    original_ids, substitute_ids = get_artifact_ids(config, "preferred"), get_artifact_ids(config, substitute)
    config["datasets"]["preferred"]["substitute"] = substitute
    assert get_artifact_ids(config, "preferred") == original_ids != substitute_ids
    config["datasets"]["preferred"]["path"] = "missing"
    assert get_artifact_ids(config, "preferred") == substitute_ids


def test_an_undefined_substitute_raises_with_the_key_and_a_suggestion(simulated, tmp_path):
    config = create_small_config(simulated, tmp_path)
    config["datasets"]["preferred"] = {"path": "missing", "substitute": "shps"}
    with pytest.raises(InputError, match="datasets.preferred.substitute: 'shps' is not defined. Did you mean 'ships'"):
        Plan(config)


def create_stand_in_config(simulated, tmp_path, **experiment):
    """Return a config with published results, and with stand-in vehicles, clutter and outliers for `experiment`."""
    defaults = {"published": "table3", "models": ["smpl"], "train_sets": {"measured": "train"}}
    config = create_small_config(simulated, tmp_path, **defaults | experiment)
    stand_in = {"stand_in": True, "description": STAND_IN_DESCRIPTION}
    config["datasets"]["ships"] |= stand_in
    config["datasets"]["clutter"] = {"path": "mstar_clutter", "size_px": 64, **stand_in}
    config["datasets"]["vehicles"] = {"path": "mstar_raw", **stand_in}
    config["chipsets"] |= {
        "transferred": {"from": "train", "steps": ["segment", {"transfer": {"pool": "clutter"}}]},
        "stand_in_train": config["chipsets"]["train"] | {"from": "vehicles"},
        "stand_in_test": config["chipsets"]["test"] | {"from": "vehicles"},
    }
    return config


@pytest.mark.parametrize(
    "experiment",
    [
        {"train_sets": {"measured": "transferred"}},
        {"overrides": {"fresh.clutter_pool": "clutter"}},
        {"objectives": ["oe"], "train_sets": {"measured": {"chips": "train", "outliers": "ships"}}},
    ],
    ids=["transfer_pool", "online_clutter_pool", "outliers"],
)
def test_stand_in_clutter_or_outliers_keep_the_published_results(simulated, tmp_path, experiment):
    spec = Plan(create_stand_in_config(simulated, tmp_path, **experiment)).plan_experiment("study").spec
    assert not spec.stand_in and "shape_only" not in spec.published
    assert spec.published["stand_ins"] == [STAND_IN_DESCRIPTION]


@pytest.mark.parametrize(
    "experiment",
    [
        {"train_sets": {"measured": "stand_in_train"}},
        {"test_sets": {"test": "stand_in_test"}},
        {"train_sets": {"measured": {"chips": "train", "measured": "stand_in_train", "measured_fraction": 0.5}}},
        {"train_sets": {"measured": {"chips": "train", "unlabelled": "stand_in_train"}}},
        {"holdouts": ["charlie"], "test_sets": {"test": {"chips": "test", "holdout_chips": "stand_in_test"}}},
    ],
    ids=["train", "test", "measured", "unlabelled", "holdout_chips"],
)
def test_stand_in_training_or_test_data_hides_the_published_results(simulated, tmp_path, experiment):
    spec = Plan(create_stand_in_config(simulated, tmp_path, **experiment)).plan_experiment("study").spec
    assert spec.stand_in and spec.published["shape_only"]


@pytest.mark.parametrize(("chipset", "is_shown"), [("transferred", True), ("stand_in_train", False)])
def test_the_table_names_stand_in_clutter_as_a_departure_or_omits_the_published_value(
    simulated, tmp_path, chipset, is_shown
):
    config = create_stand_in_config(simulated, tmp_path, train_sets={"measured": chipset})
    rows = Plan(config).plan_experiment("study").spec.published["rows"]
    [(mean, deviation)] = [row[-2:] for row in rows if row[:3] == ["smpl", "lsm", "measured"]]
    table = (build_results(config) / "tables" / "study.md").read_text()
    assert (f"{mean:.1f} ± {deviation:.2f}" in table) == is_shown
    assert (f"stand-in data ({STAND_IN_DESCRIPTION})" in table) == is_shown


@pytest.mark.parametrize("preset", ["subset", "paper"])
@pytest.mark.parametrize(
    ("experiment", "expected"),
    [("pose", {("MSTAR-dataset.git", "soc_complex")}), ("contrast", {("SAMPLE_dataset_public.git", "mat_files")})],
)
def test_pose_and_contrast_download_only_raw_mstar_and_sample(tmp_path, preset, experiment, expected):
    plan = create_plan(tmp_path, preset)
    plan.require_data([experiment])
    remotes = [artifact.spec.remote for artifact in plan.artifacts.values() if hasattr(artifact.spec, "remote")]
    assert {(remote.url.rpartition("/")[2], remote.directory) for remote in remotes} == expected
    assert len(remotes) == 1 and not list(tmp_path.iterdir())


@pytest.mark.parametrize("preset", ["subset", "sample", "paper"])
def test_models_trained_on_synthetic_sample_chips_are_tested_on_unregistered_chips(tmp_path, preset):
    plan = create_plan(tmp_path, preset)

    def depends_on(chipset_name, ancestor):
        plan.plan_chips(chipset_name)
        return ancestor in plan.planner.lineage[chipset_name]

    checked_experiments = set()
    for name, experiment in plan.config.experiments.items():
        for set_name, train_set in experiment.train_sets.items():
            if depends_on(train_set.chips, "sample_synthetic"):
                assert "unregistered" in (train_set.test_sets or experiment.test_sets), (name, set_name)
                assert depends_on(experiment.test_sets["unregistered"].chips, "sample_unregistered"), name
                checked_experiments.add(name)
    assert {"contrast", "contrast_tuned", "ood"} <= checked_experiments
