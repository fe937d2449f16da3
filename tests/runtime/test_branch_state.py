"""A branch's step that does not finish leaves the shared state as it found it, but for the others' changes."""

import asyncio
from dataclasses import dataclass, field

import pytest
from pydantic import BaseModel

from strategraph import Agent, NodeError
from strategraph.nodes import Parallel
from strategraph.testing import ScriptedModel
from tests.support.agents import chain


@dataclass
class Plain:
    total: int = 0
    items: list[str] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)
    notes: str = ""


class Modelled(BaseModel):
    total: int = 0
    items: list[str] = []
    counts: dict[str, int] = {}
    notes: str = ""


def change(state, name, amount):
    state.total += amount
    state.items.append(name)
    state.counts["all"] = state.counts.get("all", 0) + amount
    state.counts[name] = state.counts.get(name, 0) + 1
    state.notes += name


async def wait(turns):
    for _ in range(turns):
        await asyncio.sleep(0)


@pytest.mark.parametrize("kind", [Plain, Modelled])
@pytest.mark.parametrize("waits", [(0, 0), (5, 0), (5, 2), (0, 5)])
@pytest.mark.parametrize("stop", ["pause", "error", "retry"])
async def test_a_change_counts_once(stop, waits, kind, tmp_path):
    tries = []

    async def stops(ctx, value):
        state = ctx.state(kind)
        await wait(1)
        change(state, "a", 100)
        await wait(waits[0])
        tries.append(1)
        if stop != "pause" and len(tries) == 1:
            raise ConnectionError
        return stop == "pause" and ctx.ask("Sure?")

    async def other(ctx, value):
        state = ctx.state(kind)
        items = state.items
        await wait(waits[1])
        change(state, "b", 1)
        items.append("c")

    def report(ctx, value):
        state = ctx.state(kind)
        return [state.total, sorted(state.items), state.counts, "".join(sorted(state.notes))]

    def agent():
        branch = chain(stops)
        if stop == "retry":
            branch.retry("stops", wait=0)
        return Agent(ScriptedModel([]), strategy=chain(Parallel(branch, other), report), store=tmp_path / "agent.db")

    if stop == "error":
        with pytest.raises(NodeError):
            await agent().run("go", session="s")
    else:
        await agent().run("go", session="s")
    result = await (agent().resume("s", "yes") if stop == "pause" else agent().resume("s"))
    assert result.output == [101, ["a", "b", "c"], {"all": 101, "a": 1, "b": 1}, "ab"]


@pytest.mark.parametrize("how", ["time-out", "thread"])
async def test_a_change_made_in_a_thread_counts_once(how):
    def add(ctx, value):
        ctx.state(Plain).total += 100
        return how == "time-out" and ctx.ask("Sure?")

    async def in_a_thread(ctx, value):
        await asyncio.to_thread(add, ctx, value)
        return ctx.ask("Sure?")

    async def other(ctx, value):
        await asyncio.sleep(0.05)

    branch = chain(add if how == "time-out" else in_a_thread)
    branch.timeout(next(iter(branch.nodes)), 60)
    agent = Agent(ScriptedModel([]), strategy=chain(Parallel(branch, other), lambda ctx, _: ctx.state(Plain).total))
    await agent.run("go", session="s")
    assert (await agent.resume("s", "yes")).output == 100
