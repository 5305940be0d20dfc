"""Pseudo-labels for an unlabelled data set, computed from a model and a graph, and their output files."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from saraug.errors import log_warning
from saraug.formats.tables import write_table
from saraug.learning.calibration import select_least_augmented
from saraug.learning.inputs import get_class_indices
from saraug.learning.recognizer import Recognizer
from saraug.learning.training.sampling import TrainValSplit
from saraug.learning.unlabelled import assignment
from saraug.learning.unlabelled.active_learning import select_active_learning_queries
from saraug.learning.unlabelled.class_probabilities import predict_nodes
from saraug.learning.unlabelled.dataset import UnlabelledDataset
from saraug.learning.unlabelled.graph import MIN_NODE_COUNT, KnnGraph
from saraug.settings.unlabelled import Method

# The method `auto` propagates only if this fraction of the nodes lies on azimuth sequences, and the cross-validation
# error rate, if measured on at least MIN_TEST_COUNT nodes, is at most MAX_ERROR_RATE.
MIN_SEQUENCE_FRACTION, MAX_ERROR_RATE, MIN_TEST_COUNT = 0.5, 0.25, 8
STATE_FILE, PSEUDO_LABEL_CSV, QUERY_CSV = "proposals.json", "proposed_labels.csv", "label_next.csv"
PSEUDO_LABEL_COLUMNS = ["file", "proposed_class", "confidence", "status", "labelled_by"]
QUERY_COLUMNS = ["file", "label", "proposed_class", "confidence", "status"]


@dataclass(frozen=True)
class PseudoLabels:
    """The result of `compute_pseudo_labels`."""

    # One row per node: proposed_class, confidence, status, and label_next (the query rank from 1, or 0 for none).
    table: pd.DataFrame
    # For the user: why labels were or were not propagated, and the count of each status.
    reason: str

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the pseudo-labels that `save` wrote to `directory`."""
        state = json.loads((directory / STATE_FILE).read_text("utf-8"))
        return cls(pd.DataFrame(state["table"]), state["reason"])

    def save(self, directory: Path) -> None:
        """Write the table and the reason to STATE_FILE in `directory`."""
        state = {"table": self.table.to_dict("list"), "reason": self.reason}
        (directory / STATE_FILE).write_text(json.dumps(state), "utf-8")

    @property
    def labels(self) -> pd.Series:
        """The class names to train on, indexed by node."""
        return self.table.proposed_class[self.table.status == assignment.PROPOSED]

    def to_chip_table(self, dataset: UnlabelledDataset) -> pd.DataFrame:
        """Return one row per input chip of `dataset`, in input order. Of identical chips, only the first is queried."""
        table = self.table.iloc[dataset.row_nodes]
        table = table.assign(label_next=table.label_next.mask(table.index.duplicated(), 0)).reset_index(drop=True)
        labelled_by = np.where(table.status == assignment.LABELLED, "given", "model")
        table = table.assign(file=dataset.chips.table.file, labelled_by=labelled_by)
        return table[[*PSEUDO_LABEL_COLUMNS, "label_next"]]

    def write_tables(self, dataset: UnlabelledDataset, pseudo_label_path: Path, query_path: Path) -> None:
        """Write CSV files: all chips of `dataset` to `pseudo_label_path`, and those to label next to `query_path`."""
        table = self.to_chip_table(dataset).round({"confidence": 4})
        write_table(table[PSEUDO_LABEL_COLUMNS], pseudo_label_path)
        write_table(table[table.label_next > 0].sort_values("label_next").assign(label="")[QUERY_COLUMNS], query_path)


def compute_pseudo_labels(
    model: Recognizer,
    dataset: UnlabelledDataset,
    graph: KnnGraph,
    labelled: TrainValSplit | None,
    method: Method = "auto",
) -> PseudoLabels:
    """Pseudo-label `dataset` by `method`, from its `graph`, the predictions of `model` and the `labelled` chips.

    Logs a warning if no label is proposed.
    """
    count, classes = len(dataset), model.card.classes
    labels, graph, is_validation = _add_labelled_chips(dataset, graph, labelled, classes)
    weights = graph.compute_edge_weights() if count >= MIN_NODE_COUNT else sparse.csr_array((len(labels),) * 2)
    should_propagate, reason = _decide_propagation(graph, weights, labels, count, method)
    probabilities, ood_scores = predict_nodes(model, dataset, adapt_batch_norm=should_propagate)
    padding = 0, len(labels) - count
    probabilities = np.pad(probabilities, (padding, (0, 0)), constant_values=1)
    if should_propagate:
        result = assignment.assign_by_propagation(weights, probabilities, np.pad(ood_scores, padding), labels)
    else:
        result = assignment.assign_by_prediction(probabilities, labels, self_training=method == "self_training")
    columns = {"proposed_class": np.array(classes)[result.classes], "confidence": result.confidences}
    table = pd.DataFrame(columns).assign(status=result.statuses, label_next=0).iloc[:count]
    table.loc[is_validation, "status"] = assignment.UNSURE
    has_label = (labels >= 0) | np.pad(is_validation, padding)
    queries = select_active_learning_queries(weights, result.uncertainty, has_label)
    table.loc[queries, "label_next"] = np.arange(len(queries)) + 1
    counts = table.status.value_counts()
    summary = ", ".join(f"{counts[status]} {status}" for status in assignment.STATUSES if status in counts)
    reason += f" Of {count} distinct chips: {summary}."
    if assignment.PROPOSED not in counts:
        log_warning(f"{reason} The model keeps its weights from supervised training.")
    return PseudoLabels(table, reason)


def _add_labelled_chips(
    dataset: UnlabelledDataset, graph: KnnGraph, labelled: TrainValSplit | None, classes: list[str]
) -> tuple[np.ndarray, KnnGraph, np.ndarray]:
    """Return each node's class index or −1, `graph` with the missing labelled chips appended, and a validation mask."""
    labels, is_validation = np.full(len(dataset), -1), np.zeros(len(dataset), bool)
    if labelled is None:
        return labels, graph, is_validation
    is_validation = np.isin(np.arange(len(dataset)), dataset.find_nodes(labelled.chips, labelled.validation))
    rows = select_least_augmented(labelled.training)
    nodes, targets = dataset.find_nodes(labelled.chips, rows), get_class_indices(rows.label, classes).numpy()
    labels[nodes[nodes >= 0]] = targets[nodes >= 0]
    if (is_missing := nodes < 0).any() and len(dataset) >= MIN_NODE_COUNT:
        graph = graph.append_chips(labelled.chips.iter_blocks(rows.index[is_missing]), dataset)
        labels = np.concatenate([labels, targets[is_missing]])
    return labels, graph, is_validation


def _decide_propagation(
    graph: KnnGraph, weights: sparse.csr_array, labels: np.ndarray, dataset_size: int, method: Method
) -> tuple[bool, str]:
    """Return whether to propagate labels, and the reason."""
    if method == "self_training":
        return False, "Self-training, with no graph."
    if dataset_size < MIN_NODE_COUNT:
        return False, f"Fewer than {MIN_NODE_COUNT} chips cannot form azimuth sequences, so no label is proposed."
    if (labels[:dataset_size] >= 0).all():
        return False, "Every chip already has a label."
    fraction = graph.compute_sequence_fraction()
    if method == "auto" and fraction < MIN_SEQUENCE_FRACTION:
        return False, f"Only {fraction:.0%} of the chips lie on azimuth sequences, so no label is proposed."
    error_rate, test_count = assignment.cross_validate_propagation(weights, labels)
    if method == "auto" and test_count >= MIN_TEST_COUNT and error_rate > MAX_ERROR_RATE:
        return False, f"Label propagation misclassifies {error_rate:.0%} of the labelled chips, so it is not used."
    return True, f"{fraction:.0%} of the chips lie on azimuth sequences."
