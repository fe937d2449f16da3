"""A limit holds, or an error says why it cannot."""

import asyncio
import gc
import threading

import pytest

from strategraph import FINISH, Agent, LimitExceededError, ModelError, SessionError, tool
from strategraph.nodes import CallLLM, Map
from strategraph.strategies import chat, single_run
from strategraph.testing import ScriptedModel, call
from tests.support.agents import chain, model_at, read, results_in
from tests.support.provider import Provider, Say


async def slowly(request):
    await asyncio.sleep(0.001)
    return "ok"


@pytest.mark.parametrize("branch", [CallLLM(), chain(chain(CallLLM()))])
async def test_branches_that_run_at_once_do_not_pass_max_steps(branch):
    agent = Agent(ScriptedModel(slowly), strategy=chain(Map(branch)), max_steps=3)
    with pytest.raises(LimitExceededError, match="max_steps"):
        await agent.run(list("abcdefgh"), session="s")
    assert len(agent.model.requests) == 3
    result = await Agent(agent.model, strategy=agent.strategy, store=agent.store).resume("s")
    assert (result.output, len(agent.model.requests)) == (["ok"] * 8, 8)


async def test_only_the_last_call_of_branches_goes_over_max_tokens():
    one = (await Agent(ScriptedModel(slowly)).run("a")).usage.total_tokens
    agent = Agent(ScriptedModel(slowly), strategy=chain(Map(CallLLM())), max_tokens=one * 3)
    with pytest.raises(LimitExceededError, match="max_tokens"):
        await agent.run(list("abcdefgh"))
    assert len(agent.model.requests) == 3


async def test_branches_still_run_at_once_under_a_wide_limit():
    together = asyncio.Barrier(7)

    async def answer(request):
        if request.messages[-1].content != "a":
            await together.wait()
        return "ok"

    agent = Agent(ScriptedModel(answer), strategy=chain(Map(CallLLM())), max_tokens=10_000, max_seconds=20)
    assert (await agent.run(list("abcdefgh"))).output == ["ok"] * 8


@pytest.mark.parametrize("where", ["agent", "error edge", "sub-agent"])
async def test_max_cost_with_no_known_price_is_an_error(where):
    with Provider(lambda _: Say(calls=[("read", {"i": 1})])) as provider:
        strategy = single_run()
        if where == "error edge":
            strategy.edge("call_llm", FINISH, on_error=Exception)
        agent = Agent(model_at(provider), [read], strategy=strategy, max_cost=1)
        if where == "sub-agent":
            agent = Agent(
                ScriptedModel([call("helper", task="x")]), [agent.as_tool(name="helper", description="Helps.")]
            )
        with pytest.raises(LimitExceededError, match=r"price of openai/test-model is not known.*input_cost_per_token"):
            await agent.run("go")
    assert len(provider.requests) == 1


async def test_max_cost_takes_a_model_that_is_known_to_be_free():
    with Provider(["ok"]) as provider:
        for model in (ScriptedModel(["ok"]), model_at(provider, input_cost_per_token=0, output_cost_per_token=0)):
            assert (await Agent(model, max_cost=1).run("go")).output == "ok"


@pytest.mark.parametrize("stopped_by", ["time-out", "max_seconds"])
async def test_a_call_waits_for_an_earlier_one_that_is_still_running(stopped_by):
    written, let_go = [], threading.Event()

    def write(value: str) -> None:
        if value == "old":
            let_go.wait(10)
        written.append(value)

    def script(request):
        if len(model.requests) == 2:
            asyncio.get_running_loop().call_later(0.1, let_go.set)
        return [call("write", value="old"), call("write", value="new"), "done"][len(model.requests) - 1]

    model = ScriptedModel(script)
    agent = Agent(model, [tool(write, timeout=0.3 if stopped_by == "time-out" else None)])
    if stopped_by == "max_seconds":
        with pytest.raises(LimitExceededError):
            await Agent(model, [write], store=agent.store, max_seconds=0.3).run("go", session="s")
    await agent.run("go", session="s")
    assert written == ["old", "new"]


async def test_a_call_that_never_ends_blocks_its_tool_in_its_own_session_only(monkeypatch):
    monkeypatch.setattr("strategraph.runtime.tool_calls._WAIT_FOR_EARLIER_CALL", 0)
    let_go = threading.Event()

    @tool(timeout=0.2)
    def write(hang: bool) -> str:
        return str(hang and let_go.wait(10))

    script = [call("write", hang=True), call("write", hang=False), "done", call("write", hang=False), "done"]
    agent = Agent(ScriptedModel(script), [write])
    blocked, other = await agent.run("go"), await agent.run("go")
    let_go.set()
    assert "earlier call of write is still running" in results_in(blocked.messages)[1]
    assert results_in(other.messages) == ["False"]


@pytest.mark.slow
async def test_only_the_latest_unnamed_sessions_stay_in_memory():
    agent = Agent(ScriptedModel(lambda request: ModelError("down") if request.messages[-1].content == "fail" else "ok"))
    held, dropped, continued = await agent.run("a"), (await agent.run("b")).session, (await agent.run("c")).session
    await agent.run("c again", session=continued)
    await agent.run("d", session="named")
    paused = (await Agent(agent.model, strategy=chat(), store=agent.store).run("e")).session
    failed = (await asyncio.gather(agent.run("fail"), return_exceptions=True))[0].result.session
    for _ in range(300):
        await agent.run("more")
    kept = {event.session for event in await agent.store.last_events()}
    assert (len(kept), kept > {held.session, continued, "named", paused, failed}) == (256 + 5, True)
    for use in (agent.run("again", session=dropped), agent.resume(dropped), agent.fork(dropped)):
        with pytest.raises(SessionError, match=dropped):
            await use
    name = held.session
    del held
    gc.collect()
    await agent.run("more")
    assert await agent.store.read(name) == []
