"""Expands an experiment's grid into run configurations, and resolves the recipe of each."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations, product

from saraug.errors import InputError
from saraug.formats.vehicles import get_class_key
from saraug.planning.chips import get_entry
from saraug.planning.sweep import SweepPoint, apply_overrides, expand_sweep
from saraug.settings.config import Config
from saraug.settings.experiments import AllOfSize, Holdouts, TrainSet
from saraug.settings.learning import MODELS, OBJECTIVES, Recipe, takes_outliers


@dataclass(frozen=True)
class RunConfig:
    """One cell of an experiment's grid, which is trained once per seed."""

    model: str
    objective: str
    train_set: str
    holdout: tuple[str, ...]
    seed_count: int
    point: SweepPoint = field(default_factory=SweepPoint)


def expand_grid(config: Config, name: str) -> Iterator[RunConfig]:
    """Yield the run configurations of the experiment `name` that its `budget` allows."""
    experiment, key_path = config.experiments[name], f"experiments.{name}"
    for scope in (scope for key in experiment.budget for scope in key.split("+")):
        get_entry(_get_valid_scopes(experiment.models), scope, f"{key_path}.budget")
    models, objectives = dict.fromkeys(experiment.models), dict.fromkeys(experiment.objectives)
    for model, objective, (set_name, train_set) in product(models, objectives, experiment.train_sets.items()):
        if model not in (train_set.models or [model]) or objective not in (train_set.objectives or [objective]):
            continue
        max_seeds = experiment.seeds or config.seeds
        seed_count, allowed_sets = min(max_seeds, train_set.seeds or max_seeds), None
        holdouts = _expand_holdouts(experiment.holdouts if train_set.holdouts is None else train_set.holdouts)
        for budget in filter(None, map(experiment.budget.get, _get_matching_scopes(model, objective))):
            seed_count, allowed_sets = min(seed_count, budget.seeds or seed_count), budget.train_sets or allowed_sets
            # `budget.objectives` is ignored if the experiment has none of them.
            allowed_objectives = set(budget.objectives or ()) & set(objectives)
            seed_count *= not allowed_objectives or objective in allowed_objectives
            if budget.holdouts is not None:
                allowed_holdouts = _expand_holdouts(budget.holdouts)
                holdouts = [holdout for holdout in holdouts if holdout in allowed_holdouts] or holdouts[:1]
        for allowed_set in allowed_sets or ():
            get_entry(experiment.train_sets, allowed_set, f"{key_path}.budget")
        if seed_count and (allowed_sets is None or set_name in allowed_sets):
            for point, holdout in product(expand_sweep(config, experiment, train_set, key_path), holdouts):
                yield RunConfig(model, objective, set_name, holdout, seed_count, point)


def resolve_run(config: Config, name: str, run: RunConfig) -> tuple[TrainSet, Recipe]:
    """Return the training set and recipe of `run` in the experiment `name`, with overrides and swept values applied."""
    experiment, key_path = config.experiments[name], f"experiments.{name}"
    train_set = experiment.train_sets[run.train_set]
    if run.point.train_set_overrides:
        train_set = TrainSet.validate_config(
            apply_overrides(train_set.to_dict(), run.point.train_set_overrides), key_path
        )
    valid_keys = dict.fromkeys(Recipe.model_fields) | _get_valid_scopes(experiment.models)
    values = get_entry(config.recipes, train_set.recipe or experiment.recipe, f"{key_path}.recipe").to_dict()
    for overrides in (experiment.overrides, train_set.overrides):
        scoped = {key: value for key, value in overrides.items() if key.partition(".")[0] not in Recipe.model_fields}
        for key, value in scoped.items():
            for scope in key.split("+"):
                get_entry(valid_keys, scope, f"{key_path}.overrides")
            if not isinstance(value, dict):
                raise InputError(f"{key_path}.overrides.{key} is {value!r}. Write a mapping, such as {{epochs: 20}}.")
        values = apply_overrides(values, {key: value for key, value in overrides.items() if key not in scoped})
        for scope in _get_matching_scopes(run.model, run.objective):
            values = apply_overrides(values, scoped.get(scope, {}))
    recipe = Recipe.validate_config(values, f"{key_path}.overrides")
    if run.point.recipe_overrides:
        recipe = Recipe.validate_config(apply_overrides(values, run.point.recipe_overrides), f"{key_path}.sweep")
    if takes_outliers(run.objective) and not train_set.outliers:
        raise InputError(f"{key_path}.train_sets.{run.train_set}: `{run.objective}` needs outliers. Set `outliers`.")
    if train_set.measured_fraction and not train_set.measured:
        raise InputError(f"{key_path}.train_sets.{run.train_set}: `measured_fraction` needs chips. Set `measured`.")
    return train_set, recipe


def _expand_holdouts(entries: Holdouts) -> list[tuple[str, ...]]:
    """Return the distinct hold-outs as sorted class keys, or one empty hold-out if there are no `entries`."""
    holdouts = (
        tuple(sorted(set(map(get_class_key, classes))))
        for entry in entries
        for classes in (combinations(entry.among, entry.all_of_size) if isinstance(entry, AllOfSize) else [entry])
    )
    return list(dict.fromkeys(holdouts)) or [()]


def _get_valid_scopes(models: list[str]) -> dict[str, None]:
    return dict.fromkeys(["all", *MODELS, *OBJECTIVES, *models])


def _get_matching_scopes(model: str, objective: str) -> tuple[str, ...]:
    """Return the `budget` and `overrides` keys that apply, from the least specific to the most."""
    return "all", model, objective, f"{model}+{objective}"
