"""Writing a file that a user asked for."""

import os
from pathlib import Path

from strategraph._text import well_formed
from strategraph.errors import ConfigurationError


def write_file(path: str | os.PathLike[str], content: str | bytes, encoding: str = "utf-8") -> None:
    try:
        Path(path).write_bytes(content if isinstance(content, bytes) else well_formed(content).encode(encoding))
    except OSError as error:
        raise ConfigurationError(f"Cannot write {path}: {error.strerror}. Check the folder.") from error
