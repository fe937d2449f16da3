"""strategraph memory list | search | forget | gc"""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from strategraph._text import counted, one_line, printable
from strategraph._threads import run_blocking
from strategraph.cli import options
from strategraph.cli.output import say
from strategraph.cli.targets import existing_store
from strategraph.errors import ConfigurationError
from strategraph.memory import Memory

app = typer.Typer(no_args_is_help=True, help="List, search, forget and tidy what this project's sessions keep.")
OneSession = Annotated[str | None, typer.Option(metavar="ID", help="This session only.")]


@dataclass(frozen=True)
class Owner:
    """The options that say whose memory is meant."""

    store: options.Store = None
    project: Annotated[Path, typer.Option(metavar="FOLDER", help="The project's root.")] = Path()
    project_name: Annotated[
        str | None, typer.Option(metavar="NAME", help="If LoadMemory was given a project_name.")
    ] = None
    user: options.User = None

    def memory(self) -> Memory:
        return Memory(existing_store(self.store), self.project, user=self.user, project_name=self.project_name)


@app.command("list")
@options.group(Owner)
def list_entries(owner: Owner) -> None:
    """The entries, the oldest first, with how their files stand."""
    entries = run_blocking(owner.memory().entries())
    for entry in entries:
        standing = {**dict.fromkeys(entry.changed, " (changed)"), **dict.fromkeys(entry.missing, " (gone)")}
        files = "".join(f" [{path}{standing.get(path, '')}]" for path in entry.files)
        stale = "stale: " if entry.stale else ""
        print(printable(f"{entry.id}  {entry.type:8}  {stale}{' '.join(f'{entry.content}{files}'.split())}"))
    if not entries:
        say("Nothing is remembered for this project and user. Run with --memory, or check --project and --user.")


@app.command(context_settings={"ignore_unknown_options": True})
@options.group(Owner)
def search(
    owner: Owner,
    query: Annotated[list[str], typer.Argument(metavar="QUERY", help="Any text.")],
    session: OneSession = None,
    limit: Annotated[int, typer.Option(min=1, help="The most hits to show.")] = 10,
) -> None:
    """Search the entries and every message, the best match first."""
    memory, text = owner.memory(), " ".join(query)
    entries = [] if session else run_blocking(memory.entries_about(text))[:limit]
    for entry in entries:
        print(printable(f"{entry.id}  {entry.type}{' (stale)' * entry.stale}: {one_line(entry.content, 200)}"))
    hits = run_blocking(memory.search_events(text, session=session, limit=limit))
    for hit in hits:
        when = datetime.fromtimestamp(hit.time).strftime("%Y-%m-%d %H:%M")
        print(printable(f"{hit.session}  {hit.handle}  {when}  {hit.role}: {hit.snippet}"))
    if not hits and not entries:
        say("Nothing matches.")


@app.command()
@options.group(Owner)
def forget(
    owner: Owner,
    ids: Annotated[list[str] | None, typer.Argument(metavar="ID...", help="As `memory list` shows them.")] = None,
    stale: Annotated[bool, typer.Option("--stale", help="All entries whose files have gone.")] = False,
) -> None:
    """Delete entries for good."""
    if not ids and not stale:
        raise ConfigurationError("Say what to forget: the ids that `strategraph memory list` shows, or --stale.")
    memory = owner.memory()
    chosen = {*(ids or ()), *(entry.id for entry in (run_blocking(memory.entries()) if stale else ()) if entry.stale)}
    run_blocking(memory.forget(*chosen))
    say(f"Forgot {', '.join(sorted(chosen)) or 'nothing'}.")


@app.command()
@options.group(Owner)
def gc(
    owner: Owner,
    keep_events: Annotated[
        int | None, typer.Option(min=2, metavar="N", help="Delete a session's older events.")
    ] = None,
    ttl_days: Annotated[float, typer.Option(min=0, help="Expire older names from the working context.")] = 7,
    session: OneSession = None,
) -> None:
    """Tidy sessions. Finished tasks become completed work, and no event goes without --keep-events."""
    memory = owner.memory()
    done = run_blocking(memory.gc(session, keep_events=keep_events, ttl=ttl_days * 86_400))
    say(
        f"Deleted {counted(done.events_deleted, 'event')}, expired {counted(done.names_expired, 'name')} "
        f"and filed {counted(done.tasks_completed, 'finished task')}."
    )
    if done.skipped:
        say(f"Skipped, because they are running, queued or half rolled back: {', '.join(done.skipped)}", "yellow")
