"""strategraph chat: one session, a run for each line that is typed."""

import asyncio
import contextlib
import os
import secrets
import sys
from collections.abc import AsyncIterator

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
    """Talk to the agent of `run`. A line typed while it works steers it. Ctrl-C stops a turn and keeps the chat."""
    with setup.opened(session) as built:
        _converse(built, session or secrets.token_hex(6), setup.yes)


def _converse(agent: Agent, name: str, yes: bool) -> None:
    with contextlib.suppress(ImportError):  # Windows has none, and edits lines by itself.
        import readline  # noqa: F401
    say(f"Session {name}. {_HELP}", "dim")
    typed_ahead: list[str] = []
    while True:
        try:
            line = typed_ahead.pop(0) if typed_ahead else input("> " if sys.stdin.isatty() else "").strip()
            if line in ("/exit", "/quit"):
                return
            if line:
                _handle_line(agent, name, line, yes, typed_ahead)
        except EOFError:
            return
        except KeyboardInterrupt:
            say("")
        except StrategraphError as error:
            say(f"Error: {error}", "red")
            if isinstance(error, UnfinishedRunError):
                say("Here, type /resume or /abandon.")


def _handle_line(agent: Agent, session: str, line: str, yes: bool, typed_ahead: list[str]) -> None:
    progress = Progress(token_style="")
    if sys.stdin.isatty() and sys.platform != "win32":  # Each line of a pipe is a turn.
        progress.listening = lambda: _steering(agent, session, progress, typed_ahead)
    if line == "/compress":
        _compress(agent, session)
    elif line == "/resume":
        _turn(agent, agent.stream_resume(session), progress, yes)
    elif line == "/abandon":
        run_blocking(agent.abandon(session))
    elif _is_command(line):
        say(_HELP)
    else:
        _turn(agent, agent.stream(line, session=session), progress, yes)


def _is_command(line: str) -> bool:
    """A path such as /tmp/x is a message."""
    return line.startswith("/") and line[1:].isalpha()


@contextlib.asynccontextmanager
async def _steering(agent: Agent, session: str, progress: Progress, typed_ahead: list[str]) -> AsyncIterator[None]:
    """Send the run each line that is typed. A command, or a line that comes too late, waits for the run's end."""
    loop, terminal, lines = asyncio.get_running_loop(), sys.stdin.fileno(), asyncio.Queue[str | None]()

    def read() -> None:
        if not (data := os.read(terminal, 65_536)):  # Ctrl-D.
            loop.remove_reader(terminal)
        for line in data.decode(sys.stdin.encoding, "replace").splitlines() if data else ["/exit"]:
            lines.put_nowait(line.strip())

    async def forward() -> None:
        while (line := await lines.get()) is not None:
            if typed_ahead or _is_command(line):
                typed_ahead.append(line)
            elif line:
                try:
                    await agent.send(session, line)
                    progress.line("(sent)", "dim")
                except SessionError:
                    typed_ahead.append(line)

    loop.add_reader(terminal, read)
    forwarding = asyncio.create_task(forward())
    try:
        yield
    finally:
        loop.remove_reader(terminal)
        lines.put_nowait(None)
        await forwarding


def _turn(agent: Agent, stream: RunStream, progress: Progress, yes: bool) -> None:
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
