"""The two sets of file tools, and the tools in them that read."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from strategraph._checks import check_positive
from strategraph._files import text_of
from strategraph._text import counted
from strategraph.errors import ToolError
from strategraph.toolkits.editing import editing_tools
from strategraph.toolkits.search import search_tool
from strategraph.toolkits.secret_files import Allowed
from strategraph.toolkits.shell import shell_tool
from strategraph.toolkits.workspace import Workspace
from strategraph.tools.tool import tool

_MAX_LINES = 2_000
_MAX_CHARACTERS = 40_000
_MAX_ENTRIES = 2_000


def coding_tools(
    root: str | os.PathLike[str] = ".",
    *,
    shell_timeout: float = 120,
    allow_secrets: Allowed = (),
    env: Mapping[str, str] | None = None,
) -> list[Callable[..., Any]]:
    """`list_directory`, `read_file`, `search_files`, `write_file`, `edit_file` and `shell`, in that order.

    The file tools are confined to `root`. The shell is not: it starts there, and can do whatever you can.

    `search_files` follows the repository's .gitignore files, .git/info/exclude and ~/.config/git/ignore. It also skips
    secrets, links, binary and unreadable files, .git, caches, node_modules and virtual environments. Its result names
    what it skipped. Like `read_file`, it takes files of any size.

    A write replaces the file in one step, and an edit changes no byte outside the text that it replaces. Both refuse a
    read-only file, a character that the encoding lacks, and text with the line numbers that `read_file` adds.

    Commands run in bash, or else sh, or cmd on Windows. They get no input.

    Args:
        root: The working folder.
        shell_timeout: Seconds after which a command is ended, with its children.
        allow_secrets: Paths or globs, from `root`, of files of secrets that the file tools may use.
        env: Variables to set for the shell, which inherits none that is named or shaped like a secret.
    """
    check_positive(shell_timeout=shell_timeout)
    workspace = Workspace(root, allow_secrets)
    return [
        _list_tool(workspace),
        _read_lines_tool(workspace),
        search_tool(workspace),
        *editing_tools(workspace),
        shell_tool(workspace.root, shell_timeout, env),
    ]


def read_only_file_tools(
    root: str | os.PathLike[str] = ".", *, allow_secrets: Allowed = ()
) -> list[Callable[..., Any]]:
    """`list_directory(path)` and `read_file(path)`, confined to `root`, links and ".." included.

    For a path that does not exist, the model is told where else that name is, or what the nearest folder holds.

    Args:
        root: The working folder.
        allow_secrets: Paths or globs, from `root`, of files of secrets that may be read. Others are withheld.
    """
    workspace = Workspace(root, allow_secrets)

    @tool(idempotent=True)
    def read_file(path: str) -> str:
        """Read a text file.

        Args:
            path: The file, relative to the working folder.
        """
        return text_of(workspace.read(path)) or "(an empty file)"

    return [_list_tool(workspace), read_file]


def _list_tool(workspace: Workspace) -> Callable[..., Any]:
    @tool(idempotent=True)
    def list_directory(path: str = ".") -> str:
        """List the files and folders in a folder.

        Args:
            path: The folder. "." is the working folder.
        """
        folder = workspace.locate(path)
        if not folder.is_dir():
            raise ToolError(f"{path} is a file. Read it with read_file.")
        try:
            names = sorted(entry.name + "/" * os.path.isdir(entry) for entry in os.scandir(folder))
        except OSError as error:
            raise ToolError(f"Cannot list {path}: {error.strerror}.") from error
        more = [f"(and {len(names) - _MAX_ENTRIES:,} more)"] if len(names) > _MAX_ENTRIES else []
        return "\n".join(names[:_MAX_ENTRIES] + more) or "(an empty folder)"

    return list_directory


def _read_lines_tool(workspace: Workspace) -> Callable[..., Any]:
    @tool(idempotent=True)
    def read_file(path: str, start_line: int = 1, end_line: int | None = None) -> str:
        """Read a text file, or some of its lines. A long file comes in parts.

        Each line starts with its number and a tab, which are not in the file.

        Args:
            path: The file, relative to the working folder.
            start_line: The first line to read, counted from 1.
            end_line: The last line to read.
        """
        start, total, size = max(start_line, 1), 0, 0
        if end_line is not None and end_line < start:
            raise ToolError(f"end_line is before start_line. Give {start} or more, or leave it out.")
        last = min(end_line or start + _MAX_LINES, start + _MAX_LINES - 1)
        shown: list[str] = []
        for total, line in enumerate(workspace.lines(path), 1):
            if start <= total <= last and size <= _MAX_CHARACTERS:
                size += len(numbered := f"{total}\t{line}")
                if size <= _MAX_CHARACTERS or not shown:
                    shown.append(numbered)
        if not total:
            return "(an empty file)"
        if not shown:
            raise ToolError(f"{path} has only {counted(total, 'line')}. Give a smaller start_line.")
        text, end = "".join(shown), start + len(shown) - 1
        if len(text) > _MAX_CHARACTERS:
            text = f"{text[:_MAX_CHARACTERS]}\n[The rest of this line is left out. search_files looks at all of it.]"
        if (start, end) == (1, total):
            return text
        more = f" Go on with start_line={end + 1}." if end < min(end_line or total, total) else ""
        return text.removesuffix("\n") + f"\n[Lines {start}-{end} of {total}.{more}]"

    return read_file
