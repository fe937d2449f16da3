"""Each way of giving a variant, as one function from a task's input to an Agent."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from strategraph._callables import AnyCallable, accepts, name_of
from strategraph.agent import Agent
from strategraph.compression.context import check_compressor
from strategraph.distributed import Client
from strategraph.errors import ConfigurationError, GraphError
from strategraph.experiments.variants import with_compressor
from strategraph.graph.strategy import Strategy
from strategraph.nodes import Compress

Variant = Agent | Client | Strategy | AnyCallable
Maker = Callable[[Any], Awaitable[Agent | Client]]
_NEEDS_AGENT = "To compare strategies or compressors, also pass agent=."


def read_variants(variants: Mapping[str, Variant], agent: Agent | AnyCallable | None) -> dict[str, Maker]:
    if not isinstance(variants, Mapping) or not variants:
        raise ConfigurationError(f"variants takes a dict with at least one name and its agent, not {variants!r:.80}.")
    if agent is not None and not (isinstance(agent, Agent) or _is_factory(agent)):
        raise ConfigurationError(f"agent= takes an Agent, or a function that makes one, not {agent!r:.80}.")
    makers = {}
    for name, variant in variants.items():
        if not isinstance(name, str):
            raise ConfigurationError(f"A variant's name is text, not {name!r:.80}.")
        try:
            makers[name] = _maker(variant, agent)
        except (ConfigurationError, GraphError) as error:
            raise ConfigurationError(f"In the variant {name!r}: {error}") from None
    return makers


def _maker(variant: Variant, base: Agent | AnyCallable | None) -> Maker:
    if isinstance(variant, Client):
        client = variant
        return lambda task: asyncio.sleep(0, client)
    if base is None or isinstance(variant, Agent):
        if not (isinstance(variant, Agent) or _is_factory(variant)):
            raise ConfigurationError(f"{name_of(variant)} is not an Agent or a function that makes one. {_NEEDS_AGENT}")
        return lambda task: _make(variant, task)
    if isinstance(variant, Compress):
        raise ConfigurationError("A variant is a compressor or a Strategy. Put a Compress node in one with replace().")
    if callable(variant) and not isinstance(variant, type) and accepts(variant, 0):
        return _maker(variant(), base)
    if isinstance(variant, Strategy):
        variant.validate()
        variant = variant.copy()
    else:
        check_compressor(variant)
    if isinstance(base, Agent):
        return _maker(_changed(base, variant), None)

    async def make(task: Any) -> Agent:
        return _changed(await _make(base, task), variant)

    return make


def _is_factory(value: object) -> bool:
    return callable(value) and (accepts(value, 0) or accepts(value, 1))


def _changed(agent: Agent, change: Strategy | AnyCallable) -> Agent:
    return agent._changed(strategy=change if isinstance(change, Strategy) else with_compressor(agent.strategy, change))


async def _make(source: Any, task: Any) -> Agent:
    if isinstance(source, Agent):
        return source
    made = source() if accepts(source, 0) else source(task)
    made = await made if inspect.isawaitable(made) else made
    if not isinstance(made, Agent):
        raise ConfigurationError(f"{name_of(source)} must return an Agent, not {type(made).__name__}. {_NEEDS_AGENT}")
    return made
