"""strategraph chat: one session, a run for each line that is typed."""

import contextlib
import secrets
import sys

from strategraph._threads import run_blocking
from strategraph.agent import Agent
from strategraph.cli import options
from strategraph.cli.driving import Progress, as_text, drive
from strategraph.cli.output import answer, say
from strategraph.cli.setup import Setup
from strategraph.errors import SessionError, StrategraphError
from strategraph.log.events import EventType
from strategraph.runtime.result import RunStream
from strategraph.runtime.runner import UnfinishedRunError

_HELP = "/compress shortens the history now. /resume and /abandon deal with an unfinished run. /exit or Ctrl-D ends."


@options.group(Setup)
def chat(setup: Setup, session: options.Session = None) -> None:
    """Talk to the agent of `run`, turn by turn. Ctrl-C stops a turn and keeps the chat."""
    with setup.opened(session) as built:
        _converse(built, session or secrets.token_hex(6), setup.yes)


def _converse(agent: Agent, name: str, yes: bool) -> None:
    with contextlib.suppress(ImportError):  # Windows has none, and edits lines by itself.
        import readline  # noqa: F401
    say(f"Session {name}. {_HELP}", "dim")
    while True:
        try:
            line = input("> " if sys.stdin.isatty() else "").strip()
            if line in ("/exit", "/quit"):
                return
            if line:
                _handle_line(agent, name, line, yes)
        except EOFError:
            return
        except KeyboardInterrupt:
            say("")
        except StrategraphError as error:
            say(f"Error: {error}", "red")
            if isinstance(error, UnfinishedRunError):
                say("Here, type /resume or /abandon.")


def _handle_line(agent: Agent, session: str, line: str, yes: bool) -> None:
    if line == "/compress":
        _compress(agent, session)
    elif line == "/resume":
        _turn(agent, agent.stream_resume(session), yes)
    elif line == "/abandon":
        run_blocking(agent.abandon(session))
    elif line.startswith("/") and line[1:].isalpha():  # A path such as /tmp/x is a message.
        say(_HELP)
    else:
        _turn(agent, agent.stream(line, session=session), yes)


def _turn(agent: Agent, stream: RunStream, yes: bool) -> None:
    progress = Progress(token_style="")
    result = drive(agent, stream, progress, interactive=True, yes=yes)
    text = as_text(result.output)
    if not result.question and not (sys.stdout.isatty() and progress.last_text == text):
        answer(text)


def _compress(agent: Agent, session: str) -> None:
    try:
        events = run_blocking(agent.compress(session))
    except SessionError:
        if run_blocking(agent.store.read(session, limit=1)):
            raise
        events = []
    progress = Progress()
    for event in events:
        progress.show(event)
    if all(event.type != EventType.COMPRESSION for event in events):
        say("There is nothing to compress yet.")
