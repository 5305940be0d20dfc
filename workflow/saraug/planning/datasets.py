"""Locates a data set's files (simulated, in `data_dir`, or in the download cache) and plans their ingestion."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from platformdirs import user_cache_path

from saraug.errors import InputError, suggest_name
from saraug.settings.config import ChipSet, Config
from saraug.settings.data import Reader
from saraug.settings.sources import Dataset, Download
from saraug.specs.download import DownloadSpec, Remote
from saraug.specs.raw import IngestSpec, SimulateSpec
from saraug.store.artifact import Artifact
from saraug.store.download import is_cached
from saraug.store.local_files import fingerprint_local_files

FORMATS = ("phoenix", "image", "array", "sicd", "scenes")


@dataclass
class DataLocation:
    path: Path
    # Identifies simulated or downloaded files. Empty for local files, which are fingerprinted instead.
    name: str = ""
    remote: Remote | None = None
    producers: list[Artifact] = field(default_factory=list)


def plan_ingest(config: Config, name: str, store: Path) -> tuple[Artifact, str]:
    """Return the artifact that ingests the data set `name`, and an error message, which is "" if its files exist."""
    dataset = config.datasets[name]
    chips = _locate_files(config, dataset, dataset.path, dataset.download, store)
    masks = _locate_files(config, dataset, dataset.masks, dataset.masks_download, store) if dataset.masks else None
    locations = [chips, *filter(None, [masks])]
    reader = Reader.validate_config(dataset.model_dump(include=set(Reader.model_fields)))
    missing_paths = [str(location.path) for location in locations if not location.name and not location.path.exists()]
    if not chips.name and not missing_paths:
        _check_no_overlap(name, chips.path, store.parent)
    spec: IngestSpec[Artifact] = IngestSpec(
        reader=reader,
        source_names=[location.name for location in locations],
        fingerprint="",
        path=str(chips.path),
        masks=str(masks.path) if masks else None,
        remotes=[location.remote for location in locations if location.remote],
        files=[producer for location in locations for producer in location.producers],
    )
    if not missing_paths:
        spec = replace(spec, fingerprint=fingerprint_local_files(spec, store))
    loaders = [f"saraug.formats.pixels.{module}" for module in FORMATS if reader.format in (module, "auto")]
    message = f"{name}: put it at {' and '.join(missing_paths)}. {dataset.get_from}" if missing_paths else ""
    return Artifact.from_spec(store, reader.format, spec, loaders), message


def resolve_data_path(config: Config, path: str) -> Path:
    """Return a data set's `path` or `masks`, resolved against `data_dir`."""
    return Path(config.data_dir).expanduser() / Path(path).expanduser()


def resolve_substitutes(config: Config) -> Config:
    """Return `config` with each missing data set that has a `substitute` redefined as an alias of that substitute."""
    aliases = {
        name: ChipSet.validate_config({"from": dataset.substitute})
        for name, dataset in config.datasets.items()
        if dataset.substitute and not config.simulation and not resolve_data_path(config, dataset.path).exists()
    }
    for name, alias in aliases.items():
        if alias.parents[0] not in (names := config.datasets | config.chipsets):
            raise InputError(
                f"datasets.{name}.substitute: '{alias.parents[0]}' is not defined. "
                f"{suggest_name(alias.parents[0], names)}"
            )
    datasets = {name: dataset for name, dataset in config.datasets.items() if name not in aliases}
    return config.model_copy(update={"datasets": datasets, "chipsets": config.chipsets | aliases})


def _locate_files(
    config: Config, dataset: Dataset, configured_path: str, download: Download | None, store: Path
) -> DataLocation:
    if config.simulation:
        simulated = Artifact.from_spec(store, "simulated", SimulateSpec(simulation=config.simulation))
        return DataLocation(
            simulated.path / configured_path, f"{simulated.id}/{configured_path}", producers=[simulated]
        )
    path = resolve_data_path(config, configured_path)
    if not download or path.exists():
        return DataLocation(path)
    size = f"{download.size_mb:g} MB" if download.size_mb else "size unknown"
    remote = Remote(
        url=download.url,
        commits=download.commit,
        directory=download.folder,
        cache_dir=str(Path(config.cache_dir or user_cache_path("saraug")).expanduser().absolute() / "downloads"),
        notice=f"{configured_path} ({size}) from {download.url}. {download.terms}".strip(),
        fallback_hint=f"Or put the files at {path}. {dataset.get_from}".strip(),
    )
    download_artifact = Artifact.from_spec(store, "git", DownloadSpec(name=remote.name, remote=remote))
    return DataLocation(remote.path, remote.name, remote, [] if is_cached(remote) else [download_artifact])


def _check_no_overlap(name: str, path: Path, results_dir: Path) -> None:
    """Raise `InputError` if `results_dir` could contain the files at `path`: the reader skips results directories."""
    data, results = path.resolve(), results_dir.resolve()
    is_results_only = (results / "store").is_dir() or not results.is_dir() or not any(results.iterdir())
    if results == data or (data in results.parents and not is_results_only):
        raise InputError(
            f"`results_dir` is {results_dir}, which holds files of datasets.{name}. Give the results a new directory."
        )
