"""One trial: make the variant's agent, run it here or on workers, and score it."""

import asyncio
import contextlib
import copy
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from strategraph._callables import AnyCallable, accepts, awaited, name_of
from strategraph._text import one_line
from strategraph._threads import in_thread
from strategraph.agent import Agent
from strategraph.distributed import Client
from strategraph.errors import ConfigurationError, GraphError, StrategraphError
from strategraph.experiments.live.metered import MeteredRun
from strategraph.experiments.live.record import Cap, Task
from strategraph.experiments.live.results import Trial
from strategraph.experiments.measures import is_score
from strategraph.experiments.variants import with_compressor
from strategraph.graph.strategy import Strategy
from strategraph.nodes import Compress
from strategraph.runtime.compression import check_compressor
from strategraph.runtime.result import RunResult
from strategraph.transcripts.transcript import Turn

Scorer = Callable[[Any, RunResult], Any]
_OUTPUT_KEPT = 2_000
Variant = Agent | Client | Strategy | AnyCallable
Factory = Callable[[Any], Awaitable[Agent | Client]]
_NEEDS_AGENT = "To compare strategies or compressors, also pass agent=."


async def run_trial(task: Task, variant: str, repeat: int, make: Factory, scorer: Scorer, cap: Cap) -> Trial | None:
    """None if the cap stopped it."""
    run = MeteredRun(cap)
    score, scores, seconds, output, error = 0.0, dict[str, float](), 0.0, None, None
    stage = "Making the agent raised "
    try:
        agent = await make(task.input)
        stage, began = "", time.perf_counter()
        try:
            # A copy, or a node that changes its input would change it for the other variants.
            given = task.input if isinstance(task.input, Turn) else copy.deepcopy(task.input)
            result = await (
                _run_on_workers(agent, given, run, cap) if isinstance(agent, Client) else run.run(agent, given)
            )
        finally:
            seconds = round(time.perf_counter() - began, 3)
        output, stage = str(result.output)[:_OUTPUT_KEPT], "The scorer raised "
        if not run.stopped:
            score, scores = await _score(scorer, task.input, result)
    except (Exception, SystemExit) as caught:  # A scorer may well call some program's main().
        error = one_line(f"{stage}{type(caught).__name__}: {caught}", 600)
    if run.stopped:
        return None
    spending = run.tokens, run.cost, run.compressions, run.fallbacks, seconds
    return Trial(task.name, variant, repeat, score, output, error, *spending, scores)


async def _score(scorer: Scorer, task: Any, result: RunResult) -> tuple[float, dict[str, float]]:
    """The main score, which of several is the first, and those that have names."""
    # In a thread, because a sync scorer may run a test suite, or a judge through run_sync.
    given = await awaited(await in_thread(lambda: scorer(task, result)))
    values = list(given.values()) if isinstance(given, Mapping) else [given]
    if not values or not all(map(is_score, values)):
        raise ConfigurationError(
            f"score must return a bool, a number from 0 to 1, or a dict of those by name, not {given!r:.80}."
        )
    named = {str(name): float(each) for name, each in given.items()} if isinstance(given, Mapping) else {}
    return float(values[0]), named


async def _run_on_workers(client: Client, task: Any, meter: MeteredRun, cap: Cap) -> RunResult:
    """The run is charged to the cap as its log grows."""
    session, cancelled, ended = f"trial-{secrets.token_hex(8)}", False, False
    try:
        await client.submit(task, session=session)
        async for event in client.watch(session):
            meter.count(event)
            if not cancelled and cap.reached():
                cancelled = True
                await client.cancel(session)  # And go on watching: what it spends until then counts too.
        result = await client.result(session)
        ended = result.status != "paused"
    finally:
        if not ended:  # Nobody will answer it, or count what it spends.
            with contextlib.suppress(StrategraphError):
                await client.cancel(session)
    meter.stopped = cancelled and result.status == "cancelled"
    return result


def read_variants(variants: Mapping[str, Variant], agent: Agent | AnyCallable | None) -> dict[str, Factory]:
    """Each way of giving a variant, as one function from a task's input to an Agent or a Client."""
    if not isinstance(variants, Mapping) or not variants:
        raise ConfigurationError(f"variants takes a dict with at least one name and its agent, not {variants!r:.80}.")
    if agent is not None and not (isinstance(agent, Agent) or _is_factory(agent)):
        raise ConfigurationError(f"agent= takes an Agent, or a function that makes one, not {agent!r:.80}.")
    factories = {}
    for name, variant in variants.items():
        if not isinstance(name, str):
            raise ConfigurationError(f"A variant's name is text, not {name!r:.80}.")
        try:
            factories[name] = _factory(variant, agent)
        except (ConfigurationError, GraphError) as error:
            raise ConfigurationError(f"In the variant {name!r}: {error}") from None
    return factories


def _factory(variant: Variant, base: Agent | AnyCallable | None) -> Factory:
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
        return _factory(variant(), base)
    if isinstance(variant, Strategy):
        variant.validate()
        variant = variant.copy()
    else:
        check_compressor(variant)
    if isinstance(base, Agent):
        return _factory(_changed(base, variant), None)

    async def make(task: Any) -> Agent:
        return _changed(await _make(base, task), variant)

    return make


def _is_factory(value: object) -> bool:
    return callable(value) and (accepts(value, 0) or accepts(value, 1))


def _changed(agent: Agent, change: Strategy | AnyCallable) -> Agent:
    return agent.replace(strategy=change if isinstance(change, Strategy) else with_compressor(agent.strategy, change))


async def _make(source: Any, task: Any) -> Agent:
    if isinstance(source, Agent):
        return source
    made = await awaited(source() if accepts(source, 0) else source(task))
    if not isinstance(made, Agent):
        raise ConfigurationError(f"{name_of(source)} must return an Agent, not {type(made).__name__}. {_NEEDS_AGENT}")
    return made
