"""What an experiment has done and spent. The keys here are the format: add to them, never rename one."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from types import UnionType

from strategraph.errors import StoreError
from strategraph.experiments.live.record_file import RecordFile
from strategraph.experiments.live.results import Trial
from strategraph.llm.request import Usage
from strategraph.log.events import Data

Key = tuple[str, str, int]
"""A task's id, a variant's name and a repeat."""

_Fields = dict[str, type | UnionType]
_CALL: _Fields = {"input_tokens": int, "output_tokens": int, "cached_tokens": int, "cost": int | float | None}
_TRIAL: _Fields = {
    "task": str,
    "variant": str,
    "repeat": int,
    "score": int | float,
    "output": str | None,
    "error": str | None,
    "tokens": int,
    "cost": int | float | None,
    "compressions": int,
    "fallbacks": int,
    "seconds": int | float,
}


class Record:
    """Kept in memory, and in a file too if there is a path."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._file: RecordFile | None = None
        self.failure: StoreError | None = None
        self._clear()

    @contextlib.contextmanager
    def opened(self) -> Iterator[list[str]]:
        """Bring it up to date from the file, and give the warnings of that."""
        self.failure = None
        if self._path is None:
            yield []
            return
        self._clear()
        with contextlib.closing(RecordFile(self._path)) as self._file:
            yield self._file.load(self._take)

    def add_call(self, call: Data) -> None:
        """At once, so that a trial that is stopped or killed still counts toward the cap."""
        self._add({"type": "call", "model": call["model"], **{name: call.get(name) for name in _CALL}})

    def add_trial(self, task_id: str, trial: Trial) -> None:
        self._add({"type": "trial", "task_id": task_id, **{name: getattr(trial, name) for name in _TRIAL}})

    def _clear(self) -> None:
        self.trials: dict[Key, Trial] = {}
        self.spent = Usage()
        self.unpriced_calls = 0

    def _add(self, entry: Data) -> None:
        if self.failure:  # A line after a partly written one would damage the file.
            raise self.failure
        try:
            if self._file:
                self._file.append(entry)
        except StoreError as error:
            self.failure = error
            raise
        self._take(entry)

    def _take(self, entry: Data) -> None:
        if entry.get("type") == "call":
            usage = Usage(**_checked(entry, _CALL), calls=1)
            self.spent += usage
            self.unpriced_calls += usage.cost is None
        elif entry.get("type") == "trial":
            trial = Trial(**_checked(entry, _TRIAL))
            if trial.score > 1:
                raise ValueError("its 'score' is above 1")
            self.trials[_checked(entry, {"task_id": str})["task_id"], trial.variant, trial.repeat] = trial


def _checked(entry: Data, fields: _Fields) -> Data:
    values = {name: entry.get(name) for name in fields}
    for name, value in values.items():
        if not isinstance(value, fields[name]) or (isinstance(value, int | float) and not 0 <= value < math.inf):
            raise ValueError(f"its {name!r} is missing or wrong")
    return values
