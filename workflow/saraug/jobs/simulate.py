"""The job that runs the simulator."""

from saraug.simulation.datasets import write_simulated_datasets
from saraug.specs.raw import SimulateSpec
from saraug.store.job import Job


def simulate_datasets(spec: SimulateSpec, job: Job) -> None:
    """Write the data sets that `spec.simulation` describes, in the real data sets' file formats."""
    write_simulated_datasets(job.output_directory, spec.simulation)
