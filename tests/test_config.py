import copy
import subprocess
import sys
from contextlib import suppress
from fnmatch import fnmatch

import pytest
import yaml
from helpers import run_workflow
from saraug.errors import InputError
from saraug.planning.grid import expand_grid
from saraug.planning.plan import Plan
from saraug.settings.config import load_config, merge_with_preset

# Keys of the demo that affect no result, with the reason.
KEYS_WITHOUT_EFFECT = {
    "results_dir": "the output directory",
    "title": "only the report shows it",
    "data_dir": "the demo's data is simulated into the store",
    "save_every_s": "the checkpoint interval",
    "recipes.default.*": "the demo has no user-defined experiment",
    "recipes.quick.*": "the demo does not use it",
    "recipes.tuned.*": "the demo runs no tuned experiment",
    "experiments.*.published": "published results are hidden for simulated data",
    "experiments.contrast.overrides.[!s]*": "networks that the demo does not train",
}


def iterate_leaves(values, path=()):
    if isinstance(values, dict | list) and values:
        for key, value in values.items() if isinstance(values, dict) else enumerate(values):
            yield from iterate_leaves(value, (*path, key))
    elif values not in ({}, []):
        yield path, values


def get_artifact_ids(overrides):
    plan = Plan(overrides)
    chipsets = [artifact.id for name in plan.config.chipsets for artifact in plan.plan_chips(name)]
    return chipsets + [plan.plan_experiment(name).id for name in plan.config.experiments]


KEYWORDS = [
    *("render", "background", "lsm", "image", "alpha", "energy", "objective", "train_set", "cpu", "decibel", "test"),
    *("train", "auto", "step", "synthetic", "measured", "ce", "aconvnet", "knn", "model", "seed", "ignore", "outline"),
    "float32",
]


def get_candidate_values(values, path, value):
    if isinstance(value, bool):
        return [not value]
    if not isinstance(value, str):
        return [value + 1, value / 2]
    with suppress(ValueError):
        return [float(value) + 1, float(value) / 2]
    experiment = values["experiments"][path[1]] if path[0] == "experiments" else {}
    names = [*experiment.get("train_sets", ()), *experiment.get("test_sets", ()), *values["recipes"]]
    return [value + "x", *names, "sample_train", "sample", "mstar_raw", *KEYWORDS]


def test_every_demo_value_changes_an_artifact_id_unless_exempt():
    values, baseline_ids = yaml.safe_load(yaml.safe_dump(merge_with_preset({}), sort_keys=False)), get_artifact_ids({})
    ineffective_keys, untested_keys = [], []
    for path, value in iterate_leaves(values):
        if path == ("preset",):
            continue
        accepted = False
        for candidate in (item for item in get_candidate_values(values, path, value) if item != value):
            # Only the edited entry, as a user would override it.
            overrides = copy.deepcopy({path[0]: {path[1]: values[path[0]][path[1]]} if len(path) > 1 else value})
            parent = overrides
            for key in path[:-1]:
                parent = parent[key]
            parent[path[-1]] = candidate
            try:
                if get_artifact_ids({"preset": "demo"} | overrides) != baseline_ids:
                    break
                accepted = True
            except InputError:
                continue
        else:
            (ineffective_keys if accepted else untested_keys).append(".".join(map(str, path)))
    assert not untested_keys, f"No candidate value was valid, so these are untested: {untested_keys}"
    assert [key for key in ineffective_keys if not any(fnmatch(key, pattern) for pattern in KEYS_WITHOUT_EFFECT)] == []
    assert [
        pattern for pattern in KEYS_WITHOUT_EFFECT if not any(fnmatch(key, pattern) for key in ineffective_keys)
    ] == []


def test_numeric_strings_and_uppercase_literals_do_not_change_hashes():
    assert get_artifact_ids({"device": "Auto", "datasets": {"sample": {"format": "ARRAY"}}}) == get_artifact_ids({})
    assert get_artifact_ids(
        {"seeds": "1", "recipes": {"paper": {"learning_rate": "1e-3", "epochs": "12"}}}
    ) == get_artifact_ids({"seeds": 1})


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"seed": 3}, "unknown key 'seed'. Did you mean 'seeds'"),
        ({"preset": "papr"}, "Did you mean 'paper'"),
        ({"recipes": {"paper": {"epoch": 3}}}, "recipes.paper: unknown key 'epoch'. Did you mean 'epochs'"),
        ({"experiments": {"pose": {"models": ["resnet"]}}}, "Did you mean 'resnet18'"),
        ({"experiments": {"pose": {"overrides": {"all": {"epoch": 1}}}}}, "unknown key 'epoch'"),
        ({"experiments": {"pose": {"objectives": ["oe"]}}}, "`oe` needs outliers"),
        ({"chipsets": {"aug1": {"steps": [{"render": {"mod": "qpm"}}]}}}, "Did you mean 'mode'"),
        ({"chipsets": {"aug1": {"from": "mstar_x"}}}, "chipsets.aug1.from: 'mstar_x' is not defined"),
        ({"chipsets": {"mstar_r": {"from": "aug1"}}}, "made from itself"),
        ({"detectors": {"odin": {"options": {"temp": 1}}}}, "detectors.odin.options: 'temp' is not defined"),
    ],
)
def test_config_errors_name_the_key_and_the_fix(overrides, message):
    with pytest.raises(InputError, match=message):
        get_artifact_ids(overrides)


def test_one_message_lists_all_missing_data_for_the_targets_and_nothing_is_written(tmp_path):
    datasets = {name: {"download": None} for name in ("mstar_raw", "clutter_chips", "ships")}
    output = run_workflow(tmp_path, {"preset": "paper", "datasets": datasets}, "pose", "clutter", expect_success=False)
    assert output.count("Data is missing") == 1 and "sdms.afrl.af.mil" in output and "ships" not in output
    assert all(f"data/{name}" in output for name in ("mstar_raw", "clutter")) and "sarbake" not in output
    assert not (tmp_path / "results").exists()


def test_the_paper_preset_has_the_full_grids():
    config = load_config({"preset": "paper"})
    grids = {name: list(expand_grid(config, name)) for name in ("pose", "clutter", "contrast", "ood", "ood_clutter")}
    assert {run_config.seed_count for grid in grids.values() for run_config in grid} == {10}
    assert [len(grid) for grid in grids.values()] == [3 * 2 * 6, 4 * 5 + 2, 4 * (9 + 4), (11 + 3 * 2) * 10, 2 * 3 * 3]
    assert sum(config.chipsets["mstar_r"].steps[0].per_class.values()) == 136


@pytest.mark.parametrize("preset", ["demo", "subset", "sample", "paper"])
def test_planning_imports_no_numerical_library(preset, tmp_path):
    code = (
        f"import sys; from saraug.planning.rules import Plan; plan = Plan({{'preset': '{preset}', 'seeds': 1}});"
        "[plan.plan_experiment(name) for name in plan.config.experiments];"
        "[plan.plan_chips(name) for name in plan.config.chipsets];"
        "print({'torch', 'xarray', 'zarr', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).strip() == "set()"
