"""A reply enters the history and the log as it left the user's nodes."""

import contextlib
import dataclasses
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from strategraph import FINISH, Agent, IncompleteReplyError, LimitExceededError, Message, NodeError, Reply, tool
from strategraph.nodes import Approve, CallLLM, Compress, LoopGuard, Parallel, Subgraph
from strategraph.strategies import chat, single_run
from strategraph.testing import ScriptedModel, call
from strategraph.viz import trace
from tests.support.agents import assert_valid, chain, read, results_in, text_of

CARD = "The card is 4242."
MASKED = "The card is ****."


def hide(text):
    return text.replace("4242", "****")


def in_place(ctx, reply):
    reply.text = hide(reply.text)
    return reply


def replaced(ctx, reply):
    return dataclasses.replace(reply, text=hide(reply.text))


def rebuilt(ctx, reply):
    return Reply(hide(reply.text), reply.tool_calls)


def with_a_note(ctx, reply):
    ctx.add_message("A number was hidden.")
    return replaced(ctx, reply)


def looks(ctx, reply):
    assert reply.text in [message.content for message in ctx.history.messages]
    return reply


def reminds(ctx, reply):
    ctx.add_message("Be brief.", key="rule")
    return reply


async def logged(agent, session="s"):
    events = await agent.store.read(session)
    return json.dumps([e.data for e in events if e.type in ("message", "run_ended", "question", "tool_started")])


def guarded(*guards):
    s = single_run()
    for number, guard in enumerate(guards):
        s.insert(guard, before=FINISH, name=f"guard_{number}")
    return s


@pytest.mark.parametrize("guard", [in_place, replaced, rebuilt, with_a_note, Subgraph(chain(looks, replaced))])
@pytest.mark.parametrize("ahead", [(), (looks,), (LoopGuard(), looks), (reminds,)])
async def test_what_a_node_masks_is_nowhere(tmp_path, guard, ahead):
    thinking = {"reasoning_content": "It is 4242."}
    model = ScriptedModel([Message("assistant", CARD, provider="openai", provider_fields=thinking), "ok"])
    agent = Agent(model, strategy=guarded(*ahead, guard), store=tmp_path / "a.db")
    result = await agent.run("Which card?", session="s")
    assert result.output == result.messages[1].content == MASKED
    assert "is 4242" not in await logged(agent) + trace(result)
    assert await agent.store.read_scratch("s") == {}
    await agent.replace(strategy=single_run()).run("Thanks.", session="s")
    assert model.requests[-1].messages[1].content == MASKED


async def test_a_transform_or_the_model_node_itself_can_mask():
    async def careful(ctx, text):
        return in_place(ctx, await CallLLM()(ctx, text))

    by_edge = chain(CallLLM())
    by_edge.remove_edge("call_llm", FINISH)
    by_edge.edge("call_llm", FINISH, transform=replaced)
    for strategy in (by_edge, chain(careful)):
        agent = Agent(ScriptedModel([CARD]), strategy=strategy)
        assert (await agent.run("go", session="s")).messages[1].content == MASKED
        assert CARD not in await logged(agent)


async def test_after_a_subgraph_a_node_masks_by_giving_a_reply():
    agent = Agent(ScriptedModel([CARD]), strategy=chain(single_run(), lambda ctx, text: Reply(hide(text))))
    assert (await agent.run("go", session="s")).messages[1].content == MASKED
    assert CARD not in await logged(agent)


async def test_other_values_leave_the_reply_as_it_is():
    async def translate(ctx, reply):
        return dataclasses.replace(await ctx.complete("In French."), finish_reason="stop")

    for node, output in [(translate, "La carte."), (lambda ctx, reply: "billing", "billing")]:
        result = await Agent(ScriptedModel([CARD, "La carte."]), strategy=guarded(node)).run("go")
        assert (result.output, result.messages[-1].content) == (output, CARD)


async def test_calls_that_a_node_changes_or_drops_are_so_in_the_history():
    def note(text: str) -> str:
        return f"Noted {text}"

    def censor(ctx, reply):
        first = reply.tool_calls[0]
        return dataclasses.replace(
            reply, tool_calls=(dataclasses.replace(first, arguments_json=hide(first.arguments_json)),)
        )

    s = single_run()
    s.insert(censor, before="execute_tool")
    agent = Agent(
        ScriptedModel([[call("note", text="card 4242"), call("note", text="card 4242!")], "ok"]), [note], strategy=s
    )
    result = await agent.run("go", session="s")
    assert_valid(result.messages)
    assert results_in(result.messages) == ["Noted card ****"]
    assert "card 4242" not in await logged(agent)


async def test_a_draft_outlasts_a_pause_and_a_new_process(tmp_path):
    def review(ctx, reply):
        return Reply(ctx.ask("What shall it say?"))

    def agent(script):
        return Agent(ScriptedModel(script), strategy=guarded(looks, review), store=tmp_path / "a.db")

    paused = await agent([CARD]).run("go", session="s")
    assert paused.messages == (await agent([]).resume("s")).messages
    assert paused.messages[-1].content == CARD
    assert [m.content for m in (await agent([]).resume("s", MASKED)).messages] == ["go", MASKED]
    assert CARD not in await logged(agent([]))


@pytest.mark.parametrize("moves_on", [True, False])
async def test_a_reply_that_a_node_refused_is_dropped_unless_it_was_streamed(moves_on):
    def refuse(ctx, reply):
        if "4242" in reply.text:
            raise ValueError("no cards")
        return reply

    for streamed in (False, True):
        agent = Agent(model := ScriptedModel([CARD, "ok"]), strategy=guarded(refuse))
        with pytest.raises(NodeError):
            _ = [e async for e in agent.stream("go", session="s")] if streamed else await agent.run("go", session="s")
        if not moves_on:
            await agent.abandon("s")
        await agent.run("again", session="s")
        assert text_of(model.requests[-1]).split("\n") == ["go", *[CARD] * streamed, "again"]
        assert (CARD in await logged(agent)) == streamed


async def test_a_model_node_holds_its_tokens_back():
    s = guarded(in_place)
    s.replace("call_llm", CallLLM(stream=False))
    events = [event async for event in Agent(ScriptedModel([CARD]), strategy=s).stream("go")]
    assert "token" not in {event.type for event in events}
    assert [e.data["content"] for e in events if e.type == "message"] == ["go", MASKED]


async def test_a_cut_off_reply_is_kept_masked_for_going_on():
    agent = Agent(model := ScriptedModel([Reply(CARD, finish_reason="length"), "ok"]), strategy=guarded(in_place))
    with pytest.raises(IncompleteReplyError) as caught:
        await agent.run("go", session="s")
    assert [m.content for m in caught.value.result.messages] == ["go", MASKED]
    await agent.run("Go on", session="s")
    assert text_of(model.requests[-1]) == f"go\n{MASKED}\nGo on"
    assert CARD not in await logged(agent)


@pytest.mark.parametrize("end", [Agent.abandon, lambda agent, session: agent.roll_back(session, "m2")])
async def test_a_chats_last_reply_is_kept_when_it_is_given_up_or_forked(end):
    agent = Agent(ScriptedModel(["Hello.", "ok", "ok"]), strategy=chat())
    await agent.run("Hi.", session="s")
    fork = await agent.fork("s")
    await end(agent, "s")
    for session in ("s", fork):
        result = await agent.replace(strategy=single_run()).run("Bye.", session=session)
        assert [m.content for m in result.messages] == ["Hi.", "Hello.", "Bye.", "ok"]


BETWEEN = {
    "looks": looks,
    "remind": reminds,
    "mask": in_place,
    "copy": rebuilt,
    "loop": LoopGuard(),
    "approve": Approve(when=lambda c: False),
}


@pytest.mark.slow
@given(st.lists(st.sampled_from(sorted(BETWEEN)), max_size=3), st.booleans(), st.booleans())
async def test_a_run_stopped_after_every_step_logs_what_an_unbroken_one_does(names, own_executor, nested):
    async def execute(ctx, reply):
        return await ctx.run_calls(reply)

    s = single_run()
    for number, name in enumerate(names):
        s.insert(BETWEEN[name], before="execute_tool", name=f"a{number}")
        s.insert(BETWEEN[name], before=FINISH, name=f"b{number}")
    if own_executor:
        s.replace("execute_tool", execute)
    s = chain(s, lambda ctx, text: text) if nested else s

    def answer(request):
        return CARD if len(results_in(request.messages)) == 2 else [CARD, call("read", i=len(request.messages))]

    whole = await Agent(ScriptedModel(answer), [read], strategy=s).run("go")
    agent, result = Agent(ScriptedModel(answer), [read], strategy=s, max_steps=1), None
    with contextlib.suppress(LimitExceededError):
        await agent.run("go", session="s")
    for _ in whole.path:
        with contextlib.suppress(LimitExceededError):
            result = await agent.replace().resume("s")
    assert result.messages == whole.messages == (await agent.replace().resume("s")).messages
    assert (CARD in await logged(agent)) == {"mask", "copy"}.isdisjoint(names)
    assert (await agent.roll_back("s", "m1")).not_undone[0][0].name == "read"


async def test_branches_see_the_reply_that_they_follow():
    s = guarded(Parallel(looks, looks, merge=lambda replies: replies[0]))
    result = await Agent(ScriptedModel([CARD]), strategy=s).run("go")
    assert [m.content for m in result.messages] == ["go", CARD]


@pytest.mark.parametrize("mask", [in_place, replaced, rebuilt])
async def test_masking_does_not_make_a_cut_off_reply_whole_or_a_tool_offered(mask):
    with pytest.raises(IncompleteReplyError):
        await Agent(ScriptedModel([Reply(CARD, finish_reason="length")]), strategy=guarded(mask)).run("go")

    def look() -> str:
        return "Looked."

    s = single_run()
    s.replace("call_llm", CallLLM(tools=[look]))
    s.insert(mask, before="execute_tool")
    result = await Agent(ScriptedModel([[call("read", i=1), call("look")], "ok"]), [read], strategy=s).run("go")
    assert [text[:19] for text in results_in(result.messages)] == ["Error: Unknown tool", "Looked."]


async def test_a_change_that_comes_too_late_is_warned_of(caplog):
    s = guarded(Compress(), in_place)
    assert (await Agent(ScriptedModel([CARD]), strategy=s).run("go")).output == MASKED
    assert "move the node earlier" in caplog.text


async def test_a_streamed_reply_is_kept_when_a_paused_run_is_given_up():
    agent = Agent(ScriptedModel([CARD, "ok"]), strategy=guarded(lambda ctx, reply: ctx.ask("Send it?") and reply))
    assert "token" in [event.type async for event in agent.stream("go", session="s")]
    await agent.abandon("s")
    assert (await agent.run("again", session="s")).messages[1].content == CARD


async def test_calls_that_ran_are_known_to_the_next_run_though_their_node_failed():
    async def execute(ctx, reply):
        ctx.emit("starting")
        await ctx.run_calls(reply)
        raise ValueError("late")

    s = single_run()
    s.replace("execute_tool", execute)
    agent = Agent(ScriptedModel([call("read", i=1), "ok"]), [read], strategy=s)
    with pytest.raises(NodeError):
        await agent.run("go", session="s")
    assert "the tool ran to its end" in results_in((await agent.run("again", session="s")).messages)[0]
    assert "custom.starting" not in {event.type for event in await agent.store.read("s")}


@pytest.mark.parametrize("node", [with_a_note, rebuilt])
async def test_a_final_result_keeps_its_type_past_a_node(node):
    @tool(final=True)
    def submit(numbers: list[int]) -> list[int]:
        return numbers

    assert (
        await Agent(ScriptedModel([call("submit", numbers=[1])]), [submit], strategy=guarded(node)).run("go")
    ).output == [1]
