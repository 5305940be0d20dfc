"""Specs of the jobs that learn from unlabelled chips: the k-NN graph, pseudo-labelling and fine-tuning."""

from dataclasses import dataclass

from saraug.settings.learning import DetectorChoice, Recipe
from saraug.settings.unlabelled import Method
from saraug.specs.base import Spec, make_unhashed_field
from saraug.specs.learning import TrainingSets


@dataclass(frozen=True, kw_only=True)
class GraphSpec[Input](Spec):
    """Depends only on the unlabelled chips, so that changing the labels does not rebuild the graph."""

    kind = "graphs"
    function = "saraug.jobs.graph:build_graph"
    chips: list[Input]
    # If not empty, the graph is built from these chips' pixels instead (the config key `links_from`).
    graph_source_chips: list[Input]


@dataclass(frozen=True, kw_only=True)
class AdaptationInputs[Input]:
    """The inputs common to the pseudo-labelling and fine-tuning jobs."""

    unlabelled: list[Input]
    # The sets of the initial, supervised training run.
    sets: TrainingSets[Input]
    # Whether fine-tuning omits the labelled chips.
    unlabelled_only: bool
    recipe: Recipe
    tpr: float
    trusted: list[str]
    device: str


@dataclass(frozen=True, kw_only=True)
class PseudoLabelSpec[Input](Spec):
    kind = "proposals"
    function = "saraug.jobs.unlabelled:propose_labels"
    model: Input
    graph: Input
    adaptation_inputs: AdaptationInputs[Input]
    detector: DetectorChoice
    method: Method


@dataclass(frozen=True, kw_only=True)
class AdaptSpec[Input](Spec):
    kind = "adapted"
    function = "saraug.jobs.unlabelled:adapt_model"
    pseudo_labels: Input
    adaptation_inputs: AdaptationInputs[Input]
    save_every_s: float = make_unhashed_field()

    @property
    def recipe(self) -> Recipe:
        """The fine-tuning recipe, under the same attribute name as in `TrainSpec`."""
        return self.adaptation_inputs.recipe
