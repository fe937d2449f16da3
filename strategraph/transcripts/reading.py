"""From a file's bytes to its JSON values, within the limits."""

import json
import os
import re
from itertools import accumulate
from operator import indexOf
from pathlib import Path

from strategraph._files import NotTextError, encoding_of, text_of
from strategraph.transcripts.parsing import EmptyFile, Entry, Problem

MAX_BYTES = 128 * 2**20
MAX_DEPTH = 100
_NOT_STRUCTURE = bytes(byte for byte in range(256) if byte not in b'"[]{}\n')
_STRING = re.compile(rb'"[^"\n]*"?')
_DEPTH_CHANGE = [(byte in b"[{") - (byte in b"]}") for byte in range(256)]
# Files that were joined end to end have byte-order marks between their lines.
_GAP = re.compile(r"[\s\ufeff]*")
_UNFINISHED_TOKEN = re.compile(r"[\w.+\-\\\ufffd]{0,12}")
_decoder = json.JSONDecoder()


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
        raise EmptyFile
    return entries, []


def starts_as_json(path: Path) -> bool:
    """Whether an object comes first, perhaps in a list. Only the first few pages are read."""
    try:
        text = text_of(_read_bytes(path, 2**16))
    except NotTextError:
        return False
    return re.match(r'[\[\s]*\{\s*"', text) is not None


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
