"""Specs of the jobs that import files into the store."""

from dataclasses import dataclass

from saraug.settings.data import Reader, Simulation
from saraug.specs.base import Spec, make_unhashed_field
from saraug.specs.download import Remote


@dataclass(frozen=True, kw_only=True)
class SimulateSpec(Spec):
    kind = "raw"
    function = "saraug.jobs.simulate:simulate_datasets"
    simulation: Simulation


@dataclass(frozen=True, kw_only=True)
class IngestSpec[Input](Spec):
    kind = "ingested"
    function = "saraug.jobs.ingest:ingest_dataset"
    reader: Reader
    # For the chips, then any masks: the name of the simulated or downloaded directory, or "" for user files.
    source_names: list[str]
    # The fingerprint of the user files.
    fingerprint: str
    path: str = make_unhashed_field()
    masks: str | None = make_unhashed_field()
    remotes: list[Remote] = make_unhashed_field()
    # The simulation, or the downloads that are not yet in the cache.
    files: list[Input] = make_unhashed_field()


@dataclass(frozen=True, kw_only=True)
class ImportSpec(Spec):
    kind = "imported"
    function = "saraug.jobs.import_model:import_model"
    fingerprint: str
    path: str = make_unhashed_field()
