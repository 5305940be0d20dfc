"""Plans the training runs, scoring jobs and data leakage audit of one experiment."""

import re

from saraug.errors import InputError
from saraug.formats.file_names import FileNameAllocator
from saraug.planning.chips import ChipPlanner, get_entry
from saraug.planning.grid import RunConfig, expand_grid, resolve_run
from saraug.planning.unlabelled import plan_adaptation
from saraug.settings.experiments import TrainSet
from saraug.settings.learning import (
    BASELINE_DETECTOR,
    DETECTORS,
    MODELS,
    OBJECTIVES,
    DetectorChoice,
    DetectorConfig,
    Recipe,
    SamplingConfig,
    takes_outliers,
)
from saraug.settings.steps import Custom
from saraug.specs.learning import (
    AuditCase,
    AuditSpec,
    DeploymentInputs,
    FittingInputs,
    SavedModel,
    ScoredSet,
    ScoreSpec,
    TrainingSets,
    TrainSpec,
)
from saraug.specs.results import PlannedRun
from saraug.store.artifact import Artifact

OBJECTIVE_KEYS = {key for _, keys in OBJECTIVES.values() for key in keys}


class ExperimentPlanner:
    """Plans the experiment `name` on construction. `runs` has one entry per run configuration and seed."""

    def __init__(self, chip_planner: ChipPlanner, name: str) -> None:
        self.chip_planner, self.name, self.key_path = chip_planner, name, f"experiments.{name}"
        self.config, self.store = chip_planner.config, chip_planner.store
        self.experiment = self.config.experiments[name]
        self.used_chipsets: set[str] = set()
        self.runs: list[PlannedRun[Artifact]] = []
        self._audit_cases: list[AuditCase[Artifact]] = []
        self._file_names = FileNameAllocator(allowed_characters=".-", max_bytes=200)
        # One planner per combination of swept steps, keyed by the repr of the overridden chip sets.
        chip_planners = {repr({}): chip_planner}
        swept_chipsets: set[str] = set()
        for run in expand_grid(self.config, name):
            if (key := repr(run.point.chipsets)) not in chip_planners:
                chip_planners[key] = chip_planner.replace_chipsets(run.point.chipsets)
            self.chip_planner = chip_planners[key]
            self._add_training_runs(run)
            swept_chipsets |= run.point.chipsets.keys()
        self.chip_planner = chip_planner
        if unused := swept_chipsets - self.get_lineage():
            raise InputError(f"{self.key_path} varies the chip set {unused.pop()}, but uses no chips derived from it.")
        if self.experiment.checkpoint:
            self._add_checkpoint_run(self.experiment.checkpoint)

    def plan_chips(self, name: str | None) -> list[Artifact]:
        """Return the artifacts of the data set or chip set `name`, and record its use. Returns [] for no `name`."""
        if not name:
            return []
        self.used_chipsets.add(name)
        return self.chip_planner.plan_chips(name, self.key_path)

    def plan_audit(self) -> Artifact | None:
        """Return the artifact that checks the runs for data leakage, or None if there are no runs."""
        spec = AuditSpec(cases=self._audit_cases, experiment=self.key_path)
        return Artifact.from_spec(self.store, "audit", spec) if self._audit_cases else None

    def get_lineage(self) -> set[str]:
        """Return the names of the data sets and chip sets used so far, including their transitive inputs."""
        return {ancestor for name in self.used_chipsets for ancestor in self.chip_planner.lineage[name]}

    def get_source_datasets(self, name: str) -> list[str]:
        """Return the data sets that supply the chips of `name`, excluding clutter pools and histogram references."""
        if not (chipset := self.config.chipsets.get(name)):
            return [name]
        return [dataset for parent in chipset.parents for dataset in self.get_source_datasets(parent)]

    def _add_training_runs(self, run: RunConfig) -> None:
        (train_set, recipe), deploy = resolve_run(self.config, self.name, run), self.experiment.deploy
        if not deploy.calibrate_on:
            recipe = recipe.with_calibration_split(self._resolve_detector(deploy.detector).method)
        measured = train_set.measured if train_set.measured_fraction else None
        sets = TrainingSets(
            chips=self.plan_chips(train_set.chips),
            measured=self.plan_chips(measured),
            outliers=self.plan_chips(train_set.outliers if takes_outliers(run.objective) else None),
            clutter=self.plan_chips(recipe.fresh.clutter_pool if recipe.fresh else None),
            start_from=self._plan_saved_model(recipe.start_from, "start_from") if recipe.start_from else None,
        )
        scored_sets = self._plan_scored_sets(run, train_set, sets)
        deployment = self._plan_deployment(recipe, [train_set.chips, *filter(None, [measured])])
        is_ood = run.holdout or any(name.startswith("ood/") for name in scored_sets)
        reported = (
            list(dict.fromkeys([*(self.experiment.detectors or [deploy.detector]), BASELINE_DETECTOR]))
            if is_ood
            else []
        )
        detector_names = dict.fromkeys([*reported, deploy.detector] if deployment else reported)
        detectors = [self._resolve_detector(name) for name in detector_names]
        fitting = FittingInputs(
            chips=sets.chips, measured=sets.measured, average_shifts=recipe.average_shifts, detectors=detectors
        )
        trusted = _select_import_paths([run.model, *(detector.method for detector in detectors)])
        trusted += self._get_custom_functions(self.chip_planner.lineage[train_set.chips])
        code = [*(detector.import_path for detector in detectors), *trusted]
        for seed in range(run.seed_count):
            model = self._plan_training(run, seed, recipe, train_set, sets)
            spec = ScoreSpec(
                model=model,
                sets=scored_sets,
                fitting=fitting,
                deployment=deployment,
                trusted=trusted,
                device=self.config.device,
            )
            if train_set.unlabelled:
                spec = plan_adaptation(spec, train_set.unlabelled, recipe, self.plan_chips)
            self._add_run(run, seed, reported, spec.model, Artifact.from_spec(self.store, model.name, spec, code))

    def _add_checkpoint_run(self, path: str) -> None:
        run, deploy = RunConfig("saved", "", "saved", (), 1), self.experiment.deploy
        saved_model = self._plan_saved_model(path, "checkpoint")
        sets = TrainingSets(chips=[], measured=[], outliers=[], clutter=[], start_from=saved_model)
        scored_sets = self._plan_scored_sets(run, TrainSet(chips=""), sets)
        methods = [detector.method or "" for detector in self.config.detectors.values()]
        trusted = _select_import_paths([*self.experiment.models, *methods])
        trusted += self._get_custom_functions(set(self.config.chipsets))
        calibration = self.plan_chips(deploy.calibrate_on)
        deployment = DeploymentInputs(detector=None, tpr=deploy.tpr, calibration=calibration, source_datasets=[])
        spec = ScoreSpec(
            model=saved_model.model,
            sets=scored_sets,
            fitting=None,
            deployment=deployment if calibration else None,
            trusted=trusted,
            device=self.config.device,
        )
        # The network and detector are unknown until the file is opened, so the hash covers all built-in ones.
        built_in_code = [*MODELS.values(), *(DetectorChoice(name=name, method=name).import_path for name in DETECTORS)]
        self._add_run(run, 0, [], None, Artifact.from_spec(self.store, "saved", spec, [*trusted, *built_in_code]))

    def _add_run(
        self, run: RunConfig, seed: int, detectors: list[str], model: Artifact | None, scores: Artifact
    ) -> None:
        swept = (f"{key}_{value}".replace(" = ", "_") for key, value in run.point.columns.items())
        parts = self.name, run.train_set, run.model, run.objective, *swept, *run.holdout, f"seed{seed}"
        stem = self._file_names("-".join(filter(None, parts)), parts) if scores.spec.deployment else None
        is_from_scratch = model and isinstance(model.spec, TrainSpec) and not model.spec.sets.start_from
        planned_run = PlannedRun(
            model=run.model,
            objective=run.objective,
            train_set=run.train_set,
            seed=seed,
            holdout=list(run.holdout),
            detectors=detectors,
            swept=run.point.columns,
            # Only supervised training from scratch guarantees that the model has not been fitted to a test chip.
            transductive=self.experiment.transductive and not is_from_scratch,
            training=model,
            scores=scores,
            model_file=stem and f"{stem}.safetensors",
        )
        self.runs.append(planned_run)

    def _plan_training(
        self, run: RunConfig, seed: int, recipe: Recipe, train_set: TrainSet, sets: TrainingSets[Artifact]
    ) -> Artifact:
        matched = (
            get_entry(self.experiment.train_sets, train_set.steps_like, self.key_path) if train_set.steps_like else None
        )
        sampling = SamplingConfig(
            holdout=list(run.holdout),
            per_class=train_set.per_class,
            measured_fraction=train_set.measured_fraction,
            validation_fraction=recipe.validation_fraction,
            seed=seed,
        )
        spec = TrainSpec(
            sets=sets,
            steps_like=self.plan_chips(matched.chips if matched else None),
            network=run.model,
            objective=run.objective,
            recipe=_reset_unused_keys(recipe, run.objective),
            sampling=sampling,
            device=self.config.device,
            save_every_s=self.config.save_every_s,
        )
        code = [MODELS.get(run.model, run.model), OBJECTIVES[run.objective][0]]
        code += ["saraug.learning.training.augmentation"] * bool(recipe.fresh)
        name = f"{re.sub(r'[^A-Za-z0-9]', '_', run.model)}_{run.objective}_seed{seed}"
        return Artifact.from_spec(self.store, name, spec, code)

    def _plan_deployment(self, recipe: Recipe, train_chipsets: list[str]) -> DeploymentInputs[Artifact] | None:
        deploy = self.experiment.deploy
        if not (recipe.threshold or recipe.validation_fraction or deploy.calibrate_on):
            return None
        validation_chipsets = train_chipsets if recipe.validation_fraction and not deploy.calibrate_on else []
        datasets = dict.fromkeys(dataset for name in validation_chipsets for dataset in self.get_source_datasets(name))
        return DeploymentInputs(
            detector=self._resolve_detector(deploy.detector),
            tpr=deploy.tpr,
            calibration=self.plan_chips(deploy.calibrate_on),
            source_datasets=[artifact for name in datasets for artifact in self.plan_chips(name)],
        )

    def _plan_scored_sets(
        self, run: RunConfig, train_set: TrainSet, training_sets: TrainingSets[Artifact]
    ) -> dict[str, ScoredSet[Artifact]]:
        """Return the test, hold-out and OOD sets of `run`, and add an audit case of them against `training_sets`."""
        experiment, scored_sets = self.experiment, {}
        for name in train_set.test_sets or experiment.test_sets:
            test_set = get_entry(experiment.test_sets, name, f"{self.key_path}: test_sets")
            scored_sets[f"test/{name}"] = ScoredSet(self.plan_chips(test_set.chips), test_set.attack_epsilon)
            if test_set.holdout_chips and run.holdout:
                scored_sets[f"holdout/{name}"] = ScoredSet(self.plan_chips(test_set.holdout_chips))
        if not scored_sets:
            raise InputError(f"{self.key_path} has no test set. Add `test_sets`; the step `split` can create one.")
        for name in experiment.ood_sets if train_set.ood_sets is None else train_set.ood_sets:
            chipset_name = get_entry(experiment.ood_sets, name, f"{self.key_path}: ood_sets")
            scored_sets[f"ood/{name}"] = ScoredSet(self.plan_chips(chipset_name))
        case = AuditCase(
            name=run.train_set,
            holdout=list(run.holdout),
            measured_fraction=train_set.measured_fraction,
            training=training_sets,
            unlabelled=self.plan_chips(train_set.unlabelled.chips if train_set.unlabelled else None),
            transductive=experiment.transductive,
            scored_sets={name: scored_set.chips for name, scored_set in scored_sets.items()},
            calibration=self.plan_chips(experiment.deploy.calibrate_on),
        )
        if case not in self._audit_cases:
            self._audit_cases.append(case)
        return scored_sets

    def _plan_saved_model(self, path: str, key: str) -> SavedModel[Artifact]:
        return SavedModel(self.chip_planner.plan_saved_model(path, f"{self.key_path}: {key}"), path)

    def _get_custom_functions(self, names: set[str]) -> list[str]:
        steps = (step for name, chipset in self.config.chipsets.items() if name in names for step in chipset.steps)
        return sorted({step.function for step in steps if isinstance(step, Custom)})

    def _resolve_detector(self, name: str) -> DetectorChoice:
        entry = get_entry({**dict.fromkeys(DETECTORS), **self.config.detectors}, name, f"{self.key_path}.detectors")
        return DetectorChoice.from_config(name, entry or DetectorConfig())


def _reset_unused_keys(recipe: Recipe, objective: str) -> Recipe:
    """Reset the keys that training with `objective` does not read to their defaults, so they do not affect its hash."""
    unused_keys = OBJECTIVE_KEYS - set(OBJECTIVES[objective][1]) | {"average_shifts", "start_from", "threshold"}
    return Recipe.validate_config(
        recipe.model_dump(exclude={**dict.fromkeys(unused_keys, True), "fresh": {"clutter_pool"}})
    )


def _select_import_paths(names: list[str]) -> list[str]:
    return [name for name in names if ":" in name]
