"""Tools that read a folder."""

import os
from collections.abc import Callable
from typing import Any

from strategraph._decoding import decode_text
from strategraph.errors import ToolError
from strategraph.runtime.tools import tool
from strategraph.toolkits.workspace import Workspace

_LARGEST_FILE = 10_000_000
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
        file = workspace.locate(path)
        if file.is_dir():
            raise ToolError(f"{path} is a folder. List it with list_directory.")
        if not file.is_file():
            raise ToolError(f"{path} is a pipe, socket or device, not a file.")
        if (size := file.stat().st_size) > _LARGEST_FILE:
            raise ToolError(f"{path} has {size:,} bytes, and the limit is {_LARGEST_FILE:,}.")
        text = decode_text(file.read_bytes())
        if text is None:
            raise ToolError(f"{path} is a binary file, not text.")
        return text or "(an empty file)"

    return [list_directory, read_file]
