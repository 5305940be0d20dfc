"""Plans the artifact that contains one experiment's metrics, tables and figures."""

from functools import cache
from typing import Any

from saraug.errors import InputError
from saraug.planning.chips import ChipPlanner, get_entry
from saraug.planning.controls import select_controls
from saraug.planning.study import ExperimentPlanner
from saraug.settings.config import CONFIG_DIRECTORY, load_config, read_yaml
from saraug.settings.experiments import Presentation
from saraug.settings.steps import Probe
from saraug.specs.base import Spec
from saraug.specs.results import METRIC_COLUMNS, OOD_COLUMNS, BackgroundSpec, FidelitySpec, MaskOverlapSpec, SummarySpec
from saraug.store.artifact import Artifact

_load_preset = cache(lambda preset: load_config({"preset": preset}))


def plan_results(chip_planner: ChipPlanner, name: str) -> tuple[Artifact, set[str]]:
    """Return the results artifact of the experiment `name`, and the data sets and chip sets that it depends on."""
    planner = ExperimentPlanner(chip_planner, name)
    experiment, config = planner.experiment, planner.config
    for train_set in experiment.details:
        get_entry({**experiment.train_sets, "saved": None}, train_set, f"{planner.key_path}.details")
    measurements = _plan_measurements(planner)
    _check_plots(planner)
    gallery_names = (chips for gallery in experiment.galleries.values() for chips in gallery.rows.values())
    gallery_sets = {chips: planner.plan_chips(chips) for chips in gallery_names}
    if not (planner.runs or measurements or gallery_sets):
        raise InputError(f"{planner.key_path} defines no runs or measurements. Add `train_sets` and `test_sets`.")
    lineage = planner.get_lineage()
    datasets = {key: dataset for key, dataset in config.datasets.items() if key in lineage}
    stand_ins = {key: dataset.description or key for key, dataset in datasets.items() if dataset.stand_in}
    stand_in = bool(_find_train_and_test_datasets(planner) & stand_ins.keys())
    controls, probes = (
        select_controls(experiment, planner.key_path, _get_preset_controls(planner)),
        _find_probes(planner),
    )
    spec = SummarySpec(
        name=name,
        audit=planner.plan_audit(),
        runs=planner.runs,
        measurements=measurements,
        controls={key: names for key, names in controls.items() if key not in probes},
        probes=probes,
        gallery_sets=gallery_sets,
        presentation=Presentation.validate_config(experiment.model_dump(include=set(Presentation.model_fields))),
        dataset_descriptions=[
            f"simulated {key}" if config.simulation else dataset.description or f"the data set {key}"
            for key, dataset in datasets.items()
        ],
        simulated=config.simulation is not None,
        stand_in=stand_in,
        published=_load_published(planner, stand_in, list(stand_ins.values())),
    )
    return Artifact.from_spec(planner.store, name, spec), lineage


def _check_plots(planner: ExperimentPlanner) -> None:
    """Raise `InputError`, before any training, if a plot uses a column that the metrics will not have."""
    is_ood = any(run.holdout or any(name.startswith("ood/") for name in run.scores.spec.sets) for run in planner.runs)
    columns = dict.fromkeys(
        [*METRIC_COLUMNS[:4], *OOD_COLUMNS * is_ood, *(key for run in planner.runs for key in run.swept)]
    )
    for name, plot in planner.experiment.plots.items():
        key_path = f"{planner.key_path}.plots.{name}"
        for column in filter(None, (plot.x, plot.hue, *plot.where)):
            if column in OOD_COLUMNS and not is_ood:
                raise InputError(f"{key_path} uses {column}, which only OOD experiments have. Use another column.")
            get_entry(columns, column, key_path)


def _find_train_and_test_datasets(planner: ExperimentPlanner) -> set[str]:
    """Return the data sets whose objects are trained or tested on, excluding clutter, outliers and OOD sets."""
    names: set[str | None] = set()
    for train_set in planner.experiment.train_sets.values():
        names |= {train_set.chips, train_set.measured, train_set.unlabelled.chips if train_set.unlabelled else None}
    for test_set in planner.experiment.test_sets.values():
        names |= {test_set.chips, test_set.holdout_chips}
    return {dataset for name in planner.used_chipsets & names for dataset in planner.get_source_datasets(name)}


def _get_preset_controls(planner: ExperimentPlanner) -> set[str]:
    """Return the training sets named in the preset's `controls` for this experiment."""
    original = planner.experiment.controls and _load_preset(planner.config.preset).experiments.get(planner.name)
    return {name for key, controls in original.controls.items() for name in (key, *controls)} if original else set()


def _find_probes(planner: ExperimentPlanner) -> list[str]:
    """Return the training sets that depend on a `probe` step."""
    chipsets, train_sets, lineage = planner.config.chipsets, planner.experiment.train_sets, planner.chip_planner.lineage
    probed = {name for name, chipset in chipsets.items() if any(isinstance(step, Probe) for step in chipset.steps)}
    return [name for name, train_set in train_sets.items() if probed & lineage.get(train_set.chips, set())]


def _plan_measurements(planner: ExperimentPlanner) -> list[Artifact]:
    experiment = planner.experiment
    specs: dict[str, Spec] = {}
    if fidelity := experiment.fidelity:
        estimate = planner.chip_planner.plan_estimate(planner.plan_chips(fidelity.chips), fidelity.fit)
        specs["fidelity"] = FidelitySpec(estimate=[estimate], fidelity=fidelity.model_copy(update={"chips": "input"}))
    if experiment.mask_overlap:
        specs["mask_overlap"] = MaskOverlapSpec(chips=planner.plan_chips(experiment.mask_overlap))
    if levels := experiment.background_levels:
        specs["background"] = BackgroundSpec(sets={key: planner.plan_chips(chips) for key, chips in levels.items()})
    return [Artifact.from_spec(planner.store, name, spec) for name, spec in specs.items()]


def _load_published(planner: ExperimentPlanner, shape_only: bool, stand_ins: list[str]) -> dict[str, Any] | None:
    """Return the experiment's entry of published.yaml, with its departures from the published protocol.

    `shape_only` hides the published values. `stand_ins` describes the stand-in data sets in use.
    """
    config, experiment = planner.config, planner.experiment
    if config.simulation or not experiment.published:
        return None
    entry = get_entry(
        read_yaml(CONFIG_DIRECTORY / "published.yaml"), experiment.published, f"{planner.key_path}.published"
    )
    if shape_only:
        return entry | {"shape_only": True}
    preset = _load_preset(config.preset)
    original, chipset_names = preset.experiments.get(planner.name), planner.get_lineage() - preset.datasets.keys()
    protocol_keys = {"recipe", "overrides", "sweep", "ablate", "train_sets", "test_sets"}
    edited = (
        original is None
        or original.model_dump(include=protocol_keys) != experiment.model_dump(include=protocol_keys)
        or preset.recipes.get(experiment.recipe) != config.recipes.get(experiment.recipe)
        or any(preset.chipsets.get(name) != config.chipsets.get(name) for name in chipset_names)
    )
    return entry | {"edited": edited, "stand_ins": stand_ins}
