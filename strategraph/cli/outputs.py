"""Files that a command writes."""

import os
import re
import sys
from pathlib import Path

from strategraph._files import write_file
from strategraph._text import well_formed
from strategraph.cli.terminal import say
from strategraph.errors import ConfigurationError

STANDARD_OUTPUT = Path("-")
_OUR_REPORTS = (b'{\n  "window"', b"variant,run,")
_OUR_PAGES = re.compile(rb"<!doctype html>.*; require-trusted-types-for 'script'\">", re.DOTALL)


def check_writable(path: Path | None, export: str = "") -> None:
    """Before the work, so that none is lost to a mistyped path. An `export` may replace its own beginning."""
    if path is None or path == STANDARD_OUTPUT:
        return
    if path.is_dir():
        raise ConfigurationError(f"{path} is a folder. Name a file to write.")
    if not path.parent.is_dir():
        raise ConfigurationError(f"Cannot write {path}: there is no folder {path.parent}. Create it first.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise ConfigurationError(f"Cannot write {path}: permission denied. Choose another place.")
    if not (may_overwrite(path) or _begins(export, path)):
        raise ConfigurationError(
            f"{path} exists, and is not an earlier {'part of this export' if export else 'report'}. Name another file."
        )


def may_overwrite(path: Path) -> bool:
    """A mistyped option must not turn a transcript, a database or a source file into a report."""
    try:
        if not path.is_file():
            return True
        with path.open("rb") as file:
            start = file.read(500).removeprefix(b"\xef\xbb\xbf")
    except OSError:
        return True
    return not start or start.startswith(_OUR_REPORTS) or bool(_OUR_PAGES.match(start))


def _begins(export: str, path: Path) -> bool:
    """Whether the export holds all that the file does, but for the bracket that closes a list."""
    try:
        with path.open(encoding="utf-8") as file:
            earlier = file.read(len(export) + 1).rstrip("]\n")
    except (OSError, UnicodeError):
        return False
    return bool(earlier) and export.startswith(earlier)


def write(path: Path, content: str, encoding: str = "utf-8") -> None:
    if path == STANDARD_OUTPUT:
        sys.stdout.write(well_formed(content if content.endswith("\n") else f"{content}\n"))
        return
    write_file(path, content, encoding)
    say(f"Wrote {path}")
