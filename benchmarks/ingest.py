"""Times `read_chips` on all cores against a Pillow loop without validation or metadata, and times `list_chips`."""

import tempfile
from pathlib import Path

from timing import create_parser, create_symlinks, measure_seconds

# isort: split
import numpy as np
import saraug
from PIL import Image
from saraug.formats.listing import list_chips


def read_with_pillow(directory: Path) -> np.ndarray:
    return np.stack([np.asarray(Image.open(path), np.float32) / 255 for path in sorted(directory.glob("*/*"))])


def compare_readers(description: str, files: list[Path], file_count: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        create_symlinks(files, file_count, directory := Path(name))
        assert np.array_equal(saraug.read_chips(directory).image, read_with_pillow(directory))
        rate = file_count / measure_seconds(lambda: saraug.read_chips(directory))
        baseline_rate = file_count / measure_seconds(lambda: read_with_pillow(directory))
        listing_seconds = measure_seconds(lambda: list_chips(directory))
    rates = f"{rate:.0f}/s, Pillow {baseline_rate:.0f}/s, {rate / baseline_rate:.2f}×"
    print(f"{file_count} {description}: {rates}; listing {listing_seconds:.3f} s")


def main() -> None:
    data = create_parser(__doc__).parse_args().data
    jpegs, pngs = sorted(data.glob("mstar_jpeg/*/TARGETS/**/*.jpeg")), sorted(data.glob("clutter/*/*.png"))
    for description, files in (("JPEGs", jpegs), ("PNGs", pngs)):
        for multiplier in (1, 10):
            compare_readers(description, files, multiplier * len(files))


if __name__ == "__main__":
    main()
