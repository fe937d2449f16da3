"""Finding the runs in a file's JSON, and the format of each, by shape alone."""

from collections.abc import Callable
from typing import Any

from strategraph.experiments.transcripts import (
    anthropic,
    atif,
    claude_code,
    fenced,
    openai_chat,
    responses,
    sessions,
    swe_agent,
)
from strategraph.experiments.transcripts.export import EXPORT_MARK
from strategraph.experiments.transcripts.fields import Entry, Json, numbered, peek
from strategraph.experiments.transcripts.problems import NotATranscript, Problem, at
from strategraph.experiments.transcripts.raw_run import RawRun

Found = list[tuple[str, RawRun]]
"""Runs, each with its place in the file."""

# The first that recognises any entry reads them all. Plain chat is last, because the others extend it.
_FORMATS: tuple[tuple[Callable[[Any], bool], Callable[[list[Entry], Json], RawRun]], ...] = (
    (claude_code.is_line, claude_code.read),
    (atif.is_step, atif.read),
    (responses.is_item, responses.read),
    (swe_agent.is_entry, swe_agent.read),
    (anthropic.has_blocks, anthropic.read),
    (openai_chat.is_message, openai_chat.read),
)
_USUAL_KEYS = ("messages", "history", "traj", "steps", "events", "conversation", "items", "input")
_EXPECTED = 'Expected messages with a "role" and "content": as a list, under a key such as "messages", or one a line'


def find_runs(entries: list[Entry]) -> Found:
    """`entries` are a file's top-level values."""
    found = _in_list(entries, {}) if len(entries) > 1 else _in_value(entries[0][1])
    if found is None:
        found = _in_list(entries, {})  # JSON Lines with a single line.
    if found is None:
        raise NotATranscript(f"no transcript in a known format was found. {_EXPECTED}")
    return found


def _in_value(value: Any, search: bool = True) -> Found | None:
    if isinstance(value, list):
        return _in_list(numbered(value, _noun(value)), {}, search)
    if not isinstance(value, dict):
        return None
    for key in _USUAL_KEYS:
        if key == "items" and responses.is_exchange(value):
            return [("", responses.read_exchange(value))]
        if isinstance(listed := value.get(key), list) and _holds_messages(listed):
            return _in_list(numbered(listed, _noun(listed)), value)
    return _under_other_keys(value) if search else None


def _under_other_keys(holder: Json) -> Found | None:
    found: Found = []
    for key, value in holder.items():
        with at(place := f'under "{key[:60]}"'):
            if isinstance(value, list):
                runs = _in_list(numbered(value, _noun(value)), holder, search=False)
            else:
                runs = _in_value(value, search=False)
        found += _placed(place, runs or [])
    return found or None


def _in_list(entries: list[Entry], holder: Json, search: bool = True) -> Found | None:
    """The entries are either one run's messages or one run each."""
    values = [value for _, value in entries]
    if any(map(sessions.is_event, values)):
        groups = sessions.by_session(entries)
        return [(f"session {name[:60]}" if len(groups) > 1 else "", sessions.read(groups[name])) for name in groups]
    for recognises, read in _FORMATS:
        if any(map(recognises, values)):
            run = read(entries, holder)
            if run.format == "openai-chat" and EXPORT_MARK not in holder:
                fenced.convert(run, declared=str(holder.get("trajectory_format")).startswith("mini-swe-agent"))
            return [("", run)]
    found: Found = []
    stray = None
    for place, value in entries:
        with at(place):
            runs = _in_value(value, search)
        stray = stray or (place if runs is None else None)
        found += _placed(place, runs or [])
    if found and stray:
        raise Problem(f"this is not a run, unlike the others. {_EXPECTED}", stray)
    return found or None


def _holds_messages(values: list[Any]) -> bool:
    tests = (sessions.is_event, *(recognises for recognises, _ in _FORMATS))
    return any(test(value) for value in values for test in tests)


def _noun(values: list[Any]) -> str:
    if not _holds_messages(values):
        return "run"
    return "event" if sessions.is_event(values[0]) else "step" if peek(values[0], "step_id") else "message"


def _placed(place: str, found: Found) -> Found:
    return [(f"{place}, {inner}" if inner else place, run) for inner, run in found]
