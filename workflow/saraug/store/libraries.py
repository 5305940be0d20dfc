"""The versions of the libraries that a job imports, and the conda environment that pins them."""

import re
import sys
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from saraug.locations import WORKFLOW_DIRECTORY
from saraug.store.atomic import atomic_write

CONDA_ENVIRONMENT_PATH = WORKFLOW_DIRECTORY / "envs" / "saraug.yaml"
DISTRIBUTIONS = {"sklearn": "scikit-learn", "skimage": "scikit-image", "PIL": "pillow"}
# Excluded from the hash: settings are hashed as validated values, and the rest lock, verify or display progress.
UNHASHED_LIBRARIES = {"pydantic", "yaml", "filelock", "google_crc32c", "platformdirs", "tqdm"}


_use_pinned_versions = False


def use_pinned_versions(pinned: bool) -> None:
    """If `pinned`, hash the conda environment's pinned versions instead of those installed in this process."""
    global _use_pinned_versions
    _use_pinned_versions = pinned


def write_conda_environment(output_directory: Path) -> Path:
    """Write the conda environment file to `output_directory`, and return its path.

    It pins this process's Python version, because Snakemake appends this process's `sys.path` to each job's.
    """
    python = f"python={sys.version_info.major}.{sys.version_info.minor}"
    text = re.sub(r"python=[\d.]+", python, CONDA_ENVIRONMENT_PATH.read_text())
    path = output_directory / f"saraug-{python}.yaml"
    if not path.exists() or path.read_text() != text:
        with atomic_write(path) as temporary_path:
            temporary_path.write_text(text)
    return path


def get_library_versions(import_names: tuple[str, ...]) -> dict[str, str]:
    """Return the version of each library in `import_names` that is available and affects results."""
    names = (name for name in import_names if name not in UNHASHED_LIBRARIES)
    return {name: version for name in names if (version := _get_version(name, _use_pinned_versions))}


@cache
def _get_version(name: str, pinned: bool) -> str:
    distribution = DISTRIBUTIONS.get(name, name)
    if pinned and distribution in _read_pinned_versions():
        return _read_pinned_versions()[distribution]
    try:
        version = metadata.version(distribution)
    except metadata.PackageNotFoundError:
        # A slow lookup, needed only if a plugin imports a package whose distribution has a different name.
        distributions = metadata.packages_distributions().get(name, []) if find_spec(name) else []
        version = " ".join(sorted(map(metadata.version, set(distributions))))
    # A local version label, such as +cpu, describes the hardware and is not hashed.
    return version.partition("+")[0]


@cache
def _read_pinned_versions() -> dict[str, str]:
    lines = (WORKFLOW_DIRECTORY / "envs" / "requirements.txt").read_text().splitlines()
    return dict(line.split("==") for line in lines)
