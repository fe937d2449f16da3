"""strategraph worker: `distributed.serve`, until a signal drains it."""

import asyncio
import logging
import signal
from typing import Annotated

import typer

from strategraph.agent import Agent
from strategraph.cli import options
from strategraph.cli.targets import load_graph
from strategraph.distributed import serve
from strategraph.errors import ConfigurationError

_SIGNALS = (signal.SIGTERM, signal.SIGINT)


@options.group(options.Servers)
def worker(
    target: Annotated[str, typer.Argument(metavar="AGENT", help="An Agent, as module:name or file.py:name.")],
    servers: options.Servers,
    concurrency: Annotated[int, typer.Option(min=1, help="The most sessions at once.")] = 50,
    heartbeat_timeout: Annotated[
        float, typer.Option(min=1, metavar="SECONDS", help="A worker that is silent this long loses its sessions.")
    ] = 30,
    grace_period: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="How long SIGTERM waits for steps that are under way.")
    ] = 25,
) -> None:
    """Run the sessions that clients submit through Temporal. SIGTERM or Ctrl-C drains it."""
    agent = load_graph(target)
    if not isinstance(agent, Agent):
        raise ConfigurationError(f"{target} is a Strategy. A worker needs an Agent, with its model and tools.")
    if not logging.getLogger().handlers:  # The agent's module may have set logging up.
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
        logging.getLogger("strategraph").setLevel(logging.INFO)

    async def until_signalled() -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()

        def drain(*_: object) -> None:
            for number in _SIGNALS:
                signal.signal(number, signal.SIG_DFL)  # A second one, of either kind, ends the process at once.
            loop.call_soon_threadsafe(stop.set)

        for number in _SIGNALS:
            signal.signal(number, drain)
        await serve(
            agent,
            **vars(servers),
            concurrency=concurrency,
            heartbeat_timeout=heartbeat_timeout,
            grace_period=grace_period,
            stop=stop,
        )

    asyncio.run(until_signalled())
