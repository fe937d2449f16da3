"""strategraph dev: a page on which to watch a graph run, change it and run it again."""

import contextlib
import dataclasses
import functools
import socket
import threading
import webbrowser
from collections.abc import Callable, Iterator
from typing import Annotated

import typer

from strategraph import strategies
from strategraph._callables import AnyCallable
from strategraph._checks import needs_extra
from strategraph.agent import Agent
from strategraph.cli import options
from strategraph.cli.output import say
from strategraph.cli.setup import Setup
from strategraph.cli.targets import load_graph
from strategraph.errors import ConfigurationError
from strategraph.llm.model import Model
from strategraph.log.events import Data
from strategraph.toolkits import MCPServer
from strategraph.viz import graphviz

_HOST, _USUAL_PORT = "127.0.0.1", 8321


class Reloaded(Setup):
    """Its agent is made at each save, while its MCP servers and its model stay."""

    has_client = True

    @contextlib.contextmanager
    def loader(self, target: str | None) -> Iterator[Callable[[], Agent]]:
        with contextlib.ExitStack() as running:
            served: list[AnyCallable] = []
            for server in dict.fromkeys(self.mcp):
                served += running.enter_context(MCPServer(server)).tools
            around_it = dataclasses.replace(self, strategy=target or self.strategy)

            def load() -> Agent:
                found = load_graph(target) if target and target not in strategies.__all__ else None
                if isinstance(found, Agent):
                    return self._own_agent(found, served, resuming=False)
                if target and self.strategy:
                    raise ConfigurationError(f"{target} is a Strategy already. Leave --strategy out.")
                return around_it.default_agent(served)

            yield load

    def default_agent(self, served: list[AnyCallable]) -> Agent:
        return self._agent(None, served, resuming=False)

    def _model(self, earlier: Data) -> Model:
        return self._only_model

    @functools.cached_property
    def _only_model(self) -> Model:
        return super()._model({})


@options.group(Reloaded, without="agent")
def dev(
    setup: Reloaded,
    target: Annotated[
        str | None,
        typer.Argument(metavar="[TARGET]", help="An Agent or a Strategy as file.py:name, or a prebuilt's name."),
    ] = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="By default 8321, or else any free one.")] = None,
    no_open: Annotated[bool, typer.Option("--no-open", help="Only print the address.")] = False,
) -> None:
    """Chat with an agent in the browser while its graph lights up. Saving its file reloads it."""
    try:
        from strategraph.dev.app import DevApp
        from strategraph.dev.source import Source
        from strategraph.web.local import Server
    except ImportError as error:
        raise ConfigurationError(needs_extra("`strategraph dev` needs", "web")) from error
    with _listen(port) as listening, setup.loader(target) as load:
        app = DevApp(Source(target or setup.strategy or "the default agent", load))
        if not graphviz.is_installed():
            say(needs_extra("Graphs are shown as text. Pictures need", "viz"), "yellow")
        if setup.yes:
            say("With --yes, every call that needs approval runs unasked.", "yellow")
        address = f"http://{_HOST}:{listening.getsockname()[1]}/"
        say("Whoever has this address can run the agent's tools. Ctrl-C stops the server.", "dim")
        print(f"{address}#token={app.token}", flush=True)
        if not no_open:  # Some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=[f"{address}#ticket={app.ticket}"], daemon=True).start()
        (server := Server(app.asgi, app.drain)).run_until_signalled(listening)
    server.end_the_process()


def _listen(port: int | None) -> socket.socket:
    """The usual port comes first, so that a page which is open finds the server again after a restart."""
    try:
        return socket.create_server((_HOST, _USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        raise ConfigurationError(f"Cannot listen on port {port}: {error.strerror}. Choose another --port.") from error
