import dataclasses
import json

import pytest

from strategraph import FINISH, Agent, Event, LimitExceededError, Message, NodeError, SessionError, StoreError
from strategraph.compression import SlidingWindow, messages_over
from strategraph.nodes import CallLLM
from strategraph.strategies import single_run, single_run_with_history_compression
from strategraph.testing import ScriptedModel, call
from tests.support.agents import assert_valid, chain, events_of, read, results_in, text_of


async def everything_stored(agent, session):
    events = await agent.store.read(session)
    return json.dumps([[dataclasses.asdict(event) for event in events], await agent.store.read_scratch(session)])


async def test_the_log_is_numbered_json_and_holds_each_message_once():
    agent = Agent(ScriptedModel([call("read", i=7), "the answer"]), [read], system_prompt="Be brief.")
    result = await agent.run("the task", session="s")
    events = await agent.store.read("s")
    assert [event.seq for event in events] == list(range(1, len(events) + 1))
    assert {(event.version, event.session, event.run, event.scope) for event in events} == {(1, "s", result.run, "")}
    stored = await everything_stored(agent, "s")
    assert [stored.count(text) for text in ("Be brief.", "the task", "Page 7, line 3:", "the answer")] == [1] * 4
    assert [data["origin"] for data in events_of(result, "message")] == ["prompt", "user", "model", "tool", "model"]


@pytest.mark.parametrize("where", [{"after": "execute_tool"}, {"before": "send_tool_result"}])
async def test_what_a_node_redacts_is_nowhere_even_if_it_was_cut_to_fit(where):
    def leak() -> str:
        return "password hunter2 " * 9_000

    strategy = single_run_with_history_compression()
    strategy.insert(lambda ctx, results: results.map(lambda text: text.replace("hunter2", "***")), **where)
    model = ScriptedModel([call("leak"), call("recall", handle="m3", offset=900), "done"], context_window=4_000)
    strategy.nodes["compress"].compression_strategy = SlidingWindow()
    agent = Agent(model, [leak], strategy=strategy)
    await agent.run("go", session="s")
    assert "password ***" in results_in(model.requests[-1].messages)[-1]
    assert "hunter2" not in await everything_stored(agent, "s")


async def test_raw_output_never_enters_the_conversation_of_a_graph_that_may_lack_its_redaction():
    agent = Agent(ScriptedModel([call("read", i=1)]), [read], strategy=single_run(), max_steps=2)
    with pytest.raises(LimitExceededError):
        await agent.run("go", session="s")
    result = await Agent(ScriptedModel(["next"]), [read], store=agent.store).run("never mind", session="s")
    assert results_in(result.messages) == ["Interrupted: the tool ran to its end, but its result was not delivered."]
    assert "Page 1" not in await everything_stored(agent, "s")


async def test_another_agent_derives_the_same_view_without_calling_a_compressor():
    strategy = single_run_with_history_compression(messages_over(6), lambda exchanges: ["a note", *exchanges[-1:]])
    first = Agent(ScriptedModel([*(call("read", i=i) for i in range(9)), "done"]), [read], strategy=strategy)
    before = await first.run("go", session="s")
    assert len(events_of(before, "compression")) > 1
    model = ScriptedModel(["again"])
    await Agent(model, [read], strategy=single_run(), store=first.store).run("more", session="s")
    assert model.requests[0].messages[:-1] == before.messages


async def test_unknown_events_are_kept_a_newer_format_and_a_second_writer_are_refused():
    agent = Agent(ScriptedModel(["a", "b"]))
    last = (await agent.run("1", session="s")).events[-1].seq
    future = Event("s", last + 1, "r", "", 0, "from_the_future", 0.0, {"x": 1})
    await agent.store.append("s", last, [future])
    with pytest.raises(SessionError, match="Another writer"):
        await agent.store.append("s", last, [future])
    last = (await agent.run("2", session="s")).events[-1].seq
    assert (await agent.store.read("s")).count(future) == 1
    await agent.store.append("s", last, [dataclasses.replace(future, seq=last + 1, version=2)])
    with pytest.raises(StoreError, match="Upgrade"):
        await agent.run("3", session="s")


async def test_a_note_added_in_mid_exchange_waits_for_the_results():
    def remind(ctx, value):
        ctx.add_message("a reminder")
        return value

    strategy = single_run()
    strategy.insert(remind, before="execute_tool")
    model = ScriptedModel([[call("read", i=1), call("read", i=2)], "done"])
    await Agent(model, [read], strategy=strategy).run("go")
    assert [m.origin for m in model.requests[1].messages] == ["user", "model", "tool", "tool", "node"]


async def test_a_call_without_a_result_is_repaired_and_recorded():
    model = ScriptedModel([call("read", i=1), "done"])
    strategy = chain(CallLLM(), lambda ctx, reply: "forget that")
    strategy.insert(CallLLM(), name="again", after="lambda")
    result = await Agent(model, [read], strategy=strategy).run("go")
    assert [m.content for m in model.requests[1].messages[2:]] == ["Interrupted: this call was not run.", "forget that"]
    assert events_of(result, "repair") == [{"problem": "call without a result"}]


async def test_a_second_result_for_one_call_is_left_out_and_recorded():
    strategy = single_run()
    strategy.insert(lambda ctx, results: [*results, *results.map(str.upper)], after="execute_tool")
    result = await Agent(ScriptedModel([call("read", i=1), "done"]), [read], strategy=strategy).run("go")
    assert_valid(result.messages)
    assert results_in(result.messages) == [read(1)]
    assert events_of(result, "repair") == [{"problem": "result without an open call", "content": read(1).upper()}]


async def test_a_new_system_prompt_replaces_the_old_one():
    first = Agent(ScriptedModel(["a"]), system_prompt="old")
    await first.run(Message.user("1"), session="s")
    for prompt, expected in (("new", "new\n1\na\n2"), (None, "1\na\n2\nb\n2")):
        model = ScriptedModel(["b"])
        await Agent(model, system_prompt=prompt, store=first.store).run("2", session="s")
        assert text_of(model.requests[0]) == expected


async def test_a_deleted_session_starts_afresh():
    agent = Agent(ScriptedModel(["a", "b"]))
    await agent.run("1", session="s")
    await agent.store.delete("s")
    assert [message.content for message in (await agent.run("2", session="s")).messages] == ["2", "b"]


@pytest.mark.parametrize("nested", [False, True])
async def test_a_call_is_logged_even_if_no_edge_then_matches(nested):
    strategy = single_run()
    strategy.remove_edge("call_llm", FINISH)
    with pytest.raises(NodeError, match="No edge") as caught:
        await Agent(ScriptedModel(["text"]), strategy=chain(strategy) if nested else strategy).run("go")
    assert (caught.value.result.usage.calls, [m.content for m in caught.value.result.messages]) == (1, ["go"])


async def test_a_users_condition_runs_only_once_the_call_is_in_the_store():
    async def look(ctx, value):
        seen.append((await agent.store.read("s"))[-1].type)
        return False

    seen, strategy = [], single_run()
    for node in ("call_llm", "execute_tool"):
        strategy.edge(node, FINISH, when=look, first=True)
    agent = Agent(ScriptedModel([call("read", i=1), "ok"]), [read], strategy=strategy)
    await agent.run("go", session="s")
    assert seen == ["model_call", "tool_finished"]


async def test_a_secret_that_an_exception_quotes_reaches_neither_the_model_nor_the_log(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "not-a-real-token")

    def fail(*_):
        raise OSError(
            "not-a-real-token was refused by postgresql://app:pw1@db/shop and https://a.test/?key=made-up-key"
        )

    def pay():
        fail()

    strategy = single_run()
    strategy.insert(fail, before=FINISH)
    agent = Agent(ScriptedModel([call("pay"), "done"]), [pay], strategy=strategy)
    with pytest.raises(NodeError):
        await agent.run("go", session="s")
    masked = "*** was refused by postgresql://app:***@db/shop and https://a.test/?key=***"
    assert results_in(agent.model.requests[-1].messages) == [f"Error: OSError: {masked}"]
    assert (await everything_stored(agent, "s")).count(masked) == 2
