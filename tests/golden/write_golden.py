"""Write the golden files of one released commit, with that commit's code.

    PYTHONPATH=CHECKOUT/workflow:CHECKOUT/tests python write_golden.py COMMIT

The script calls the interfaces of those commits, so do not update it when today's names change.
"""

import hashlib
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import saraug
from helpers import results_of, small_study
from saraug.cli import main
from saraug.settings.data import Simulation
from saraug.simulation.datasets import write_all

CLASSES = ["alpha", "bravo", "charlie", "delta", "echo", "foxtrot", "golf"]
UNKNOWN_CLASSES = ["hotel", "india"]
# The count of known classes, the recipe, its overrides, and the fraction of known chips to accept.
STUDIES = {
    # The commit has no `default` recipe. Its detector is `combined`.
    "bb46e05": (2, "quick", {"epochs": 15, "validation_fraction": 0.25, "average_shifts": True}, 0.6),
    # With 252 chips, one stage of the spacing detector is quantized and the other is stored in float16.
    "d251340": (7, "default", {"epochs": 6, "crop_px": 32}, 0.95),
}


def write_golden_files(commit: str, work_directory: Path, output_directory: Path) -> None:
    data_directory, store_directory = work_directory / "data", work_directory / "stores"
    class_count, recipe, overrides, tpr = STUDIES[commit]
    classes = [*CLASSES[:class_count], *UNKNOWN_CLASSES]
    write_all(data_directory, Simulation(size_px=64, mstar_classes=classes, mstar_chips={15: 2, 17: 36}))
    config = small_study(data_directory, work_directory / "results", recipe=recipe, overrides={"all": overrides})
    config["experiments"]["study"]["deploy"] = {"tpr": tpr}
    for chip_set in config["chipsets"].values():
        chip_set["steps"][0]["select"]["classes"] = CLASSES[:class_count]
    [model_path] = (results_of(config) / "models").iterdir()
    model_path = shutil.copyfile(model_path, output_directory / "model.safetensors")

    test_directory = data_directory / "mstar_raw" / "15_DEG"
    main(["predict", str(model_path), str(test_directory), "-o", str(work_directory / "predictions.csv")])
    predictions = pd.read_csv(work_directory / "predictions.csv")
    predictions["file"] = [Path(file).relative_to(test_directory).as_posix() for file in predictions.file]
    predictions.to_csv(output_directory / "predictions.csv", index=False)

    chips = saraug.read_chips(test_directory)
    estimate = saraug.fit_phase_history(chips.isel(chip=[0]), threads=1)
    store_directory.mkdir()
    saraug.save_chips(chips, store_directory / "chips")
    saraug.save_chips(estimate, store_directory / "estimate")
    # Zarr pads a chunk to 256 chips, and the padding compresses to almost nothing.
    shutil.make_archive(str(output_directory / "stores"), "zip", store_directory)
    np.savez_compressed(
        output_directory / "expected.npz",
        images_sha256=hashlib.sha256(chips.image.values.tobytes()).hexdigest(),
        labels=chips.label.values.astype(str),
        azimuths=chips.azimuth.values,
        coefficients_sha256=hashlib.sha256(estimate.coefficients.values.tobytes()).hexdigest(),
        poses=saraug.synthesize_poses(estimate, [2], [(0.15, 0)], threads=1).image.values,
    )


def raise_threshold(output_directory: Path) -> None:
    """At d251340, the briefly trained model's own threshold accepts every chip. Raise it to reject a third of them."""
    model_path, predictions_path = output_directory / "model.safetensors", output_directory / "predictions.csv"
    saraug.load(model_path).with_threshold(np.array([-4.5])).save(model_path)
    with tempfile.TemporaryDirectory() as store_directory:
        shutil.unpack_archive(output_directory / "stores.zip", store_directory)
        chips = saraug.open_chips(Path(store_directory) / "chips")
        predictions = saraug.load(model_path).predict(chips)
    predictions.set_index(pd.Index(chips.file.values, name="file")).to_csv(predictions_path)


if __name__ == "__main__":
    (golden_directory := Path(__file__).parent / sys.argv[1]).mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary_directory:
        write_golden_files(sys.argv[1], Path(temporary_directory), golden_directory)
    if sys.argv[1] == "d251340":
        raise_threshold(golden_directory)
