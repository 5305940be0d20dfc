"""The terminal output of `saraug run`: progress, the jobs' warnings and failures, and the results."""

import logging
import sys
import threading
from contextlib import chdir, suppress
from pathlib import Path
from time import monotonic
from typing import Any

from saraug.commands.progress import Progress, format_duration
from saraug.commands.screen import Screen
from saraug.errors import log_warning, suggest_name
from saraug.events import FailureEvent, ProgressEvent, WarningEvent
from saraug.planning.run import Run
from saraug.planning.snakemake_adapter import disable_log_colors, get_snakemake_logger, parse_unknown_target
from saraug.store.job_log import EventFile, format_warning
from saraug.store.publish import REPORT_FILE_NAME, read_publish_manifest

MAX_WARNINGS = 10
# The event files are polled less often when hundreds of cluster jobs are running.
MIN_POLL_INTERVAL_S, POLL_INTERVAL_PER_JOB_S = 0.25, 0.02


class Terminal:
    """Filters Snakemake's log records, and polls the event files of its running jobs.

    Unless `verbose` is set, records are buffered until it is known whether Snakemake runs jobs or answers a query.
    """

    def __init__(self, verbose: bool) -> None:
        self.interrupted = False
        self._logger, self._start_time = get_snakemake_logger(), monotonic()
        self._buffered_records: list[logging.LogRecord] | None = None if verbose else []
        self._run: Run | None = None
        # With `--directory`, Snakemake changes to another directory, and changes back before it returns.
        self._user_directory = self._run_directory = Path.cwd()
        self._screen: Screen | None = None
        self._progress: Progress | None = None
        # By job ID.
        self._event_files: dict[int, EventFile] = {}
        self._failure_messages: dict[int, str] = {}
        self._shown_messages: set[str] = set()
        self._snakemake_errors: list[str] = []
        self._handlers: list[logging.Handler] = []
        self._has_failed_job, self._status_message = False, ""
        self._lock, self._closed = threading.RLock(), threading.Event()
        self._logger.addFilter(self._filter_record)

    def attach_run(self, run: Run) -> None:
        """Observe `run`. Once it has targets, flush the buffered records, to the log file if it executes jobs."""
        self._run, self._run_directory = run, Path.cwd()
        if self._buffered_records is not None and run.used_ids:
            if run.adapter.executes_jobs and not run.adapter.has_output_options:
                self._screen = Screen(self._log_path)
                disable_log_colors()
                threading.Thread(target=self._poll_jobs, daemon=True).start()
            self._flush_records()

    def close(self, succeeded: bool, is_error_reported: bool) -> None:
        """Restore the streams. Print the results if the run `succeeded`, else any error not `is_error_reported`."""
        with self._lock:
            self._closed.set()
            if self._screen:
                self._screen.restore_streams()
        self._logger.removeFilter(self._filter_record)
        if self._buffered_records is not None and not (self._snakemake_errors or self.interrupted or is_error_reported):
            self._flush_records()
        elif self.interrupted:
            log_warning("stopped. Run the same command to resume.")
        elif not succeeded:
            self._print_errors()
        elif self._run and self._run.used_ids and self._run.adapter.executes_jobs:
            with chdir(self._run_directory):
                self._print_results(self._run)

    @property
    def _log_path(self) -> Path:
        return self._get_results_path("logs/snakemake.log")

    def _get_results_path(self, name: str) -> Path:
        assert self._run
        path = self._run.plan.results_dir / name
        return path if self._run_directory == self._user_directory else self._run_directory / path

    def _filter_record(self, record: logging.LogRecord) -> bool:
        if self._buffered_records is not None:
            self._handlers = list(self._logger.handlers)  # Snakemake removes them before it returns
            self._buffered_records.append(record)
        if self._screen or self._buffered_records is not None:
            with self._lock:
                self._handle_record(str(getattr(record, "event", "")), record)
        return self._buffered_records is None

    def _flush_records(self) -> None:
        records, self._buffered_records = self._buffered_records or [], None
        for record in records:
            for handler in self._logger.handlers or self._handlers:
                handler.handle(record)

    def _handle_record(self, event: str, record: Any) -> None:
        """`event` and the attributes of `record` are those of Snakemake's logger plugin interface."""
        if event == "run_info" and self._run and not self._progress:
            artifacts = self._run.artifacts_to_build.values()
            self._progress = Progress(artifacts, record.stats.get("total", 0), self._start_time)
        elif event == "job_info" and self._progress:
            self._progress.start_job(record.jobid, record.rule_name, record.wildcards.get("artifact", ""), monotonic())
            if record.log:
                self._event_files[record.jobid] = EventFile(record.log[0])
                # The job has not started yet, and a cluster may queue it for a long time.
                self._event_files[record.jobid].clear_events()
        elif event == "job_finished" and self._progress:
            self._read_events(record.job_id, self._event_files.pop(record.job_id, None))
            self._progress.finish_job(record.job_id, monotonic())
        elif event == "job_error" and self._progress:
            self._read_events(record.jobid, self._event_files.pop(record.jobid, None))
            self._progress.running_jobs.pop(record.jobid, None)
            if not self.interrupted:
                # A job that crashed, or that a cluster cancelled, wrote no failure event.
                log_paths = ", ".join([*record.log, str(self._log_path)])
                fallback = f"a job of the rule {record.rule_name} failed. See {log_paths}."
                self._show_message(self._failure_messages.pop(record.jobid, fallback), not self._has_failed_job)
                self._has_failed_job = True
        elif record.levelno >= logging.ERROR and event != "group_error":
            self._snakemake_errors.append(record.getMessage().strip())
        elif not self._progress:
            self._status_message = record.getMessage().strip().partition("\n")[0]

    def _poll_jobs(self) -> None:
        while not self._closed.wait(max(MIN_POLL_INTERVAL_S, POLL_INTERVAL_PER_JOB_S * len(self._event_files))):
            with self._lock:
                if not self._screen or self._closed.is_set():
                    return
                for job_id, event_file in self._event_files.items():
                    self._read_events(job_id, event_file)
                if progress := self._progress:
                    fraction = progress.finished_count / max(progress.total_count, 1)
                    self._screen.show_progress(progress.format_line(monotonic()), fraction)
                else:  # this lasts minutes if conda has to create an environment
                    self._screen.show_progress(self._status_message, 0)

    def _read_events(self, job_id: int, event_file: EventFile | None) -> None:
        for event in event_file.read_new_events() if event_file else ():
            match event:
                case ProgressEvent() if self._progress:
                    self._progress.update_job(job_id, event, monotonic())
                case WarningEvent(message):
                    self._show_message(message)
                case FailureEvent(message):
                    self._failure_messages.setdefault(job_id, message)

    def _show_message(self, message: str, ignore_limit: bool = False) -> None:
        """Print `message` once, however many jobs report it."""
        if message not in self._shown_messages:
            if len(self._shown_messages) < MAX_WARNINGS or ignore_limit:
                sys.stderr.write(f"{format_warning(message)}\n")
            elif len(self._shown_messages) == MAX_WARNINGS:
                log_warning(f"further warnings are only in {self._log_path}.")
            self._shown_messages.add(message)

    def _print_errors(self) -> None:
        """Print Snakemake's errors, unless a job's failure has already been shown."""
        for error in dict.fromkeys(() if self._has_failed_job else self._snakemake_errors):
            if self._run and (target := parse_unknown_target(error)):
                suggestion = suggest_name(target, self._run.plan.config.experiments)
                error = f"the config has no experiment '{target}'. {suggestion}"
            log_warning(error)
        if self._screen:
            print(f"The run stopped. Finished jobs are kept, and Snakemake's log is {self._log_path}.", file=sys.stderr)

    def _print_results(self, run: Run) -> None:
        plan, job_count = run.plan, self._progress.finished_count if self._progress else 0
        if self._screen:
            elapsed = format_duration(monotonic() - self._start_time)
            print(f"{job_count} jobs in {elapsed}." if job_count else "All is up to date.")
        names = [name for name in plan.config.experiments if name in run.requested_experiments]
        sections = []
        for name in names:
            with suppress(OSError):
                sections.append(
                    (plan.plan_experiment(name).path / "summary.txt").read_text("utf-8", "replace").strip("\n")
                )
        if names and read_publish_manifest(plan.results_dir, REPORT_FILE_NAME).artifact == plan.plan_report(names).id:
            sections.append(f"Report: {self._get_results_path(REPORT_FILE_NAME)}")
        for section in filter(None, sections):
            print(f"\n{section}".encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding))
