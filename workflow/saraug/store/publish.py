"""Published outputs: copies of an artifact's public files at stable paths in the results directory."""

import filecmp
import shutil
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from saraug.errors import log_warning
from saraug.store.atomic import atomic_write
from saraug.store.checksums import verify_checksums
from saraug.store.records import read_record, write_record

PUBLIC_DIRECTORY = "public"
REPORT_FILE_NAME = "report.html"


@dataclass(frozen=True)
class PublishManifest:
    """The published outputs of one experiment, or of the report."""

    # The ID of the artifact that the files were copied from, and their paths relative to the results directory.
    artifact: str = ""
    files: list[str] = field(default_factory=list)
    # The study that published them, and its `--config` values.
    study: str = ""
    options: dict[str, Any] = field(default_factory=dict)


def read_publish_manifest(results_dir: Path, name: str) -> PublishManifest:
    """Read the manifest of the experiment or report `name` in `results_dir`. A missing or corrupt manifest is empty."""
    return PublishManifest(**read_record(_get_manifest_path(results_dir, name)))


def read_experiment_manifests(results_dir: Path) -> dict[str, PublishManifest]:
    """Read the manifest of each experiment that has published outputs in `results_dir`, by experiment name."""
    # If the manifest is lost, the publish log shows that the workflow wrote the metrics file, and not the user.
    paths = (*results_dir.glob("store/published/*.ledger"), *results_dir.glob("logs/publish/*.log"))
    manifests = {
        name: read_publish_manifest(results_dir, name)
        for name in sorted({path.stem for path in paths} - {REPORT_FILE_NAME})
    }
    names_with_metrics = {path.stem for path in results_dir.glob("metrics/*.csv")}
    return {name: manifest for name, manifest in manifests.items() if manifest.artifact or name in names_with_metrics}


def is_published(artifact_path: Path, results_dir: Path, name: str) -> bool:
    """Check that the published outputs of `name` in `results_dir` equal the public files in `artifact_path`."""
    manifest = read_publish_manifest(results_dir, name)
    with suppress(OSError):
        return manifest.artifact == artifact_path.name and all(
            filecmp.cmp(artifact_path / PUBLIC_DIRECTORY / file, results_dir / file, shallow=False)
            for file in manifest.files
        )
    return False


def publish_artifact(artifact_path: Path, results_dir: Path, name: str, study: str, options: dict[str, Any]) -> None:
    """Copy the public files in `artifact_path` to `results_dir`, and delete those that only an earlier version had.

    `name` is the experiment or the report. The `study` name and its `--config` `options` go into the manifest.
    """
    verify_checksums(artifact_path)
    source = artifact_path / PUBLIC_DIRECTORY
    files = sorted(path.relative_to(source).as_posix() for path in source.rglob("*") if path.is_file())
    for obsolete_file in set(read_publish_manifest(results_dir, name).files) - set(files):
        (results_dir / obsolete_file).unlink(missing_ok=True)
    manifest = PublishManifest(artifact_path.name, files, study, options)
    write_record(_get_manifest_path(results_dir, name), asdict(manifest))
    for file in files:
        with atomic_write(results_dir / file) as temporary_path:
            shutil.copyfile(source / file, temporary_path)


def archive_outdated_outputs(results_dir: Path, name: str) -> None:
    """Move the metrics, tables and figures of the experiment `name` to `outdated/` in `results_dir`.

    Its models stay, because users refer to them by path.
    """
    manifest = read_publish_manifest(results_dir, name)
    models = [file for file in manifest.files if file.startswith("models/")]
    patterns = (f"{kind}/{name}[-.]*" for kind in ("metrics", "tables", "figures") if not manifest.artifact)
    unlisted = {path.relative_to(results_dir).as_posix() for pattern in patterns for path in results_dir.glob(pattern)}
    for file in {*manifest.files, *unlisted} - set(models):
        (results_dir / "outdated" / file).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            (results_dir / file).replace(results_dir / "outdated" / file)
    log_warning(f"the results of {name} no longer match the config, so they were moved to outdated/.")
    write_record(_get_manifest_path(results_dir, name), asdict(replace(manifest, artifact="", files=models)))


def _get_manifest_path(results_dir: Path, name: str) -> Path:
    return results_dir / "store" / "published" / f"{name}.ledger"
