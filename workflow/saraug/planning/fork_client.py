"""Runs local jobs through a fork server, because importing the libraries takes longer than most jobs do.

Jobs that need torch use a second, nested server, which imports torch while the first jobs run.
"""

import atexit
import os
import socket
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from multiprocessing.connection import Connection
from threading import Lock
from typing import TYPE_CHECKING

from saraug.locations import PACKAGE_DIRECTORY
from saraug.store.fork_server import THREAD_COUNT_VARIABLES, Request, Script

if TYPE_CHECKING:  # `saraug run` starts the server before it imports the planner
    from saraug.store.artifact import Artifact

# On other platforms a fork is unsafe or unavailable, and each job starts a new interpreter.
CAN_FORK = sys.platform == "linux"
PRELOADED_MODULES = [
    *("saraug.store.build", "saraug.store.job_log", "saraug.jobs.ingest", "saraug.jobs.steps"),
    *("saraug.chips.zarr_reading", "saraug.chips.zarr_writing", "scipy.ndimage", "scipy.sparse.csgraph"),
    # The first call of each of these searches the installed packages for plugins.
    *("saraug.settings.data:Reader", "xarray.namedarray.parallelcompat:list_chunkmanagers", "PIL.Image:preinit"),
    *("pydantic.dataclasses", "multiprocessing.synchronize", "xarray.namedarray.daskmanager"),
]
# If a job imports a module from one of these, the server imports it for later jobs. None starts a thread on import.
PRELOADABLE_PACKAGES = {
    *("saraug", "numpy", "scipy", "pandas", "xarray", "sklearn", "matplotlib", "PIL", "numba", "threadpoolctl"),
}
SERVER_CODE = "import sys; sys.path += sys.argv[2:]; from saraug.store.fork_server import main; main(int(sys.argv[1]))"

# Whether a job needs torch, and the saraug modules that it loads by name, starting with that of its function.
type Requirements = tuple[bool, tuple[str, ...]]


class ForkClient:
    """Starts the fork server, and sends it jobs and preload requests."""

    def __init__(self) -> None:
        self._source_paths = [str(path) for path in PACKAGE_DIRECTORY.rglob("*.py")]
        self._source_ctimes = self._read_source_ctimes()
        self._lock = Lock()
        self._requirements: dict[str, Requirements] = {}
        self._dependent_requirements: dict[str, set[Requirements]] = defaultdict(set)
        # By the module of the job's function.
        self._pending_job_counts: Counter[tuple[str, ...]] = Counter()
        client_socket, server_socket = socket.socketpair()
        # By whether the server imports torch.
        self._sockets = {False: client_socket}
        with server_socket:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", SERVER_CODE, str(server_socket.fileno()), *sys.path],
                env=os.environ | dict.fromkeys(THREAD_COUNT_VARIABLES, "1"),
                stdin=subprocess.DEVNULL,
                pass_fds=[server_socket.fileno()],
            )
        atexit.register(self.close)
        self._notify_server(False, Request(import_now=PRELOADED_MODULES))

    def register_jobs(self, artifacts: Iterable[Artifact]) -> None:
        """Record which modules the jobs of `artifacts` import, and start the torch server if one of them needs it."""
        for artifact in artifacts:
            needs_torch = "torch" in artifact.cache_key_inputs["libraries"]
            modules = tuple(path.partition(":")[0] for path in artifact.code if path.startswith("saraug."))
            self._requirements[artifact.id] = needs_torch, modules
            self._pending_job_counts[modules[:1]] += 1
            for parent in artifact.parents:
                self._dependent_requirements[parent.id].add((needs_torch, modules))
            if needs_torch not in self._sockets:
                self._sockets[True], server_socket = socket.socketpair()
                with server_socket:
                    self._notify_server(False, Request(), server_socket.fileno())
                self._notify_server(
                    True,
                    Request(
                        import_when_idle=[
                            "torch",
                            "safetensors.torch",
                            "saraug.learning.training.optimizer:preload_optimizers",
                        ]
                    ),
                )

    def run_script(self, script: Script, artifact_id: str) -> int | None:
        """Run `script` as the job of `artifact_id`. Return its exit status, or None if it needs a new interpreter."""
        # After a source edit, the server's modules may differ from the files on disk, which the job hashes.
        if self._read_source_ctimes() != self._source_ctimes:
            return None
        needs_torch, modules = self._requirements.get(artifact_id, (False, ()))
        try:
            connection = self._send_request(needs_torch, Request(import_now=list(modules), script=script), 1, 2)
        except OSError:
            return None
        self._pending_job_counts[modules[:1]] -= 1
        for dependent_needs_torch, dependent_modules in self._dependent_requirements.pop(artifact_id, ()):
            self._notify_server(dependent_needs_torch, Request(import_when_idle=list(dependent_modules)))
        with connection, suppress(EOFError, OSError):
            # A successful job sends the names of the modules that it imported; the server then sends the exit status.
            while not isinstance(response := connection.recv(), int):
                if self._pending_job_counts[modules[:1]] > 0:
                    preloadable = [name for name in response if name.partition(".")[0] in PRELOADABLE_PACKAGES]
                    self._notify_server(needs_torch, Request(import_when_idle=preloadable))
            return response
        return self._process.poll() or 1

    def close(self) -> None:
        """Stop the servers and their jobs."""
        for client_socket in self._sockets.values():
            client_socket.close()
        self._process.terminate()
        self._process.wait()

    def _send_request(self, needs_torch: bool, request: Request, *descriptors: int) -> Connection:
        client_socket, server_socket = socket.socketpair()
        with self._lock, server_socket:
            socket.send_fds(self._sockets[needs_torch], [b"?"], [server_socket.fileno(), *descriptors])
        connection = Connection(client_socket.detach())
        connection.send(request)
        return connection

    def _notify_server(self, needs_torch: bool, request: Request, *descriptors: int) -> None:
        with suppress(OSError):
            self._send_request(needs_torch, request, *descriptors).close()

    def _read_source_ctimes(self) -> list[int]:
        with suppress(OSError):
            return [os.stat(path).st_ctime_ns for path in self._source_paths]  # noqa: PTH116
        return []


@cache
def get_fork_client() -> ForkClient:
    """Return this process's client. The first call starts the server."""
    return ForkClient()
