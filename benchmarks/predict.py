"""`saraug predict` on all cores, compared with onnxruntime on the exported model and with an earlier checkout.

The files are links to MSTAR's 2,425 test JPEGs at 15°, repeated as needed. `disk.py` writes suitable models.
"""

import os
import tempfile
from pathlib import Path

from timing import CHECKOUT, create_parser, create_symlinks, measure_seconds, run_saraug

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# isort: split
import numpy as np
import onnxruntime
import pandas as pd
import saraug
from PIL import Image
from saraug.chips.sizing import crop_centre

BATCH_SIZE = 64


def predict_with_onnxruntime(model: Path, files: list[Path]) -> pd.Series:
    """Return the predicted classes alone, because an export has no detector."""
    session, classes = onnxruntime.InferenceSession(model), []
    shape = session.get_inputs()[0].shape[2:]
    for start in range(0, len(files), BATCH_SIZE):
        pixels = np.stack(
            [crop_centre(np.asarray(Image.open(file)), *shape) for file in files[start : start + BATCH_SIZE]]
        )
        classes += list(session.run(["class"], {"chips": np.divide(pixels[:, None], 255, dtype=np.float32)})[0])
    return pd.Series(classes, map(str, files))


def main() -> None:
    options = create_parser(__doc__.splitlines()[0])
    options.add_argument("model", type=Path, help="a model of the ten classes")
    options.add_argument("--earlier", type=Path, nargs=2, metavar=("CHECKOUT", "MODEL"), help="another commit's")
    options.add_argument("--chips", type=int, nargs="+", default=[1, 5_000, 50_000])
    options.add_argument("--onnx-chips", type=int, default=5_000, help="the most that onnxruntime is given")
    options.add_argument("--one-file", action="store_true", help="link to a single 128×128 chip that exits early")
    arguments = options.parse_args()
    root, variants = arguments.data / "mstar_jpeg", {"this checkout": (CHECKOUT, arguments.model)}
    variants |= {"earlier": arguments.earlier} if arguments.earlier else {}
    test = saraug.read_chips(root, depressions=[15], size_px=16)
    test = test.isel(chip=[-1]) if arguments.one_file else test
    for count in arguments.chips:
        with tempfile.TemporaryDirectory() as name:
            directory, repeats = Path(name), 3 if count == 1 else 1
            files = create_symlinks([root / file for file in test.file.values], count, directory / "chips")
            labels, times = pd.Series(np.resize(test.label.values, count), map(str, files)), {}
            for variant, (checkout, model) in variants.items():
                peaks, command = [], (checkout, "predict", model, directory / "chips", "-o", directory / "out.csv")
                times[variant] = measure_seconds(
                    lambda peaks=peaks, command=command: peaks.append(run_saraug(*command)), repeats
                )
                accuracy = 100 * pd.read_csv(directory / "out.csv", index_col=0)["class"].eq(labels).mean()
                print(
                    f"{count} chips, {variant}: {times[variant]:.2f} s, {peaks[0]} MB, {accuracy:.2f}% correct",
                    flush=True,
                )
            if 1 < count <= arguments.onnx_chips:
                run_saraug(CHECKOUT, "export", arguments.model, exported := directory / "m.onnx")
                results = []
                times["onnxruntime"] = measure_seconds(
                    lambda results=results, files=files: results.append(predict_with_onnxruntime(exported, files)), 1
                )
                accuracy = 100 * results[0].eq(labels).mean()
                print(
                    f"{count} chips, onnxruntime after startup: {times['onnxruntime']:.2f} s, {accuracy:.2f}% correct"
                )
            current_seconds = times.pop("this checkout")
            print(
                *(f"  {elapsed / current_seconds:.2f}× as fast as {variant}" for variant, elapsed in times.items()),
                sep="\n",
            )


if __name__ == "__main__":
    main()
