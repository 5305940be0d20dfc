"""`saraug prune`: lists or deletes the artifacts that a config no longer uses."""

import json
import re
from argparse import Namespace
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from saraug.commands.options import load_config_overrides, parse_config_values
from saraug.planning.plan import Plan
from saraug.store import gc_roots
from saraug.store.atomic import remove_atomically
from saraug.store.libraries import use_pinned_versions
from saraug.store.publish import REPORT_FILE_NAME, read_publish_manifest

ARTIFACT_NAME = re.compile(r"\.?(\w+-[0-9a-f]{16})(\.resume.*|\..+\.partial)?")


def main(arguments: Namespace) -> None:
    """List the artifacts that the config in `arguments` no longer uses, and remove them if `arguments.delete`."""
    plan = Plan(load_config_overrides(arguments))
    study = gc_roots.get_study_name(
        plan.results_dir, plan.config.preset, map(Path, arguments.configfile), parse_config_values(arguments)
    )
    if arguments.delete and plan.store.is_dir():
        gc_roots.acquire_run_lock(plan.results_dir.resolve())
    gc_root = gc_roots.read_gc_root(plan.store, study)
    use_pinned_versions(gc_root.pinned)
    unused = _find_unused_artifacts(plan)
    unused_ids = set(unused.values())
    for file, other_root in gc_roots.read_other_gc_roots(plan.store, study).items():
        if shared_ids := set(unused.values()).intersection(other_root.artifacts):
            print(f"Keeping {len(shared_ids)} for another study ({other_root.study}). If obsolete, delete {file}.")
            unused = {path: artifact_id for path, artifact_id in unused.items() if artifact_id not in shared_ids}
    total_bytes = 0
    for path, artifact_id in sorted(unused.items()):
        size_bytes = sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())
        total_bytes += size_bytes
        print(f"{size_bytes / 1e6:10.1f} MB  {path}")
        if arguments.delete:
            remove_atomically(path)
            (plan.store / "locks" / f"{artifact_id}.lock").unlink(missing_ok=True)
    if arguments.delete:
        used_ids = [artifact_id for artifact_id in gc_root.artifacts if artifact_id not in unused_ids]
        gc_roots.write_gc_root(plan.store, replace(gc_root, artifacts=used_ids))
    status = "deleted" if arguments.delete else "unused; add --delete to delete them"
    print(f"{len(unused)} artifacts, {total_bytes / 1e6:.1f} MB, {status}.")


def _find_unused_artifacts(plan: Plan) -> dict[Path, str]:
    """Return the artifact ID of each path in the store that `plan` does not use."""
    for name in plan.config.experiments:
        plan.plan_experiment(name)
    for name in (*plan.config.datasets, *plan.config.chipsets):
        plan.plan_chips(name)
    stored = {path: match[1] for path in plan.store.glob("*/*") if (match := ARTIFACT_NAME.fullmatch(path.name))}
    report_id = read_publish_manifest(plan.results_dir, REPORT_FILE_NAME).artifact
    used_ids = {*plan.artifacts, *_find_missing_data_dependents(plan, list(stored)), report_id}
    return {path: artifact_id for path, artifact_id in stored.items() if artifact_id not in used_ids}


def _find_missing_data_dependents(plan: Plan, paths: list[Path]) -> set[str]:
    """Return the IDs in `paths` that derive from a missing data set. They cannot be hashed, and may be up to date."""
    readers = [
        plan.plan_chips(name)[0].cache_key_inputs["settings"]["reader"] for name in plan.planner.missing_datasets
    ]
    records = {}
    for path in paths if readers else ():
        with suppress(OSError, ValueError):
            records[path.name] = json.loads((path / "settings.json").read_bytes())
    dependents = {name for name, record in records.items() if record["settings"].get("reader") in readers}
    while added := {name for name, record in records.items() if dependents.intersection(record["inputs"])} - dependents:
        dependents |= added
    return dependents
