"""Spec of the job that downloads a directory."""

import hashlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from saraug.specs.base import Spec, make_unhashed_field


@dataclass(frozen=True, kw_only=True)
class Remote:
    """A directory of a git repository, and its location in the download cache."""

    url: str
    commits: list[str]
    directory: str
    cache_dir: str
    # Shown before the download: the contents, size and terms of use.
    notice: str
    # Appended to error messages: how to obtain the files if the download fails.
    fallback_hint: str

    @property
    def name(self) -> str:
        """The cache entry's name. It does not depend on `url`, so mirrors of a repository use the same entry."""
        digest = hashlib.sha256(repr((self.commits, self.directory)).encode()).hexdigest()
        return f"{PurePosixPath(self.directory).name}-{digest[:16]}"

    @property
    def root_directory(self) -> Path:
        """The root directory of the cache entry."""
        return Path(self.cache_dir) / self.name

    @property
    def path(self) -> Path:
        """The downloaded directory. Several commits get a subdirectory each, omitting the files of earlier commits."""
        return self.root_directory / self.directory


@dataclass(frozen=True, kw_only=True)
class DownloadSpec(Spec):
    kind = "downloads"
    function = "saraug.jobs.download:download_dataset"
    name: str
    remote: Remote = make_unhashed_field()
