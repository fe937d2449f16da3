"""What a command writes: progress to standard error, and its result to standard output or a file.

Users' and models' text is shown as text: no markup, no control codes.
"""

import contextlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console
from rich.text import Text

from strategraph._files import write_file
from strategraph._text import printable, well_formed
from strategraph.errors import ConfigurationError

errors = Console(stderr=True, highlight=False, soft_wrap=True)
STANDARD_OUTPUT = Path("-")
_OUR_REPORTS = (b'{\n  "window"', b"variant,run,")
_OUR_PAGES = re.compile(rb"<!doctype html>.*; require-trusted-types-for 'script'\">", re.DOTALL)


def say(text: str, style: str = "", end: str = "\n") -> None:
    """Progress and errors go to standard error, so that standard output can be piped."""
    errors.print(Text(printable(text), style), end=end)


def answer(text: str) -> None:
    """Into a pipe or a file the text goes unchanged."""
    print(printable(text) if sys.stdout.isatty() else well_formed(text))


@contextlib.contextmanager
def prints_to_stderr() -> Iterator[None]:
    """What a user's code prints goes to standard error, so that standard output holds the result alone."""
    with contextlib.redirect_stdout(sys.stderr):
        yield


def write(path: Path, content: str, encoding: str = "utf-8") -> None:
    if path == STANDARD_OUTPUT:
        sys.stdout.write(well_formed(content if content.endswith("\n") else f"{content}\n"))
        return
    write_file(path, content, encoding)
    say(f"Wrote {path}")


def check_folder(path: Path) -> None:
    """Before the work, so that none is lost to a mistyped path."""
    if path == STANDARD_OUTPUT:
        return
    if path.is_dir():
        raise ConfigurationError(f"{path} is a folder. Name a file to write.")
    if not path.parent.is_dir():
        raise ConfigurationError(f"Cannot write {path}: there is no folder {path.parent}. Create it first.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise ConfigurationError(f"Cannot write {path}: permission denied. Choose another place.")


def check_writable(path: Path | None, export: str = "") -> None:
    """Also that nothing but an earlier report would be replaced. An `export` may replace its own beginning."""
    if path is None or path == STANDARD_OUTPUT:
        return
    check_folder(path)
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
