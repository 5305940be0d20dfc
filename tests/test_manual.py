"""The documentation matches the code: the reference is up to date, links resolve, and examples are valid."""

import re
import runpy
import shlex
import shutil

import pytest
from helpers import ROOT
from saraug.cli import build_parser
from saraug.planning.grid import expand_grid
from saraug.planning.plan import Plan
from saraug.settings.base import Settings
from saraug.settings.config import Config, load_config
from saraug.settings.files import read_config
from saraug.settings.steps import STEPS
from saraug.store.syntax import parse_module

PAGES = [ROOT / "README.md", ROOT / "config" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TASKS = [ROOT / "docs" / f"{name}.md" for name in ("reproduce", "tutorial", "few-labels", "new-collection", "cluster")]
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def generator():
    return runpy.run_path(str(ROOT / "docs" / "make_reference.py"))


def get_code_blocks(page, language):
    return [text for kind, text in CODE_BLOCK.findall(page.read_text()) if kind == language]


def test_the_reference_is_up_to_date(generator):
    text = generator["REFERENCE"].read_text()
    assert generator["regenerate_tables"](text) == text, "Run `python docs/make_reference.py`."


def test_every_key_of_the_schema_has_a_row_with_a_description(generator):
    rows = re.findall(r"^\| `(\w+)` \|.*\| ([^|]+\.) \|$", generator["REFERENCE"].read_text(), re.MULTILINE)
    for settings in (Config, *STEPS.values()):
        schema = settings.model_json_schema()
        for definition in (schema, *schema.get("$defs", {}).values()):
            assert set(definition["properties"]) <= {key for key, _ in rows}, definition["title"]


def test_a_key_without_a_description_raises(generator):
    class Example(Settings):
        documented: int = 0
        """Something."""
        undocumented: int = 0

    with pytest.raises(ValueError, match="Example.undocumented has no description"):
        list(generator["TableGenerator"]().render_table(Example, "bare"))


def test_the_source_digest_covers_defaults_but_not_descriptions(tmp_path):
    source = (ROOT / "workflow" / "saraug" / "settings" / "steps.py").read_text()
    variants = [
        source,
        source.replace("The gains, in decibels.", "A different description."),
        source.replace("[-3, 0, 3]", "[0]"),
    ]
    digests = []
    for index, text in enumerate(variants):
        (tmp_path / f"{index}.py").write_text(text)
        digests.append(parse_module("steps", tmp_path / f"{index}.py")[0])
    assert len(set(variants)) == 3 and digests[0] == digests[1] != digests[2]


def get_anchors(page):
    headings = re.findall(r"^#+ (.*)$", CODE_BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", CODE_BLOCK.sub("", page.read_text())):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in get_anchors(target)), link


@pytest.mark.parametrize("page", TASKS, ids=lambda page: page.stem)
def test_a_task_has_a_picture_and_commands_that_exist(page):
    assert re.search(r"!\[.+\]\(pictures/", page.read_text())
    lines = [shlex.split(line.partition(">")[0]) for text in get_code_blocks(page, "sh") for line in text.splitlines()]
    commands = [arguments[1:] for arguments in lines if arguments[0] == "saraug"]
    assert commands
    for arguments in commands:
        if arguments[0] != "run":
            build_parser().parse_args(arguments)
        elif presets := [argument.removeprefix("preset=") for argument in arguments if argument.startswith("preset=")]:
            assert arguments[1] in load_config({"preset": presets[0]}).experiments


@pytest.mark.parametrize("name", ["few-labels", "new-collection"])
def test_a_task_config_can_be_planned(name, simulated, tmp_path, monkeypatch):
    [text] = [block for block in get_code_blocks(ROOT / "docs" / f"{name}.md", "yaml") if block.startswith("# ")]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study.yaml").write_text(text)
    values = read_config(tmp_path / "study.yaml")
    for dataset in values["datasets"].values():
        shutil.copytree(simulated / "mstar_jpeg" / "17_DEG", dataset["path"])
    for model in re.findall(r"results/\S+\.safetensors", text):
        (tmp_path / model).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / model).write_text("Planning reads no weights.")
    plan = Plan(values)
    assert all(plan.plan_experiment(experiment).spec.runs for experiment in values["experiments"])


def test_the_demo_uses_three_seeds_for_pose_unless_seeds_is_set():
    def get_seed_counts(**values):
        config = load_config(values)
        return [{run.seed_count for run in expand_grid(config, name)} for name in ("pose", "clutter")]

    assert (
        get_seed_counts() == [{3}, {1}]
        and get_seed_counts(seeds=1) == [{1}, {1}]
        and get_seed_counts(seeds="4")[0] == {4}
    )
    assert get_seed_counts(seeds=2, experiments={"pose": {"seeds": 5}}) == [{5}, {2}]
