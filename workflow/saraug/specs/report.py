"""Spec of the job that writes the report."""

from dataclasses import dataclass
from typing import Any

from saraug.specs.base import Spec, make_unhashed_field


@dataclass(frozen=True, kw_only=True)
class ReportSpec[Input](Spec):
    kind = "reports"
    function = "saraug.jobs.report:write_report"
    results: list[Input]
    config: dict[str, Any]
    fingerprints: dict[str, str]
    template: str
    # Paths of all artifacts that the results depend on, for the table of run times.
    timed_artifacts: list[str] = make_unhashed_field()
