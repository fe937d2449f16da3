"""Comparison: the figures, and their forms as text, JSON, CSV and HTML."""

import csv
import dataclasses
import io
import json
from typing import Any

from strategraph._text import counted, one_line, printable
from strategraph.experiments.results import Results, Row

_FIGURES = [field.name for field in dataclasses.fields(Row) if field.name not in ("sizes", "changes")]
_FORMULA_STARTS = ("=", "+", "-", "@")


@dataclasses.dataclass(frozen=True)
class Comparison(Results):
    """What `compare` found. Print it for a table, or index it by a variant's name for that row."""

    def __getitem__(self, variant: str) -> Row:
        return {row.variant: row for row in self.results}[variant]

    def __str__(self) -> str:
        from strategraph.experiments.table import as_text

        return as_text(self)

    def __repr__(self) -> str:
        runs = counted(len({row.run for row in self.runs}), "run")
        return f"<Comparison of {counted(len(self.results), 'variant')} on {runs}: best {self.best!r}>"

    def to_json(self) -> str:
        """`results` has a row for each variant, and `runs` one for each variant on each run."""
        rows = {"results": list(map(_figures, self.results)), "runs": list(map(_figures, self.runs))}
        return json.dumps({**vars(self), **rows}, indent=2)

    def to_csv(self) -> str:
        """The variants' totals, with an empty `run`, then each run's rows."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(_FIGURES)
        writer.writerows(map(_cell, _figures(row).values()) for row in (*self.results, *self.runs))
        return text.getvalue()

    def to_html(self) -> str:
        """One page that needs no network. It holds text from the transcripts."""
        from strategraph.experiments.report import render_report

        return render_report(self)


def _figures(row: Row) -> dict[str, Any]:
    values = {name: getattr(row, name) for name in _FIGURES}
    return {name: round(value, 6) if isinstance(value, float) else value for name, value in values.items()}


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    value = "; ".join(value) if isinstance(value, list) else value
    if not isinstance(value, str):
        return value
    text = printable(one_line(value, 2_000))
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text
