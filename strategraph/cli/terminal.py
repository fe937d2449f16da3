"""Writing to the terminal. Users' and models' text is shown as text: no markup, no control codes."""

import sys

from rich.console import Console
from rich.text import Text

from strategraph._text import printable, well_formed

errors = Console(stderr=True, highlight=False, soft_wrap=True)


def say(text: str, style: str = "", end: str = "\n") -> None:
    """Progress and errors go to standard error, so that standard output can be piped."""
    errors.print(Text(printable(text), style), end=end)


def answer(text: str) -> None:
    """Into a pipe or a file the text goes unchanged."""
    print(printable(text) if sys.stdout.isatty() else well_formed(text))
