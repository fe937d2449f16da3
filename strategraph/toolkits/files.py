"""Tools that read a folder."""

import io
import itertools
import os
from collections.abc import Callable
from typing import Any

from strategraph._files import NotTextError, text_of
from strategraph._text import counted
from strategraph.errors import ToolError
from strategraph.runtime.tools import tool
from strategraph.toolkits.workspace import Workspace, bytes_of

_MOST_LINES = 2_000
_MOST_CHARACTERS = 40_000
_MOST_ENTRIES = 2_000


def read_only_file_tools(root: str | os.PathLike[str] = ".") -> list[Callable[..., Any]]:
    """`list_directory(path)` and `read_file(path)`, confined to `root`, links and ".." included."""
    workspace = Workspace(root)

    @tool(idempotent=True)
    def list_directory(path: str = ".") -> str:
        """List the files and folders in a folder.

        Args:
            path: The folder. "." is the working folder.
        """
        folder = workspace.locate(path)
        if not folder.is_dir():
            raise ToolError(f"{path} is a file. Read it with read_file.")
        names = sorted(entry.name + "/" * os.path.isdir(entry) for entry in os.scandir(folder))
        more = [f"(and {len(names) - _MOST_ENTRIES:,} more)"] if len(names) > _MOST_ENTRIES else []
        return "\n".join(names[:_MOST_ENTRIES] + more) or "(an empty folder)"

    @tool(idempotent=True)
    def read_file(path: str) -> str:
        """Read a text file.

        Args:
            path: The file, relative to the working folder.
        """
        return _text_of(workspace, path) or "(an empty file)"

    return [list_directory, read_file]


def ranged_reader(workspace: Workspace) -> Callable[..., Any]:
    @tool(idempotent=True)
    def read_file(path: str, start_line: int = 1, end_line: int | None = None) -> str:
        """Read a text file, or some of its lines. A long file comes in parts.

        Args:
            path: The file, relative to the working folder.
            start_line: The first line to read, counted from 1.
            end_line: The last line to read.
        """
        lines = io.StringIO(_text_of(workspace, path)).readlines()  # splitlines would also split at a form feed.
        if not lines:
            return "(an empty file)"
        start = max(start_line, 1)
        if start > len(lines):
            raise ToolError(f"{path} has only {counted(len(lines), 'line')}. Give a smaller start_line.")
        if end_line is not None and end_line < start:
            raise ToolError(f"end_line is before start_line. Give {start} or more, or leave it out.")
        wanted = lines[start - 1 : end_line][:_MOST_LINES]
        fitting = sum(size <= _MOST_CHARACTERS for size in itertools.accumulate(map(len, wanted)))
        text = "".join(wanted[:fitting]) or f"{wanted[0][:_MOST_CHARACTERS]}\n[The rest of this line is left out.]"
        end = start + max(fitting, 1) - 1
        if (start, end) == (1, len(lines)):
            return text
        more = f" Go on with start_line={end + 1}." if end < len(lines) else ""
        return text.removesuffix("\n") + f"\n[Lines {start}-{end} of {len(lines)}.{more}]"

    return read_file


def _text_of(workspace: Workspace, path: str) -> str:
    try:
        return text_of(bytes_of(workspace.locate(path), path))
    except NotTextError as error:
        raise ToolError(f"{path} {error}.") from None
