import asyncio
from dataclasses import dataclass, field

import pytest

from strategraph import Agent, LimitExceededError, NodeError
from strategraph.nodes import Approve, CallLLM, Map, Parallel
from strategraph.strategies import single_run
from strategraph.testing import ScriptedModel, call
from tests.support.agents import chain, text_of

NO_MODEL = ScriptedModel([])


async def test_branches_see_the_history_up_to_the_split_and_only_their_own_after():
    def topics(ctx, reply):
        return ["a", "b"]

    model = ScriptedModel(lambda request: text_of(request).replace("\n", "+"))
    result = await Agent(model, strategy=chain(CallLLM(), topics, Map(CallLLM(), merge=" | ".join))).run("go")
    assert result.output == "go+go+a | go+go+b"
    assert ([m.content for m in result.messages], result.usage.calls) == (["go", "go"], 3)
    assert "map[1]/call_llm" in result.path


async def test_branches_overlap_up_to_the_limit_and_keep_their_order():
    running, most = set(), []

    async def work(ctx, n):
        running.add(n)
        most.append(len(running))
        await asyncio.sleep(0.002 * (7 - n))
        running.remove(n)
        return n * n

    agent = Agent(NO_MODEL, strategy=chain(Map(work, concurrency=3)))
    assert ((await agent.run(list(range(7)))).output, max(most)) == ([n * n for n in range(7)], 3)
    assert (await agent.run([])).output == []


async def test_each_parallel_branch_has_its_own_value():
    def add(ctx, items):
        items.append(1)
        return items

    assert (await Agent(NO_MODEL, strategy=chain(Parallel(add, add))).run([0])).output == [[0, 1], [0, 1]]


async def test_a_failing_branch_cancels_the_others_and_a_resume_repeats_none_that_finished(tmp_path):
    log, broken = [], [True]

    async def work(ctx, name):
        log.append(name)
        try:
            await asyncio.sleep({"quick": 0, "bad": 0.02, "slow": 60}[name] if broken else 0)
        except asyncio.CancelledError:
            log.append("cancelled")
            raise
        if name == "bad" and broken:
            raise ValueError("no")
        return name

    def build():
        return Agent(NO_MODEL, strategy=chain(Map(work)), store=tmp_path / "a.db")

    with pytest.raises(NodeError, match=r"'map\[1\]/work' raised ValueError"):
        await build().run(["quick", "bad", "slow"], session="s")
    broken.clear()
    assert (await build().resume("s")).output == ["quick", "bad", "slow"]
    assert log == ["quick", "bad", "slow", "cancelled", "bad", "slow"]


@dataclass
class Paid:
    to: list[str] = field(default_factory=list)


async def test_each_branch_asks_its_own_question_and_they_share_the_state(tmp_path):
    def pay(ctx, to: str) -> str:
        ctx.state(Paid).to.append(to)
        return "paid"

    def answer(request):
        last = request.messages[-1]
        return call("pay", to=last.content) if last.role == "user" else last.content[:8]

    def build():
        guarded = single_run()
        guarded.insert(Approve(), before="execute_tool")
        mapped = Map(guarded, merge=lambda ctx, outputs: [outputs, ctx.state(Paid).to])
        return Agent(ScriptedModel(answer), [pay], strategy=chain(mapped), store=tmp_path / "a.db")

    result, asked = await build().run(["ann", "ann", "bob"], session="s"), []
    for decision in (True, False, True):
        asked.append(result.question.node)
        result = await build().resume("s", decision)
    assert asked == [f"map[{n}]/approve" for n in range(3)]
    assert result.output == [["paid", "Error: T", "paid"], ["ann", "bob"]]


async def test_branches_count_toward_the_limits_and_a_resume_goes_on():
    agent = Agent(NO_MODEL, strategy=chain(Map(lambda ctx, n: n + 1, concurrency=1)), max_steps=6)
    with pytest.raises(LimitExceededError):
        await agent.run(list(range(8)), session="s")
    assert (await agent.resume("s")).output == list(range(1, 9))


async def test_an_error_edge_back_with_a_new_value_starts_the_branches_anew():
    strategy = chain(Map(lambda ctx, text: text.upper(), concurrency=1))
    strategy.edge("map", "map", on_error=AttributeError, transform=lambda _: ["c", "d"])
    assert (await Agent(NO_MODEL, strategy=strategy).run(["a", None])).output == ["C", "D"]


async def test_a_limit_in_one_branch_lets_anothers_tool_finish():
    async def work(name: str) -> str:
        await asyncio.sleep(0.02 if name == "slow" else 0)
        return "worked"

    def answer(request):
        last = request.messages[-1]
        return call("work", name=last.content) if last.role == "user" else last.content

    agent = Agent(ScriptedModel(answer), [work], strategy=chain(Map(single_run())), max_steps=3)
    with pytest.raises(LimitExceededError):
        await agent.run(["slow", "quick"], session="s")
    assert (await agent.replace(max_steps=None).resume("s")).output == ["worked", "worked"]
