"""The job that builds the k-NN graph of unlabelled chips."""

from pathlib import Path

from saraug.chips.storage import Chips
from saraug.learning.hardware import configure_process
from saraug.learning.unlabelled.dataset import UnlabelledDataset
from saraug.learning.unlabelled.graph import KnnGraph
from saraug.specs.unlabelled import GraphSpec
from saraug.store.job import Job


def build_graph(spec: GraphSpec[Path], job: Job) -> None:
    """Build and save the graph of `spec.chips`, from the pixels of `spec.graph_source_chips` if there are any."""
    configure_process("cpu", 1)
    source_chips = UnlabelledDataset(Chips.open(spec.graph_source_chips).parts) if spec.graph_source_chips else None
    KnnGraph.from_dataset(UnlabelledDataset(Chips.open(spec.chips).parts), source_chips).save(job.output_directory)
