"""Events as rows, and back."""

import contextlib
import functools
import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any

from strategraph.errors import StoreError
from strategraph.log.events import Event

Row = tuple[int, int, str, str, int, str, int, str]
COLUMNS = "seq, version, run, scope, step, type, time_ns, data"
# Many rows as one, each column the inside of a JSON array. Fetching each row is slower, and gives up the GIL.
GATHERED = """group_concat(seq), group_concat(version), group_concat(run, '","'), group_concat(scope, '","'),
    group_concat(step), group_concat(type, '","'), group_concat(time_ns), group_concat(data)"""
_BILLION = 10**9
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def to_json(value: Any) -> str:
    text = _encode(value)
    # A lone surrogate is not UTF-8, and its backslash form is also its JSON escape.
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


UNSTORABLE = (TypeError, ValueError, OverflowError, RecursionError)


def unstorable(holder: str, error: Exception) -> StoreError:
    return StoreError(f"{holder} has a value that cannot be stored as JSON: {error}")


@contextlib.contextmanager
def storing(holder: str) -> Iterator[None]:
    """Around the encoding of values, to say whose value is at fault."""
    try:
        yield
    except UNSTORABLE as error:
        raise unstorable(holder, error) from error


def _parse(text: str) -> Any:
    import pydantic_core

    try:
        return pydantic_core.from_json(text)  # Twice as fast, and equal short strings share memory.
    except ValueError:  # It refuses lone surrogates and deep nesting.
        return json.loads(text)


@functools.lru_cache(maxsize=1_024)
def escaped(name: str) -> str:
    """A name as it stands between JSON's quotes: an ordinary one is unchanged, and any can be stored."""
    return to_json(name)[1:-1]


def unescaped(stored: str) -> str:
    return str(json.loads(f'"{stored}"'))


def to_row(event: Event) -> Row:
    # Whole nanoseconds give a clock's float back exactly, which SQLite's text form of a REAL does not.
    seconds, fraction = divmod(event.time, 1)
    time_ns = int(seconds) * _BILLION + round(fraction * _BILLION)
    if max(abs(time_ns), abs(event.step), abs(event.version)) >= 2**63:
        raise ValueError("an event's time, step or version is out of range")
    run, scope, kind = escaped(event.run), escaped(event.scope), escaped(event.type)
    return event.seq, event.version, run, scope, event.step, kind, time_ns, to_json(event.data)


def to_events(session: str, gathered: Sequence[Any]) -> list[Event]:
    """Read one row of `GATHERED`, or of `COLUMNS`. Raises ValueError or TypeError if it is malformed."""
    if gathered[0] is None:
        return []
    seqs, versions, steps, times, data = (_parse(f"[{gathered[n]}]") for n in (0, 1, 4, 6, 7))
    runs, scopes, kinds = (_parse(f'["{gathered[n]}"]') for n in (2, 3, 5))
    if len({*map(len, (seqs, versions, runs, scopes, steps, kinds, times, data))}) != 1 or {*map(type, data)} != {dict}:
        raise ValueError("an event is malformed")
    times = [time_ns / _BILLION for time_ns in times]
    return list(map(Event, itertools.repeat(session), seqs, runs, scopes, steps, kinds, times, data, versions))
