"""Plans the k-NN graph, the pseudo-labels and the fine-tuning that follow a supervised training run."""

from collections.abc import Callable
from dataclasses import replace

from saraug.settings.experiments import Deploy
from saraug.settings.learning import OBJECTIVES, SELF_CALIBRATING_DETECTOR, DetectorChoice, DetectorConfig, Recipe
from saraug.settings.unlabelled import Unlabelled
from saraug.specs.learning import ScoreSpec
from saraug.specs.unlabelled import AdaptationInputs, AdaptSpec, GraphSpec, PseudoLabelSpec
from saraug.store.artifact import Artifact


def plan_adaptation(
    score_spec: ScoreSpec[Artifact],
    unlabelled: Unlabelled,
    recipe: Recipe,
    plan_chips: Callable[[str | None], list[Artifact]],
) -> ScoreSpec[Artifact]:
    """Return `score_spec` for the model fine-tuned on `unlabelled`, which includes its own detector and threshold."""
    base_model, fitting, deployment = score_spec.model, score_spec.fitting, score_spec.deployment
    assert fitting
    detector = (deployment and deployment.detector) or DetectorChoice.from_config(
        SELF_CALIBRATING_DETECTOR, DetectorConfig()
    )
    threshold = bool(deployment and not deployment.calibration)
    inputs = AdaptationInputs(
        unlabelled=plan_chips(unlabelled.chips),
        sets=replace(base_model.spec.sets, start_from=None),
        unlabelled_only=unlabelled.alone,
        recipe=base_model.spec.recipe.model_copy(
            update={"average_shifts": recipe.average_shifts, "threshold": threshold}
        ),
        tpr=(deployment or Deploy()).tpr,
        trusted=score_spec.trusted,
        device=score_spec.device,
    )
    store, code = (
        base_model.store,
        [*base_model.code[1:], OBJECTIVES["lsm"][0], detector.import_path, *score_spec.trusted],
    )
    graph = Artifact.from_spec(
        store, "graph", GraphSpec(chips=inputs.unlabelled, graph_source_chips=plan_chips(unlabelled.links_from))
    )
    spec = PseudoLabelSpec(
        model=base_model, graph=graph, adaptation_inputs=inputs, detector=detector, method=unlabelled.method
    )
    pseudo_labels = Artifact.from_spec(store, f"{base_model.name}_labels", spec, code)
    adapt_spec = AdaptSpec(
        pseudo_labels=pseudo_labels, adaptation_inputs=inputs, save_every_s=base_model.spec.save_every_s
    )
    detectors = [candidate for candidate in fitting.detectors if not deployment or candidate != detector]
    return replace(
        score_spec,
        model=Artifact.from_spec(store, f"{base_model.name}_adapted", adapt_spec, code),
        fitting=replace(fitting, detectors=detectors),
        deployment=deployment and replace(deployment, detector=None, source_datasets=[]),
    )
