"""The time of pose synthesis, relative to one application of the published dense operator, on one core."""

import resource
import time

from timing import create_parser, measure_seconds

# isort: split
import numpy as np
import saraug

OFFSETS_DEG = np.arange(-6, 6.1, 0.25)
SHIFTS_M = [(0, 0), (0, 0.15), (0.15, 0), (0.15, 0.15)]


def main() -> None:
    argument_parser = create_parser(__doc__)
    argument_parser.add_argument(
        "--all", action="store_true", help="also synthesize every raw chip, and report peak memory"
    )
    arguments = argument_parser.parse_args()
    chips = saraug.read_chips(arguments.data / "mstar_raw")
    if arguments.all:
        start = time.perf_counter()
        count = sum(
            block.sizes["chip"] for block in saraug.iter_poses(saraug.fit_phase_history(chips), OFFSETS_DEG, SHIFTS_M)
        )
        peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"{chips.sizes['chip']} chips to {count} images: {time.perf_counter() - start:.0f} s, {peak_gb:.2f} GB")

    subset = chips.isel(chip=slice(None, None, 100))
    estimate, count = saraug.fit_phase_history(subset), subset.sizes["chip"]
    fit_s = measure_seconds(lambda: saraug.fit_phase_history(subset, threads=1)) / count
    synthesis_s = (
        measure_seconds(lambda: [None for _ in saraug.iter_poses(estimate, OFFSETS_DEG, SHIFTS_M, threads=1)]) / count
    )
    # Eq. (1) as 100 × 100 samples by 10,000 scatterers in double precision; its values do not affect the time.
    matrix, vector = np.full((10_000, 10_000), 0.6 + 0.8j), np.ones(10_000, complex)
    dense_s = measure_seconds(lambda: matrix @ vector, 5)
    print(f"dense operator, once: {dense_s * 1e3:.1f} ms")
    print(f"fit of one chip: {fit_s * 1e3:.1f} ms = {fit_s / dense_s:.2f} applications")
    print(f"synthesis of 196 images: {synthesis_s * 1e3:.1f} ms = {synthesis_s / dense_s:.2f} applications")


if __name__ == "__main__":
    main()
