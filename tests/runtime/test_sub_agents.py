import asyncio

import pytest

from strategraph import Agent, ConfigurationError, LimitExceededError, tool
from strategraph.nodes import Approve, ExecuteTool, Subgraph
from strategraph.strategies import single_run
from strategraph.testing import ScriptedModel, call
from tests.support.agents import read, results_in, text_of

ASK = call("helper", task="find it")


def helper(script, tools=(read,), **settings):
    agent = Agent(ScriptedModel(script, name="small"), tools, system_prompt="You help.", **settings)
    return agent, agent.as_tool(name="helper", description="Finds things.")


async def test_only_the_answer_enters_the_history_and_the_usage_counts():
    child, as_tool = helper([call("read", i=1), "It is 7."])
    result = await Agent(ScriptedModel([ASK, "Seven."]), [as_tool], strategy=single_run()).run("go")
    assert list(as_tool.schema["parameters"]["properties"]) == ["task"]
    assert text_of(child.model.requests[0]) == "You help.\nfind it"
    assert (results_in(result.messages), result.usage.calls) == (["It is 7."], 4)
    assert result.path == ["call_llm", "execute_tool", "send_tool_result"]
    assert {event.scope for event in result.events} == {"", "execute_tool[0]"}


async def test_the_parents_limit_stops_the_run_and_its_own_is_a_failed_result():
    def endless(request):
        return call("read", i=len(request.messages))

    parent = Agent(ScriptedModel([ASK, "gave up"]), [helper(endless)[1]], max_tokens=3_000)
    with pytest.raises(LimitExceededError, match="max_tokens"):
        await parent.run("go")
    for limit in ("max_tokens", "max_steps"):
        result = await Agent(ScriptedModel([ASK, "gave up"]), [helper(endless, **{limit: 20})[1]]).run("go")
        assert results_in(result.messages)[0].startswith(f"Error: helper reached its {limit}")


async def test_a_cancelled_sub_agent_goes_on_from_its_last_step(tmp_path):
    ran, waiting = [], asyncio.Event()

    def pay() -> str:
        ran.append(1)
        return "paid"

    async def hang(request):
        if len(request.messages) == 2:
            return call("pay")
        waiting.set()
        await asyncio.sleep(60)

    first = Agent(ScriptedModel([ASK]), [helper(hang, [pay])[1]], store=tmp_path / "a.db")
    running = asyncio.create_task(first.run("go", session="s"))
    await waiting.wait()
    running.cancel()
    await asyncio.gather(running, return_exceptions=True)
    result = await Agent(ScriptedModel(["ok"]), [helper(["All paid."], [pay])[1]], store=tmp_path / "a.db").resume("s")
    assert (ran, results_in(result.messages)) == ([1], ["All paid."])


async def test_sub_agents_in_parallel_pause_one_by_one(tmp_path):
    def build():
        guarded, outer = single_run(), single_run()
        guarded.insert(Approve(), before="execute_tool")
        outer.replace("execute_tool", ExecuteTool(parallel=True))
        _, as_tool = helper(
            lambda r: call("read", i=1) if len(r.messages) == 2 else r.messages[-1].content[:6], strategy=guarded
        )
        return Agent(
            ScriptedModel(lambda r: [ASK, ASK] if len(r.messages) == 1 else "ok"),
            [as_tool],
            strategy=outer,
            store=tmp_path / "a.db",
        )

    assert (await build().run("go", session="s")).question.node == "execute_tool[0]/approve"
    assert (await build().resume("s", True)).question.node == "execute_tool[1]/approve"
    assert results_in((await build().resume("s", False)).messages) == ["Page 1", "Error:"]


async def test_a_subgraph_as_a_tool_uses_its_callers_model_and_tools_but_not_itself():
    as_tool = Subgraph(single_run(), history="fresh", tools=["read", "helper"]).as_tool(
        name="helper", description="Finds things."
    )
    model = ScriptedModel([ASK, call("read", i=1), "found", "done"])
    result = await Agent(model, [read, as_tool], strategy=single_run()).run("go")
    assert (results_in(result.messages), [t["name"] for t in model.requests[1].tools]) == (["found"], ["read"])


def test_a_subgraph_as_a_tool_must_name_its_tools():
    with pytest.raises(ConfigurationError, match="which tools"):
        Subgraph(single_run(), history="fresh").as_tool(name="helper", description="Finds things.")


async def test_a_rollback_undoes_a_sub_agents_calls():
    undone = []

    @tool(undo=lambda n: undone.append(n))
    def pay(n: int) -> str:
        return "paid"

    agent = Agent(ScriptedModel([ASK, "ok"]), [helper([call("pay", n=1), call("pay", n=2), "ok"], [pay])[1]])
    await agent.run("go", session="s")
    await agent.roll_back("s", "m1")
    assert undone == [2, 1]


async def test_a_sub_agent_can_be_given_a_time_out_and_another_name():
    helper = Subgraph(single_run(), history="fresh", tools=[]).as_tool(name="helper", description="Helps.")
    model = ScriptedModel([call("aide", task="look"), "found", "done"])
    result = await Agent(model, [tool(helper, name="aide", timeout=60)]).run("go")
    assert results_in(result.messages) == ["found"]
