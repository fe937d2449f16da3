"""Tools that change files."""

import difflib
import os
import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from strategraph._files import replace_file
from strategraph._text import counted, plain_line_ends, well_formed
from strategraph.errors import ToolError
from strategraph.toolkits.saved_text import SavedText
from strategraph.toolkits.workspace import Workspace
from strategraph.tools.tool import tool

_UNDECODED = "has bytes that are not valid text, which read_file shows as \ufffd."
_NUMBERED = "has the line numbers that read_file adds. Give it again without the number and tab before each line."
_NUMBER = re.compile(r"^ *\d+\t", re.MULTILINE)
_MOST_PLACES = 10
_MOST_LINES_COMPARED = 20_000
_one_writer = threading.Lock()  # Calls may run in parallel, and two edits of one file must both last.


def editing_tools(workspace: Workspace) -> list[Callable[..., Any]]:
    @tool(idempotent=True)
    def write_file(path: str, content: str) -> str:
        """Create a text file, with any folders it needs, or replace all of one. For a part, use edit_file.

        Args:
            path: The file, relative to the working folder.
            content: Its whole text.
        """
        file, content = workspace.locate_for_writing(path), well_formed(content)
        with _one_writer:
            exists = file.exists()
            saved = SavedText(workspace.read(path) if exists else b"", path)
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
        with _one_writer:
            saved = SavedText(workspace.read(path), path)
            line = _only_place(saved, old, path)
            if not _NUMBER.search(saved.text) and (new.startswith(f"{line}\t") or _repeats_numbered_lines(new, saved)):
                raise ToolError(f"new_text {_NUMBERED}")
            saved.check_storable(new)
            _replace(file, saved.edited(old, new), path)
        return f"Edited {path} at line {line}."

    return [write_file, edit_file]


def _only_place(saved: SavedText, old: str, path: str) -> int:
    lines: list[int] = []
    at = -1
    while len(lines) < _MOST_PLACES and (at := saved.text.find(old, at + 1)) >= 0:  # Overlapping ones count too.
        lines.append(saved.text.count("\n", 0, at) + 1)
    if not lines:
        raise ToolError(f"old_text is not in {path}. {_why_missing(saved, old)}")
    if len(lines) > 1:
        raise ToolError(
            f"old_text occurs more than once in {path}, at lines {', '.join(map(str, lines))}. "
            "Add some of the text around the one to change."
        )
    return lines[0]


def _repeats_numbered_lines(text: str, saved: SavedText) -> bool:
    """Whether it has a line of the file as read_file showed it. A table's own numbers do not match like that."""
    if not _NUMBER.search(text):
        return False
    lines = saved.text.split("\n")
    shown = {f"{number}\t{line}" for number, line in enumerate(lines, 1) if line.strip()}
    return not shown.difference(lines).isdisjoint(plain_line_ends(text).split("\n"))


def _why_missing(saved: SavedText, old: str) -> str:
    if _NUMBER.search(old) and (not _NUMBER.search(saved.text) or _repeats_numbered_lines(old, saved)):
        return f"It {_NUMBERED}"
    if saved.has_undecoded_bytes and "\ufffd" in old:
        return f"The file {_UNDECODED} Edit the text on either side of them."
    spacing = "It differs only in white space. " if "".join(old.split()) in "".join(saved.text.split()) else ""
    lines = [line[:200] for line in saved.text.split("\n")[:_MOST_LINES_COMPARED]]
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
