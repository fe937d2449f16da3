"""strategraph run"""

from typing import Annotated

import typer

from strategraph.cli import options
from strategraph.cli.driving import drive_command
from strategraph.cli.outputs import check_writable
from strategraph.cli.setup import Setup
from strategraph.errors import ConfigurationError


def run(
    context: typer.Context,
    task: Annotated[str, typer.Argument(metavar="TASK", help="What to ask or do about the files in this folder.")],
    model: options.Model = None,
    api_base: options.ApiBase = None,
    strategy: options.Strategy = None,
    agent: options.OwnAgent = None,
    context_window: options.ContextWindow = None,
    max_steps: options.MaxSteps = None,
    max_cost: options.MaxCost = None,
    session: options.Session = None,
    store: options.Store = None,
    no_store: options.NoStore = False,
    memory: options.Memory = False,
    user: options.User = None,
    yes: options.Yes = False,
    retrieval_model: options.RetrievalModel = None,
    mcp: options.Mcp = None,
    allow_secret: options.AllowSecret = None,
    env: options.Env = None,
    trace: options.Trace = None,
) -> None:
    """Run an agent, by default one that can list and read this folder. Only its answer goes to standard output."""
    if not task.strip():
        raise ConfigurationError('The task is empty. Try: strategraph run "What is in README.md?"')
    check_writable(trace)
    setup = Setup.of(context.params)
    with setup.opened(session) as built:
        drive_command(built, built.stream(task, session=session), trace, setup)
