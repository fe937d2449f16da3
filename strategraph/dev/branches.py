"""Forks that differ from the user's agent in their compressor or their window. Each one's log says how."""

import copy
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from strategraph.agent import Agent
from strategraph.errors import ConfigurationError
from strategraph.experiments.variants import NAMED, with_compressor
from strategraph.graph.strategy import Strategy
from strategraph.log.events import Event
from strategraph.log.session import Session, claimed

BRANCHED = "branched"
COMPRESSORS = [name for name, make in NAMED.items() if not isinstance(make(), Strategy)]
_SMALLEST_WINDOW = 200


def is_branching(event: Event) -> bool:
    """A node may record an event of the same type."""
    return event.type == BRANCHED and event.data.keys() == {"from", "compressor", "window"}


@dataclass(frozen=True)
class Variant:
    """None leaves a setting as the user's file has it."""

    compressor: str | None = None
    window: int | None = None

    @staticmethod
    def of(events: Sequence[Event]) -> "Variant":
        data = next((event.data for event in reversed(events) if is_branching(event)), {})
        return Variant(data.get("compressor"), data.get("window"))

    async def applied_to(self, agent: Agent) -> Agent:
        if self.compressor:
            if self.compressor not in COMPRESSORS:
                raise ConfigurationError(f"There is no compressor {self.compressor!r}. Use {', '.join(COMPRESSORS)}.")
            agent = agent.replace(strategy=with_compressor(agent.strategy, NAMED[self.compressor]()))
        if self.window is not None:
            await agent.model.prepare()  # Or it would set its window later.
            model, most = copy.copy(agent.model), agent.model.context_window
            if not _SMALLEST_WINDOW <= self.window <= (most or self.window):
                limit = f"to the model's own {most:,}" if most else "up"
                raise ConfigurationError(f"Try a window from {_SMALLEST_WINDOW} tokens {limit}, not {self.window:,}.")
            model.context_window = self.window
            agent = agent.replace(model=model)
        return agent


def new_name() -> str:
    return secrets.token_hex(4)


async def branch(agent: Agent, origin: str, at: str | None, variant: Variant) -> str:
    """Names a copy of `origin` up to the message `at`. With None it is empty, as for an edited first message."""
    name = new_name() if at is None else await agent.fork(origin, at, name=new_name())
    async with claimed(agent.store, name):
        session = await Session(name, agent.store).refreshed()
        await session.write([session.event(BRANCHED, {"from": origin, **vars(variant)})])
    return name
