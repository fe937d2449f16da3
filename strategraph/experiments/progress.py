"""Telling whoever waits for an experiment how far it is, on standard error."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from strategraph._text import printable_line


@contextlib.contextmanager
def progress_bar(title: str, total: int, done: int = 0) -> Iterator[Callable[[], None]]:
    """Gives the function to call after each piece of work. It draws only in a terminal."""
    if done == total or not (sys.stderr and sys.stderr.isatty()):
        yield lambda: None
        return
    columns = title, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        bar = progress.add_task("", total=total, completed=done)
        yield lambda: progress.advance(bar)


def tell(text: str) -> None:
    print(printable_line(text, 1_000), file=sys.stderr)
