"""The trace's data, without a browser."""

import collections
import dataclasses
import html
import json
import re
import sys

import pytest

from strategraph import FINISH, START, Agent, ConfigurationError, ContextOverflowError, Message, NodeError, Strategy
from strategraph.compression import SlidingWindow, TrimToolOutputs, WholeHistory
from strategraph.log.records import message_record
from strategraph.nodes import Approve, ExecuteTool, Map
from strategraph.strategies import single_run, single_run_with_history_compression
from strategraph.testing import ScriptedModel, call
from strategraph.viz import trace
from strategraph.viz.trace_steps import TraceBuilder
from tests.support.agents import chain, page, read


def merged(updates):
    """The tables as lists, with each step's items in it, as the page has them."""
    tables = collections.defaultdict(dict)
    for update in updates:
        for name in update.keys() - {"session"}:
            tables[name].update(update[name])
    data = collections.defaultdict(
        list, {name: [rows[str(n)] for n in range(len(rows))] for name, rows in tables.items()}
    )
    data["steps"] = [step | {"items": []} for step in data["steps"]]
    for item in sorted(data["items"], key=lambda item: item["seq"]):
        data["steps"][item["step"]]["items"].append(item)
    return data


def data_of(run):
    return merged([json.loads(re.search(r'<script id="data" type="application/json">(.*?)</script>', trace(run))[1])])


def items(data, kind):
    return [item for step in data["steps"] for item in step["items"] if item["type"] == kind]


def message(data, index):
    record = data["messages"][index]
    return {key: value for key, value in record.items() if key != "tokens"} | {
        "content": data["texts"][record["content"]]
    }


def view(data, number):
    indexes, differences = [], []
    while number >= 0:
        number, *pieces = data["views"][number]
        differences.append(pieces)
    for pieces in reversed(differences):
        indexes = [i for p in pieces for i in (indexes[p[0] : sum(p)] if isinstance(p, list) else [p])]
    return [message(data, index) for index in indexes]


def requests(data):
    calls = [item for item in items(data, "call") if "view" in item]
    return [(view(data, c["view"]), [data["schemas"][i] for i in data["offers"][c["tools"]]]) for c in calls]


def sent_to(model):
    return [(list(map(message_record, request.messages)), list(request.tools)) for request in model.requests]


def reading(turns, window=None):
    return ScriptedModel([*(call("read", i=i) for i in range(turns)), "Done."], context_window=window)


@pytest.mark.parametrize("compressor", [None, SlidingWindow(2), TrimToolOutputs(), WholeHistory()], ids=repr)
async def test_requests_are_those_that_the_model_got_across_compressions_and_cut_results(compressor):
    def read(i: int) -> str:
        """Read a page."""
        return page(i, 900 if i == 9 else 25)

    model, summariser = reading(16, 4000), ScriptedModel(lambda request: "Pages were read.", name="summariser")
    strategy = single_run_with_history_compression(compression_strategy=compressor, retrieval_model=summariser)
    data = data_of(await Agent(model, [read], system_prompt="Be brief.", strategy=strategy).run("Read."))
    assert requests(data) == sent_to(model)
    assert len(items(data, "compression")) > 1
    assert [tool["arguments"] for tool in items(data, "tool") if "shown" in tool["result"]] == ['{"i": 9}']
    assert len([item for item in items(data, "call") if "view" not in item]) == len(summariser.requests)


async def test_one_node_may_call_the_model_often_and_run_tools_whose_ids_repeat():
    async def everything(ctx, task):
        ctx.add_message(task)
        while (reply := await ctx.call_model()).tool_calls:
            for result in await ExecuteTool()(ctx, reply):
                ctx.add_message(Message("tool", result.content, tool_call_id=result.call.id))
        ctx.add_message("Sure?")
        return await ctx.call_model(tools=[])

    model = ScriptedModel([*(dataclasses.replace(call("read", i=i), id="same") for i in (1, 2)), "Done.", "Yes."])
    data = data_of(await Agent(model, [read], strategy=chain(everything)).run("Read."))
    assert requests(data) == sent_to(model)
    shown = [(tool["arguments"], message(data, tool["result"]["message"])["content"]) for tool in items(data, "tool")]
    assert shown == [('{"i": 1}', page(1)), ('{"i": 2}', page(2))]


async def test_a_result_shows_its_own_run_and_events_show_every_run():
    model = ScriptedModel(["One.", "Two."])
    first = Agent(model, system_prompt="Old.")
    await first.run("First?", session="s")
    second = await Agent(model, system_prompt="New.", strategy=single_run(), store=first.store).run(
        "Next?", session="s"
    )
    own, whole = data_of(second), data_of(await first.store.read("s"))
    assert (requests(own), requests(whole)) == (sent_to(model)[1:], sent_to(model))
    assert [m["content"] for m in view(own, items(own, "history")[0]["view"])] == ["Old.", "First?", "One."]
    assert [len(data[key]) for data in (own, whole) for key in ("runs", "graphs")] == [1, 1, 2, 2]


async def test_each_step_names_the_link_that_it_took_after_an_overflow_too():
    script = [*(call("read", i=i) for i in range(8)), ContextOverflowError("too long", 3000), "Done."]
    result = await Agent(ScriptedModel(script), [read]).run("Read.")
    data = data_of(result)
    steps = data["steps"][:-1]
    links = [data["graphs"][0]["edges"][step["link"]] for step in steps]
    assert [(e["source"], e["target"], e["error"]) for e in links] == [
        (step["node"], step["next"], "error" in step) for step in steps
    ]
    assert [step["node"] for step in data["steps"]] == [START, *result.path, FINISH]
    assert [item["name"] for item in items(data, "event")] == ["model_failed", "overflow"]


async def test_a_call_whose_step_was_taken_back_is_not_given_later_messages():
    async def ask(ctx, task):
        ctx.add_message("Lost.")
        await ctx.call_model()
        raise ValueError("no good")

    async def again(ctx, task):
        ctx.add_message("Kept.")
        return await ctx.call_model()

    strategy = Strategy("retry")
    strategy.edge(START, strategy.add(ask))
    strategy.edge("ask", FINISH)
    strategy.edge("ask", strategy.add(again), on_error=ValueError)
    strategy.edge("again", FINISH)
    data = data_of(await Agent(ScriptedModel(["A.", "B."]), system_prompt="Hi.", strategy=strategy).run("Go."))
    assert [[m["content"] for m in messages] for messages, _ in requests(data)] == [["Hi."], ["Hi.", "Kept."]]
    assert [item.get("missing") for item in items(data, "call")] == [1, None]


async def test_a_failed_run_and_its_resumption():
    failures = [ValueError("not yet")]

    def flaky(ctx, value):
        if failures:
            raise failures.pop()
        ctx.emit("note", n=1)
        return {"ok": True}

    agent = Agent(ScriptedModel([]), strategy=chain(flaky))
    with pytest.raises(NodeError) as caught:
        await agent.run("Go.", session="s")
    last = data_of(caught.value.result)["steps"][-1]
    assert (last["node"], last["status"], last["error"]["type"]) == ("flaky", "failed", "NodeError")
    data = data_of(await agent.resume("s"))
    assert [step.get("status") for step in data["steps"]] == [None, "failed", None, "finished"]
    assert [item["name"] for item in items(data, "event")] == ["run_resumed", "custom.note"]
    assert (data["runs"][0]["status"], data["values"][data["steps"][-1]["output"]]) == ("finished", {"ok": True})


async def test_a_log_cut_anywhere_is_an_unfinished_run(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)  # Drawing each page would be slow.
    events = (await Agent(reading(1), [read]).run("Read.")).events
    assert {data_of(events[:n])["steps"][-1].get("status") for n in range(1, len(events))} == {"unfinished"}


async def test_a_pause_and_unknown_events_after_it_are_kept():
    events = (await Agent(reading(1), [read]).run("Read.")).events
    events = events[: [event.type for event in events].index("tool_started")]
    for kind, data in [("run_ended", {"status": "paused", "question": "May I?"}), ("answer", {"type": "yes"})]:
        events.append(dataclasses.replace(events[-1], seq=len(events) + 1, type=kind, data=data))
    last = data_of(events)["steps"][-1]
    assert (last["node"], last["status"]) == ("execute_tool", "paused")
    assert [item["data"] for item in last["items"]] == [{"question": "May I?"}, {"type": "yes"}]


async def test_requests_stay_exact_after_a_rollback_and_in_a_fork():
    model = ScriptedModel([call("read", i=1), call("read", i=2), "Done.", "Again.", "Forked."])
    agent = Agent(model, [read])
    await agent.run("Read.", session="s")
    fork = await agent.fork("s", "m3")
    await agent.roll_back("s", "m3")
    await agent.run("Once more.", session="s")
    await agent.run("Elsewhere.", session=fork)
    original, copy = data_of(await agent.store.read("s")), data_of(await agent.store.read(fork))
    sent = sent_to(model)
    assert (requests(original), requests(copy)) == (sent[:4], [sent[0], sent[4]])
    endings = [[step["status"] for step in data["steps"] if "status" in step] for data in (original, copy)]
    assert endings == [["finished", "rolled back", "finished"], ["forked", "finished"]]


async def test_size_is_linear_although_every_request_holds_the_whole_history():
    sizes = []
    for turns in (40, 80, 160):
        result = await Agent(reading(turns), [read], strategy=single_run()).run("Read.")
        sizes.append(len(text := trace(result)))
    assert (sizes[2] - sizes[1]) / (sizes[1] - sizes[0]) == pytest.approx(2, abs=0.06)
    assert text.count("Page 7, line 3:") == 1


async def test_a_stream_is_traced_and_saved(tmp_path):
    events = [event async for event in Agent(ScriptedModel(["Good day."])).stream("Hi.")]
    assert any(event.type == "token" for event in events)
    assert trace(iter(events), tmp_path / "t.html") == (tmp_path / "t.html").read_text(encoding="utf-8")


async def test_what_is_not_a_whole_log_is_refused():
    agent = Agent(ScriptedModel(["One.", "Two."]))
    await agent.run("First?", session="s")
    second = await agent.run("Next?", session="s")
    for given, problem in [(second.events, "from the first on"), ([], "no run"), ("s", "takes a"), (None, "takes a")]:
        with pytest.raises(ConfigurationError, match=problem):
            trace(given)


def updates_of(events, at_a_time=1):
    builder = TraceBuilder()
    for start in range(0, len(events), at_a_time):
        builder.feed(events[start : start + at_a_time])
        yield builder.update()


async def eventful_session():
    """Compressions, an overflow, a reply that a node changes, a pause, a failed branch, a failure and a rollback."""

    def shout(ctx, reply):
        return dataclasses.replace(reply, text=reply.text.upper())

    inner = single_run_with_history_compression()
    inner.insert(Approve(when=lambda call: call.arguments["i"] == 3), before="execute_tool")
    inner.insert(shout, after="call_llm")
    script = [["Let me see.", call("read", i=0)], *(call("read", i=i) for i in range(1, 12))]
    script += [ContextOverflowError("too long", 3000), "Done.", ValueError("down"), "Again."]
    strategy = chain(inner, lambda ctx, _: [1, 0], Map(lambda ctx, n: 1 / n, keep_going=True, merge=str))
    agent = Agent(ScriptedModel(script, context_window=4000), [read], strategy=strategy, record_values=True)
    await agent.run("Read.", session="s")
    await agent.resume("s", True)
    with pytest.raises(NodeError):
        await agent.run("More.", session="s")
    await agent.roll_back("s", "m3")
    await agent.run("Once more.", session="s")
    return agent.model, await agent.store.read("s")


@pytest.mark.parametrize("at_a_time", [1, 7])
async def test_many_updates_equal_one(at_a_time, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    model, events = await eventful_session()
    updates = list(updates_of(events, at_a_time))
    assert json.loads(json.dumps(updates, allow_nan=False)) == updates
    data = merged(updates)
    assert data == data_of(events)
    assert {"paused", "branch failed", "failed", "rolled back"} < {step.get("status") for step in data["steps"]}
    assert [request for request in sent_to(model) if request in requests(data)] == requests(data)
    assert len(requests(data)) == len(model.requests) - 2
    assert message(data, items(data, "call")[0]["reply"])["content"] == "LET ME SEE."


async def test_an_update_does_not_grow_with_the_session_even_inside_one_step():
    async def everything(ctx, task):
        ctx.add_message(task)
        while (reply := await ctx.call_model()).tool_calls:
            for result in await ExecuteTool()(ctx, reply):
                ctx.add_message(Message("tool", result.content, tool_call_id=result.call.id))

    for strategy in (chain(single_run()), chain(everything)):
        largest = []
        for turns in (5, 50):
            events = (await Agent(reading(turns), [read], strategy=strategy, max_steps=None).run("Read.")).events
            largest.append(max(len(str(update)) for update in updates_of(events) if "graphs" not in update))
        assert largest[1] < largest[0] * 1.05


async def test_the_builder_passes_over_what_it_has_had_and_refuses_a_gap():
    events = [event async for event in Agent(ScriptedModel(["Good day."])).stream("Hi.", session="s")]
    builder = TraceBuilder()
    builder.feed(events)
    assert merged([builder.update()]) == data_of(events)
    builder.feed(events)
    assert builder.update() == {"session": "s"}
    with pytest.raises(ValueError, match="Feed every event"):
        TraceBuilder().feed(events[1:])


async def test_a_notebook_is_given_the_page_in_a_frame():
    page = trace(await Agent(ScriptedModel(['"></iframe>'])).run("Hi."))
    frame = page._repr_html_()
    assert isinstance(page, str)
    assert page.startswith("<!doctype html>")
    assert html.unescape(re.search(r'sandbox="allow-scripts".* srcdoc="([^"]*)"></iframe>', frame)[1]) == page


async def test_a_step_that_fails_shows_the_input_that_it_was_given():
    strategy = Strategy("invert")
    invert = strategy.add(lambda ctx, n: 1 / n, "invert")
    strategy.edge(START, invert, transform=lambda text: int(text))
    strategy.edge(invert, FINISH)
    with pytest.raises(NodeError) as caught:
        await Agent(ScriptedModel([]), strategy=strategy, record_values=True).run("0")
    data = data_of(caught.value.result)
    assert data["values"][data["steps"][-1]["values"]["input"]] == 0


async def test_a_call_that_goes_on_after_a_pause_is_one_call():
    guarded = single_run()
    guarded.insert(Approve(), before="execute_tool")
    helper = Agent(ScriptedModel([call("read", i=1), "Read."]), [read], strategy=guarded)
    agent = Agent(ScriptedModel([call("ask", task="Go."), "Ok."]), [helper.as_tool(name="ask", description="Helps.")])
    await agent.run("Go.", session="s")
    tools = [item for item in data_of(await agent.resume("s", True))["items"] if item["type"] == "tool"]
    assert [(tool["name"], "result" in tool) for tool in tools] == [("ask", True), ("read", True)]
