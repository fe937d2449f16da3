"""A message's lifetime and key, and results that are shown short."""

import pytest

from strategraph import START, Agent, ConfigurationError, Message
from strategraph.compression import Ledger, SlidingWindow, WholeHistory
from strategraph.strategies import single_run_with_history_compression
from strategraph.testing import ScriptedModel, call
from tests.support.agents import assert_valid, events_of, model_at, page, read, results_in, text_of
from tests.support.provider import Provider, Say

TURNS = 30


async def run_with(*each_turn, first=None, compressor=None, store=None):
    s = single_run_with_history_compression(None, compressor, ScriptedModel(lambda request: "Pages were read."))
    for number, add in enumerate(each_turn):
        s.insert(lambda ctx, value, add=add: add(ctx) or value, after="execute_tool", name=f"turn_{number}")
    if first:
        s.insert(lambda ctx, value: first(ctx) or value, after=START, name="first")
    model = ScriptedModel([*(call("read", i=n) for n in range(TURNS)), "ok"], context_window=4_000)
    agent = Agent(model, [read], strategy=s, store=store)
    result = await agent.run("go", session="s")
    assert events_of(result, "compression")
    assert (await agent.replace().resume("s")).messages == result.messages
    for request in model.requests:
        assert_valid(request.messages)
    return model.requests


def turn(ctx):
    return ctx.visits("execute_tool")


@pytest.mark.parametrize("compressor", [Ledger(), SlidingWindow(), WholeHistory(), lambda exchanges: []])
async def test_a_pinned_rule_stays_while_retrieved_text_comes_and_goes(compressor, tmp_path):
    requests = await run_with(
        lambda ctx: ctx.add_message(f"Found at turn {turn(ctx)}.", lifetime="next_request"),
        first=lambda ctx: ctx.add_message("Never go to Rome.", lifetime="pinned"),
        compressor=compressor,
        store=tmp_path / "a.db",
    )
    for number, request in enumerate(requests[1:], 1):
        assert [m.content for m in request.messages[:2]] == ["Never go to Rome.", "go"]
        assert text_of(request).count("Found at turn") == 1
        assert request.messages[-1].content == f"Found at turn {number}."


@pytest.mark.parametrize("role", ["system", "user"])
async def test_a_later_message_replaces_the_one_with_its_key(role):
    def clock(ctx):
        ctx.add_message(Message(role, f"It is {turn(ctx)} o'clock." if turn(ctx) < TURNS else ""), key="clock")

    *requests, last = await run_with(clock)
    assert [text_of(request).count("o'clock") for request in (*requests[1:], last)] == [1] * (TURNS - 1) + [0]
    assert f"It is {TURNS - 1} o'clock" in text_of(requests[-1])


async def test_the_same_message_again_stays_where_it_is():
    requests = await run_with(lambda ctx: ctx.add_message("A rule.", lifetime="pinned", key="rule"))
    assert {m.id for request in requests[1:] for m in request.messages if m.key} == {3}


async def test_system_messages_that_pile_up_give_way_to_each_nodes_latest():
    requests = await run_with(
        lambda ctx: ctx.add_message(Message("system", f"Status {turn(ctx)}: {page(0, lines=12)}")),
        first=lambda ctx: ctx.add_message(Message("system", "Never go to Rome.")),
    )
    assert "Never go to Rome." in text_of(requests[-1])
    assert f"Status {TURNS}:" in text_of(requests[-1])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Message("user", "a", lifetime="once"), "ordinary, pinned or next_request"),
        (lambda: Message("assistant", "a", lifetime="pinned"), "Only a user or system message"),
        (lambda: Message("user", "a", key=3), "which is text"),
    ],
)
def test_a_wrong_lifetime_or_key(build, message):
    with pytest.raises(ConfigurationError, match=message):
        build()


def showing_short(*later):
    s = single_run_with_history_compression()
    for node in later:
        s.insert(node, after="execute_tool")

    def first_line(ctx, results):
        return [r.shown_as(r.content.partition("\n")[0]) if r.call.name == "read" else r for r in results]

    s.insert(first_line, after="execute_tool")
    return s


async def test_a_result_is_shown_short_and_recalled_whole(tmp_path):
    model = ScriptedModel([call("read", i=1), call("recall", handle="m3"), "ok"])
    agent = Agent(model, [read], strategy=showing_short(), store=tmp_path / "a.db")
    result = await agent.run("go", session="s")
    short, recalled = results_in(model.requests[-1].messages)
    assert short == f'{page(1, lines=1)}\n[Shortened. To read the whole: recall(handle="m3")]'
    assert recalled.endswith(page(1))
    assert (await agent.replace().resume("s")).messages == result.messages


async def test_a_short_form_does_not_give_away_what_a_later_node_redacts():
    def redact(ctx, results):
        for result in results:
            result.content = result.content.replace("fox", "***")
        return results

    result = await Agent(ScriptedModel([call("read", i=1), "ok"]), [read], strategy=showing_short(redact)).run("go")
    assert results_in(result.messages) == [page(1).replace("fox", "***")]
    assert "fox" not in str(events_of(result, "message"))


async def test_a_node_searches_what_is_out_of_view():
    async def searching(ctx, value):
        found[:] = await ctx.search("Page 2, line 7", limit=3)
        return value

    found, strategy = [], single_run_with_history_compression()
    strategy.insert(searching, after="execute_tool")
    model = ScriptedModel([*(call("read", i=n) for n in range(TURNS)), "ok"], context_window=4_000)
    await Agent(model, [read], strategy=strategy).run("go")
    assert (len(found), found[0].message.content, found[0].source) == (3, page(2), 'result of read {"i": 2}')
    assert page(2)[found[0].offset :].startswith(found[0].text)
    assert "Page 2, line 7" in found[0].text


@pytest.mark.parametrize("name", ["test-model", "claude-opus-5-5"])
@pytest.mark.parametrize("role", ["system", "user"])
async def test_providers_take_a_history_whose_messages_come_and_go(protocol, name, role):
    def remind(ctx, value):
        ctx.add_message(Message(role, f"Turn {turn(ctx)}."), key="turn")
        ctx.add_message(Message(role, "A hint."), lifetime="next_request")
        return value

    s = single_run_with_history_compression()
    s.insert(remind, after="check_history")
    with Provider([*[Say(calls=[("read", {"i": 1})], thinking="hm")] * 3, "ok"]) as provider:
        result = await Agent(model_at(provider, protocol, name), [read], strategy=s).run("go")
    assert (result.output, provider.invalid) == ("ok", [])
