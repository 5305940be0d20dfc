"""Time to 99% on ten-class MSTAR: the recipes `quick` and `default`, against a plain AConvNet training run.

AConvNet is set up as in jangsoopark/AConvNet-pytorch: float32, SGD with momentum at 0.001, batches of 100, and
49 random 88×88 crops per chip and epoch. Its crops come from memory and its tests are not timed, which favours it.
"""

import time
from collections.abc import Iterator

import timing  # before the libraries, whose threads it limits

# isort: split
import numpy as np
import saraug
import torch
import xarray as xr
from saraug.learning.hardware import configure_process
from torch import nn

TARGET_ACCURACY, TEST_INTERVAL_STEPS = 99.0, 250


def compute_accuracy(predictions: np.ndarray, chips: xr.Dataset) -> float:
    """Return the percentage of `predictions` that equal the labels of `chips`."""
    return 100 * float((predictions == chips.label.values).mean())


def train_plain_aconvnet(train: xr.Dataset, test: xr.Dataset) -> Iterator[tuple[float, float]]:
    """Train on `train` indefinitely, and yield the CPU seconds so far and the accuracy on `test` at each evaluation."""
    torch.manual_seed(0)
    classes, labels = np.unique(train.label.values, return_inverse=True)
    layers: list[nn.Module] = []
    for inputs, outputs, size in ((1, 16, 5), (16, 32, 5), (32, 64, 6), (64, 128, 5)):
        layers += [convolution := nn.Conv2d(inputs, outputs, size), nn.ReLU(), *[nn.MaxPool2d(2)] * (outputs < 128)]
        nn.init.kaiming_normal_(convolution.weight)
        nn.init.constant_(convolution.bias, 0.1)
    network = nn.Sequential(*layers, nn.Dropout(0.5), nn.Conv2d(128, len(classes), 3), nn.Flatten())
    optimizer = torch.optim.SGD(network.parameters(), 1e-3, momentum=0.9, weight_decay=4e-3)
    crops = torch.from_numpy(train.image.values)[:, 14:114, 14:114].unfold(1, 88, 1).unfold(2, 88, 1)
    test_images, cpu_s = torch.from_numpy(test.image.values)[:, None, 20:108, 20:108], 0.0
    while True:
        started = time.process_time()
        for _ in range(TEST_INTERVAL_STEPS):
            indices, (tops, lefts) = torch.randint(len(labels), (100,)), torch.randint(7, (2, 2, 100)).sum(0)
            optimizer.zero_grad()
            logits = network.train()(crops[indices, tops, lefts][:, None])
            nn.functional.cross_entropy(logits, torch.from_numpy(labels)[indices]).backward()
            optimizer.step()
        cpu_s += time.process_time() - started
        with torch.no_grad():
            predictions = torch.cat([network.eval()(batch).argmax(1) for batch in test_images.split(100)])
        yield cpu_s, compute_accuracy(classes[predictions], test)


def main() -> None:
    argument_parser = timing.create_parser(__doc__)
    argument_parser.add_argument("--seeds", type=int, default=3)
    argument_parser.add_argument(
        "--timeout-factor", type=float, default=25, help="stop AConvNet at this multiple of `quick`'s time"
    )
    arguments = argument_parser.parse_args()
    train, test = (
        saraug.read_chips(arguments.data / "mstar_jpeg", depressions=[depression], size_px=128)
        for depression in (17, 15)
    )
    configure_process("cpu", 1)
    slowest = {}
    for recipe, seed in [("default", 0), *(("quick", seed) for seed in range(arguments.seeds))]:
        started = time.process_time()
        model = saraug.train(train, recipe=recipe, seed=seed, device="cpu")
        cpu_s = time.process_time() - started
        slowest[recipe] = max(cpu_s, slowest.get(recipe, 0))
        accuracy = compute_accuracy(model.predict(test)["class"].values, test)
        print(f"{recipe}, seed {seed}: {accuracy:.2f}% in {cpu_s:.1f} s")
    print(f"default takes {slowest['default'] / slowest['quick']:.1f}× as long as quick")
    for cpu_s, accuracy in train_plain_aconvnet(train, test):
        print(f"plain AConvNet: {accuracy:.2f}% after {cpu_s:.0f} s, {cpu_s / slowest['quick']:.1f}× quick", flush=True)
        if accuracy >= TARGET_ACCURACY or cpu_s > arguments.timeout_factor * slowest["quick"]:
            break


if __name__ == "__main__":
    main()
