"""The `strategraph` command. Each file holds one command, a family of them, or what they share."""

import sys

import typer

from strategraph.cli import chat, client, compare, dev, draw, eject, memory, run, serve, sessions, worker
from strategraph.cli.output import say
from strategraph.errors import StrategraphError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    run.run,
    chat.chat,
    run.resume,
    dev.dev,
    serve.serve,
    sessions.fork,
    sessions.trace,
    draw.draw,
    draw.diff,
    draw.check,
    eject.eject,
    worker.worker,
):
    app.command()(command)
app.command(cls=compare.CompareCommand)(compare.compare)
app.command()(compare.probes)
app.add_typer(sessions.app, name="sessions")
app.add_typer(memory.app, name="memory")
app.add_typer(client.app, name="client")


@app.callback()
def _about() -> None:
    """Agent loops as graphs that you can rewire."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")  # A console that lacks a character still shows the rest.
    try:
        app(prog_name="strategraph")
    except StrategraphError as error:
        say(f"Error: {error}", "red")
        sys.exit(1)
