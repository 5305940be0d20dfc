"""The paths of the workflow's files, which are bundled in the wheel or at the root of a checkout."""

from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).resolve().parent
WORKFLOW_DIRECTORY = (
    PACKAGE_DIRECTORY / "bundle" if (PACKAGE_DIRECTORY / "bundle").is_dir() else PACKAGE_DIRECTORY.parents[1]
)
SNAKEFILE = str(WORKFLOW_DIRECTORY / "Snakefile")
