"""strategraph sessions copy"""

from collections import Counter
from typing import Annotated

import typer

from strategraph._text import counted, printable
from strategraph._threads import run_blocking
from strategraph.cli.storage import existing_store, store_for_writing
from strategraph.errors import SessionError
from strategraph.stores.copying import Outcome, copy_entries, copy_session

_REMEDIES = {
    Outcome.DIFFERENT: "the target has a different log by that name. Delete one, or fork this one to a new name.",
    Outcome.BUSY: "a run is using it. Copy again when that has ended.",
}


def copy(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A store's path or URL. It is left as it is.")],
    target: Annotated[str, typer.Argument(metavar="TARGET", help="A store's path or URL.")],
) -> None:
    """Copy all sessions and memory entries to another store. It is safe to run again."""
    origin, destination = existing_store(source), store_for_writing(target)
    outcomes: Counter[Outcome] = Counter()
    for name in run_blocking(origin.owners()):
        outcome = run_blocking(copy_session(origin, destination, name))
        outcomes[outcome] += 1
        if outcome in _REMEDIES:
            print(printable(f"Left out {name}: {_REMEDIES[outcome]}"))
    print(f"Sessions: {', '.join(f'{outcomes[each]} {each}' for each in Outcome if outcomes[each]) or 'none'}.")
    copied, kept = run_blocking(copy_entries(origin, destination))
    print(f"Memory entries: {copied} copied, {kept} already there or newer.")
    if left_out := sum(outcomes[each] for each in _REMEDIES):
        raise SessionError(f"{counted(left_out, 'session')} could not be copied. Everything else was.")
