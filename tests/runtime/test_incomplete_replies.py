"""Nothing acts on a reply that was cut off, filtered, refused or empty."""

import pytest
from pydantic import BaseModel

from strategraph import FINISH, Agent, IncompleteReplyError, ModelError, Reply
from strategraph.compression import WholeHistory, messages_over
from strategraph.nodes import Approve, Parallel
from strategraph.strategies import chat, reflect, single_run, single_run_with_history_compression
from strategraph.testing import ScriptedModel, call
from tests.support.agents import chain, events_of, model_at, read, results_in, text_of
from tests.support.provider import Fail, Provider, Say


async def run(agent, stream, task="go", **settings):
    if not stream:
        return await agent.run(task, **settings)
    async with agent.stream(task, **settings) as events:
        async for _ in events:
            pass
    return events.result


def native(protocol, reason):
    return "refusal" if (protocol, reason) == ("anthropic", "content_filter") else reason


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("reason", ["length", "content_filter"])
async def test_no_call_of_an_incomplete_reply_runs_or_is_asked_about(protocol, reason, stream):
    cleared = []

    def clear(folder: str = "everything") -> None:
        cleared.append(folder)

    strategy = single_run()
    strategy.insert(Approve(when=lambda call: call.arguments["folder"] == "everything"), before="execute_tool")
    cut = Say(calls=[("clear", {"folder": "a"}), ("clear", {})], finish=native(protocol, reason))
    with Provider([cut, Say(calls=[("clear", {"folder": "tmp"})]), "done"]) as provider:
        result = await run(Agent(model_at(provider, protocol), [clear], strategy=strategy), stream)
    assert (result.output, result.finish_reason, cleared) == ("done", "stop", ["tmp"])
    assert all(text.startswith("Error: This call was not run: your reply") for text in results_in(result.messages)[:2])


async def test_a_model_that_is_always_cut_off_is_not_paid_for_ever():
    model = ScriptedModel(lambda _: Reply("", (call("read", i=1),), "length"))
    with pytest.raises(IncompleteReplyError, match="max_tokens"):
        await Agent(model, [read]).run("go")
    assert len(model.requests) == 5


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("reason", ["length", "content_filter"])
async def test_at_finish_it_is_an_error_and_the_conversation_keeps_it(protocol, reason, stream):
    with Provider([Say("It is safe to delete", finish=native(protocol, reason)), "nothing."]) as provider:
        agent = Agent(model_at(provider, protocol))
        with pytest.raises(IncompleteReplyError, match="It is safe to delete") as caught:
            await run(agent, stream, session="s")
        await agent.run("Go on.", session="s")
    error, result = caught.value, caught.value.result
    assert error.finish_reason in (reason, native(protocol, reason))
    assert (error.text, result.status, result.output) == ("It is safe to delete", "failed", None)
    assert events_of(result, "model_call")[-1]["finish_reason"] == result.finish_reason == error.finish_reason
    assert [m["content"] for m in provider.accepted[-1].messages] == ["go", "It is safe to delete", "Go on."]


async def test_resume_asks_again_and_keeps_only_the_new_reply():
    agent = Agent(ScriptedModel([Reply("Half", (), "length"), "Whole"]))
    with pytest.raises(IncompleteReplyError):
        await agent.run("go", session="s")
    assert [message.content for message in (await agent.resume("s")).messages] == ["go", "Whole"]


async def test_a_node_can_read_why_and_accept_the_text():
    strategy = single_run()
    strategy.insert(lambda ctx, reply: f"{reply.text} ({reply.finish_reason}, {reply.cut_off})", before=FINISH)
    result = await Agent(ScriptedModel([Reply("Half", (), "length")]), strategy=strategy).run("go")
    assert (result.output, result.finish_reason) == ("Half (length, True)", "length")


@pytest.mark.parametrize("stream", [False, True])
async def test_a_refusal_goes_to_the_fallbacks_and_is_paid_for(stream):
    with Provider(lambda _: Say(refusal="I cannot help.")) as first, Provider(["Gladly."]) as second:
        result = await run(Agent(model_at(first, fallbacks=[model_at(second, name="other")])), stream)
        with pytest.raises(IncompleteReplyError) as caught:
            await run(Agent(model_at(first, fallbacks=[model_at(first, name="other")])), stream)
    assert [message.content for message in result.messages] == ["go", "Gladly."]
    assert [data["finish_reason"] for data in events_of(result, "model_call")] == ["refusal", "stop"]
    assert (caught.value.finish_reason, caught.value.text) == ("refusal", "I cannot help.")
    assert caught.value.result.usage.calls == 2


@pytest.mark.parametrize("stream", [False, True])
async def test_an_empty_reply_is_asked_for_again(protocol, stream):
    with Provider([Say(calls=[("read", {"i": 1})]), "", "done"]) as provider:
        result = await run(Agent(model_at(provider, protocol), [read]), stream)
    assert (result.output, result.usage.calls) == ("done", 3)
    assert [message.role for message in result.messages] == ["user", "assistant", "tool", "assistant"]


async def test_empty_replies_end_in_an_error():
    model = ScriptedModel([call("read", i=1), "", " \n", "", "fine"])
    agent = Agent(model, [read])
    with pytest.raises(IncompleteReplyError, match="empty"):
        await agent.run("go", session="s")
    assert "Your reply was empty" in model.requests[3].messages[-1].content
    await agent.run("again", session="s")
    assert "Page 1" in text_of(model.requests[-1])


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("reason", ["error", "abort"])
@pytest.mark.slow
async def test_a_reply_that_the_server_broke_off_is_tried_again(reason, stream):
    with Provider([Say("It is safe", finish=reason), "It is safe to keep."]) as provider:
        assert (await run(Agent(model_at(provider, retries=1)), stream)).output == "It is safe to keep."


class Count(BaseModel):
    n: int


@pytest.mark.parametrize(
    ("settings", "script"),
    [
        ({"output": int}, [Reply("12", (), "length")]),
        ({"output": Count}, ["twelve", Reply('{"n": 12}', (), "refusal")]),
        ({"output": Count}, ["twelve", *[Reply("", (call("give_count", n=12),), "length")] * 3]),
        ({"strategy": chain(single_run())}, [Reply("12", (), "length")]),
        ({"strategy": chain(Parallel(single_run()))}, [Reply("12", (), "length")]),
        ({"strategy": reflect()}, ["draft", Reply("APPROVED, except", (), "length")]),
    ],
)
async def test_no_graph_passes_an_incomplete_reply_off_as_an_answer(settings, script):
    with pytest.raises(IncompleteReplyError):
        await Agent(ScriptedModel(script), **settings).run("go")


async def test_a_sub_agents_incomplete_answer_is_a_failed_result():
    helper = Agent(ScriptedModel([Reply("It is safe", (), "length")])).as_tool(name="helper", description="Helps.")
    result = await Agent(ScriptedModel([call("helper", task="check"), "done"]), [helper]).run("go")
    assert (result.messages[2].is_error, "cut off" in result.messages[2].content) == (True, True)


async def test_a_chat_says_that_a_reply_is_incomplete():
    result = await Agent(ScriptedModel([Reply("Half", (), "length")]), strategy=chat()).run("go")
    assert result.question.text == "Half\n[This reply is incomplete: length.]"


async def test_a_summary_that_was_filtered_is_not_used():
    writer = ScriptedModel(lambda _: Reply("The agent read", (), "content_filter"))
    strategy = single_run_with_history_compression(messages_over(6), WholeHistory(), writer)
    model = ScriptedModel([*(call("read", i=i) for i in range(4)), "done"])
    result = await Agent(model, [read], strategy=strategy).run("go")
    assert events_of(result, "compression")[0]["fell_back"]
    assert "The agent read" not in text_of(model.requests[-1])


async def test_a_message_that_a_filter_refuses_does_not_block_the_session():
    def answer(seen):
        return (
            Fail(400, "Rejected by our safety system.", code="content_policy_violation")
            if "rude" in seen.text
            else "ok"
        )

    with Provider(answer) as provider:
        agent = Agent(model_at(provider))
        with pytest.raises(ModelError):
            await agent.run("rude", session="s")
        assert (await agent.run("polite", session="s")).output == "ok"
    assert 'recall(handle="m1"' in provider.accepted[-1].text
