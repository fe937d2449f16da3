"""strategraph resume"""

from typing import Annotated

import typer

from strategraph._threads import run_blocking
from strategraph.cli import options
from strategraph.cli.driving import drive_command, is_edit, parsed_answer
from strategraph.cli.outputs import check_writable
from strategraph.cli.setup import Setup
from strategraph.cli.storage import check_exists, existing_store, load_session
from strategraph.cli.terminal import say
from strategraph.errors import ConfigurationError
from strategraph.runtime.housekeeping import abandon as abandon_run
from strategraph.runtime.questions import NO_ANSWER
from strategraph.runtime.result import question_of


def resume(
    context: typer.Context,
    session: options.SessionName,
    answer: Annotated[str | None, typer.Option(help="To a paused run's question: text, yes, 'no: REASON'.")] = None,
    question: Annotated[
        int | None, typer.Option(metavar="ID", help="Refuse the answer for any other question.")
    ] = None,
    abandon: Annotated[bool, typer.Option("--abandon", help="Give the run up and keep the conversation.")] = False,
    allow_changed_graph: Annotated[bool, typer.Option("--allow-changed-graph", help="Use another strategy.")] = False,
    model: options.Model = None,
    api_base: options.ApiBase = None,
    strategy: options.Strategy = None,
    agent: options.OwnAgent = None,
    context_window: options.ContextWindow = None,
    max_steps: options.MaxSteps = None,
    max_cost: options.MaxCost = None,
    store: options.Store = None,
    memory: options.Memory = False,
    user: options.User = None,
    yes: options.Yes = False,
    retrieval_model: options.RetrievalModel = None,
    mcp: options.Mcp = None,
    allow_secret: options.AllowSecret = None,
    env: options.Env = None,
    trace: options.Trace = None,
) -> None:
    """Continue a session after a crash, Ctrl-C, a limit, an error, a pause or a fork."""
    check_writable(trace)
    if not agent:
        opened = existing_store(store)
        check_exists(opened, session)
    setup = Setup.of(context.params)
    if abandon:
        try:  # The agent knows which of the run's last messages have passed all its nodes.
            with setup.opened(session, resuming=True) as built:
                run_blocking(built.abandon(session))
        except ConfigurationError:
            if agent or strategy:
                raise
            run_blocking(abandon_run(opened, session))
        return say(f"The session {session} has no unfinished run now.")
    with setup.opened(session, resuming=True) as built:
        given = NO_ANSWER if answer is None else answer
        # Only an edit depends on the question, which takes another reading of the log.
        if answer and is_edit(answer) and (asked := question_of(load_session(built.store, session))):
            given = parsed_answer(asked, answer)
        drive_command(built, built._resume_stream(session, given, question, allow_changed_graph), trace, setup)
