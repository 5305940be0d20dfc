"""`saraug export`."""

import subprocess
import sys
from argparse import Namespace
from pathlib import Path

from saraug.chips.exporting import export_blocks
from saraug.chips.reading import ChipReader
from saraug.chips.storage import ZARR_DIRECTORY_NAME, Chips
from saraug.commands.options import load_config_overrides
from saraug.commands.run import build_run_command
from saraug.errors import InputError
from saraug.formats.listing import list_chips
from saraug.overwrite import check_output_directory
from saraug.planning.plan import Plan
from saraug.settings.data import Reader
from saraug.store.checksums import is_complete


def main(arguments: Namespace) -> None:
    """Export `arguments.source`: a model as ONNX, or a chip set as files."""
    file_format = arguments.format or ("onnx" if arguments.source.endswith(".safetensors") else "png")
    if file_format == "onnx":
        _export_model(arguments)
    elif arguments.target:
        _export_chips(arguments, file_format)
    else:
        raise InputError(f"Give an output directory after {arguments.source}.")


def _export_model(arguments: Namespace) -> None:
    # Imported lazily, so that exporting chips does not load torch.
    from saraug.learning.onnx_export import export_onnx
    from saraug.learning.recognizer import Recognizer

    recognizer = Recognizer.load(arguments.source, arguments.trust, "cpu")
    default_target = Path(arguments.source).with_suffix(".onnx")
    target = Path(arguments.target or default_target)
    if target.is_dir() or (arguments.target or "").endswith("/"):
        target /= default_target.name
    export_onnx(recognizer, target)
    rows, columns = recognizer.card.preprocessing.read_shape
    print(f"{target} takes N×1×{rows}×{columns} pixels on the {recognizer.card.preprocessing.read_scale} scale.")


def _export_chips(arguments: Namespace, file_format: str) -> None:
    path, output_directory, plan = (
        Path(arguments.source),
        Path(arguments.target),
        Plan(load_config_overrides(arguments)),
    )
    check_output_directory(output_directory)
    if arguments.source in {**plan.config.datasets, **plan.config.chipsets} or not path.exists():
        blocks = Chips.open(_build_chip_set(plan, arguments)).iter_blocks()
    elif (path / ZARR_DIRECTORY_NAME).is_dir() or (path / "zarr.json").is_file():
        blocks = Chips.open([path]).iter_blocks()
    else:
        blocks = ChipReader(list_chips(path), Reader()).iter_blocks()
    chip_count = export_blocks(blocks, output_directory, file_format)
    print(f"{chip_count} chips are listed in {output_directory / 'manifest.csv'}.")


def _build_chip_set(plan: Plan, arguments: Namespace) -> list[Path]:
    paths = [artifact.path for artifact in plan.plan_chips(arguments.source)]
    plan.check_datasets_exist(plan.planner.lineage[arguments.source])
    if missing_paths := [str(path) for path in paths if not is_complete(path)]:
        flags = {"--configfile": arguments.configfile, "--config": arguments.config}
        options = [argument for flag, values in flags.items() if values for argument in (flag, *values)]
        if subprocess.run(
            build_run_command([*missing_paths, "--cores", "all", *options]), stdout=sys.stderr
        ).returncode:
            raise InputError(f"{arguments.source} could not be built. See the error above.")
    return paths
