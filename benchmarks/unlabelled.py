"""The results in docs/unlabelled.md: python benchmarks/unlabelled.py DATA_DIR MODELS_DIR [PROTOCOL:SEED ...]

The supervised base models are cached in MODELS_DIR, and shared between the protocols.
"""

import sys
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import saraug
import xarray as xr
from saraug.api_learning import resolve_adaptation_recipe
from saraug.augment.own_clutter import build_background_pool
from saraug.chips.model import join_chips
from saraug.learning.hardware import configure_process
from saraug.learning.training.sampling import sample_split
from saraug.learning.training.trainer import TrainingInputs
from saraug.learning.unlabelled.dataset import UnlabelledDataset
from saraug.learning.unlabelled.graph import KnnGraph
from saraug.learning.unlabelled.pipeline import PseudoLabelPipeline
from saraug.learning.unlabelled.pseudo_labels import compute_pseudo_labels
from saraug.settings.learning import SamplingConfig
from saraug.settings.steps import OwnClutter

DATA_DIR, MODELS_DIR = map(Path, sys.argv[1:3])
# Percentages by name. The key "" holds a note.
Metrics = dict[str, Any]


@cache
def read_mstar(depression_deg: int) -> xr.Dataset:
    """Read MSTAR's ten classes at `depression_deg`."""
    return saraug.read_chips(DATA_DIR / "mstar_jpeg", size_px=128, depressions=[depression_deg])


def read_eoc1(depression_deg: int) -> xr.Dataset:
    """Read the four classes of EOC-1 at `depression_deg`."""
    a64 = saraug.read_chips(DATA_DIR / "mstar_variants", size_px=128, serials=["a64"], depressions=[depression_deg])
    return join_chips([filter_classes(read_mstar(depression_deg), ["2s1", "brdm2", "zsu23"]), a64])


def filter_classes(chips: xr.Dataset, classes: Any) -> xr.Dataset:
    """Return the `chips` whose label is in `classes`."""
    return chips.isel(chip=np.isin(chips.label, classes))


def sample_per_class(chips: xr.Dataset, count: int, seed: int) -> xr.Dataset:
    """Return `count` of `chips` per class, as training samples them with `seed`."""
    return chips.isel(chip=sample_split([chips], [], SamplingConfig(per_class=count, seed=seed)).training.index)


def get_base_model(name: str, chips: xr.Dataset, seed: int, **recipe: Any) -> saraug.Recognizer:
    """Load the cached model for `name` and `seed`, after training it on `chips` with `recipe` if it is absent."""
    if not (path := MODELS_DIR / f"{name}{seed}.safetensors").exists():
        saraug.train(chips, seed=seed, **recipe).save(path)
    return saraug.load(path)


def compare_models(base_model: saraug.Recognizer, adapted_model: saraug.Recognizer, test: xr.Dataset) -> Metrics:
    """Return the accuracy and the rejection rates of `base_model` and `adapted_model` on `test`."""
    metrics, is_known = {}, np.isin(test.label, base_model.classes)
    for name, model in (("supervised", base_model), ("with unlabelled", adapted_model)):
        table = model.predict(test)
        is_rejected = (table.decision == "reject").to_numpy()
        metrics[name] = 100 * (table["class"] == test.label.values)[is_known].mean()
        metrics[f"{name}, known rejected"] = 100 * is_rejected[is_known].mean()
        if not is_known.all():
            metrics[f"{name}, unknown rejected"] = 100 * is_rejected[~is_known].mean()
    return metrics


def evaluate_fine_tuning(
    base_model: saraug.Recognizer,
    labelled: xr.Dataset,
    chips: xr.Dataset,
    seed: int,
    method: Any = "auto",
    graph_source_chips: xr.Dataset | None = None,
) -> Metrics:
    """Fine-tune `base_model` as `saraug.train(labelled, unlabelled=chips, seed=seed)` does, and test it at 15°.

    `method` and `graph_source_chips` select a control.
    """
    dataset, split = UnlabelledDataset([chips]), sample_split([labelled], [], SamplingConfig(seed=seed))
    graph = KnnGraph.from_dataset(
        dataset, None if graph_source_chips is None else UnlabelledDataset([graph_source_chips])
    )
    labels = compute_pseudo_labels(base_model, dataset, graph, split, method)
    pipeline = PseudoLabelPipeline(base_model, dataset, split, labels)
    model = pipeline.continue_training(TrainingInputs(split), resolve_adaptation_recipe("default", {}), 0.95)
    table = labels.to_chip_table(dataset)
    accuracy = 100 * (table.proposed_class == chips.label.values)[table.status == "proposed"].mean()
    return compare_models(base_model, model, read_mstar(15)) | {"pseudo-label accuracy": accuracy, "": labels.reason}


def run_soc(name: str, count: int, seed: int, **control: Any) -> Metrics:
    """Label `count` of the 17° chips per class. `name` is the base model's cache key."""
    labelled = sample_per_class(read_mstar(17), count, seed)
    return evaluate_fine_tuning(get_base_model(name, labelled, seed), labelled, read_mstar(17), seed, **control)


def run_clutter_control(seed: int) -> Metrics:
    """Build the graph after transferring each vehicle to another chip's background."""
    masked = saraug.segment(read_mstar(17))
    transferred = saraug.transfer_clutter(masked, join_chips(build_background_pool(masked, OwnClutter())))
    return run_soc("five", 5, seed, method="graph", graph_source_chips=transferred)


def run_imbalanced(seed: int, query_strategy: str = "") -> Metrics:
    """Use from 232 down to 23 unlabelled chips per class. `query_strategy`, if set, selects 30 additional labels."""
    chips, generator = read_mstar(17), np.random.default_rng(seed)
    classes, labelled = generator.permutation(np.unique(chips.label)), sample_per_class(chips, 5, seed)
    class_rows = [generator.permutation(np.flatnonzero(chips.label == label)) for label in classes]
    indices = np.concatenate([rows[: int(232 / 10 ** (rank / 9))] for rank, rows in enumerate(class_rows)])
    chips, base_model = chips.isel(chip=indices), get_base_model("five", labelled, seed)
    if query_strategy == "active":
        ranks = saraug.propose_labels(base_model, chips, labelled).label_next
        labelled = join_chips([labelled, chips.isel(chip=np.flatnonzero(ranks.between(1, 30)))])
    elif query_strategy == "random":
        candidates = np.flatnonzero(~np.isin(chips.source, labelled.source))
        labelled = join_chips([labelled, chips.isel(chip=generator.choice(candidates, 30, replace=False))])
    return evaluate_fine_tuning(base_model, labelled, chips, seed)


def run_unknown_classes(seed: int) -> Metrics:
    """Label seven classes, with all ten in the unlabelled set."""
    known_classes = np.random.default_rng(seed).permutation(np.unique(read_mstar(17).label))[3:]
    labelled = sample_per_class(filter_classes(read_mstar(17), known_classes), 5, seed)
    return evaluate_fine_tuning(get_base_model("seven", labelled, seed), labelled, read_mstar(17), seed)


def run_depression_shift(seed: int) -> Metrics:
    """Adapt a 17° model to half of the 30° chips, and test it on the other half."""
    base_model, chips = get_base_model("eoc", read_eoc1(17), seed), read_eoc1(30)
    adapt_rows, test_rows = np.array_split(np.random.default_rng(seed).permutation(chips.sizes["chip"]), 2)
    model = base_model.adapt(chips.isel(chip=adapt_rows), seed=seed)
    return compare_models(base_model, model, chips.isel(chip=test_rows))


def run_synthetic_to_measured(seed: int) -> Metrics:
    """Adapt a model of Approx-SAMPLE to SAMPLE's measured 14° to 16° chips, and test it at 17°."""
    classes, directory = ["m1", "m2", "m35", "m548", "m60"], DATA_DIR / "sample/png_images/qpm/real"
    synthetic = saraug.read_chips(DATA_DIR / "approx_sample", scale="qpm", distinct=True, classes=classes)
    unlabelled, test = (saraug.read_chips(directory, depressions=angles) for angles in ([14, 15, 16], [17]))
    base_model = get_base_model("approx", synthetic, seed, simulated=True)
    return compare_models(base_model, base_model.adapt(unlabelled, seed=seed), test)


def run_aircraft(seed: int) -> Metrics:
    """Check the fallback to supervised training on chips without azimuth sequences. Two epochs suffice for that."""
    chips = saraug.read_chips(DATA_DIR / "aircraft")
    rows = np.split(np.random.default_rng(seed).permutation(chips.sizes["chip"]), [chips.sizes["chip"] // 4])
    test, unlabelled = (chips.isel(chip=part) for part in rows)
    labelled, settings = sample_per_class(unlabelled, 5, seed), {"seed": seed, "epochs": 2}
    model = saraug.train(labelled, unlabelled=unlabelled, **settings)
    return compare_models(saraug.train(labelled, **settings), model, test) | {"": model.card.training.choices[-1]}


PROTOCOLS: dict[str, Callable[[int], Metrics]] = {
    "1_shot": partial(run_soc, "one", 1),
    "5_shot": partial(run_soc, "five", 5),
    "20_shot": partial(run_soc, "twenty", 20),
    "self_training": partial(run_soc, "five", 5, method="self_training"),
    "active_queries": partial(run_imbalanced, query_strategy="active"),
    "random_queries": partial(run_imbalanced, query_strategy="random"),
    "clutter_control": run_clutter_control,
    "imbalanced": run_imbalanced,
    "unknown": run_unknown_classes,
    "depression": run_depression_shift,
    "simulated": run_synthetic_to_measured,
    "aircraft": run_aircraft,
}

if __name__ == "__main__":
    configure_process("cpu", 1)
    for run in sys.argv[3:] or [f"{name}:{seed}" for seed in range(3) for name in PROTOCOLS]:
        (name, seed), start = run.split(":"), time.process_time()
        fields = (f"{key} {value:.2f}" if key else value for key, value in PROTOCOLS[name](int(seed)).items())
        print(run, *fields, f"{time.process_time() - start:.0f} s", sep="; ", flush=True)
