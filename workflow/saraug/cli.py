"""The `saraug` command."""

import argparse
import os
import sys
from importlib import import_module

from saraug.errors import InputError

RUN_HELP = """\
usage: saraug run [EXPERIMENT ...] [options]

Runs the named experiments (default: all in the config) and prints their
results. Up-to-date artifacts are not rebuilt.

  --configfile FILE ...   study config (see `saraug example`); default: the demo
  --config KEY=VALUE ...  config overrides, such as preset=subset, seeds=5,
                          data_dir=DIR, results_dir=DIR or device=cuda
  -c, --cores N           number of cores (default: all)
  -n, --dry-run           list pending downloads and jobs, and exit
  -k, --keep-going        continue with independent jobs after a failure
  --profile gpu|slurm     schedule on local GPUs, or submit to a cluster
  --sdm conda             run the jobs in the pinned conda environment
  --verbose               show Snakemake's output, which otherwise goes to
                          logs/snakemake.log in the results directory

Experiments must precede options. Other options are passed to Snakemake.
See `snakemake --help`."""


class _VersionAction(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:  # type: ignore[override]
        from importlib.metadata import version  # slow to import

        print(f"saraug {version('saraug')}")
        parser.exit()


def _parse_run_arguments(argv: list[str]) -> argparse.Namespace:
    if {"-h", "--help"} & set(argv):
        print(RUN_HELP)
        sys.exit()
    if "--version" in argv:
        build_parser().parse_args(["--version"])
    snakemake_arguments = [argument for argument in argv if argument != "--verbose"]
    return argparse.Namespace(command="run", verbose=snakemake_arguments != argv, snakemake=snakemake_arguments)


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of the `saraug` command."""
    parser = argparse.ArgumentParser(prog="saraug", description="SAR target recognition with data augmentation.")
    parser.add_argument("--version", action=_VersionAction, nargs=0, help="print the version")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("run", help="run a study's experiments and print their results")
    example = commands.add_parser("example", help="print a commented study config")
    example.add_argument("path", nargs="?", help="the data set to generate the config for")

    inspect = commands.add_parser("inspect", help="summarize a data set and report problems")
    inspect.add_argument("path", help="a chip file, a directory or a manifest")
    inspect.add_argument("settings", nargs="*", metavar="KEY=VALUE", help="data set settings, such as band=1")
    inspect.add_argument("--sheet", metavar="FILE", help="contact sheet path (default: contact-sheet.png)")

    predict = commands.add_parser("predict", help="classify or reject chips, with CSV output")
    predict.add_argument("model", help="a .safetensors file from models/ in a results directory")
    predict.add_argument("paths", nargs="+", metavar="path", help="chip files, directories or manifests")
    predict.add_argument("-o", "--output", help="output CSV file (default: standard output)")
    predict.add_argument(
        "--explain",
        action="store_true",
        help="list the nearest training chips and write an HTML page of attribution maps",
    )

    adapt = commands.add_parser("adapt", help="adapt a model to an unlabelled collection")
    adapt.add_argument("model", help="a .safetensors file from models/ in a results directory")
    adapt.add_argument("paths", nargs="+", metavar="path", help="the collection: chip files, directories or manifests")
    adapt.add_argument("-o", "--output", required=True, help="output model; two CSV files are written to its directory")
    adapt.add_argument(
        "--labelled",
        nargs="+",
        metavar="PATH",
        help="labelled chips: one directory per class, or a completed label list",
    )
    adapt.add_argument("--recipe", default="default", help="a predefined recipe, run for half its epochs")
    for command in (predict, adapt):
        command.add_argument(
            "--scale",
            choices=["linear", "intensity", "display", "qpm", "decibel"],
            help="pixel scale of the input files",
        )
        command.add_argument("--device", default="auto", choices=["auto", "cpu", "cuda"])

    export = commands.add_parser("export", help="export a chip set as files with a manifest, or a model as ONNX")
    export.add_argument("source", help="a chip set name from the config, a store directory, raw files or a model")
    export.add_argument("target", nargs="?", help="a new or empty directory; for a model, a file (default: MODEL.onnx)")
    export.add_argument("--format", choices=["png", "mat", "npz", "onnx"], help="default: png, and onnx for a model")
    for command in (predict, adapt, export):
        command.add_argument(
            "--trust",
            action="append",
            default=[],
            metavar="MODULE:NAME",
            help="allow importing this custom network, detector or step",
        )

    prune = commands.add_parser("prune", help="list artifacts that the config no longer uses")
    prune.add_argument("--delete", action="store_true", help="delete the listed artifacts")
    for command in (export, prune):
        command.add_argument("--config", nargs="+", default=[], metavar="KEY=VALUE", help="see `saraug run --help`")
        command.add_argument("--configfile", nargs="+", default=[], metavar="FILE", help="see `saraug run --help`")
    return parser


def main(argv: list[str] | None = None) -> None:
    """Run the subcommand in `argv`, which defaults to the process's arguments."""
    argv = sys.argv[1:] if argv is None else argv
    arguments = _parse_run_arguments(argv[1:]) if argv[:1] == ["run"] else build_parser().parse_args(argv)
    try:
        import_module(f"saraug.commands.{arguments.command}").main(arguments)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        sys.exit(f"saraug: {error}")
