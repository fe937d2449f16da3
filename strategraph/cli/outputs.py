"""Files that a command writes."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from strategraph._files import write_file
from strategraph._text import well_formed
from strategraph.cli.terminal import say
from strategraph.errors import ConfigurationError

STANDARD_OUTPUT = Path("-")


def check_writable(path: Path | None, inputs: Iterable[Path] = ()) -> None:
    """Before the work, so that none is lost to a mistyped path, and no input is overwritten."""
    if path is None or path == STANDARD_OUTPUT:
        return
    if path.is_dir():
        raise ConfigurationError(f"{path} is a folder. Name a file to write.")
    if not path.parent.is_dir():
        raise ConfigurationError(f"Cannot write {path}: there is no folder {path.parent}. Create it first.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise ConfigurationError(f"Cannot write {path}: permission denied. Choose another place.")
    if path.exists() and any(given.exists() and path.samefile(given) for given in inputs):
        raise ConfigurationError(f"{path} is one of the inputs. Name another file to write.")


def write(path: Path, content: str | bytes, encoding: str = "utf-8") -> None:
    if path == STANDARD_OUTPUT and isinstance(content, str):
        sys.stdout.write(well_formed(content if content.endswith("\n") else f"{content}\n"))
        return
    write_file(path, content, encoding)
    say(f"Wrote {path}")
