"""A folder that tools cannot leave."""

import os
from pathlib import Path

from strategraph._text import did_you_mean
from strategraph.errors import ConfigurationError, ToolError


class Workspace:
    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = Path(root).resolve()
        if not self.root.is_dir():
            raise ConfigurationError(f"The workspace {root} is not a folder.")

    def locate(self, path: str) -> Path:
        """Where `path` really leads, after links and "..", provided that is inside and exists."""
        if "\0" in path:
            raise ToolError("A path cannot contain a NUL character.")
        real = Path(os.path.realpath(self.root / path))
        if not real.is_relative_to(self.root):
            raise ToolError(f"{path} is outside the working folder. Use a path inside it, such as '.'.")
        if _is_store_file(real):
            raise ToolError(f"{path} is a database of sessions, which tools may not open.")
        if not os.path.exists(real):
            siblings = sorted(os.listdir(real.parent)) if os.path.isdir(real.parent) else []
            hint = did_you_mean(real.name, siblings)
            raise ToolError(f"{path} does not exist. {hint if hint.startswith('Did') else 'List its folder first.'}")
        return real


def _is_store_file(path: Path) -> bool:
    """Closing any handle on an open SQLite file drops this process's locks on it, and commits can then be lost."""
    return path.name.endswith(("-shm", "-wal")) or os.path.exists(f"{path}-shm")
