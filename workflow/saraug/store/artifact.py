"""A planned artifact. Its path contains a hash of its settings, inputs, code and library versions."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from saraug.settings.base import Settings
from saraug.specs.base import Spec
from saraug.store.code import compute_source_digest
from saraug.store.libraries import get_library_versions

SCALAR_TYPES = (str, int, float, bool, type(None))


@dataclass(eq=False)
class Artifact:
    """The output directory of one job: `<store>/<kind>/<name>-<hash>`."""

    store: Path
    kind: str
    # Derived from the settings, never from a chip set's name, so that renaming a chip set rebuilds nothing.
    name: str
    spec: Any
    # Import paths: the job's function first, then the steps, network or detectors that it loads by name.
    code: tuple[str, ...]

    @classmethod
    def from_spec(cls, store: Path, name: str, spec: Spec, code: Sequence[str] = (), kind: str = "") -> Artifact:
        """Plan `spec` as `name` in `store`. `code` lists further import paths to hash; `kind` overrides the spec's."""
        return cls(store, kind or spec.kind, name, spec, (spec.function, *code))

    @cached_property
    def cache_key_inputs(self) -> dict[str, Any]:
        """The values that the hash covers."""
        source = compute_source_digest(self.code)
        return {
            "settings": _to_json_value(self.spec, lambda parent: parent.id, include_unhashed=False),
            "code": self.code,
            "code_digest": source.digest,
            "libraries": get_library_versions(source.libraries),
        }

    @cached_property
    def id(self) -> str:
        """The directory name, `<name>-<hash>`."""
        return f"{self.name}-{hashlib.sha256(json.dumps(self.cache_key_inputs).encode()).hexdigest()[:16]}"

    @cached_property
    def path(self) -> Path:
        """The directory in the store."""
        return self.store / self.kind / self.id

    def get_inputs(self, field: str) -> list[Artifact]:
        """Return the distinct artifacts in the spec's `field`, a dotted path such as `sets.outliers`, if it has one."""
        value = self.spec
        for name in field.split("."):
            value = getattr(value, name, None)
        return _find_artifacts(value)

    @cached_property
    def parents(self) -> list[Artifact]:
        """The distinct direct inputs."""
        return _find_artifacts(self.spec)

    @cached_property
    def depth(self) -> int:
        """The number of artifacts on the longest dependency chain that ends with this artifact."""
        return 1 + max((parent.depth for parent in self.parents), default=0)

    def iter_ancestry(self, visited_ids: set[str] | None = None) -> Iterator[Artifact]:
        """Yield this artifact and its transitive inputs, skipping `visited_ids` and adding each yielded ID to it."""
        visited_ids = set() if visited_ids is None else visited_ids
        if self.id not in visited_ids:
            visited_ids.add(self.id)
            yield self
            for parent in self.parents:
                yield from parent.iter_ancestry(visited_ids)

    def serialize_job(self) -> str:
        """Return the JSON job description that `build_artifact` takes."""
        spec = _to_json_value(self.spec, lambda parent: str(parent.path), include_unhashed=True)
        input_paths = [str(parent.path) for parent in self.parents]
        return json.dumps({"cache_key_inputs": self.cache_key_inputs, "spec": spec, "inputs": input_paths})


def _find_artifacts(value: Any) -> list[Artifact]:
    if isinstance(value, Artifact):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    elif is_dataclass(value):
        value = list(vars(value).values())
    items = [item for item in value if type(item) not in SCALAR_TYPES] if isinstance(value, list | tuple) else []
    return list({artifact.id: artifact for item in items for artifact in _find_artifacts(item)}.values())


def _to_json_value(value: Any, convert_artifact: Callable[[Artifact], str], include_unhashed: bool) -> Any:
    if type(value) in SCALAR_TYPES:
        return value
    if isinstance(value, Artifact):
        return convert_artifact(value)
    if isinstance(value, list | tuple):
        return [_to_json_value(item, convert_artifact, include_unhashed) for item in value]
    if isinstance(value, dict):
        return {key: _to_json_value(item, convert_artifact, include_unhashed) for key, item in value.items()}
    if is_dataclass(value):
        names = (field.name for field in fields(value) if include_unhashed or not field.metadata)
        return {name: _to_json_value(getattr(value, name), convert_artifact, include_unhashed) for name in names}
    return value.to_dict() if isinstance(value, Settings) else value
