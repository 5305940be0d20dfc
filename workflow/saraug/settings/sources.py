"""Data set settings: the paths of the files, and where to download them."""

from typing import Annotated

from pydantic import Field

from saraug.settings.base import AsList, Positive, Settings
from saraug.settings.data import Reader

CommitHash = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]
RepositoryPath = Annotated[str, Field(pattern=r"^\w[\w .+-]*(/\w[\w .+-]*)*/?$")]


class Download(Settings):
    """A directory in a git repository."""

    url: str
    """The repository's URL."""
    commit: Annotated[list[CommitHash], AsList, Field(min_length=1)]
    """The full commit hash. A list of hashes creates one subdirectory per commit."""
    folder: RepositoryPath
    """The directory to download, relative to the repository's root."""
    size_mb: Positive | None = None
    """The download size, shown before downloading."""
    terms: str = ""
    """The terms of use, shown before downloading."""


class Dataset(Reader):
    """Input files that contain chips. [Data](../docs/data.md) describes the formats and layouts."""

    path: str
    """A directory, a file or a manifest. A relative path is resolved against `data_dir`."""
    masks: str | None = None
    """A directory of segmentation masks that mark the target and its shadow."""
    download: Download | None = None
    """The source to download if `path` does not exist."""
    masks_download: Download | None = None
    """The source to download if `masks` does not exist."""
    substitute: str | None = None
    """The data set or chip set to use instead if `path` does not exist."""
    description: str = ""
    """The description of this data set in the tables."""
    get_from: str = ""
    """Instructions for obtaining the files, appended to the error message if they are missing."""
    stand_in: bool = False
    """Marks a replacement for the paper's data. If it is used for training or testing, published results are hidden. If
    it only supplies clutter or outliers, they are shown and marked as a different protocol."""
