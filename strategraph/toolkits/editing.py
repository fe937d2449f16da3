"""Tools that change a file's text, and keep its encoding, its byte-order mark and its line ends."""

from __future__ import annotations

import contextlib
import difflib
import os
import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from strategraph._files import NotTextError, encoding_of, replace_file, text_of
from strategraph._text import counted, plain_line_ends, shared_start, well_formed
from strategraph.errors import ToolError
from strategraph.toolkits.workspace import Workspace
from strategraph.tools.tool import tool

_UNDECODED = "has bytes that are not valid text, which read_file shows as \ufffd."
_NUMBERED = "has the line numbers that read_file adds. Give it again without the number and tab before each line."
_NUMBER = re.compile(r"^ *\d+\t", re.MULTILINE)
_MAX_PLACES = 10
_MAX_LINES_COMPARED = 20_000
_write_lock = threading.Lock()  # Calls may run in parallel, and two edits of one file must both last.
_LINE_END = re.compile(r"\r\n|\r|\n")
_SURROGATE = re.compile("[\ud800-\udfff]")
_LONGEST_DIFF = 5_000


def editing_tools(workspace: Workspace) -> list[Callable[..., Any]]:
    @tool(idempotent=True)
    def write_file(path: str, content: str) -> str:
        """Create a text file, with any folders it needs, or replace all of one. For a part, use edit_file.

        Args:
            path: The file, relative to the working folder.
            content: Its whole text.
        """
        file, content = workspace.locate_for_writing(path), well_formed(content)
        with _write_lock:
            exists = file.exists()
            saved = _TextFile(workspace.read(path) if exists else b"", path)
            if saved.has_undecoded_bytes and "\ufffd" in content:
                raise ToolError(f"{path} {_UNDECODED} Writing that back would lose them. Use edit_file.")
            if _repeats_numbered_lines(content, saved):
                raise ToolError(f"content {_NUMBERED}")
            saved.check_storable(content)
            _replace(file, saved.encoded(content), path)
        return f"{'Replaced' if exists else 'Created'} {path}: {counted(len(content.splitlines()), 'line')}."

    @tool
    def edit_file(path: str, old_text: str, new_text: str) -> str:
        """Replace one piece of a text file.

        Args:
            path: The file, relative to the working folder.
            old_text: The exact text to replace, with its indentation and no line numbers. It must occur once only.
            new_text: What to put in its place.
        """
        file = workspace.locate_for_writing(path)
        old, new = (plain_line_ends(well_formed(text)) for text in (old_text, new_text))
        if not old:
            raise ToolError("old_text is empty. Quote the text to replace, or use write_file for a whole file.")
        if old == new:
            raise ToolError("old_text and new_text are the same, so nothing would change.")
        with _write_lock:
            saved = _TextFile(workspace.read(path), path)
            line = _only_place(saved, old, path)
            if not _NUMBER.search(saved.text) and (new.startswith(f"{line}\t") or _repeats_numbered_lines(new, saved)):
                raise ToolError(f"new_text {_NUMBERED}")
            saved.check_storable(new)
            _replace(file, saved.edited(old, new), path)
        return f"Edited {path} at line {line}."

    return [write_file, edit_file]


def _only_place(saved: _TextFile, old: str, path: str) -> int:
    lines: list[int] = []
    at = -1
    while len(lines) < _MAX_PLACES and (at := saved.text.find(old, at + 1)) >= 0:  # Overlapping ones count too.
        lines.append(saved.text.count("\n", 0, at) + 1)
    if not lines:
        raise ToolError(f"old_text is not in {path}. {_why_missing(saved, old)}")
    if len(lines) > 1:
        raise ToolError(
            f"old_text occurs more than once in {path}, at lines {', '.join(map(str, lines))}. "
            "Add some of the text around the one to change."
        )
    return lines[0]


def _repeats_numbered_lines(text: str, saved: _TextFile) -> bool:
    """Whether it has a line of the file as read_file showed it. A table's own numbers do not match like that."""
    if not _NUMBER.search(text):
        return False
    lines = saved.text.split("\n")
    shown = {f"{number}\t{line}" for number, line in enumerate(lines, 1) if line.strip()}
    return not shown.difference(lines).isdisjoint(plain_line_ends(text).split("\n"))


def _why_missing(saved: _TextFile, old: str) -> str:
    if _NUMBER.search(old) and (not _NUMBER.search(saved.text) or _repeats_numbered_lines(old, saved)):
        return f"It {_NUMBERED}"
    if saved.has_undecoded_bytes and "\ufffd" in old:
        return f"The file {_UNDECODED} Edit the text on either side of them."
    spacing = "It differs only in white space. " if "".join(old.split()) in "".join(saved.text.split()) else ""
    lines = [line[:200] for line in saved.text.split("\n")[:_MAX_LINES_COMPARED]]
    unmatched = next((line for line in old.split("\n") if line not in saved.text), "")
    close = difflib.get_close_matches(unmatched[:200], lines, n=1) if unmatched.strip() else []
    nearest = f"The closest is line {lines.index(close[0]) + 1}: {close[0]!r}. " if close else ""
    return f"{spacing}{nearest}Read the file again and copy the text exactly."


def _replace(file: Path, data: bytes, path: str) -> None:
    if file.exists() and not (file.stat().st_mode & 0o222 and os.access(file, os.W_OK)):  # A rename would ignore that.
        raise ToolError(f"{path} is read-only. Ask the user whether it may be changed.")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        replace_file(file, data)
    except OSError as error:
        raise ToolError(f"Cannot write {path}: {error.strerror}. Check its folders. It is unchanged.") from error


class _TextFile:
    """`text` has plain line ends and no byte-order mark. Bytes that do not decode are lone surrogates in it."""

    def __init__(self, data: bytes, path: str) -> None:
        try:
            self._encoding = encoding_of(data)
        except NotTextError as error:
            raise ToolError(f"{path} {error}.") from None
        self._path, self._data = path, data
        self._errors = "surrogatepass" if self._encoding.endswith(("-le", "-be")) else "surrogateescape"
        try:
            self._saved = data.decode(self._encoding, self._errors)
        except UnicodeDecodeError:
            raise self._damaged() from None
        self._mark = "\ufeff" if self._saved.startswith("\ufeff") else ""
        self._ends: list[str] = _LINE_END.findall(self._saved)
        self.text = plain_line_ends(self._saved.removeprefix(self._mark))
        self.has_undecoded_bytes = bool(_SURROGATE.search(self._saved))

    def check_storable(self, addition: str) -> None:
        for character in dict.fromkeys(addition):
            # Some codecs put a look-alike in the place of a character that they lack.
            if character.encode(self._encoding, "ignore").decode(self._encoding, "ignore") != character:
                raise ToolError(
                    f"{self._path} is saved as {self._encoding}, which has no {character!a}. "
                    "Write it as an escape, or use another character."
                )

    def encoded(self, text: str) -> bytes:
        """`text`, saved as this file was."""
        data = self._bytes(self._mark + _with_ends(text.removeprefix(self._mark), self.text, self._ends))
        return self._checked(data, text)

    def edited(self, old: str, new: str) -> bytes:
        """The file with `new` in the place of `old`. The bytes on either side are copied, not encoded again."""
        at = self.text.index(old)
        first = self.text.count("\n", 0, at)
        own_ends = self._ends[first : first + old.count("\n")]
        start = len(self._mark) + at + self._ends[:first].count("\r\n")
        before, after = self._saved[:start], self._saved[start + len(old) + own_ends.count("\r\n") :]
        new = _with_ends(new, old, own_ends or self._ends[: first + 1][-1:])
        head, tail = len(self._bytes(before)), len(self._data) - len(self._bytes(after))
        data = self._data[:head] + self._bytes(new) + self._data[tail:]
        if data.decode(self._encoding, self._errors) != before + new + after:
            raise self._damaged()
        return self._checked(data, new)

    def _checked(self, data: bytes, addition: str) -> bytes:
        """An encoding other than Unicode is a guess. If the result speaks against it, the addition may not match."""
        if addition.isascii() or self._encoding.startswith("utf"):
            return data
        with contextlib.suppress(NotTextError):
            if text_of(data) == text_of(data, self._encoding):
                return data
        raise ToolError(
            f"{self._path} seems to be saved as {self._encoding}, but that is too unsure to add this text. "
            "Add only ASCII, or ask the user to save the file as UTF-8."
        )

    def _bytes(self, text: str) -> bytes:
        return text.encode(self._encoding, self._errors)

    def _damaged(self) -> ToolError:
        return ToolError(f"{self._path} is damaged {self._encoding}, and changing it could lose bytes. Repair it.")


def _with_ends(new: str, old: str, ends: list[str]) -> str:
    """`new` with the line ends that `old` had."""
    if len(set(ends)) < 2:
        return plain_line_ends(new).replace("\n", ends[0]) if ends else new
    lines = plain_line_ends(new).split("\n")
    return "".join(map(str.__add__, lines, [*_mixed_ends(lines[:-1], old.split("\n")[:-1], ends), ""]))


def _mixed_ends(new: list[str], old: list[str], ends: list[str]) -> list[str]:
    """A line keeps its own end, and a new line gets its neighbour's."""
    head = shared_start(old, new)
    tail = shared_start(old[head:][::-1], new[head:][::-1])
    before, after = old[head : len(old) - tail], new[head : len(new) - tail]
    blocks: list[tuple[int, int, int]] = [(0, len(before), len(after))]
    if len(before) + len(after) <= _LONGEST_DIFF:  # Matching takes quadratic time.
        blocks = [(a, b, d - c) for _, a, b, c, d in difflib.SequenceMatcher(None, before, after).get_opcodes()]
    middle = [ends[max(head + min(a + n, b - 1), 0)] for a, b, count in blocks for n in range(count)]
    return [*ends[:head], *middle, *ends[len(old) - tail :]]
