"""The progress of a run, and an estimate of its remaining time."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from saraug.events import ProgressEvent
from saraug.settings.learning import OBJECTIVES
from saraug.specs.learning import TrainSpec
from saraug.store.artifact import Artifact

# The assumed duration of a job until one of its kind has been timed.
DEFAULT_DURATION_S = 1.0
# The duration of these kinds varies too much for a default.
UNPREDICTABLE_KINDS = ("models", "downloads")


class JobType(NamedTuple):
    """An artifact's kind, and its name without the seed. Jobs of one type are assumed to run at the same speed."""

    kind: str
    name: str


@dataclass
class RunningJob:
    """A job that has started. Times are in seconds."""

    rule: str
    job_type: JobType
    work_units: float
    start_time: float
    # From its latest progress event: a text such as "epoch 2/10", the completed fraction, and the time until then.
    status: str = ""
    fraction: float = 0
    elapsed_s: float = 0


class Progress:
    """Tracks `total_count` jobs, which include those of `artifacts`. `now` is always a monotonic time in seconds."""

    def __init__(self, artifacts: Iterable[Artifact], total_count: int, now: float) -> None:
        self.total_count, self.finished_count, self.running_jobs = total_count, 0, dict[int, RunningJob]()
        self._start_time, self._max_concurrency = now, 1
        self._pending = {artifact.id: (_get_job_type(artifact), _count_work_units(artifact)) for artifact in artifacts}
        self._pending_units, self._timed_seconds, self._timed_units = (Counter[JobType]() for _ in range(3))
        for job_type, units in self._pending.values():
            self._pending_units[job_type] += units

    def start_job(self, job_id: int, rule: str, artifact_id: str, now: float) -> None:
        """Record that the job `job_id` of `rule` starts to build `artifact_id`."""
        job_type, units = self._pending.pop(artifact_id, (JobType(rule, ""), 0))
        self._pending_units[job_type] -= units
        self.running_jobs[job_id] = RunningJob(rule, job_type, units or 1, now)
        self._max_concurrency = max(self._max_concurrency, len(self.running_jobs))

    def update_job(self, job_id: int, event: ProgressEvent, now: float) -> None:
        """Record the progress `event` of the running job `job_id`."""
        job = self.running_jobs[job_id]
        job.status = f"{'file' if job.job_type.kind == 'downloads' else 'epoch'} {event.completed}/{event.total}"
        job.fraction, job.elapsed_s = event.completed / event.total, now - job.start_time

    def finish_job(self, job_id: int, now: float) -> None:
        """Record that the job `job_id` succeeded."""
        self.finished_count += 1
        if job := self.running_jobs.pop(job_id, None):
            self._timed_seconds.update({job.job_type: now - job.start_time})
            self._timed_units.update({job.job_type: job.work_units})

    def estimate_remaining_seconds(self, now: float) -> float | None:
        """Extrapolate from the timed jobs of each type, or of its kind. Return None if a speed is still unknown."""
        seconds, units = self._timed_seconds.copy(), self._timed_units.copy()
        for job in self.running_jobs.values():
            if job.fraction:
                seconds.update({job.job_type: job.elapsed_s})
                units.update({job.job_type: job.work_units * job.fraction})
        pending_units = +self._pending_units
        seconds_per_unit = {}
        for job_type in {*pending_units, *(job.job_type for job in self.running_jobs.values())}:
            similar = [job_type] if job_type in units else [key for key in units if key.kind == job_type.kind]
            if not similar and job_type.kind in UNPREDICTABLE_KINDS:
                return None
            timed_s, timed_units = sum(seconds[key] for key in similar), sum(units[key] for key in similar)
            seconds_per_unit[job_type] = timed_s / timed_units if similar else DEFAULT_DURATION_S
        pending_s, running_s = sum(seconds_per_unit[key] * count for key, count in pending_units.items()), []
        for job in self.running_jobs.values():
            total_s = job.elapsed_s / job.fraction if job.fraction else seconds_per_unit[job.job_type] * job.work_units
            running_s.append(max(total_s - (now - job.start_time), 0))
        return max([*running_s, (pending_s + sum(running_s)) / self._max_concurrency])

    def format_line(self, now: float) -> str:
        """Return the job count, the elapsed and remaining time, and the running rules."""
        seconds = self.estimate_remaining_seconds(now)
        forecast = "time left not known yet" if seconds is None else f"about {format_duration(max(seconds, 1))} left"
        rule_counts = Counter(job.rule for job in self.running_jobs.values())
        activities = [f"{rule} ({count})" if count > 1 else rule for rule, count in rule_counts.items()]
        activities += [job.status for job in self.running_jobs.values() if job.status][:1]
        line = f"{self.finished_count}/{self.total_count} jobs in {format_duration(now - self._start_time)}, {forecast}"
        return f"{line}: {', '.join(activities)}" if activities else line


def format_duration(seconds: float) -> str:
    """Format `seconds` in s, min or h."""
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _get_job_type(artifact: Artifact) -> JobType:
    kind = "models" if hasattr(artifact.spec, "recipe") else artifact.kind
    return JobType(kind, re.sub(r"_seed\d+$", "", artifact.name))


def _count_work_units(artifact: Artifact) -> int:
    """Count a training run's passes over its chips. The chip count is unknown until its inputs are built."""
    if not hasattr(spec := artifact.spec, "recipe"):
        return 1
    is_adversarial = isinstance(spec, TrainSpec) and "attack_steps" in OBJECTIVES[spec.objective][1]
    return spec.recipe.epochs * (1 + spec.recipe.attack_steps if is_adversarial else 1)
