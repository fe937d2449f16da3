"""From a file's bytes to its JSON values, within the limits, and from those to runs, whose format their shape tells."""

import json
import os
import re
from collections.abc import Callable
from itertools import accumulate
from operator import indexOf
from pathlib import Path
from typing import Any

from strategraph._files import NotTextError, encoding_of, text_of
from strategraph.experiments.transcripts import anthropic, atif, fenced, openai_chat, responses, sessions
from strategraph.experiments.transcripts.parsing import Entry, Json, NotATranscript, Problem, RawRun, at, numbered, peek
from strategraph.experiments.transcripts.transcript import EXPORT_MARK

MAX_BYTES = 128 * 2**20
MAX_DEPTH = 100
_NOT_STRUCTURE = bytes(byte for byte in range(256) if byte not in b'"[]{}\n')
_STRING = re.compile(rb'"[^"\n]*"?')
_DEPTH_CHANGE = [(byte in b"[{") - (byte in b"]}") for byte in range(256)]
# Files that were joined end to end have byte-order marks between their lines.
_GAP = re.compile(r"[\s\ufeff]*")
_UNFINISHED_TOKEN = re.compile(r"[\w.+\-\\\ufffd]{0,12}")
_TRANSCRIPT_KEY = re.compile(r'"(role|messages|parentUuid|sessionId|step_id|call_id|trajectory|traj|seq)"\s*:')
_decoder = json.JSONDecoder()
Found = list[tuple[str, RawRun]]
"""Runs, each with its place in the file."""
# The first that recognises any entry reads them all. Plain chat is last, because the others extend it.
_FORMATS: tuple[tuple[Callable[[Any], bool], Callable[[list[Entry], Json], RawRun]], ...] = (
    (anthropic.is_claude_code_line, anthropic.read_claude_code),
    (atif.is_step, atif.read),
    (responses.is_item, responses.read),
    (fenced.is_swe_agent_entry, fenced.read_swe_agent),
    (anthropic.has_blocks, anthropic.read),
    (openai_chat.is_message, openai_chat.read),
)
_USUAL_KEYS = ("messages", "history", "traj", "steps", "events", "conversation", "items", "input")
_EXPECTED = 'Expected messages with a "role" and "content": as a list, under a key such as "messages", or one a line'


def read_file(path: Path) -> tuple[list[Entry], list[Problem]]:
    """The file's top-level values, each with its line, and the warnings."""
    data = _read_bytes(path, MAX_BYTES + 1, whole=True)
    try:
        encoding = encoding_of(data)
    except NotTextError as error:
        raise Problem(f"this {error}. If it is an archive, unpack it first") from None
    text = text_of(data, encoding)
    entries, warnings = parse(text)
    # At the very end it is a character cut in half, which the half-written line accounts for.
    if "\ufffd" in text and text.count("\ufffd", 0, -1) > data.decode(encoding, "ignore").count("\ufffd"):
        line = text.count("\n", 0, text.index("\ufffd")) + 1
        warnings.insert(0, Problem(f"bytes that are not {encoding} were replaced", f"line {line}"))
    return entries, warnings


def parse(text: str) -> tuple[list[Entry], list[Problem]]:
    """Values one after another, which covers both one document and JSON Lines."""
    text = text.rstrip()
    _check_depth(text)
    entries: list[Entry] = []
    line, counted, end = 1, 0, 0
    while (start := _after_gap(text, end)) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = _decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            last_line = text[start - 1] in "\n \t" and text.find("\n", start) < 0
            if entries and last_line and text[start] in "{[" and _is_cut_off(error):
                return entries, [Problem("the last line is half-written and was left out", f"line {line}")]
            raise _invalid(error, start, line) from None
        except ValueError:
            raise Problem("a number has too many digits", f"line {line}") from None
        entries.append((f"line {line}", value))
    if not entries:
        raise Problem("the file is empty")
    return entries, []


def find_runs(entries: list[Entry]) -> Found:
    """`entries` are a file's top-level values."""
    found = _in_list(entries, {}) if len(entries) > 1 else _in_value(entries[0][1])
    if found is None:
        found = _in_list(entries, {})  # JSON Lines with a single line.
    if found is None:
        raise NotATranscript(f"no transcript in a known format was found. {_EXPECTED}")
    return found


def opening(path: Path) -> str:
    """The first few pages of a file that starts as JSON does; otherwise nothing."""
    data = _read_bytes(path, 2**16)
    try:
        text = text_of(data).lstrip()
    except NotTextError:  # If it starts as a transcript does, reading it all will give the cause.
        text = text_of(data, "ascii").lstrip()
    return text if re.match(r'[\[\s]*\{\s*"', text) else ""


def resembles_transcript(text: str) -> bool:
    return _TRANSCRIPT_KEY.search(text) is not None


def _read_bytes(path: Path, count: int, whole: bool = False) -> bytes:
    too_large = Problem(f"the file is over the limit of {MAX_BYTES // 2**20} MiB. Split it into files of fewer runs")
    try:
        with path.open("rb") as file:
            if whole and os.fstat(file.fileno()).st_size > MAX_BYTES:
                raise too_large
            data = file.read(count)
    except FileNotFoundError:
        raise Problem("there is no such file or folder") from None
    except (OSError, ValueError) as error:
        raise Problem(f"the file cannot be read ({getattr(error, 'strerror', None) or error})") from None
    if len(data) > MAX_BYTES:  # A pipe has no size to check beforehand.
        raise too_large
    return data


def _after_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def _check_depth(text: str) -> None:
    """Reduce the text to its brackets and line ends, with no Python loop over it."""
    unescaped = text.encode("ascii", "replace").replace(b"\\\\", b"").replace(b'\\"', b"")
    brackets = _STRING.sub(b"", unescaped.translate(None, _NOT_STRUCTURE).replace(b'""', b""))
    try:
        position = indexOf(accumulate(map(_DEPTH_CHANGE.__getitem__, brackets)), MAX_DEPTH + 1)
    except ValueError:
        return
    line = brackets.count(b"\n", 0, position) + 1
    raise Problem(f"the JSON is nested deeper than the limit of {MAX_DEPTH} levels", f"line {line}")


def _is_cut_off(error: json.JSONDecodeError) -> bool:
    return error.msg.startswith("Unterminated") or _UNFINISHED_TOKEN.fullmatch(error.doc, error.pos) is not None


def _invalid(error: json.JSONDecodeError, start: int, line: int) -> Problem:
    text = error.doc
    line_end = text.find("\n", start)
    # In JSON Lines the parser notices a line that stops short only once it is in the next.
    if 0 <= line_end <= error.pos and text.startswith('{"', start) and text.startswith("{", _after_gap(text, line_end)):
        return Problem("not valid JSON: the line is cut off", f"line {line}")
    cause = error.msg[0].lower() + error.msg[1:].removesuffix(" at").removesuffix(" starting")
    if text[start] in "{[" and _is_cut_off(error):
        cause = "the file is cut off"
    elif text.startswith("```", error.pos):
        cause = "remove the Markdown fence around it"
    elif text.startswith(("//", "/*", "#"), error.pos):
        cause = "comments and headings are not allowed"
    elif text.startswith(("}", "]"), error.pos) and text[start : error.pos].rstrip().endswith(","):
        cause = "remove the comma before the closing bracket"
    return Problem(f"not valid JSON: {cause}", f"line {error.lineno}", f"column {error.colno}")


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
