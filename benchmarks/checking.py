"""The cost of checksums, as a fraction of the total job time of a results directory."""

import argparse
import json
from pathlib import Path

from saraug.store.checksums import compute_checksums, is_complete
from timing import measure_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the results directory of a completed run, such as results/demo")
    store = parser.parse_args().results / "store"
    artifacts = {file.parent.name: file.parent for file in store.glob("*/*/settings.json")}
    records = {name: json.loads((path / "settings.json").read_bytes()) for name, path in artifacts.items()}
    durations = {name: measure_seconds(lambda path=path: compute_checksums(path)) for name, path in artifacts.items()}
    # Upper bound: outputs are checksummed as a chip set and as an artifact; inputs before the job and while reading.
    checksums_s = 2 * sum(durations[key] for name, record in records.items() for key in (name, *record["inputs"]))
    jobs_s = sum(record["cost"]["seconds"] for record in records.values())
    fraction = checksums_s / jobs_s
    print(f"checksums: at most {checksums_s:.1f} s of the {jobs_s:.0f} s in {len(records)} jobs, {fraction:.1%}")
    print(f"the check before a run: {1e3 * measure_seconds(lambda: all(map(is_complete, artifacts.values()))):.0f} ms")


if __name__ == "__main__":
    main()
