"""strategraph client submit | watch | result | answer | resume | cancel"""

import dataclasses
import json
import os
import shlex
import sys
from typing import Annotated

import typer

from strategraph._threads import run_blocking
from strategraph.cli import options
from strategraph.cli.driving import PAUSED_EXIT_CODE, Progress, as_text, parsed_answer
from strategraph.cli.options import Servers, Session, SessionName
from strategraph.cli.output import answer as show
from strategraph.cli.output import say
from strategraph.cli.targets import load_session
from strategraph.distributed import Client, requests
from strategraph.distributed.shared import shared_store
from strategraph.errors import SessionError, StrategraphError
from strategraph.log.events import Question
from strategraph.stores.opening import without_password

app = typer.Typer(no_args_is_help=True, help="Give runs to workers, and follow them.")
_ChangedGraph = Annotated[bool, typer.Option("--allow-changed-graph", help="Go on with the workers' new strategy.")]


@app.command()
@options.group(Servers)
def submit(
    servers: Servers,
    task: Annotated[str, typer.Argument(metavar="TASK", help="Or - to read it from standard input.")],
    session: Session = None,
    key: Annotated[str | None, typer.Option(help="Makes a repeat count once, even after the run has ended.")] = None,
) -> None:
    """Queue a run and print its session. A repeat of the task still under way gives no second run."""
    client = _client(servers)
    show(run_blocking(client.submit(sys.stdin.read() if task == "-" else task, session=session, key=key)))


@app.command()
@options.group(Servers, without="task_queue")
def watch(
    servers: Servers,
    session: SessionName,
    after: Annotated[int, typer.Option(min=0, metavar="SEQ", help="Leave out events up to this one.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print each event as a line of JSON, and no result.")] = False,
) -> None:
    """Show a session's progress until its run ends or pauses, then its result."""
    client, progress = _client(servers), Progress()

    async def follow() -> None:
        async for event in client.watch(session, after=after):
            if as_json:
                print(json.dumps(dataclasses.asdict(event)), flush=True)
            else:
                progress.show(event)

    run_blocking(follow())
    if not as_json:
        _show_result(client, session, servers)


@app.command()
@options.group(Servers, without="task_queue")
def result(servers: Servers, session: SessionName) -> None:
    """Wait for a session's run, and print its answer."""
    _show_result(_client(servers), session, servers)


@app.command()
@options.group(Servers)
def answer(
    servers: Servers,
    session: SessionName,
    text: Annotated[str, typer.Argument(metavar="ANSWER", help="Text; for an approval, yes or 'no: REASON'.")],
    question: Annotated[int, typer.Option(metavar="ID", help="As watch and result show it.")],
    allow_changed_graph: _ChangedGraph = False,
) -> None:
    """Answer a paused run's question. The task queue counts only for a run that no worker has had."""
    client = _client(servers)
    state = load_session(shared_store(servers.store), session)
    # The log has it for an answer that is sent again, and the run if the log was trimmed.
    asked = next((event.data for event in state.events if event.seq == question), {})
    asked = state.run.question if question == state.run.question_id else asked
    given = parsed_answer(Question("", asked.get("data")), text)
    run_blocking(client.answer(session, given, question=question, allow_changed_graph=allow_changed_graph))


@app.command()
@options.group(Servers)
def resume(servers: Servers, session: SessionName, allow_changed_graph: _ChangedGraph = False) -> None:
    """Queue the rest of a run that failed, reached a limit or was cancelled."""
    run_blocking(_client(servers).resume(session, allow_changed_graph=allow_changed_graph))


@app.command()
@options.group(Servers, without="task_queue")
def cancel(servers: Servers, session: SessionName) -> None:
    """Stop a run that is queued, running or paused."""
    run_blocking(_client(servers).cancel(session))


def _client(servers: Servers) -> Client:
    store = shared_store(servers.store)
    return Client(store, temporal=servers.temporal, namespace=servers.namespace, task_queue=servers.task_queue)


def _as_options(servers: Servers) -> list[str]:
    """What a suggested command needs in order to reach the same servers."""
    store = servers.store
    store = without_password(store) if store and store != os.environ.get("STRATEGRAPH_STORE") else None
    given = {"--store": store, "--temporal": servers.temporal, "--namespace": servers.namespace}
    return [word for option, value in given.items() if value for word in (option, value)]


def _show_result(client: Client, session: str, servers: Servers) -> None:
    flags = _as_options(servers)
    try:
        ended = run_blocking(client.result(session))
    except StrategraphError as error:
        if error.result and error.result.question:
            _show_question(session, error.result.question, flags)
        elif error.result and error.result.run:
            queue = requests.queue_of(load_session(shared_store(servers.store), session))
            words = [session, *flags, *(["--task-queue", queue] if queue else [])]
            say(f"To go on: strategraph client resume {shlex.join(words)}", "dim")
        raise
    if ended.question:
        _show_question(session, ended.question, flags)
        raise typer.Exit(PAUSED_EXIT_CODE)
    if ended.status != "finished":
        raise SessionError(
            f"The run of {session!r} has no result: it was {ended.status}. Resume it, or submit another task."
        )
    Progress().summarise(ended, stored=True)
    show(as_text(ended.output))


def _show_question(session: str, question: Question, flags: list[str]) -> None:
    say(f"Paused: {question.text}", "bold")
    say(f"To answer: strategraph client answer {shlex.join([session, 'TEXT', *flags])} --question {question.id}")
