"""The job that writes the report as one self-contained HTML page."""

import base64
import json
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import yaml

from saraug.errors import format_list
from saraug.report.formatting import SINGLE_SEED_CAVEAT, SINGLE_SEED_COMPARISON_CAVEAT
from saraug.specs.report import ReportSpec
from saraug.store.checksums import is_complete
from saraug.store.job import Job
from saraug.store.publish import PUBLIC_DIRECTORY

LIBRARIES = ("torch", "numpy", "scipy", "xarray", "zarr", "finufft", "scikit-learn", "pandas", "snakemake")


def write_report(spec: ReportSpec[Path], job: Job) -> None:
    """Render `spec.template` with the sections of `spec.results`, embedding their figures, to report.html."""
    sections = [json.loads((path / "section.json").read_text()) for path in spec.results]
    for path, section in zip(spec.results, sections, strict=True):
        for figure in (figure for part in section["parts"] for figure in part["figures"]):
            figure["png"] = base64.b64encode((path / figure["file"]).read_bytes()).decode()
    html = jinja2.Template(spec.template, autoescape=True).render(
        sections=sections,
        title=_choose_title(spec, sections),
        common_caveats=_find_common_caveats(sections),
        config=yaml.safe_dump(spec.config, sort_keys=False, allow_unicode=True, default_flow_style=None),
        costs=_tabulate_costs([Path(path) for path in spec.timed_artifacts]),
        versions={"python": platform.python_version()} | {name: version(name) for name in LIBRARIES},
        fingerprints=spec.fingerprints.items(),
    )
    (job.output_directory / PUBLIC_DIRECTORY).mkdir()
    (job.output_directory / PUBLIC_DIRECTORY / "report.html").write_text(html, "utf-8")


def _choose_title(spec: ReportSpec[Path], sections: list[dict[str, Any]]) -> str:
    if spec.config.get("title"):
        return str(spec.config["title"])
    if spec.config["preset"] != "none":
        return f"SAR target recognition: the {spec.config['preset']} preset"
    if len(sections) == 1 and sections[0]["title"] != sections[0]["name"]:
        return str(sections[0]["title"])
    datasets = {name: entry for name, entry in spec.config.get("datasets", {}).items() if name in spec.fingerprints}
    names = [entry.get("description") or Path(entry["path"]).name or name for name, entry in datasets.items()]
    return f"Target recognition on {format_list(dict.fromkeys(names), 3) or 'your chips'}"


def _find_common_caveats(sections: list[dict[str, Any]]) -> dict[str, list[str]]:
    """Map each single-seed caveat that applies to several experiments to the names of those experiments."""
    caveats = SINGLE_SEED_COMPARISON_CAVEAT, SINGLE_SEED_CAVEAT
    experiments = {text: [section["name"] for section in sections if text in section["caveats"]] for text in caveats}
    return {text: names for text, names in experiments.items() if len(names) > 1}


def _tabulate_costs(artifacts: list[Path]) -> list[list[object]]:
    """Return a row per artifact kind: its name, job count, total and longest time (s), and peak memory (MB)."""
    costs_by_kind: dict[str, list[dict[str, float]]] = {}
    for path in filter(is_complete, artifacts):
        costs_by_kind.setdefault(path.parent.name, []).append(json.loads((path / "settings.json").read_text())["cost"])
    rows: list[list[object]] = []
    for kind, costs in costs_by_kind.items():
        seconds, peak_mb = [cost["seconds"] for cost in costs], max(cost["peak_mb"] for cost in costs)
        rows.append([kind, len(costs), round(sum(seconds), 1), round(max(seconds), 1), peak_mb])
    return rows
