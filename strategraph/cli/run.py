"""strategraph run | resume: one run, to its end or to a question that nobody is there to answer."""

from pathlib import Path
from typing import Annotated

import typer

from strategraph import viz
from strategraph._threads import run_blocking
from strategraph.agent import Agent
from strategraph.cli import options
from strategraph.cli.consent import at_a_terminal
from strategraph.cli.driving import PAUSED_EXIT_CODE, Progress, as_text, drive, is_edit, parsed_answer
from strategraph.cli.output import answer, check_writable, say, write
from strategraph.cli.setup import Setup
from strategraph.cli.targets import check_exists, existing_store, load_session
from strategraph.errors import ConfigurationError, StrategraphError
from strategraph.runtime.leftovers import abandon as abandon_run
from strategraph.runtime.pauses import NO_ANSWER
from strategraph.runtime.result import RunStream, question_of
from strategraph.runtime.runner import UnfinishedRunError
from strategraph.stores.memory import MemoryStore

Trace = Annotated[Path | None, typer.Option(metavar="FILE", help="Write an HTML trace, even if the run fails.")]


@options.group(Setup)
def run(
    task: Annotated[str, typer.Argument(metavar="TASK", help="What to ask or do about the files in this folder.")],
    setup: Setup,
    session: options.Session = None,
    trace: Trace = None,
) -> None:
    """Run an agent, by default one that can list and read this folder. Only its answer goes to standard output."""
    if not task.strip():
        raise ConfigurationError('The task is empty. Try: strategraph run "What is in README.md?"')
    check_writable(trace)
    with setup.opened(session) as built:
        _drive_and_report(built, built.stream(task, session=session), trace, setup)


@options.group(Setup, without="no_store")
def resume(
    session: options.SessionName,
    setup: Setup,
    answer: Annotated[str | None, typer.Option(help="To a paused run's question: text, yes, 'no: REASON'.")] = None,
    question: Annotated[
        int | None, typer.Option(metavar="ID", help="Refuse the answer for any other question.")
    ] = None,
    abandon: Annotated[bool, typer.Option("--abandon", help="Give the run up and keep the conversation.")] = False,
    allow_changed_graph: Annotated[bool, typer.Option("--allow-changed-graph", help="Use another strategy.")] = False,
    trace: Trace = None,
) -> None:
    """Continue a session after a crash, Ctrl-C, a limit, an error, a pause or a fork."""
    check_writable(trace)
    if not setup.agent:
        opened = existing_store(setup.store)
        check_exists(opened, session)
    if abandon:
        try:  # The agent knows which of the run's last messages have passed all its nodes.
            with setup.opened(session, resuming=True) as built:
                run_blocking(built.abandon(session))
        except ConfigurationError:
            if setup.agent or setup.strategy:
                raise
            run_blocking(abandon_run(opened, session))
        return say(f"The session {session} has no unfinished run now.")
    with setup.opened(session, resuming=True) as built:
        given = NO_ANSWER if answer is None else answer
        # Only an edit depends on the question, which takes another reading of the log.
        if answer and is_edit(answer) and (asked := question_of(load_session(built.store, session))):
            given = parsed_answer(asked, answer)
        stream = built.stream_resume(session, given, question=question, allow_changed_graph=allow_changed_graph)
        _drive_and_report(built, stream, trace, setup)


def _drive_and_report(agent: Agent, stream: RunStream, trace: Path | None, setup: Setup) -> None:
    progress, stored = Progress(), not isinstance(agent.store, MemoryStore)
    try:
        result = drive(agent, stream, progress, interactive=at_a_terminal(), yes=setup.yes)
    except (StrategraphError, KeyboardInterrupt) as error:
        if isinstance(error, UnfinishedRunError):
            say(f"To go on: {setup.resume_command(error.session)}. Add --abandon to give the run up.", "dim")
        elif stored and progress.has_progressed:
            say(f"To go on: {setup.resume_command(progress.session)}", "dim")
        raise
    finally:
        if trace and progress.session:
            write(trace, viz.trace(run_blocking(agent.store.read(progress.session))))
    if result.question:
        say(f"Paused: {result.question.text}", "bold")
        how = f"{setup.resume_command(result.session)} --question {result.question.id} --answer TEXT"
        say(f"To answer: {how}" if stored else "With --no-store it cannot be resumed.")
        raise typer.Exit(PAUSED_EXIT_CODE)
    progress.summarise(result, stored)
    answer(as_text(result.output))
