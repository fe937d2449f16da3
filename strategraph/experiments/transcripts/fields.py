"""Taking values of the expected type out of JSON that may hold anything."""

import json
from typing import Any, TypeVar

from strategraph._text import one_line
from strategraph.experiments.transcripts.problems import Problem

T = TypeVar("T")
Json = dict[str, Any]
Entry = tuple[str, Any]
"""A value with its place in the file, such as "line 3"."""

_KINDS: dict[type, str] = {
    dict: "an object",
    list: "a list",
    str: "text",
    bool: "true or false",
    int: "a number",
    float: "a number",
    type(None): "null",
}


def expect(value: object, kind: type[T], what: str) -> T:
    if not isinstance(value, kind):
        raise Problem(f"{what} must be {_KINDS[kind]}, not {_KINDS.get(type(value), type(value).__name__)}")
    return value


def required(record: Json, key: str, kind: type[T]) -> T:
    if key not in record:
        raise Problem(f'"{key}" is missing')
    return expect(record[key], kind, f'"{key}"')


def optional(record: Json, key: str, kind: type[T]) -> T:
    """The empty value of `kind` stands for a key that is absent or null."""
    return kind() if record.get(key) is None else required(record, key, kind)


def peek(value: object, *keys: str) -> Any:
    """The value at a path of keys, or None. For detection, which must accept any shape."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def identifier(record: Json, key: str) -> str:
    value = record.get(key)
    return str(value) if type(value) is int else optional(record, key, str)


def numbered(values: list[Any], noun: str) -> list[Entry]:
    return [(f"{noun} {number}", value) for number, value in enumerate(values, 1)]


def as_text(value: object) -> str:
    """Text as it is, and anything else as JSON."""
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def quoted(text: str) -> str:
    return f'"{one_line(text, 40)}"'
