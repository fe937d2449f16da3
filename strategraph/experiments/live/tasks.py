"""Tasks, and the ids by which a record knows their inputs again."""

import dataclasses
import datetime
import decimal
import enum
import hashlib
import json
import pathlib
import uuid
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from typing import Any

from strategraph.errors import ConfigurationError
from strategraph.llm.messages import Message
from strategraph.runtime.failures import unstorable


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
