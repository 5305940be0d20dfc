"""Disk usage of the demo, of a JPEG study and of that study's model, compared with a baseline checkout.

The study trains the default recipe on MSTAR's ten classes at 17°, and tests it at 15°.
"""

from pathlib import Path

from timing import CHECKOUT, create_parser, run_saraug

# isort: split
import yaml


def build_jpeg_study(data: Path) -> dict[str, object]:
    return {
        "preset": "none",
        "seeds": 1,
        "datasets": {"jpegs": {"path": str(data.resolve() / "mstar_jpeg"), "size_px": 128}},
        "chipsets": {
            name: {"from": "jpegs", "steps": [{"select": {"depressions": [depression]}}]}
            for name, depression in (("train", 17), ("test", 15))
        },
        "experiments": {"study": {"train_sets": {"train": "train"}, "test_sets": {"test": "test"}}},
    }


def measure_output_mb(checkout: Path, config: dict[str, object], directory: Path) -> float:
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "study.yaml").write_text(yaml.safe_dump(config))
    run_saraug(checkout, "run", "--cores", 2, "--configfile", "study.yaml", working_directory=directory)
    return sum(path.stat().st_size for path in (directory / "results").rglob("*") if path.is_file()) / 1e6


def main() -> None:
    options = create_parser(__doc__.splitlines()[0])
    options.add_argument("baseline", type=Path, help="a checkout of another commit")
    options.add_argument("output_directory", type=Path, help="directory for the runs")
    options.add_argument("--studies", nargs="+", default=["demo", "jpegs"], choices=["demo", "jpegs"])
    arguments = options.parse_args()
    configs, variants = {"demo": {"preset": "demo"}, "jpegs": build_jpeg_study(arguments.data)}, ("current", "baseline")
    for name in arguments.studies:
        directories = [arguments.output_directory / f"{name}-{variant}" for variant in variants]
        pairs = zip((CHECKOUT, arguments.baseline), directories, strict=True)
        sizes = {name: [measure_output_mb(checkout, configs[name], directory) for checkout, directory in pairs]}
        if name == "jpegs":
            models = [next(directory.glob("results/**/models/*.safetensors")) for directory in directories]
            sizes["model"] = [model.stat().st_size / 1e6 for model in models]
        for label, (current, baseline) in sizes.items():
            print(f"{label}: {current:.2f} MB, baseline {baseline:.2f} MB, ratio {current / baseline:.3f}", flush=True)


if __name__ == "__main__":
    main()
