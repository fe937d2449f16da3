"""Comparison: what `compare` found, and its forms as JSON and CSV."""

import csv
import dataclasses
import io
import json
from typing import Any

from strategraph._text import counted, did_you_mean, printable_line
from strategraph.errors import ConfigurationError
from strategraph.experiments import conclusions
from strategraph.experiments.intervals import Difference
from strategraph.experiments.measures import COST, Check
from strategraph.experiments.report import as_html
from strategraph.experiments.rows import Row, figures_of
from strategraph.experiments.tables import as_text
from strategraph.llm.request import Usage

_FORMULA_STARTS = ("=", "+", "-", "@")


@dataclasses.dataclass(frozen=True)
class Comparison:
    """What `compare` found. Print it for tables, or index it by the name of a variant or a control for that row.

    Attributes:
        window: The largest that was replayed at.
        results: A row for each variant.
        controls: A row for each control.
        flagged: The measures on which a control does as well as every variant, each with that control's name.
        ranked_on: The measures that, with cost, give each row its standing: the probes, metrics and facts on which
            some variant does better than the controls, or else the diagnostics.
        best: The recommended variant, if the measures allow one. On the first of them it leads the stronger control by
            more than its interval, or by 20 points. Of those that do, it is the cheapest within a point of the top.
        best_code: Python that builds it.
        skipped: The reason for each variant that was not replayed.
        repairs: What was mended in each recorded run.
        notes: Which variants ran as `Ledger`, for want of a model.
        warnings: What the figures leave out.
        spent: What this call paid for, without the replies that were kept from before.
    """

    window: int
    results: list[Row]
    controls: list[Row]
    flagged: dict[str, str]
    ranked_on: list[str]
    best: str | None
    best_code: str | None
    skipped: dict[str, str]
    repairs: dict[str, dict[str, int]]
    notes: list[str]
    warnings: list[str]
    spent: Usage

    def __getitem__(self, variant: str) -> Row:
        return {row.variant: row for row in (*self.controls, *self.results)}[variant]

    def __str__(self) -> str:
        return as_text(self)

    def __repr__(self) -> str:
        runs = counted(len({row.run for row in self.runs}), "run")
        return f"<Comparison of {counted(len(self.results), 'variant')} on {runs}: best {self.best!r}>"

    @property
    def runs(self) -> list[Row]:
        """A row for each variant on each recorded run."""
        return [each for row in self.results for each in row.by_run]

    @property
    def misses(self) -> list[Check]:
        """Every check that a variant fell short on. A control's are in its own row."""
        return [miss for row in self.results for miss in row.misses]

    @property
    def conclusion(self) -> list[str]:
        """Sentences on why `best` is recommended, or why none is and what to run next."""
        return conclusions.verdict(self.results, self.controls, self.flagged, self.best)

    @property
    def differences(self) -> list[Difference]:
        """Each other row against the best, or else the first variant that compressed, on cost and every measure."""
        reference = conclusions.reference_of(self.results, self.best)
        found = (
            conclusions.difference(row, reference, measure)
            for row in (*self.results, *self.controls)
            if reference and row is not reference
            for measure in (COST, *conclusions.measures_of(self.results))
        )
        return list(filter(None, found))

    def difference(self, variant: str, against: str, measure: str) -> Difference:
        """One row's figure minus another's, with its interval. `measure` is "cost_ratio" or a key of `scores`.

        It is Student's 95% interval, paired over runs, since the checks of one run rise and fall together. One run
        gives none, and nor do fewer than six that all differ by the same.
        """
        if found := conclusions.difference(self[variant], self[against], measure):
            return found
        hint = did_you_mean(measure, [COST, *self[variant].scores])
        raise ConfigurationError(f"{variant} and {against} have no finished run with {measure!r} in common. {hint}")

    def to_json(self) -> str:
        """Every attribute but `spent`, so that a rerun gives the same text."""
        controls_runs = [each for row in self.controls for each in row.by_run]
        rows = {"results": self.results, "runs": self.runs, "controls": self.controls, "control_runs": controls_runs}
        document = {name: value for name, value in vars(self).items() if name != "spent"}
        document |= {name: list(map(figures_of, each)) for name, each in rows.items()}
        document["conclusion"] = self.conclusion
        document["differences"] = list(map(dataclasses.asdict, self.differences))
        misses = (dataclasses.asdict(miss) for row in (*self.results, *self.controls) for miss in row.misses)
        document["misses"] = [{name: value for name, value in miss.items() if value is not None} for miss in misses]
        return json.dumps(_rounded(document), indent=2)

    def to_csv(self) -> str:
        """The totals, with an empty `run`, then each run's rows. Each measure has a column."""
        totals = [*self.results, *self.controls]
        figures = [figures_of(row) for row in (*totals, *(each for row in totals for each in row.by_run))]
        rows = [{k: v for k, v in each.items() if not isinstance(v, dict)} | each["scores"] for each in figures]
        columns = list(dict.fromkeys(["variant", "run", *(name for row in rows for name in row)]))
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerows(map(_cell, line) for line in (columns, *(map(row.get, columns) for row in _rounded(rows))))
        return text.getvalue()

    def to_html(self) -> str:
        """One page that needs no network, to be saved as UTF-8. It holds the text of the transcripts."""
        return as_html(self)


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_rounded, value))
    return round(value, 6) if isinstance(value, float) else value


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    value = "; ".join(value) if isinstance(value, list) else value
    if not isinstance(value, str):
        return value
    text = printable_line(value, 2_000)
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text
