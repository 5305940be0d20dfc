"""The runs of an experiment that its findings and detailed figures describe."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from saraug.evaluation.comparisons import format_sweep_values
from saraug.evaluation.runs import ScoredRun


@dataclass(frozen=True)
class PrimaryRunGroup:
    """All seeds of one combination of network, objective, training set, hold-out and sweep values."""

    runs: list[ScoredRun]

    @classmethod
    def select_groups(cls, all_runs: list[ScoredRun], train_sets: Iterable[str]) -> list[PrimaryRunGroup]:
        """Return one group for each of `train_sets` that occurs in `all_runs`.

        Of the combinations with the most runs, it has the first network, sweep values and hold-out, and the last
        objective.
        """
        groups = []
        for train_set in train_sets:
            runs = [run for run in all_runs if run.train_set == train_set]
            counts = Counter((run.model, run.objective, str(run.swept)) for run in runs)
            runs = [run for run in runs if counts[run.model, run.objective, str(run.swept)] == max(counts.values())]
            for factor, index in (("model", 0), ("objective", -1), ("swept", 0), ("holdout", 0)):
                runs = [run for run in runs if getattr(run, factor) == getattr(runs[index], factor)]
            groups += [cls(runs)] if runs else []
        return groups

    @property
    def first_run(self) -> ScoredRun:
        """The run of the first seed."""
        return self.runs[0]

    @cached_property
    def predictions(self) -> dict[str, pd.DataFrame]:
        """For each test set, the scores of its known chips, concatenated over seeds."""
        sets = self.first_run.list_test_sets()
        return {key: pd.concat([run.select_known_chips(key) for run in self.runs], ignore_index=True) for key in sets}

    @property
    def test_set(self) -> str:
        """The name of the first test set."""
        return next(iter(self.predictions))

    @property
    def test_chip_count(self) -> int:
        """The number of known chips in the first test set."""
        return len(self.predictions[self.test_set]) // len(self.runs)

    @property
    def accuracy(self) -> float:
        """The accuracy on the first test set in percent, averaged over seeds."""
        return 100 * self.predictions[self.test_set].correct.mean()

    @property
    def classes(self) -> list[str]:
        """The model's class names, sorted."""
        return sorted(name[2:] for name in self.first_run.scores if name.startswith("p_"))

    @property
    def sweep_label(self) -> str:
        """The sweep values as text, or "" if the runs are not part of a sweep."""
        return format_sweep_values({key: self.first_run.get_labels()[key] for key in self.first_run.swept})

    @property
    def method_name(self) -> str:
        """The network, with its objective and sweep values in parentheses."""
        return f"{self.first_run.model} ({', '.join(filter(None, [self.first_run.objective, self.sweep_label]))})"

    @property
    def name(self) -> str:
        """The description used in headings and figure titles."""
        run = self.first_run
        holdout = f" without {', '.join(run.holdout)}" if run.holdout else ""
        return f"{self.method_name} trained on {run.train_set}{holdout}" if run.objective else "the saved model"

    def select_rows(self, summary: pd.DataFrame, **filters: Any) -> pd.DataFrame:
        """Return this group's rows of `summary`, for any hold-out, whose columns equal the values in `filters`."""
        for column, value in (self.first_run.get_labels() | filters).items():
            summary = summary if column in ("seed", "holdout") else summary[summary[column] == value]
        return summary
