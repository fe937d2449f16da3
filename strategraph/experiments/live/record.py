"""What an experiment has done and spent, the cap on that, and the file that keeps it.

The keys and the tasks' ids are the file's format: add to them, never change one.
"""

from __future__ import annotations

import contextlib
import dataclasses
import datetime
import decimal
import enum
import hashlib
import json
import math
import os
import pathlib
import re
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from pathlib import Path
from types import UnionType
from typing import Any

from strategraph._files import NotTextError, encoding_of
from strategraph._locks import FileLock
from strategraph._text import counted
from strategraph.errors import ConfigurationError, StoreError
from strategraph.experiments.live.results import Trial
from strategraph.llm.messages import Message
from strategraph.llm.request import Usage
from strategraph.log.events import Data
from strategraph.log.records import unstorable
from strategraph.transcripts.transcript import Transcript, Turn, chat_message

Key = tuple[str, int]
"""A task's id and a repeat."""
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
_GIVE_PRICES = "give the Model input_cost_per_token and output_cost_per_token"
_FORMAT, _VERSION = "strategraph.experiment", 1
_HEADER = {"format": _FORMAT, "version": _VERSION}
_LINE = re.compile(r"[^\s\ufeff][^\r\n]*")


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
        figures = {name: getattr(trial, name) for name in _TRIAL} | ({"scores": trial.scores} if trial.scores else {})
        self._add({"type": "trial", "task_id": task_id, **figures})

    def trials_of(self, variant: str) -> dict[Key, Trial]:
        """Those of the variant as it is now."""
        return self._trials.setdefault((variant, self._fingerprints.get(variant)), {})

    def declare(self, variant: str, fingerprint: str) -> list[str]:
        """Say what the variant now is, and give a warning if trials of it are set aside."""
        earlier = self.trials_of(variant)
        if self._fingerprints.get(variant) != fingerprint:
            self._add({"type": "variant", "variant": variant, "fingerprint": fingerprint})
        if not earlier or self.trials_of(variant) is earlier:
            return []
        aside = counted(len(earlier), "earlier trial")
        return [f"The variant {variant!r} or the scorer has changed, so these figures leave out {aside}."]

    def _clear(self) -> None:
        self._trials: dict[tuple[str, str | None], dict[Key, Trial]] = {}
        self._fingerprints: dict[str, str] = {}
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
            named = _checked({"scores": {}, **entry}, {"scores": dict})["scores"]
            trial = Trial(**_checked(entry, _TRIAL), scores=_checked(named, dict.fromkeys(named, int | float)))
            if max((trial.score, *named.values())) > 1:
                raise ValueError("its 'score' is above 1")
            self.trials_of(trial.variant)[_checked(entry, {"task_id": str})["task_id"], trial.repeat] = trial
        elif entry.get("type") == "variant":
            variant, fingerprint = _checked(entry, {"variant": str, "fingerprint": str}).values()
            self._fingerprints[variant] = fingerprint
            # Trials that no such line came before are taken to be of the first.
            self._trials.setdefault((variant, fingerprint), self._trials.pop((variant, None), {}))


class Cap:
    """The spending cap that all of an experiment's trials share."""

    def __init__(self, record: Record, max_cost: float | None, max_tokens: int | None) -> None:
        self._record = record
        self._max_cost = max_cost
        self._max_tokens = max_tokens
        self._uncapped_model: str | None = None

    def charge(self, call: Data) -> None:
        self._record.add_call(call)
        # A price shows only in a reply, so this cannot be checked sooner.
        if call.get("cost") is None and self._max_cost and not self._max_tokens:
            self._uncapped_model = call["model"]

    def reached(self) -> str | None:
        """The setting that forbids another model call, if one does."""
        spent = self._record.spent
        if self._record.failure:
            return "record"
        if self._uncapped_model or (self._max_cost and (spent.cost or 0) >= self._max_cost):
            return "max_cost"
        return "max_tokens" if self._max_tokens and spent.total_tokens >= self._max_tokens else None

    def check_counted(self) -> None:
        """Raise if there was spending that the cap could not count."""
        if self._record.failure:
            raise self._record.failure
        if self._uncapped_model:
            raise ConfigurationError(
                f"The experiment stopped, because max_cost cannot count {self._uncapped_model!r}, whose price is "
                f"unknown. Give the Experiment max_tokens, or {_GIVE_PRICES}."
            )

    def warnings(self) -> list[str]:
        unpriced = self._record.unpriced_calls
        if not unpriced or (self._record.spent.cost is None and not self._max_cost):
            return []
        return [f"Costs and max_cost leave out {counted(unpriced, 'call')} with no known price; {_GIVE_PRICES}."]


class RecordFile:
    """JSON Lines under a header, added to one whole line at a time."""

    def __init__(self, path: Path) -> None:
        self._name = repr(str(path))
        self._encoding = "utf-8"
        real = Path(os.path.realpath(path))
        self._lock = FileLock(str(real.parent / f".{real.name}.lock"))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # Unbuffered, so that a line that was written outlives a killed process.
            self._file = open(path, "a+b", 0, opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
        except OSError as error:
            raise self._unusable(error) from error

    def close(self) -> None:
        self._file.close()
        self._lock.release()

    def load(self, take: Callable[[Data], None]) -> list[str]:
        """Hand each entry to `take`, make the file ready for more, and return warnings."""
        try:
            self._claim()
            self._file.seek(0)
            return self._read(self._decode(self._file.readall()), take)
        except OSError as error:
            raise self._unusable(error) from error

    def append(self, entry: Data) -> None:
        self._write(json.dumps(entry) + "\n")

    def _claim(self) -> None:
        with contextlib.suppress(OSError):  # Some network file systems have no locks.
            if not self._lock.acquire():
                raise StoreError(
                    f"Another experiment is using the record {self._name}. Wait for it, or give record= another path."
                )

    def _decode(self, data: bytes) -> str:
        """With the byte-order mark and the line ends kept, so that a position maps back to bytes."""
        try:
            self._encoding = encoding_of(data)
        except NotTextError as error:
            raise self._foreign(f" It {error}.") from None
        return data.decode(self._encoding, self._errors)

    @property
    def _errors(self) -> str:
        return "replace" if self._encoding.endswith(("-le", "-be")) else "surrogateescape"

    def _read(self, text: str, take: Callable[[Data], None]) -> list[str]:
        lines = list(_LINE.finditer(text))
        if not lines or (len(lines) == 1 and json.dumps(_HEADER)[:-1].startswith(lines[0][0])):
            self._cut(text, lines[0].start() if lines else len(text))
            self.append(_HEADER)
            return []
        self._check_header(_parse(lines[0][0]))
        for line in lines[1:]:
            entry = _parse(line[0])
            if entry is None and line is lines[-1]:
                self._cut(text, line.start())
                return [f"The last line of the record {self._name} was half-written, and was dropped."]
            try:
                if entry is None:
                    raise ValueError("it is not a JSON object")
                take(entry)
            except ValueError as error:
                number = len(re.findall(r"\r\n?|\n", text[: line.start()])) + 1
                raise StoreError(
                    f"Line {number} of the record {self._name} is damaged: {error}. Mend or delete that line."
                ) from None
        if not text.endswith(("\n", "\r")):
            self._write("\n")
        return []

    def _check_header(self, header: Data | None) -> None:
        if header is None or header.get("format") != _FORMAT or type(header.get("version")) is not int:
            raise self._foreign()
        if header["version"] > _VERSION:
            raise StoreError(
                f"The record {self._name} has format version {header['version']}, and this strategraph reads up to "
                f"{_VERSION}. Upgrade strategraph, or give record= another path."
            )

    def _cut(self, text: str, position: int) -> None:
        self._file.truncate(len(text[:position].encode(self._encoding, self._errors)))

    def _write(self, text: str) -> None:
        data = text.encode(self._encoding)
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            raise self._unusable(error) from error

    def _foreign(self, cause: str = "") -> StoreError:
        return StoreError(
            f"{self._name} is not an experiment's record, and was left alone.{cause} Give record= another path."
        )

    def _unusable(self, error: OSError) -> StoreError:
        return StoreError(
            f"Cannot use the record {self._name}: {error.strerror}. Check that it is a file that you may write, "
            "and that the disk has room."
        )


@dataclasses.dataclass(frozen=True)
class Task:
    name: str
    input: Any
    id: str
    """From the input alone, so that renaming or reordering tasks runs nothing again."""


def read_tasks(tasks: Iterable[Any] | Mapping[str, Any]) -> list[Task]:
    if not isinstance(tasks, Iterable) or isinstance(tasks, str | bytes):
        raise ConfigurationError(f"tasks takes a list of inputs, or a dict of name to input, not {tasks!r:.80}.")
    named = list(tasks.items() if isinstance(tasks, Mapping) else enumerate(tasks, 1))
    if any(isinstance(value, Transcript) for _, value in named):
        raise ConfigurationError("A whole transcript is no task. Say where to go on from, with transcript.cut(turn).")
    if not named:
        raise ConfigurationError("tasks is empty. Give at least one input.")
    seen: Counter[str] = Counter()
    read = []
    for name, value in named:
        try:
            digest = hashlib.sha256(json.dumps(_plain(value)).encode()).hexdigest()[:24]
        except (TypeError, ValueError, RecursionError) as error:
            raise ConfigurationError(f"The task {name!r} holds {unstorable(error)}") from None
        seen[digest] += 1
        read.append(Task(str(name), value, f"{digest}-{seen[digest]}"))
    return read


def _checked(entry: Data, fields: _Fields) -> Data:
    values = {name: entry.get(name) for name in fields}
    for name, value in values.items():
        if not isinstance(value, fields[name]) or (isinstance(value, int | float) and not 0 <= value < math.inf):
            raise ValueError(f"its {name!r} is missing or wrong")
    return values


def _parse(line: str) -> Data | None:
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return entry if isinstance(entry, dict) else None


def _plain(value: Any) -> Any:
    """Part of the record's format: any change here makes users pay for their trials again."""
    if isinstance(value, enum.Enum):
        return _plain(value.value)
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {"map": sorted(map(_plain, value.items()), key=json.dumps)}
    if isinstance(value, Set):
        return {"set": sorted(map(_plain, value), key=json.dumps)}
    if isinstance(value, Message):
        return {"message": [value.role, value.content, [image.url for image in value.images]]}
    if isinstance(value, Turn):
        return {"turn": [chat_message(message) for message in (*value.history, value.reply)]}
    if isinstance(value, pathlib.PurePath):
        return {"text": value.as_posix()}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta | decimal.Decimal | uuid.UUID):
        return {"text": str(value)}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _plain({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
    if hasattr(type(value), "model_dump"):
        # Field by field, because pydantic's JSON lists a set in an order that differs between processes.
        try:
            return _plain(dict(value))
        except TypeError:
            return _plain(value.model_dump(mode="json"))
    raise TypeError(f"a value of type {type(value).__name__}")
