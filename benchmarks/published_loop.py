"""An epoch of the published training script, against one of `baseline.py`, on one core and SAMPLE's measured chips.

The script is that of github.com/inkawhich/synthetic-to-measured-sar, and it needs torchvision. Its test after
each epoch is left out.
"""

import contextlib
import io
import multiprocessing
import os
import re
import sys
import time
from importlib import import_module
from pathlib import Path

from timing import create_parser, measure_seconds

# isort: split
import baseline
import matplotlib
import torch
from saraug.learning.kernels.native import convert_to_native_layers
from saraug.plugins import load_import_path
from saraug.settings.learning import MODELS, Recipe

PUBLISHED_MODEL_NAMES = {"smpl": "sample_model", "resnet18": "resnet18"}
EPOCHS = 3


def time_published_epoch(repository: Path, image_directory: Path, model: str) -> float:
    """Return the seconds of the fastest epoch of `model` on `image_directory`, with the script in `repository`."""
    text = (repository / "main_experiment41_tester.py").read_text()
    for name, value in {"REPEAT_ITERS": 1, "num_epochs": EPOCHS, "dataset_root": str(image_directory)}.items():
        text = re.sub(rf"(?m)^{name} = .*", f"{name} = {value!r}", text)
    text = text.replace("\tnet = models.resnet18", f"\tnet = models.{PUBLISHED_MODEL_NAMES[model]}")
    # The script calls these two before and after an epoch's batches.
    helpers, timestamps = import_module("helpers"), []

    def record_timestamp(*_: object) -> tuple[int, int]:
        timestamps.append(time.perf_counter())
        return 0, 0

    helpers.adjust_learning_rate = helpers.test_model = record_timestamp
    sys.argv[1:] = ["1"]
    with contextlib.redirect_stdout(io.StringIO()):
        exec(text.partition("END OF TRAINING")[0].rpartition("\n")[0], {})
    return min(end - start for start, end in zip(timestamps[::2], timestamps[1::2], strict=True))


def time_baseline_epoch(image_directory: Path, model: str) -> float:
    """Return the seconds of the fastest epoch of `model` on `image_directory`, with `baseline.py`."""
    paths = [path for path in image_directory.glob("real/*/*.png") if "elevDeg_017" not in path.name]
    chips, recipe = (
        baseline.PngDataset(paths, torch.randint(10, (len(paths),))),
        Recipe(epochs=1, noise=0.4, dropout=0.4),
    )
    network = baseline.convert_to_published_layers(
        convert_to_native_layers(load_import_path(MODELS[model])(10, 64, recipe.dropout))
    )
    return measure_seconds(lambda: baseline.train_network(network, chips, None, recipe, 10), EPOCHS)


def main() -> None:
    argument_parser = create_parser(__doc__)
    argument_parser.add_argument("repository", type=Path, help="a checkout of that repository")
    arguments = argument_parser.parse_args()
    image_directory = arguments.data / "sample" / "png_images" / "qpm"
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    sys.path.insert(0, str(arguments.repository))
    # The default when the script was written. The current default would import torch again in every epoch.
    multiprocessing.set_start_method("fork", force=True)
    # The script requests a GUI backend and imports a function that torch has removed, and uses neither.
    matplotlib.use = lambda _: None
    import_module("torch.autograd.gradcheck").zero_gradients = None
    # Current torch raises on the script's in-place dropout after a ReLU.
    torch.nn.Dropout.forward = lambda layer, values: torch.dropout(values, layer.p, layer.training)
    for model in PUBLISHED_MODEL_NAMES:
        published_s, baseline_s = (
            time_published_epoch(arguments.repository, image_directory, model),
            time_baseline_epoch(image_directory, model),
        )
        print(
            f"{model}: published {published_s:.2f} s, baseline.py {baseline_s:.2f} s, {baseline_s / published_s:.2f}×"
        )


if __name__ == "__main__":
    main()
