"""Semi-supervised training and adaptation, through the Python API and `saraug adapt`."""

from argparse import Namespace

import numpy as np
import pandas as pd
import pytest
import saraug
import torch
from saraug.commands import adapt
from saraug.errors import InputError
from synthetic_vehicles import make_unrelated_chips, make_vehicle_chips, write_png_files

SHORT_RECIPE = {
    "epochs": 4,
    "min_epoch_chips": 256,
    "batch_size": 32,
    "crop_px": 32,
    "deep": False,
    "fresh": {"shift_px": 2},
}
VIEW_COUNTS = {0: 60, 1: 60, 2: 60}


@pytest.fixture(scope="module")
def unlabelled():
    return make_vehicle_chips(VIEW_COUNTS)


@pytest.fixture(scope="module")
def labelled():
    return make_vehicle_chips(dict.fromkeys(VIEW_COUNTS, 20), seed=1).isel(chip=[0, 1, 20, 21, 40, 41])


@pytest.fixture(scope="module")
def supervised_model(labelled):
    return saraug.train(labelled, **SHORT_RECIPE)


@pytest.fixture(scope="module")
def fine_tuned_model(labelled, unlabelled):
    return saraug.train(labelled, unlabelled=unlabelled, **SHORT_RECIPE | {"epochs": 10})


def compute_accuracy(model, chips):
    return (model.predict(chips)["class"] == chips.label.values).mean()


def have_equal_weights(first, second):
    first_state, second_state = first.layers.state_dict(), second.layers.state_dict()
    return all(torch.equal(tensor, second_state[name]) for name, tensor in first_state.items())


def test_unlabelled_chips_improve_accuracy_on_unseen_views(supervised_model, fine_tuned_model):
    test = make_vehicle_chips(dict.fromkeys(VIEW_COUNTS, 23), seed=2)
    assert compute_accuracy(supervised_model, test) < 0.85 < 0.95 < compute_accuracy(fine_tuned_model, test)
    assert fine_tuned_model.card.threshold
    assert fine_tuned_model.card.training.training_chips == 186


def test_training_is_invariant_to_unlabelled_paths_order_and_duplicates(labelled, unlabelled, tmp_path):
    generator = np.random.default_rng(0)
    shuffled = unlabelled.isel(chip=[*generator.permutation(180), 3, 4])
    directories = (
        write_png_files(unlabelled, tmp_path / "sorted"),
        write_png_files(
            shuffled, tmp_path / "shuffled", lambda row, _: f"{generator.choice([15, 45])}_DEG/v{row % 2}/{row}.png"
        ),
    )
    first, second = (saraug.train(labelled, unlabelled=path, **SHORT_RECIPE | {"epochs": 1}) for path in directories)
    assert first.card.training.training_chips > 100
    assert have_equal_weights(first, second)
    assert first.card.threshold == second.card.threshold


@pytest.mark.parametrize(("count", "reason"), [(80, "lie on azimuth sequences"), (1, "Fewer than")])
def test_training_without_sequences_equals_supervised_training(labelled, supervised_model, count, reason):
    model = saraug.train(labelled, unlabelled=make_unrelated_chips(count), **SHORT_RECIPE)
    assert have_equal_weights(model, supervised_model)
    assert model.card.threshold == supervised_model.card.threshold
    assert reason in model.card.training.choices[-1]


def test_adapt_without_sequences_only_resets_threshold(supervised_model):
    chips = make_unrelated_chips(60)
    model = supervised_model.adapt(chips)
    assert have_equal_weights(model, supervised_model)
    assert (model.predict(chips).decision == "accept").mean() == pytest.approx(0.95)


def test_adapt_retains_absent_class_and_does_not_mutate_base_model(fine_tuned_model):
    test, new_chips = (
        make_vehicle_chips(dict.fromkeys(VIEW_COUNTS, 23), seed=2),
        make_vehicle_chips({0: 100, 1: 80}, seed=3),
    )
    original_predictions = fine_tuned_model.predict(test)
    model = fine_tuned_model.adapt(new_chips, **SHORT_RECIPE | {"epochs": 20})
    assert not have_equal_weights(model, fine_tuned_model)
    assert compute_accuracy(model, test) > 0.85
    assert (model.predict(new_chips).decision == "accept").mean() > 0.9
    pd.testing.assert_frame_equal(fine_tuned_model.predict(test), original_predictions)


def test_pseudo_labels_are_correct_and_unknown_class_is_queried_first(fine_tuned_model):
    chips = make_vehicle_chips({0: 100, 1: 50, 2: 40, 7: 90}, seed=4)
    table, true_labels = (
        saraug.propose_labels(fine_tuned_model, chips, chips.isel(chip=[0, 100, 150])),
        chips.label.values,
    )
    proposed = table.status == "proposed"
    assert (table.proposed_class == true_labels)[proposed].all()
    assert proposed.sum() > 170
    assert table.labelled_by.value_counts().to_dict() == {"model": 277, "given": 3}
    assert true_labels[table.label_next == 1].tolist() == ["v7"]


def test_invalid_input_raises_before_training(labelled, supervised_model, unlabelled, tmp_path):
    with pytest.raises(InputError, match="missing"):
        saraug.train(labelled, unlabelled=tmp_path / "missing", epochs=10**6)
    with pytest.raises(InputError, match="the class v7"):
        supervised_model.adapt(unlabelled, labelled=make_vehicle_chips({7: 2}))
    with pytest.raises(InputError, match="epoch"):
        supervised_model.adapt(unlabelled, epoch=3)


def test_adapt_command_round_trips_query_table_and_protects_user_files(fine_tuned_model, tmp_path, monkeypatch):
    monkeypatch.setattr(adapt, "configure_process", lambda *_: "cpu")
    monkeypatch.setattr(
        adapt,
        "resolve_adaptation_recipe",
        lambda name, _, original=adapt.resolve_adaptation_recipe: original(name, SHORT_RECIPE),
    )
    monkeypatch.chdir(tmp_path)
    write_png_files(make_vehicle_chips(VIEW_COUNTS, seed=5), tmp_path / "new", lambda row, label: f"{label}_{row}.png")
    fine_tuned_model.save("old.safetensors")

    def run_adapt(output, labelled=None):
        options = {"scale": None, "trust": [], "device": "cpu", "recipe": "default"}
        adapt.main(Namespace(model="old.safetensors", paths=["new"], output=output, labelled=labelled, **options))

    run_adapt("models/new.safetensors")
    assert saraug.load("models/new.safetensors").card.training.seen_unlabelled
    query_csv = tmp_path / "models/new.label_next.csv"
    table = pd.read_csv(query_csv, dtype=str)
    table.loc[:4, "label"] = table.file[:5].str.extract(r"(v\d)_\d+\.png")[0]
    table.to_csv(query_csv, index=False)
    (tmp_path / "notes.txt").write_text("user data")
    errors = {
        "models/new.safetensors": "not an unedited table.*--labelled",
        "old.safetensors": "would be overwritten",
        "notes.txt": "is not a saraug model",
    }
    for output, message in errors.items():
        with pytest.raises(InputError, match=message):
            run_adapt(output, [query_csv])
    run_adapt("newer.safetensors", [query_csv])
    proposed = pd.read_csv("newer.proposed_labels.csv")
    assert set(proposed.file[proposed.labelled_by == "given"]) == set(table.file[:5])
