"""Throughput of near-duplicate detection and of ingestion with masks."""

import resource
import time
from collections.abc import Iterator
from pathlib import Path

from timing import create_parser, measure_seconds

# isort: split
import numpy as np
import pandas as pd
import saraug
import xarray as xr
from PIL import Image
from saraug.chips.duplicates import count_descriptor_matches
from saraug.chips.model import replace_images
from saraug.chips.sizing import blur_images


def read_with_pillow(images: Path, masks: Path) -> object:
    pixels, mask_arrays = [], []
    for path in sorted(images.rglob("*.jpeg")):
        pixels.append(np.asarray(Image.open(path), np.float32) / 255)
        label = path.parent.parent.name
        mask_arrays.append(pd.read_csv(masks / label / f"{path.stem}.csv", header=None).to_numpy(np.uint8))
    return np.stack(pixels), mask_arrays


def benchmark_duplicates(data: Path, chip_count: int = 50_000) -> None:
    """Search real chips with resampled speckle, where every tenth is a shifted mirror image of its predecessor."""
    chips = saraug.read_chips(data / "mstar_jpeg", depressions=[17], size_px=128).isel(chip=slice(0, 2500, 10))
    generator, generation_seconds = np.random.default_rng(0), [0.0]

    def generate_blocks() -> Iterator[xr.Dataset]:
        for _ in range(chip_count // 250):
            started = time.process_time()
            speckle = np.hypot(*blur_images(generator.standard_normal((2, 250, 128, 128), np.float32), 0.7))
            images = blur_images(chips.image.values, 2) * speckle
            images[1::10] = np.roll(images[::10, :, ::-1], (5, 3), (1, 2))
            generation_seconds[0] += time.process_time() - started
            yield replace_images(chips, images)

    started = time.process_time()
    pairs = count_descriptor_matches(generate_blocks()).query("match_count >= 2")
    elapsed = time.process_time() - started - generation_seconds[0]
    true_pair_count = ((pairs["first"] % 10 == 0) & (pairs.second == pairs["first"] + 1)).sum()
    print(
        f"near-duplicates among {chip_count} chips: {elapsed:.0f} s; {true_pair_count} of {chip_count // 10} found, "
        f"and {len(pairs) - true_pair_count} other pairs; "
        f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB"
    )


def main() -> None:
    data = create_parser(__doc__).parse_args().data
    benchmark_duplicates(data)
    images, masks = next((data / "mstar_jpeg").glob("*/TARGETS")), data / "sarbake"
    chip_count = saraug.read_chips(images, masks).sizes["chip"]
    rate = chip_count / measure_seconds(lambda: saraug.read_chips(images, masks))
    baseline_rate = chip_count / measure_seconds(lambda: read_with_pillow(images, masks))
    print(f"ingest with masks: {rate:.0f}/s; Pillow and pandas loop {baseline_rate:.0f}/s; {rate / baseline_rate:.2f}×")


if __name__ == "__main__":
    main()
