"""A clean build of the tutorial on 120 aircraft chips for one epoch, optionally compared with an earlier checkout."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from PIL import Image
from timing import CHECKOUT, SARAUG_COMMAND, create_parser, get_environment, time_saraug

CHIP_COUNT = 120
# The default recipe repeats chips until an epoch has 2,000 chips, and its network has grown since the first release.
RECIPES = {
    "one pass over the chips": "{epochs: 1, min_epoch_chips: 1}",
    "an epoch of 2,000 chips": "{epochs: 1}",
}


def time_study(checkout: Path, chips: list[Path], recipe: str) -> tuple[float, float]:
    """Return the wall-clock and CPU time in seconds."""
    example = subprocess.check_output([*SARAUG_COMMAND, "example"], env=get_environment(checkout), text=True)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        for chip in chips:
            (directory / "chips" / chip.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(chip, directory / "chips" / chip.parent.name)
        (directory / "study.yaml").write_text(f"{example}recipes:\n  default: {recipe}\n")
        times = time_saraug(checkout, directory, "run", "--cores", 2)
        assert (directory / "results" / "report.html").exists()
        return times


def main() -> None:
    argument_parser = create_parser(__doc__)
    argument_parser.add_argument("earlier", type=Path, nargs="?", help="a checkout of another commit")
    argument_parser.add_argument("--repeats", type=int, default=2, help="the number of runs; the fastest is reported")
    arguments = argument_parser.parse_args()
    # The first release rejects chips smaller than 64 pixels. Sorting by file name interleaves the classes.
    files = sorted((arguments.data / "aircraft").glob("*/*"), key=lambda path: (path.name, path))
    chips = [path for path in files if min(Image.open(path).size) >= 64][:CHIP_COUNT]
    for name, recipe in RECIPES.items():
        times = [
            min(time_study(checkout, chips, recipe) for _ in range(arguments.repeats))
            for checkout in filter(None, (CHECKOUT, arguments.earlier))
        ]
        current, *earlier = (f"{wall_s:.1f} s ({cpu_s:.1f} core-seconds)" for wall_s, cpu_s in times)
        print(f"{name}: {current}" + (f", earlier {earlier[0]}, {times[1][0] / times[0][0]:.2f}×" if earlier else ""))


if __name__ == "__main__":
    main()
