"""Parsing of YAML config files, and round trips of ambiguous strings."""

import shutil

import pandas as pd
import pytest
import saraug
from forked_runs import run_forked
from helpers import build_results, create_small_config, run_saraug
from saraug.errors import InputError
from saraug.formats.tables import read_scores, write_table
from saraug.settings.config import load_config
from saraug.settings.files import read_config


@pytest.fixture
def load_yaml(tmp_path):
    def load(text):
        (tmp_path / "study.yaml").write_text(text, "utf-8")
        return load_config(read_config(tmp_path / "study.yaml"))

    return load


def test_ambiguous_scalars_are_converted_by_field_type(load_yaml):
    config = load_yaml(
        """
seeds: 010
datasets:
  1.10: {path: 2020-01-01, serials: [010, 132, 1e3, 0x1f, 1:30], classes: [no, ON, null, true, NA], enlarge: yes}
recipes:
  default: {learning_rate: 1e-3, weight_decay: 1.0e-2}
chipsets:
  own:
    from: 1.10
    steps:
      - render:
      - select: {per_class: {no: 3, 010: 4}}
      - custom: {function: "a:b", options: {flag: no, share: 0.50, list: [true]}}
"""
    )
    dataset, (_, select, custom) = config.datasets["1.10"], config.chipsets["own"].steps
    assert dataset.serials == ["010", "132", "1e3", "0x1f", "1:30"] and dataset.path == "2020-01-01"
    assert dataset.classes == ["no", "ON", "null", "true", "NA"] and dataset.enlarge is True and config.seeds == 10
    assert (config.recipes["default"].learning_rate, config.recipes["default"].weight_decay) == (0.001, 0.01)
    assert select.per_class == {"no": 3, "010": 4} and custom.options == {"flag": False, "share": 0.5, "list": [True]}


def test_an_empty_section_changes_nothing_and_null_deletes(load_yaml):
    assert load_yaml("recipes:\n  # default: {epochs: 2}\nexperiments:\n  pose:\n") == load_yaml("")
    assert "pose" not in load_yaml("experiments:\n  pose: null\n").experiments


def test_a_merge_key_may_be_overridden(load_yaml):
    recipes = load_yaml("recipes:\n  a: &a {epochs: 2, noise: 0.1}\n  b: {<<: *a, epochs: 3}\n").recipes
    assert (recipes["b"].epochs, recipes["b"].noise) == (3, 0.1)


def test_a_config_with_a_dataset_path_does_not_extend_the_demo(load_yaml):
    config = load_yaml("datasets:\n  mine: {path: chips}\n")
    assert config.simulation is None and list(config.datasets) == ["mine"] and not config.experiments
    assert load_yaml("experiments:\n  pose: {models: [compact]}\n").preset == "demo"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seeds: 1\nrecipes: {}\nseeds: 2\n", "defines `seeds` twice, in lines 1 and 3"),
        ("recipes:\n  a:\n    epochs: 1\n    epochs: 2\n", "defines `epochs` twice, in lines 3 and 4"),
        ("recipes:\n\u00a0\u00a0a: {}\n", "line 2 has a no-break space"),
        ("seeds:\u00a02\ndevice: cpu\n", "line 1 has a no-break space"),
        ("- seeds\n", "is not a YAML mapping"),
        ("seeds: [1\n", "study.yaml cannot be read as a YAML config"),
        ("seeds: !!python/object/apply:os.getcwd []\n", "study.yaml cannot be read as a YAML config"),
    ],
)
def test_syntax_errors_name_the_file_or_line(load_yaml, text, message):
    with pytest.raises(InputError, match=message):
        load_yaml(text)


def test_the_cli_and_snakemake_both_use_read_config(tmp_path):
    assert "`seeds` twice" in run_forked(tmp_path, "seeds: 1\nseeds: 2\n", "-n", expect_success=False)
    (tmp_path / "study.yaml").write_text("seeds:\u00a02\ndevice: cpu\n", "utf-8")
    assert "no-break space" in run_saraug(tmp_path, "run", "-n", "--configfile", "study.yaml", expect_success=False)


def test_score_tables_round_trip_ambiguous_strings(tmp_path):
    table = pd.DataFrame({"label": ["NA", "None", "=1"], "serial": ["132", "010", ""], "azimuth": [1, None, 2]})
    write_table(table, tmp_path / "scores.csv")
    pd.testing.assert_frame_equal(read_scores(tmp_path / "scores.csv"), table, check_dtype=False)


def test_ambiguous_class_names_and_serials_reach_the_tables_unchanged(simulated, tmp_path):
    rows = []
    for directory, label, serial in (("ALPHA", "NA", "132"), ("BRAVO", "None", "010"), ("CHARLIE", "no", "")):
        for path in sorted((simulated / "mstar_jpeg").glob(f"*/{directory}/*/*")):
            shutil.copy(path, tmp_path / f"{len(rows)}.jpg")
            rows.append(f"{len(rows)}.jpg,{label},{serial},{path.parts[-4][:2]}")
    (tmp_path / "list.csv").write_text("\n".join(["path,label,serial,depression", *rows]))
    config = create_small_config(tmp_path, tmp_path / "results") | {"datasets": {"raw": {"path": "list.csv"}}}
    views = (build_results(config) / "tables" / "study-plain-views.csv").read_text()
    assert all(f",{value},12," in views for value in ("class,NA", "class,None", "class,no", "NA 132", "None 010"))
    assert saraug.read_chips(tmp_path / "list.csv", serials=["010"]).sizes["chip"] == 24
