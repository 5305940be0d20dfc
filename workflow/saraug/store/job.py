"""The second argument of a job's function, after its spec."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Job:
    """Where a job writes, and how many threads it may use."""

    # A temporary directory for the output. It is renamed to `artifact_path` only if the function returns.
    output_directory: Path
    artifact_path: Path
    threads: int
    # Input directories that the artifact refers to and does not copy. Its manifest covers their files too.
    referenced_inputs: list[Path] = field(default_factory=list)

    @property
    def resume_path(self) -> Path:
        """The checkpoint file to resume from. It is not a declared output, as Snakemake deletes those on a retry."""
        return self.artifact_path.with_name(f"{self.artifact_path.name}.resume")
