"""strategraph fork"""

import shlex
from typing import Annotated

import typer

from strategraph._threads import run_blocking
from strategraph.cli import options
from strategraph.cli.storage import check_exists, existing_store
from strategraph.cli.terminal import answer, say
from strategraph.runtime.housekeeping import fork as fork_session


def fork(
    session: options.SessionName,
    at: Annotated[str | None, typer.Option(metavar="HANDLE", help="The last message to keep, such as m12.")] = None,
    name: Annotated[str | None, typer.Option(help="The new session's name.")] = None,
    store: options.Store = None,
) -> None:
    """Copy a session up to an exchange, and print the copy's name."""
    opened = existing_store(store)
    check_exists(opened, session)
    new = run_blocking(fork_session(opened, session, at, name))
    answer(new)
    say(f"Continue it with any model or strategy: `resume {shlex.quote(new)}`, or `run TASK --session ...`.", "dim")
