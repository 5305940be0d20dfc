"""Keeps access to the user's terminal while the output of Snakemake and its jobs is redirected to a log file."""

import io
import os
import sys
from pathlib import Path
from threading import RLock
from time import monotonic

# If the progress line cannot be redrawn, it is printed at exponentially growing intervals.
INITIAL_INTERVAL_S, INTERVAL_GROWTH, MAX_INTERVAL_S = 15, 1.5, 3600


class Screen(io.TextIOBase):
    """Redirects file descriptors 1 and 2 to `log_path`, and replaces `sys.stderr` to print above the progress line."""

    def __init__(self, log_path: Path) -> None:
        self._lock, self._stderr, self._has_progress_line = RLock(), sys.stderr, False
        self._interval_s, self._last_print_time = float(INITIAL_INTERVAL_S), monotonic()
        self._saved_descriptors = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        self._terminal = os.fdopen(
            self._saved_descriptors[2], "w", encoding=sys.stderr.encoding, errors="backslashreplace", closefd=False
        )
        self._can_redraw = self._terminal.isatty() and os.environ.get("TERM") != "dumb"
        log_path.parent.mkdir(parents=True, exist_ok=True)
        with log_path.open("w") as log_file:
            for descriptor in self._saved_descriptors:
                os.dup2(log_file.fileno(), descriptor)
        sys.stderr = self

    def write(self, text: str) -> int:
        """Erase the progress line, and write `text` to the terminal and the log."""
        with self._lock:
            self._write_terminal(f"\r\033[K{text}" if self._has_progress_line else text)
            self._has_progress_line = False
            self._stderr.write(text)
        return len(text)

    def fileno(self) -> int:
        """Return the descriptor of stderr, which refers to the log file."""
        return 2

    def show_progress(self, line: str, fraction: float) -> None:
        """Show `line`, on a terminal after a bar that is filled to `fraction` (0 to 1)."""
        with self._lock:
            if self._can_redraw:
                width = os.get_terminal_size(self._terminal.fileno()).columns or 80
                self._write_terminal("\r" + f"[{'#' * int(10 * fraction):-<10}] {line}"[: width - 1] + "\033[K")
                self._has_progress_line = True
            elif monotonic() - self._last_print_time >= self._interval_s:
                self._write_terminal(f"{line}\n")
                self._interval_s = min(self._interval_s * INTERVAL_GROWTH, MAX_INTERVAL_S)
                self._last_print_time = monotonic()

    def restore_streams(self) -> None:
        """Erase the progress line, and undo the redirection."""
        self.write("")
        sys.stdout.flush()
        sys.stderr = self._stderr
        sys.stderr.flush()
        for descriptor, saved_descriptor in self._saved_descriptors.items():
            os.dup2(saved_descriptor, descriptor)

    def _write_terminal(self, text: str) -> None:
        try:
            self._terminal.write(text)
            self._terminal.flush()
        except OSError:  # a closed terminal or pipe must not stop the jobs
            self._can_redraw = False
