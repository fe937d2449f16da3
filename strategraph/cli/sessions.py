"""strategraph sessions list | show | export | delete | copy, and fork | trace: commands on stored sessions."""

import dataclasses
import json
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from rich.cells import cell_len, set_cell_size

from strategraph import viz
from strategraph._text import counted, one_line, printable
from strategraph._threads import run_blocking
from strategraph.cli import options
from strategraph.cli.output import STANDARD_OUTPUT, answer, check_writable, say, write
from strategraph.cli.targets import DEFAULT_STORE, check_exists, existing_store, load_session, store_for_writing
from strategraph.errors import SessionError
from strategraph.experiments import load_transcripts
from strategraph.llm.messages import Message
from strategraph.log.events import Data, Event, EventType, history_of, standing
from strategraph.log.exchanges import message_text
from strategraph.log.records import read_message
from strategraph.log.rewinding import fork as fork_session
from strategraph.log.store import indexed
from strategraph.runtime.result import question_of
from strategraph.stores.copying import Outcome, copy_entries, copy_session

app = typer.Typer(no_args_is_help=True, help="List, read, export, delete and copy stored sessions.")
_EVENTS_TO_A_TASK = 30
_STATUS = {EventType.REQUESTED: "queued", EventType.FORKED: "forked", EventType.ROLLED_BACK: "rolled back"}
_SPEAKERS: dict[tuple[str, str | None], str] = {("user", "summary"): "note", ("user", "memory"): "memory"}
_REMEDIES = {
    Outcome.DIFFERENT: "the target has a different log by that name. Delete one, or fork this one to a new name.",
    Outcome.BUSY: "a run is using it. Copy again when that has ended.",
}


class Format(StrEnum):
    events = "events"
    openai = "openai"


@app.command("list")
def list_sessions(store: options.Store = None) -> None:
    """One line a session, the most recent first."""
    opened = existing_store(store) if store or DEFAULT_STORE.exists() else None
    last_events = run_blocking(opened.last_events()) if opened else []
    if not opened or not last_events:
        return say("No sessions are stored here.")
    width = max(cell_len(event.session) for event in last_events)
    for last in last_events:
        opening = run_blocking(opened.read(last.session, limit=_EVENTS_TO_A_TASK))
        task = next((m["content"] for m in _messages(opening) if m["role"] == "user" and m["origin"] != "memory"), "")
        when = datetime.fromtimestamp(last.time).strftime("%Y-%m-%d %H:%M")
        print(printable(f"{set_cell_size(last.session, width)}  {when}  {_status(last):11}  {one_line(task, 60)}"))


@app.command()
def show(
    session: options.SessionName,
    full: Annotated[bool, typer.Option("--full", help="Whole messages, not one line each.")] = False,
    store: options.Store = None,
) -> None:
    """Every message under its handle, with those that compression removed, and then the inner histories."""
    loaded = load_session(existing_store(store), session)
    messages, last = loaded.conversation.originals.values(), loaded.events[-1]
    print(printable(f"{session}: {_status(last)}, {counted(len(messages), 'message')}"))
    _print_messages(messages, full)
    for scope, inner in _inner_histories(loaded.events):
        print(printable(f"Inside {scope}:"))
        _print_messages(inner, full)
    if last.type == EventType.REQUESTED:
        return  # How the run before it ended no longer holds.
    ending = last.data if last.type == EventType.REQUEST_DROPPED else loaded.run.ending
    if question := question_of(loaded):
        print(printable(f"Waiting for an answer: {question.text}"))
    elif "error" in ending and (reason := ending["error"]["message"]):
        print(printable(f"Stopped by: {reason}"))


@app.command()
def export(
    session: options.SessionName,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE")] = STANDARD_OUTPUT,
    format: Annotated[Format, typer.Option(help="The whole log as JSON Lines, or OpenAI chat.")] = Format.events,
    store: options.Store = None,
) -> None:
    """Write a session out. `strategraph compare` reads both formats."""
    events = load_session(existing_store(store), session).events
    if format == Format.events:
        content = "".join(f"{json.dumps(dataclasses.asdict(event))}\n" for event in events)
    else:
        content = json.dumps(load_transcripts(events)[0].to_openai(), indent=1) + "\n"
    check_writable(output, export=content)
    write(output, content)


@app.command()
def delete(
    sessions: Annotated[list[str], typer.Argument(metavar="SESSION...")],
    store: options.Store = None,
) -> None:
    """Remove sessions for good."""
    opened = existing_store(store)
    for name in sessions:  # All are checked first, so that a mistyped name deletes nothing.
        check_exists(opened, name)
    for name in sessions:
        run_blocking(opened.delete(name))
        say(f"Deleted {name}")


@app.command()
def copy(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A store's path or URL. It is left as it is.")],
    target: Annotated[str, typer.Argument(metavar="TARGET", help="A store's path or URL.")],
) -> None:
    """Copy all sessions and memory entries to another store. It is safe to run again."""
    origin, destination = indexed(existing_store(source)), indexed(store_for_writing(target))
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


def trace(
    session: options.SessionName,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE")] = Path("trace.html"),
    store: options.Store = None,
) -> None:
    """Write a page on which to step through a stored session."""
    check_writable(output)
    write(output, viz.trace(load_session(existing_store(store), session).events))


def _messages(events: list[Event]) -> Iterator[Data]:
    for event in events:
        if event.type == EventType.SNAPSHOT:
            yield from event.data["conversation"]["originals"]
        elif event.type == EventType.MESSAGE:
            yield event.data


def _status(last: Event) -> str:
    """An unfinished run may be going on in another process, or may have been killed."""
    if last.type == EventType.RUN_ENDED:
        return str(last.data["status"])
    if last.type == EventType.REQUEST_DROPPED:
        return "failed" if "error" in last.data else "cancelled"
    return next((status for kind, status in _STATUS.items() if kind == last.type), "unfinished")


def _print_messages(messages: Iterable[Message], full: bool) -> None:
    for message in messages:
        speaker, text = _SPEAKERS.get((message.role, message.origin), message.role), message_text(message)
        shown = "".join(f"\n    {line}" for line in text.splitlines()) if full else one_line(text, 100)
        print(printable(f"{message.handle:>6} {speaker:9} {shown}"))


def _inner_histories(events: list[Event]) -> list[tuple[str, list[Message]]]:
    """Those of sub-agents, branches and fresh subgraphs. Each visit has its own, under the same path."""
    histories: list[tuple[str, list[Message]]] = []
    latest: dict[str, list[Message]] = {}
    for event in standing(events):
        if event.type == EventType.SCOPE_STARTED:
            latest.pop(event.scope, None)
        elif event.type == EventType.MESSAGE and (scope := history_of(event.scope)):
            if scope not in latest:
                histories.append((scope, latest.setdefault(scope, [])))
            latest[scope].append(read_message(event.data))
    return histories
