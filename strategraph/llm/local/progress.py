"""Progress of slow preparation, always on standard error."""

import sys
from typing import Any


def say(line: str) -> None:
    """Show one line."""
    print(line, file=sys.stderr, flush=True)


def bar_class(hidden: bool = False) -> Any:
    """Return a tqdm class that also shows in a log file, where the hub's own bars are hidden."""
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, *args: Any, **options: Any) -> None:
            options.pop("name", None)
            interval = 0.2 if sys.stderr.isatty() else 10
            options.update(file=sys.stderr, disable=hidden, mininterval=interval)
            super().__init__(*args, **options)

    return Bar
