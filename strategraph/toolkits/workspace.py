"""A folder that tools cannot leave."""

import os
from pathlib import Path

from strategraph._text import closest, did_you_mean
from strategraph.errors import ConfigurationError, ToolError

LARGEST_FILE = 10_000_000
# A hook or a setting in .git would run as a command, and .strategraph holds the approvals.
_PROTECTED = (".git", ".strategraph")


class Workspace:
    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = Path(root).resolve()
        if not self.root.is_dir():
            raise ConfigurationError(f"The workspace {root} is not a folder.")

    def locate(self, path: str) -> Path:
        """Where `path` really leads, after links and "..", provided that is inside and exists."""
        real = self._inside(path)
        if not os.path.exists(real):
            siblings = sorted(os.listdir(real.parent)) if os.path.isdir(real.parent) else []
            hint = did_you_mean(real.name, siblings)
            raise ToolError(
                f"{path} does not exist. {hint if closest(real.name, siblings) else 'List its folder first.'}"
            )
        return real

    def locate_for_writing(self, path: str) -> Path:
        """Like `locate`, for a file that may be new."""
        real = self._inside(path)
        # Other spellings reach the same folder on Windows and macOS.
        parts = {part.lower().rstrip(". ") for part in real.relative_to(self.root).parts}
        for name in _PROTECTED:
            if name in parts or real.is_relative_to(os.path.realpath(self.root / name)):
                raise ToolError(f"{path} is in {name}, which the file tools may not change.")
        if path.endswith(("/", os.sep)):
            raise ToolError(f"{path} names a folder. Name a file: its folders are made for it.")
        return real

    def _inside(self, path: str) -> Path:
        if "\0" in path:
            raise ToolError("A path cannot contain a NUL character.")
        real = Path(os.path.realpath(self.root / path))
        if not real.is_relative_to(self.root):
            raise ToolError(f"{path} is outside the working folder. Use a path inside it, such as '.'.")
        # At a loop, realpath gives up and leaves the links after it unresolved.
        if any(os.path.islink(step) for step in (real, *real.parents)):
            raise ToolError(f"{path} does not exist: it leads through a loop of links.")
        if is_store_file(real):
            raise ToolError(f"{path} is a database of sessions, which tools may not open.")
        return real


def bytes_of(file: Path, path: str) -> bytes:
    """The content of a located file. `path` is what the model called it."""
    if file.is_dir():
        raise ToolError(f"{path} is a folder. List it with list_directory.")
    if not file.is_file():
        raise ToolError(f"{path} is a pipe, socket or device, not a file.")
    if (size := file.stat().st_size) > LARGEST_FILE:
        raise ToolError(f"{path} has {size:,} bytes, and the limit is {LARGEST_FILE:,}.")
    return file.read_bytes()


def is_store_file(path: Path) -> bool:
    """Closing any handle on an open SQLite file drops this process's locks on it, and commits can then be lost."""
    return path.name.endswith(("-shm", "-wal")) or os.path.exists(f"{path}-shm")
