import pandas as pd
import pytest
from helpers import build_results, create_small_config
from saraug.errors import InputError
from saraug.planning.plan import Plan


def plan_runs(simulated, tmp_path, chipsets=None, **experiment):
    config = create_small_config(simulated, tmp_path, **experiment)
    config["chipsets"] |= chipsets or {}
    return Plan(config).plan_experiment("study").spec.runs


def get_training_ids(*arguments, **experiment):
    return [run.training.id for run in plan_runs(*arguments, **experiment)]


def test_a_sweep_equals_overrides_and_a_new_value_adds_only_its_runs(simulated, tmp_path):
    sweep = {"crop_px": [32, 40, 48], "epochs": [1, 2]}
    before = plan_runs(simulated, tmp_path, sweep=sweep)
    assert [run.swept for run in before] == [{"crop_px": c, "epochs": e} for c in (32, 40, 48) for e in (1, 2)]
    assert all([run.training.id] == get_training_ids(simulated, tmp_path, overrides=run.swept) for run in before)
    after = plan_runs(simulated, tmp_path, sweep=sweep | {"epochs": [1, 3, 2]})
    previous_ids = {run.scores.id for run in before}
    assert [run.swept["epochs"] for run in after if run.scores.id not in previous_ids] == [3, 3, 3]


def test_swept_values_are_columns_of_the_metrics_and_name_the_models(simulated, tmp_path):
    config = create_small_config(simulated, tmp_path, sweep={"learning_rate": ["1e-3", 0.001, 0.002]})
    config["experiments"]["study"]["overrides"] = {"threshold": True, "epochs": 1}
    public = build_results(config)
    assert sorted(set(pd.read_csv(public / "metrics" / "study.csv").learning_rate)) == [0.001, 0.002]
    assert [run.model_file for run in Plan(config).plan_experiment("study").spec.runs] == [
        f"study-plain-compact-lsm-learning_rate_{rate}-seed0.safetensors" for rate in (0.001, 0.002)
    ]


def test_sweeping_a_step_equals_editing_it(simulated, tmp_path):
    def get_chipsets(gamma):
        return {"adjusted": {"from": "train", "steps": ["render", {"contrast": {"gammas": gamma}}]}}

    sets = {"train_sets": {"plain": "adjusted"}}
    swept = get_training_ids(
        simulated, tmp_path, get_chipsets(1), sweep={"adjusted.contrast.gammas": [0.5, [1, 0.7]]}, **sets
    )
    assert swept == [get_training_ids(simulated, tmp_path, get_chipsets(gamma), **sets)[0] for gamma in (0.5, [1, 0.7])]
    assert len(set(swept)) == 2


def test_an_ablation_changes_one_key_at_a_time(simulated, tmp_path):
    runs = plan_runs(simulated, tmp_path, ablate={"fresh.shift_px": 2, "per_class": 3})
    assert [run.swept["ablated"] for run in runs] == ["nothing", "fresh.shift_px = 2", "per_class = 3"]
    assert [run.training.id for run in runs] == [
        *get_training_ids(simulated, tmp_path),
        *get_training_ids(simulated, tmp_path, overrides={"fresh": {"shift_px": 2}}),
        *get_training_ids(simulated, tmp_path, train_sets={"plain": {"chips": "train", "per_class": 3}}),
    ]


@pytest.mark.parametrize(
    "overrides",
    [
        {"fresh.shift_px": 2},
        {"all": {"fresh": {"shift_px": 2}}},
        {"compact+lsm": {"fresh.shift_px": 2}, "fresh": {"shift_px": 5}, "smpl": {"epochs": 9}},
    ],
)
def test_experiments_and_training_sets_accept_the_same_overrides(simulated, tmp_path, overrides):
    expected_ids = get_training_ids(simulated, tmp_path, overrides={"fresh": {"shift_px": 2}})
    assert expected_ids != get_training_ids(simulated, tmp_path)
    assert get_training_ids(simulated, tmp_path, overrides=overrides) == expected_ids
    assert (
        get_training_ids(simulated, tmp_path, train_sets={"plain": {"chips": "train", "overrides": overrides}})
        == expected_ids
    )


@pytest.mark.parametrize(
    ("experiment", "message"),
    [
        ({"sweep": {"epoch": [1]}}, "Did you mean 'epochs'"),
        ({"sweep": {"epochs": [1, 0]}}, "sweep.epochs: .* but it is 0"),
        ({"sweep": {"epochs": []}}, "sweep.epochs"),
        ({"sweep": {"train.render.mode": ["qpm"]}}, "one of its steps: select"),
        ({"sweep": {"train.select.per_clas": [1]}}, "Did you mean 'per_class'"),
        ({"sweep": {"train.select.count": [9]}, "train_sets": {"plain": "raw"}}, "uses no chips derived from it"),
        ({"sweep": {key: list(range(2, 30)) for key in ("epochs", "batch_size", "threads")}}, "21,952 combinations"),
        ({"sweep": {"epochs": [1]}, "ablate": {"epochs": 2}}, "in both"),
        ({"overrides": {"epoch": 1}}, "Did you mean 'epochs'"),
        ({"overrides": {"smpl": 1}}, "Write a mapping"),
    ],
)
def test_sweep_errors_name_the_key_and_the_fix(simulated, tmp_path, experiment, message):
    with pytest.raises(InputError, match=message):
        plan_runs(simulated, tmp_path, **experiment)
