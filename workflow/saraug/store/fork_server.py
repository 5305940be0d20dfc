"""The fork server: a process that imports the libraries once, and forks a child process for each job.

It runs no job itself and imports no user code, so it is single-threaded and never initializes CUDA.
"""

import gc
import multiprocessing
import os
import runpy
import signal
import socket
import sys
import tempfile
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from types import SimpleNamespace
from typing import Any

THREAD_COUNT_VARIABLES = [
    *(f"{library}_NUM_THREADS" for library in ("OMP", "GOTO", "OPENBLAS", "MKL", "NUMEXPR")),
    "VECLIB_MAXIMUM_THREADS",
]


@dataclass
class Script:
    """One invocation of a rule's script."""

    path: str
    # The value of the script's global `snakemake`.
    snakemake: SimpleNamespace
    environment: dict[str, str]
    working_directory: str


@dataclass
class Request:
    """A message to the server, sent with the file descriptor of a connection for the responses.

    With a `script`, two more descriptors are its stdout and stderr. Without a `script`, one more descriptor is the
    request socket of a nested server to fork.
    """

    # Module names, or `module:function` for a function to call because it fills a cache.
    import_now: list[str] = field(default_factory=list)
    import_when_idle: list[str] = field(default_factory=list)
    script: Script | None = None


def main(socket_descriptor: int) -> None:
    """Serve the requests that arrive on `socket_descriptor`."""
    # Imported modules never become garbage, and a collection would copy the memory pages shared with the jobs.
    gc.disable()
    sigint_handler = signal.getsignal(signal.SIGINT)
    if sigint_handler != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    _ForkServer(socket_descriptor, sigint_handler).serve_requests()


class _ForkServer:
    def __init__(self, socket_descriptor: int, sigint_handler: Any) -> None:
        self._socket, self._sigint_handler = socket.socket(fileno=socket_descriptor), sigint_handler
        self._children: dict[int, tuple[BaseProcess, Connection]] = {}
        self._import_queue: deque[str] = deque()

    def serve_requests(self) -> None:
        """Serve until the client process exits or is killed, then terminate the running jobs."""
        try:
            while True:
                ready = wait([self._socket, *self._children], 0 if self._import_queue else None)
                for sentinel in self._children.keys() & ready:
                    self._reap_child(sentinel)
                if self._socket in ready:
                    self._handle_request()
                elif not ready:
                    _preload_modules([self._import_queue.popleft()])
        except EOFError, SystemExit:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            for child, _ in self._children.values():
                child.terminate()
            for child, _ in self._children.values():
                child.join()
            os._exit(0)  # interpreter shutdown would take a third of a second

    def _handle_request(self) -> None:
        _, descriptors, _, _ = socket.recv_fds(self._socket, 1, 3)
        if not descriptors:
            raise EOFError
        connection = Connection(descriptors.pop(0))
        request = connection.recv()
        _preload_modules(request.import_now)
        self._import_queue += request.import_when_idle
        if descriptors:
            gc.freeze()
            context = multiprocessing.get_context("fork")
            child = context.Process(target=self._run_child, args=(request, connection, descriptors))
            child.start()
            self._children[child.sentinel] = child, connection
        for descriptor in descriptors:
            os.close(descriptor)

    def _reap_child(self, sentinel: int) -> None:
        child, connection = self._children.pop(sentinel)
        child.join()
        with connection, suppress(OSError):
            connection.send(child.exitcode)

    def _run_child(self, request: Request, connection: Connection, descriptors: list[int]) -> None:
        self._socket.close()
        for _, sibling_connection in self._children.values():
            sibling_connection.close()
        if request.script is None:
            return _ForkServer(descriptors[0], self._sigint_handler).serve_requests()
        signal.signal(signal.SIGINT, self._sigint_handler)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        for standard_descriptor, descriptor in enumerate(descriptors, 1):
            os.dup2(descriptor, standard_descriptor)
        preloaded_modules = set(sys.modules)
        try:
            _run_script(request.script)
        except KeyboardInterrupt:
            sys.exit(128 + signal.SIGINT)
        return connection.send([name for name in list(sys.modules) if name not in preloaded_modules])


def _preload_modules(import_paths: Iterable[str]) -> None:
    for import_path in import_paths:
        module_name, _, function_name = import_path.partition(":")
        # A job that needs the module raises the same error, and logs it.
        with suppress(Exception):
            module = import_module(module_name)
            if function_name:
                getattr(module, function_name)()


def _run_script(script: Script) -> None:
    """Reset the inherited state to that of a new process, and run `script`."""
    gc.enable()
    os.chdir(script.working_directory)
    os.environ.clear()
    os.environ.update(script.environment | dict.fromkeys(THREAD_COUNT_VARIABLES, str(script.snakemake.threads)))
    tempfile.tempdir = None
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if script.snakemake.threads > 1:
        from threadpoolctl import threadpool_limits

        threadpool_limits(script.snakemake.threads)
    runpy.run_path(script.path, {"snakemake": script.snakemake}, "__main__")
