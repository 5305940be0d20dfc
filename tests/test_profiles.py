"""The rules and their DAG: under each profile, and as a module of another workflow."""

import pkgutil
import re
import subprocess
import sys

import pytest
import yaml
from forked_runs import ForkedCommand, run_forked
from helpers import ROOT, create_small_config, parse_job_counts
from saraug.commands.run import build_snakemake_arguments
from saraug.planning.plan import Plan
from saraug.store.libraries import write_conda_environment

PRESETS = sorted(path.stem for path in (ROOT / "config" / "presets").glob("*.yaml"))
PROFILES = sorted(path.name for path in (ROOT / "profiles").iterdir())


def build_preset_config(preset, simulated):
    return create_small_config(simulated, "results") if preset == "none" else {"preset": preset, "seeds": 1}


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("preset", PRESETS)
def test_dry_run_of_each_preset_and_profile_writes_nothing(preset, profile, simulated, tmp_path):
    config = build_preset_config(preset, simulated) | {"cache_dir": "cache"}
    assert parse_job_counts(run_forked(tmp_path, config, "-n", "--quiet", "rules", "--profile", profile))["train"] > 0
    assert {path.name for path in tmp_path.iterdir()} <= {"study.yaml", ".snakemake", ".output"}


@pytest.mark.parametrize("preset", PRESETS)
def test_job_groups_are_acyclic_and_rules_declare_all_inputs_and_functions(preset, simulated, tmp_path):
    plan = Plan(build_preset_config(preset, simulated) | {"cache_dir": str(tmp_path)})
    plan.plan_report(list(plan.config.experiments))
    rules = "".join(path.read_text() for path in (ROOT / "rules").glob("*.smk")).split("\nrule ")
    rules_by_kind = {match[1]: rule for rule in rules if (match := re.search(r'STORE / "(\w+)/\{artifact\}"', rule))}
    for artifact in plan.artifacts.values():
        assert all(parent.depth < artifact.depth for parent in artifact.parents)
        rule = rules_by_kind[artifact.kind]
        fields = re.findall(r'plan\.select_inputs\("([\w.]+)"\)', rule)
        declared_ids = {parent.id for field in fields for parent in artifact.get_inputs(field)}
        assert declared_ids == {parent.id for parent in artifact.parents}, artifact.kind
        assert f'"{artifact.spec.function}"' in rule


def test_functions_named_in_rules_exist():
    text = "".join(path.read_text() for path in (ROOT / "rules").glob("*.smk"))
    import_paths = re.findall(r'"(saraug\.[\w.]+:\w+)"', text)
    assert len(import_paths) >= text.count("call_function.py") > 0
    assert all(callable(pkgutil.resolve_name(import_path)) for import_path in import_paths)


def test_only_the_adapter_imports_snakemake():
    sources = (ROOT / "workflow").rglob("*.py")
    importers = [path.name for path in sources if re.search(r"(?m)^ *(from|import) snakemake", path.read_text())]
    assert importers == ["snakemake_adapter.py"]


def test_dag_and_job_messages_show_config_names_and_shared_artifacts_once(simulated, tmp_path):
    config = create_small_config(simulated, "results", train_sets={"plain": "train", "twin": "train_copy"})
    config["chipsets"]["train_copy"] = config["chipsets"]["train"]
    labels = re.findall(r'label = "(.*?)", color', run_forked(tmp_path, config, "--dag"))
    assert sorted(label for label in labels if label.startswith(("ingest", "prepare_chips", "train"))) == [
        r"ingest\nartifact: auto\ndata_set: raw",
        r"prepare_chips\nartifact: select\nchip_set: test",
        r"prepare_chips\nartifact: select\nchip_set: train, train_copy",
        r"train\nartifact: compact_lsm_seed0\nexperiment: study\ntraining_set: plain, twin",
    ]
    output = run_forked(tmp_path, config, "-n")
    assert all(text in output for text in ("data_set=raw", "chip_set=train, train_copy", "training_set=plain, twin"))


@pytest.mark.parametrize("device", ["cuda", "auto"])
def test_cluster_requests_gpu_for_training_and_scoring(device, simulated, tmp_path):
    output = run_forked(
        tmp_path, create_small_config(simulated, "results") | {"device": device}, "-n", "--profile", "slurm"
    )
    resources = dict(re.findall(r"rule (\w+):\n(?:.+\n)*? +resources: (.*)", output))
    assert {rule for rule, text in resources.items() if "gpu=1" in text} == (
        {"train", "score"} if device == "cuda" else set()
    )


def test_jobs_are_grouped_only_on_cluster(simulated, tmp_path):
    config = create_small_config(simulated, "results")
    assert "Group job" in run_forked(tmp_path, config, "-n", "--profile", "slurm")
    assert "Group job" not in run_forked(tmp_path, config, "-n")


def test_conda_environment_has_current_python_and_pinned_versions(tmp_path):
    python, _, pip = yaml.safe_load(write_conda_environment(tmp_path).read_text())["dependencies"]
    pins = (ROOT / "envs" / "requirements.txt").read_text().split()
    assert python == "python={}.{}".format(*sys.version_info)
    assert pip["pip"] == [line for line in pins if not line.startswith("snakemake")]


def test_documented_module_writes_report_under_prefix(simulated, tmp_path):
    manual = (ROOT / "docs" / "workflow.md").read_text()
    (tmp_path / "Snakefile").write_text(re.search(r"```python\n(from saraug.locations.*?)```", manual, re.DOTALL)[1])
    config = create_small_config(simulated, "results")
    config["experiments"]["unasked"] = config["experiments"]["study"] | {"models": ["smpl"]}
    (tmp_path / "sar.yaml").write_text(yaml.safe_dump({"sar": config}))
    arguments = ["run", "--snakefile", "Snakefile", "--cores", "1"]
    assert parse_job_counts(ForkedCommand(tmp_path, *arguments).wait_for_exit())["sar_train"] == 1
    page = (tmp_path / "sar" / "results" / "report.html").read_text()
    assert 'id="study"' in page and 'id="unasked"' not in page and not (tmp_path / "results").exists()
    assert "Nothing to be done" in ForkedCommand(tmp_path, *arguments, "sar_study").wait_for_exit()
    ForkedCommand(tmp_path, "run", "sar_unasked", *arguments[1:]).wait_for_exit()
    page = (tmp_path / "sar" / "results" / "report.html").read_text()
    assert 'id="study"' in page and 'id="unasked"' in page


def test_peak_memory_is_zero_without_resource_module():
    code = "import sys; sys.modules['resource'] = None; from saraug.store.build import _get_peak_memory_mb"
    code += "; print(_get_peak_memory_mb())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "0"


def test_all_cores_are_default_without_executor_option():
    assert "--cores=all" in build_snakemake_arguments(["pose", "--config", "seeds=1"])
    for arguments in (["-c2"], ["--profile=slurm"], ["-j", "9"]):
        assert "--cores=all" not in build_snakemake_arguments(arguments)
