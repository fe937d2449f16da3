import pytest

from strategraph import (
    FINISH,
    START,
    Agent,
    ConfigurationError,
    GraphError,
    ModelError,
    NodeError,
    SessionError,
    Strategy,
)
from strategraph.memory import Memory
from strategraph.nodes import Approve, CallLLM, Compress, ExecuteTool, LoopGuard, Subgraph
from strategraph.strategies import single_run, single_run_with_history_compression
from strategraph.testing import ScriptedModel, call
from tests.support.agents import assert_valid, chain, read, results_in, text_of


def named(strategy, name):
    return strategy.copy(name)


def asking():
    inner = single_run_with_history_compression()
    inner.insert(Approve(), before="execute_tool")
    return named(inner, "inner")


async def test_a_strategy_runs_as_a_node_on_the_same_history():
    model = ScriptedModel([call("read", i=1), "draft", "final"])
    result = await Agent(model, [read], strategy=chain(named(single_run(), "research"), CallLLM())).run("go")
    assert result.path == [
        "research/call_llm",
        "research/execute_tool",
        "research/send_tool_result",
        "research",
        "call_llm",
    ]
    assert [m.origin for m in result.messages] == ["user", "model", "tool", "model", "node", "model"]
    assert (result.output, result.usage.calls) == ("final", 3)


async def test_a_fresh_history_with_its_own_model_tools_and_prompt():
    def other() -> str:
        return "other"

    own, outer = ScriptedModel([call("other"), "found"]), ScriptedModel(["first", "last"])
    inner = Subgraph(single_run(), model=own, tools=[other], history="fresh", system_prompt="Inner.")
    strategy = chain(CallLLM())
    strategy.insert(inner, before=FINISH)
    strategy.redirect("call_llm", "single_run", strategy.add(lambda ctx, reply: reply.text, "text"))
    strategy.edge("text", "single_run")
    result = await Agent(outer, [read], strategy=strategy, system_prompt="Outer.").run("go")
    assert (text_of(own.requests[0]), [t["name"] for t in own.requests[0].tools]) == ("Inner.\nfirst", ["other"])
    assert ([m.content for m in result.messages], result.output) == (["Outer.", "go", "first"], "found")


async def test_a_subgraph_can_take_calls_and_hand_back_results():
    strategy = single_run()
    strategy.replace("execute_tool", chain(ExecuteTool()))
    result = await Agent(ScriptedModel([call("read", i=1), "ok"]), [read], strategy=strategy).run("go")
    assert results_in(result.messages) == [read(1)]
    assert all(event.type != "repair" for event in result.events)


@pytest.mark.parametrize("history", ["shared", "fresh"])
@pytest.mark.parametrize("trim", [False, True])
async def test_a_pause_two_levels_down_resumes_in_another_agent(tmp_path, history, trim):
    def build(script):
        strategy = chain(named(chain(Subgraph(asking(), history=history)), "middle"))
        return Agent(ScriptedModel(script), [read], strategy=strategy, store=tmp_path / "a.db")

    paused = await build([call("read", i=1)]).run("go", session="s")
    assert paused.question.node == "middle/inner/approve"
    if trim:
        assert (await Memory(tmp_path / "a.db").gc("s", keep_events=2)).events_deleted
    again = await build([call("read", i=1)]).resume("s", True)
    assert again.status == "paused"  # The same call again needs an approval of its own.
    last = build(["done"])
    assert (await last.resume("s", True)).output == "done"
    assert results_in(last.model.requests[0].messages) == [read(1)] * 2


async def test_a_subgraph_compresses_and_an_outer_edge_catches_its_overflow():
    script = [*(call("read", i=i) for i in range(20)), "ok"]
    model = ScriptedModel(script, context_window=3_000)
    result = await Agent(model, [read], strategy=chain(named(single_run_with_history_compression(), "a"))).run("go")
    assert (result.output, "a/compress" in result.path) == ("ok", True)

    strategy = chain(named(single_run(), "a"))
    strategy.edge("a", strategy.add(Compress()), on_error=ModelError)
    strategy.edge("compress", "a")
    result = await Agent(ScriptedModel(script, context_window=3_000), [read], strategy=strategy).run("go")
    assert (result.output, "compress" in result.path) == ("ok", True)
    assert_valid(result.messages)


async def test_an_inner_error_reaches_outer_edges_as_it_is_and_is_otherwise_placed():
    def broken(ctx, value):
        raise KeyError("x")

    strategy = chain(chain(lambda ctx, value: value + 1, broken))
    with pytest.raises(NodeError, match="'chain/broken' raised KeyError"):
        await Agent(ScriptedModel([]), strategy=strategy).run(1)
    strategy.edge("chain", FINISH, on_error=KeyError)
    assert (await Agent(ScriptedModel([]), strategy=strategy).run(1)).output == 1


async def test_a_changed_inner_graph_is_refused_on_resume():
    first = Agent(ScriptedModel([call("read", i=1)]), [read], strategy=chain(asking()))
    await first.run("go", session="s")
    with pytest.raises(SessionError, match="has changed"):
        await first.replace(strategy=chain(named(single_run(), "inner"))).resume("s", True)


async def test_fork_and_rollback_cut_inside_a_shared_subgraph():
    agent = Agent(
        ScriptedModel([call("read", i=1), call("read", i=2), "a", "b", "c"]), [read], strategy=chain(single_run())
    )
    await agent.run("go", session="s")
    forked = await agent.resume(await agent.fork("s", "m3"))
    await agent.roll_back("s", "m3")
    assert [results_in(r.messages) for r in (forked, await agent.resume("s"))] == [[read(1)]] * 2


def test_problems_inside_are_reported_with_their_place():
    broken = Strategy("broken")
    broken.edge(START, broken.add(CallLLM()))
    with pytest.raises(GraphError, match="In 'broken': 'call_llm' is a dead end"):
        chain(broken).validate()
    with pytest.raises(ConfigurationError, match="no tool 'reed'"):
        Agent(ScriptedModel([]), [read], strategy=chain(Subgraph(single_run(), tools=["reed"])))


def test_a_node_can_be_inserted_between_two_inside_a_subgraph():
    strategy = chain(single_run())
    strategy.insert(LoopGuard(), between=("single_run/call_llm", "single_run/execute_tool"))
    strategy.validate()
    assert strategy.find(LoopGuard) == ["single_run/loop_guard"]
