"""Invalidates the artifacts downstream of a forced job, which keep their hashes although their inputs are rebuilt."""

import json
from collections.abc import Iterable
from contextlib import suppress
from graphlib import TopologicalSorter
from pathlib import Path

from saraug.store.artifact import Artifact
from saraug.store.checksums import MANIFEST_FILE_NAME


def find_dependents(store: Path, planned: Iterable[Artifact], root_ids: set[str]) -> set[str]:
    """Return the IDs of the artifacts, in `store` or in `planned`, with a transitive input in `root_ids`."""
    input_ids = {artifact.id: [parent.id for parent in artifact.parents] for artifact in planned}
    for path in store.glob("*/*/settings.json"):
        with suppress(OSError, ValueError, KeyError):
            input_ids.setdefault(path.parent.name, json.loads(path.read_bytes())["inputs"])
    dependent_ids: set[str] = set()
    for artifact_id in TopologicalSorter(input_ids).static_order():
        if any(input_id in root_ids or input_id in dependent_ids for input_id in input_ids.get(artifact_id, ())):
            dependent_ids.add(artifact_id)
    return dependent_ids


def invalidate_artifacts(store: Path, artifact_ids: set[str]) -> None:
    """Delete the manifests of `artifact_ids` in `store`, so that the next run that needs them rebuilds them."""
    for manifest_path in store.glob(f"*/*/{MANIFEST_FILE_NAME}"):
        if manifest_path.parent.name in artifact_ids:
            manifest_path.unlink()
