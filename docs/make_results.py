"""Generate docs/results.md and the README's tables from the per-seed metrics in results/reference/.

python docs/make_results.py                        # rewrite the two pages
python docs/make_results.py --add results/subset   # first copy that run's metrics into the reference
"""

import argparse
import re
import subprocess
from pathlib import Path

import jinja2
import pandas as pd
import yaml

ROOT = Path(__file__).parents[1]
REFERENCE_DIRECTORY = ROOT / "results" / "reference"
README_BLOCK = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- /results -->)", re.DOTALL)
PROVENANCE_COLUMNS = ["commit", "hardware"]
# A figure over another number of seeds carries that number as a superscript.
DEFAULT_SEED_COUNT = 3
SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
NOT_RUN = "not run"


def read_metrics(path: Path) -> pd.DataFrame:
    """Read a metrics CSV file with every column as text, so that writing it back changes no value."""
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def add_metrics(results_directory: Path, reference_directory: Path, commit: str, hardware: str) -> None:
    """Copy the metrics of `results_directory` into the reference, replacing rows of the same cell and seed."""
    paths = sorted(results_directory.glob("metrics/*.csv"))
    if not paths:
        raise SystemExit(f"{results_directory} has no metrics/*.csv. Give the `results_dir` of a finished run.")
    for path in paths:
        target = reference_directory / path.name
        added = read_metrics(path).assign(commit=commit, hardware=hardware)
        metrics = pd.concat([read_metrics(target), added] if target.exists() else [added]).fillna("")
        keys = [column for column in metrics if column not in ("value", *PROVENANCE_COLUMNS)]
        metrics = metrics.drop_duplicates(keys, keep="last").sort_values(keys)
        metrics[[*keys, "value", *PROVENANCE_COLUMNS]].to_csv(target, index=False)


class Reference:
    """The reference metrics and the published figures, formatted as the cells of the manual's tables."""

    def __init__(self, directory: Path) -> None:
        self.metrics = {path.stem: read_metrics(path) for path in sorted(directory.glob("*.csv"))}
        self.published = yaml.safe_load((ROOT / "config" / "published.yaml").read_text("utf-8"))

    def select_rows(self, experiment: str, metric: str = "accuracy", **labels: object) -> pd.DataFrame:
        """Return the rows of `experiment` with these column values, which must differ only in seed and hold-out."""
        rows = self.metrics.get(experiment, pd.DataFrame(columns=["seed", "value", "metric", *labels]))
        for column, value in (labels | {"metric": metric}).items():
            rows = rows[rows[column] == str(value)]
        if rows.duplicated([column for column in ("seed", "holdout") if column in rows]).any():
            raise ValueError(f"{experiment}: {labels} selects several cells of {metric}. Add the missing columns.")
        return rows.astype({"value": float})

    def format_result(self, experiment: str, metric: str = "accuracy", **labels: object) -> str:
        """Return "mean ± sd" over the seeds of one cell, with each seed first averaged over its hold-outs."""
        values = self.select_rows(experiment, metric, **labels).groupby("seed").value.mean()
        if values.empty:
            return NOT_RUN
        deviation = f" ± {values.std():.1f}" if len(values) > 1 else ""
        marker = "" if len(values) == DEFAULT_SEED_COUNT else str(len(values)).translate(SUPERSCRIPTS)
        return f"{values.mean():.1f}{deviation}{marker}"

    def format_published(self, table: str, metric: str = "accuracy", **labels: object) -> str:
        """Return the best mean among the rows of published.yaml's `table` that have these column values."""
        entry = self.published[table]
        rows = [dict(zip([*entry["columns"], "mean"], row, strict=False)) for row in entry["rows"]]
        return str(max(row["mean"] for row in rows if (labels | {"metric": metric}).items() <= row.items()))

    def list_provenance(self) -> list[tuple[str, str, list[str]]]:
        """Return each (commit, hardware) pair with the experiments that have rows from it."""
        rows = pd.concat(metrics.assign(experiment=name) for name, metrics in self.metrics.items())
        return [(*key, sorted(set(group.experiment))) for key, group in rows.groupby(PROVENANCE_COLUMNS)]


def render_pages(reference_directory: Path = REFERENCE_DIRECTORY) -> dict[Path, str]:
    """Return the up-to-date text of docs/results.md and README.md, by path."""
    reference = Reference(reference_directory)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ROOT / "docs" / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals |= {"result": reference.format_result, "published": reference.format_published}
    page, block = (
        environment.get_template(name).render(provenance=reference.list_provenance())
        for name in ("results.md.jinja", "readme.md.jinja")
    )
    readme = README_BLOCK.sub(lambda _: block, (ROOT / "README.md").read_text("utf-8"))
    return {ROOT / "docs" / "results.md": page, ROOT / "README.md": readme}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--add", type=Path, metavar="RESULTS_DIR", help="a results directory whose metrics to add")
    parser.add_argument("--commit", default="HEAD", help="the commit that produced them (default: HEAD)")
    parser.add_argument("--hardware", help="what they ran on, such as 'AMD EPYC (Zen 3), float32'")
    arguments = parser.parse_args()
    if arguments.add:
        if not arguments.hardware:
            parser.error("--add needs --hardware")
        commit = subprocess.check_output(["git", "rev-parse", "--short", arguments.commit], cwd=ROOT, text=True)
        add_metrics(arguments.add, REFERENCE_DIRECTORY, commit.strip(), arguments.hardware)
    for path, text in render_pages().items():
        path.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
