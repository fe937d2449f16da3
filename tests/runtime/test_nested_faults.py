"""Every append of a nested run fails in turn, and the resumed run must end as an unbroken one does."""

import asyncio
from dataclasses import dataclass, field

import pytest

from strategraph import Agent, StoreError
from strategraph.nodes import Approve, Map, Parallel, Subgraph
from strategraph.stores.memory import MemoryStore
from strategraph.strategies import single_run
from strategraph.testing import ScriptedModel, call
from tests.support.agents import assert_valid, chain, results_in


@dataclass
class Acted:
    on: list[str] = field(default_factory=list)


class FailingStore(MemoryStore):
    def __init__(self, at, for_good):
        super().__init__()
        self.at, self.for_good, self.appends, self.down = at, for_good, 0, False

    async def append(self, *arguments):
        self.appends += 1
        if self.appends == self.at or self.down:
            self.down = self.for_good
            raise StoreError("The disk is full.")
        await asyncio.sleep(0)
        await super().append(*arguments)


def answer(request):
    assert_valid(request.messages)
    last = request.messages[-1]
    if last.role != "user":
        return "+".join(results_in(request.messages))
    if any(tool["name"] == "helper" for tool in request.tools):
        return [call("helper", task=f"{last.content}{n}") for n in (1, 2)]
    return call("act", on=last.content)


def build(shape, store, ran):
    async def act(ctx, on: str) -> str:
        ran.append(on)
        ctx.state(Acted).on.append(on)
        return on.upper()

    model, guarded = ScriptedModel(answer), single_run()
    guarded.insert(Approve(), before="execute_tool")
    if shape == "sub-agents":
        tools, first = [Agent(model, [act], strategy=guarded).as_tool(name="helper", description="Acts.")], single_run()
    elif shape == "map":
        tools, first = [act], chain(lambda ctx, _: ["a", "b"], Map(guarded, merge="|".join))
    else:
        both = Parallel(guarded, chain(lambda ctx, text: f"{text}z", guarded), merge="|".join)
        tools, first = [act], Subgraph(chain(guarded, both), history="fresh")
    return Agent(
        model, tools, strategy=chain(first, lambda ctx, text: [text, sorted(ctx.state(Acted).on)]), store=store
    )


async def finish(shape, store):
    ran, result = [], None
    agent = build(shape, store, ran)
    while not (result and result.status == "finished"):
        try:
            if not await store.read("s"):
                result = await agent.run("t", session="s")
            else:
                result = await (agent.resume("s", True) if result else agent.resume("s"))
        except StoreError:
            result, store.down = None, False
    return result.output, sorted(ran)


@pytest.mark.parametrize("for_good", [False, True])
@pytest.mark.parametrize("shape", ["sub-agents", "map", pytest.param("parallel", marks=pytest.mark.slow)])
@pytest.mark.slow
async def test_a_failure_at_any_append_loses_nothing_and_repeats_no_tool(shape, for_good):
    unbroken = FailingStore(0, False)
    expected = await finish(shape, unbroken)
    unknown = 0
    for at in range(1, unbroken.appends + 1):
        output, ran = await finish(shape, FailingStore(at, for_good))
        assert len(set(ran)) == len(ran)
        unknown += "outcome unknown" in output[0]
        assert (output, ran) == expected or "outcome unknown" in output[0]
    assert 0 < unknown < unbroken.appends / 3
