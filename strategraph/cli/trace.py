"""strategraph trace"""

from pathlib import Path
from typing import Annotated

import typer

from strategraph.cli import options
from strategraph.cli.outputs import check_writable, write
from strategraph.cli.storage import existing_store, load_session


def trace(
    session: options.SessionName,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE")] = Path("trace.html"),
    store: options.Store = None,
) -> None:
    """Write a page on which to step through a stored session."""
    from strategraph import viz

    check_writable(output)
    write(output, viz.trace(load_session(existing_store(store), session).events))
