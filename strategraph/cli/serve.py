"""strategraph serve: an agent by the AG-UI protocol, for one user on this machine."""

import dataclasses
import os
from typing import Annotated

import typer

from strategraph import strategies
from strategraph._checks import needs_extra
from strategraph.agent import Agent
from strategraph.cli import options
from strategraph.cli.output import say
from strategraph.cli.setup import Setup
from strategraph.cli.targets import load_graph
from strategraph.errors import ConfigurationError


class Served(Setup):
    has_client = True


@options.group(Served, without="agent")
def serve(
    target: Annotated[
        str, typer.Argument(metavar="TARGET", help="An Agent or a Strategy as file.py:name, or a prebuilt's name.")
    ],
    setup: Served,
    host: Annotated[str, typer.Option(help="The address. Any but loopback needs STRATEGRAPH_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="With 0, any that is free.")] = 8000,
    allow_origin: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="Let this site's pages make requests. Repeat it.")
    ] = None,
) -> None:
    """Serve an agent to AG-UI clients, for one local user. Approvals go to the client. Ctrl-C drains it."""
    try:
        from strategraph.web import ag_ui_app, local
        from strategraph.web.app import ONLY_USER
    except ImportError as error:
        raise ConfigurationError(needs_extra("`strategraph serve` needs", "web")) from error
    token = os.environ.pop("STRATEGRAPH_TOKEN", "").strip() or None  # So that no tool inherits it.
    with local.listen(host, port, token) as listening:
        found = None if target in strategies.__all__ else load_graph(target)
        if not (own := found if isinstance(found, Agent) else None):
            if setup.strategy:
                raise ConfigurationError(f"{target} is a Strategy already. Leave --strategy out.")
            setup = dataclasses.replace(setup, strategy=target)
        with setup.opened(None, own=own) as agent:
            app = ag_ui_app(agent, user=lambda request: setup.user or ONLY_USER)
            server = local.Server(local.LocalGuard(app, token, allow_origin or ()), app.drain)
            if setup.yes:
                say("With --yes, every call that needs approval runs unasked.", "yellow")
            address = f"[{host}]" if ":" in host else host
            say(f"Serving AG-UI at http://{address}:{listening.getsockname()[1]}/", "dim")
            server.run_until_signalled(listening)
    server.end_the_process()
