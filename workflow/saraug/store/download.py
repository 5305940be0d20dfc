"""Downloads directories of git repositories at pinned commits, into a cache shared by all results directories."""

import hashlib
import io
import os
import shutil
import subprocess
import sys
import tempfile
from itertools import batched
from pathlib import Path

from saraug.errors import InputError
from saraug.events import emit_progress
from saraug.specs.download import Remote
from saraug.store.atomic import hold_file_lock, remove_atomically
from saraug.store.checksums import MANIFEST_FILE_NAME, is_complete, write_manifest

# An interruption loses at most one batch. A batch's object IDs fit on a Windows command line.
FILES_PER_BATCH = 600
# Without these, git has no timeout on a stalled connection, and repacks in the background.
GIT_SETTINGS = ("http.lowSpeedLimit=100", "http.lowSpeedTime=60", "gc.auto=0", "maintenance.auto=false")
# Pinned commits are SHA-1 hashes, whatever the default of `git init`. The variable takes precedence over
# `init.defaultObjectFormat`, and a git that predates `--object-format` ignores it.
GIT_ENVIRONMENT = {"GIT_TERMINAL_PROMPT": "0", "GIT_DEFAULT_HASH": "sha1"}


def is_cached(remote: Remote) -> bool:
    """Return whether a download of `remote` has finished. Its checksums are not verified."""
    return (remote.root_directory / MANIFEST_FILE_NAME).exists()


def fetch_remote(remote: Remote) -> None:
    """Download the files of `remote` that are missing or corrupt in the cache."""
    if is_complete(remote.root_directory):
        return
    if not shutil.which("git"):
        raise InputError(
            f"Downloading {remote.directory} of {remote.url} needs git. Install it. {remote.fallback_hint}"
        )
    with hold_file_lock(
        remote.root_directory.with_name(f"{remote.name}.lock"), f"waiting for another download of {remote.directory}."
    ):
        if is_complete(remote.root_directory):
            return
        (remote.root_directory / MANIFEST_FILE_NAME).unlink(missing_ok=True)
        for stale_path in (
            *remote.root_directory.parent.glob(f".{remote.name}.*"),
            *remote.root_directory.glob(".*.partial"),
        ):
            remove_atomically(stale_path)
        print(f"saraug: downloading {remote.notice}", file=sys.stderr)
        written_blobs: set[str] = set()
        for commit in remote.commits:
            # A killed git leaves lock files behind, so each attempt uses a new repository.
            with tempfile.TemporaryDirectory(
                prefix=f".{remote.name}.", dir=remote.root_directory.parent
            ) as git_directory:
                repository = _Repository(Path(git_directory), remote, commit)
                files = {name: blob for name, blob in repository.list_files().items() if blob not in written_blobs}
                _write_files(repository, files, remote.path / commit[:7] if len(remote.commits) > 1 else remote.path)
            written_blobs |= set(files.values())
        write_manifest(remote.root_directory)


def _write_files(repository: _Repository, files: dict[str, str], directory: Path) -> None:
    """Write each of `files`, a map from relative path to blob ID, unless `directory` already has its content."""
    from tqdm import tqdm

    missing = [name for name, blob in files.items() if not _matches_blob(directory / name, blob)]
    label, total, interval_s = repository.remote.directory[-40:], len(files), 0.2 if sys.stderr.isatty() else 15
    done_count = total - len(missing)
    with tqdm(desc=label, total=total, initial=done_count, unit=" files", mininterval=interval_s) as progress_bar:
        for names in batched(missing, FILES_PER_BATCH, strict=False):
            for name, content in zip(names, repository.read_blobs([files[name] for name in names]), strict=True):
                (directory / name).parent.mkdir(parents=True, exist_ok=True)
                (directory / name).write_bytes(content)
            done_count += len(names)
            progress_bar.update(len(names))
            emit_progress(done_count, total, f"{label}: file {done_count}/{total}")


def _matches_blob(path: Path, blob: str) -> bool:
    if not path.is_file():
        return False
    content = path.read_bytes()
    return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest() == blob


class _Repository:
    """A partial clone of `commit` of `remote` in `directory`, which fetches blobs on demand.

    It uses plumbing commands, which old versions of git have and which no user setting affects.
    """

    def __init__(self, directory: Path, remote: Remote, commit: str) -> None:
        self.directory, self.remote, self.commit = directory, remote, commit
        url = str(Path(remote.url).absolute()) if Path(remote.url).is_dir() else remote.url
        self._run_git("init", "--quiet", "--bare")
        self._run_git("remote", "add", "--", "origin", url)
        self._run_git("config", "remote.origin.promisor", "true")
        self._fetch_objects("--depth=1", commit)
        # A server that does not support filters has already sent every blob.
        objects = self._run_git("rev-list", "--objects", "--missing=print", commit).splitlines()
        self.unfetched_blobs = {line[1:].decode() for line in objects if line.startswith(b"?")}

    def list_files(self) -> dict[str, str]:
        """Map each regular file's path, relative to the remote's directory, to its blob ID.

        Symbolic links and paths outside that directory are skipped.
        """
        files, remote, prefix = {}, self.remote, f"{self.remote.directory.rstrip('/')}/"
        for entry in self._run_git("ls-tree", "-r", "-z", self.commit, "--", prefix).split(b"\0")[:-1]:
            header, _, path = os.fsdecode(entry).partition("\t")
            mode, _, blob = header.split()
            name = Path(path.removeprefix(prefix))
            if mode.startswith("100") and not name.anchor and ".." not in name.parts:
                files[name.as_posix()] = blob
        if not files:
            raise InputError(f"{remote.url} has no directory {prefix} at {self.commit[:7]}. Correct `download.folder`.")
        return files

    def read_blobs(self, blobs: list[str]) -> list[bytes]:
        """Return the contents of the blob IDs `blobs`, after fetching the missing ones."""
        if missing := self.unfetched_blobs.intersection(blobs):
            self._fetch_objects(*sorted(missing))
            self.unfetched_blobs -= missing
        output, contents = io.BytesIO(self._run_git("cat-file", "--batch", stdin="\n".join([*blobs, ""]))), []
        for _ in blobs:
            if not (size := output.readline().split()[-1]).isdigit():
                raise self._build_error("the server did not send all files")
            # Each content is followed by a newline.
            contents.append(output.read(int(size) + 1)[:-1])
        return contents

    def _fetch_objects(self, *arguments: str) -> None:
        self._run_git("fetch", "--quiet", "--no-tags", "--filter=blob:none", "origin", *arguments)

    def _run_git(self, *arguments: str, stdin: str = "") -> bytes:
        options = [argument for setting in GIT_SETTINGS for argument in ("-c", setting)]
        command = ["git", f"--git-dir={self.directory}", *options, *arguments]
        process = subprocess.run(command, input=stdin.encode(), capture_output=True, env=os.environ | GIT_ENVIRONMENT)
        if process.returncode:
            lines = process.stderr.decode(errors="replace").splitlines()
            raise self._build_error(next((line for line in lines if line.startswith("fatal")), " ".join(lines)))
        return process.stdout

    def _build_error(self, cause: str) -> InputError:
        return InputError(
            f"The download of {self.remote.directory} from {self.remote.url} at {self.commit[:7]} failed ({cause}). "
            "If the connection was interrupted, run again to resume. If the repository no longer exists, set "
            f"`download.url` to a mirror. {self.remote.fallback_hint}"
        )
