"""The config names of each artifact, for `--dag` and job messages. They are not part of any hash."""

from collections import defaultdict
from collections.abc import Iterable

from saraug.errors import format_list
from saraug.store.artifact import Artifact


class ArtifactLabels:
    """An artifact that several config entries share has all of their names."""

    def __init__(self) -> None:
        self._names_by_id: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))

    def add_names(self, artifacts: Iterable[Artifact], **names: str) -> None:
        """Label each of `artifacts` with `names`, such as `chip_set="train"`."""
        for artifact in artifacts:
            for category, name in names.items():
                self._names_by_id[artifact.id][category].add(name)

    def add_experiment(self, name: str, results: Artifact) -> None:
        """Label the experiment `name` on its `results`, audit and measurements, and each training set on its jobs."""
        self.add_names(filter(None, [results, results.spec.audit, *results.spec.measurements]), experiment=name)
        for run in results.spec.runs:
            # Fine-tuning has a pseudo-label job, whose inputs include the initial model and the graph.
            pseudo_labels = run.training.get_inputs("pseudo_labels") if run.training else []
            inputs = [
                parent for job in pseudo_labels for field in ("model", "graph") for parent in job.get_inputs(field)
            ]
            artifacts = filter(None, [run.scores, run.training, *pseudo_labels, *inputs])
            self.add_names(artifacts, experiment=name, training_set=run.train_set)

    def format_labels(self, artifact: Artifact) -> dict[str, str]:
        """Return the name of `artifact` without its hash, and its config names by category."""
        names_by_category = self._names_by_id[artifact.id]
        return {"artifact": artifact.name} | {
            key: format_list(sorted(names)) for key, names in names_by_category.items()
        }
