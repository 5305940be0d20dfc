"""Selects the control training sets that each training set is compared with."""

from collections.abc import Collection

from saraug.planning.chips import get_entry
from saraug.settings.experiments import Experiment


def select_controls(
    experiment: Experiment, key_path: str, optional_names: Collection[str] = ()
) -> dict[str, list[str]]:
    """Return the controls of each training set that has any.

    A set without an entry in `experiment.controls` gets the first earlier set that shares a test set with it,
    preferring one with the same number of labelled measurements, and the sets whose `steps_like` names it.
    `optional_names` may be undefined: the preset names them, and the user may have removed them.
    """
    sets = experiment.train_sets
    for name in (*experiment.controls, *(control for names in experiment.controls.values() for control in names)):
        if name not in optional_names:
            get_entry(sets, name, f"{key_path}.controls")
    explicit = {name: [control for control in names if control in sets] for name, names in experiment.controls.items()}
    control_names = {control for names in explicit.values() for control in names}
    test_sets = {name: set(train_set.test_sets or experiment.test_sets) for name, train_set in sets.items()}
    label_counts = {name: (train_set.per_class, train_set.measured_fraction) for name, train_set in sets.items()}
    controls = {}
    for index, (name, train_set) in enumerate(sets.items()):
        comparable = [candidate for candidate in sets if label_counts[candidate] == label_counts[name]]
        earlier = [candidate for candidate in list(sets)[:index] if test_sets[candidate] & test_sets[name]]
        # A set with a sweep or an ablation is compared with its own first sweep point, so it needs no fallback.
        fallback = [] if train_set.sweep or train_set.ablate else earlier
        baseline = ([candidate for candidate in earlier if candidate in comparable] or fallback)[:1]
        step_matched = [candidate for candidate in comparable if sets[candidate].steps_like == name]
        is_control = name in control_names or train_set.steps_like
        controls[name] = explicit.get(name, [] if is_control else list(dict.fromkeys(baseline + step_matched)))
    return {name: names for name, names in controls.items() if names}
