"""The base class of job specs."""

from dataclasses import MISSING, dataclass, field
from typing import Any, ClassVar


@dataclass(frozen=True, kw_only=True)
class Spec:
    """A job's parameters: JSON scalars, settings, dataclasses and inputs, optionally nested in lists and dicts.

    A subclass's type parameter `Input` is `Artifact` in the planner, and `Path` in the job.
    """

    # The subdirectory of the store that holds this job type's artifacts.
    kind: ClassVar[str]
    # The import path of the job function. It takes `(spec, job)`, and `spec` must be annotated with the spec's type.
    function: ClassVar[str]


def make_unhashed_field(default: Any = MISSING) -> Any:
    """Declare a field, with an optional `default`, that is excluded from the artifact's hash.

    Use it for values that do not affect the result, such as the path of files that are already fingerprinted.
    """
    return field(default=default, metadata={"unhashed": True})
