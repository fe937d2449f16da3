"""strategraph chat"""

import contextlib
import secrets
import sys

from strategraph._threads import run_blocking
from strategraph.agent import Agent
from strategraph.cli import options
from strategraph.cli.driving import as_text, drive
from strategraph.cli.progress import Progress
from strategraph.cli.setup import Setup
from strategraph.cli.terminal import answer, say
from strategraph.errors import SessionError, StrategraphError
from strategraph.runtime.events import EventType
from strategraph.runtime.runner import UnfinishedRunError
from strategraph.runtime.stream import RunStream

_HELP = "/compress shortens the history now. /resume and /abandon deal with an unfinished run. /exit or Ctrl-D ends."


def chat(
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
) -> None:
    """Talk to the agent of `run`, turn by turn. Ctrl-C stops a turn and keeps the chat."""
    setup = Setup(model, api_base, strategy, agent, context_window, max_steps, max_cost, store, no_store, memory, user)
    built = setup.build(session)
    name = session or secrets.token_hex(6)
    with contextlib.suppress(ImportError):  # Windows has none, and edits lines by itself.
        import readline  # noqa: F401
    say(f"Session {name}. {_HELP}", "dim")
    while True:
        try:
            line = input("> " if sys.stdin.isatty() else "").strip()
            if line in ("/exit", "/quit"):
                return
            if line:
                _obey(built, name, line)
        except EOFError:
            return
        except KeyboardInterrupt:
            say("")
        except StrategraphError as error:
            say(f"Error: {error}", "red")
            if isinstance(error, UnfinishedRunError):
                say("Here, type /resume or /abandon.")


def _obey(agent: Agent, session: str, line: str) -> None:
    if line == "/compress":
        _compress(agent, session)
    elif line == "/resume":
        _turn(agent, agent._resume_stream(session))
    elif line == "/abandon":
        run_blocking(agent.abandon(session))
    elif line.startswith("/") and line[1:].isalpha():  # A path such as /tmp/x is a message.
        say(_HELP)
    else:
        _turn(agent, agent.stream(line, session=session))


def _turn(agent: Agent, stream: RunStream) -> None:
    progress = Progress(token_style="")
    result = drive(agent, stream, progress, interactive=True)
    text = as_text(result.output)
    if not result.question and not (sys.stdout.isatty() and progress.last_text == text):
        answer(text)


def _compress(agent: Agent, session: str) -> None:
    try:
        events = run_blocking(agent._compress_now(session))
    except SessionError:
        if run_blocking(agent.store.read(session, limit=1)):
            raise
        events = []
    progress = Progress()
    for event in events:
        progress.show(event)
    if all(event.type != EventType.COMPRESSION for event in events):
        say("There is nothing to compress yet.")
