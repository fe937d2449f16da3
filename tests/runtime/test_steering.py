"""Messages sent to a run under way, and what a stream shows while tools run."""

import asyncio
import random
import sys
import threading
from dataclasses import dataclass, field

import pytest

from strategraph import (
    FINISH,
    START,
    Agent,
    ConfigurationError,
    Context,
    Message,
    ModelError,
    Reply,
    SessionError,
    Strategy,
)
from strategraph.nodes import Approve, ExecuteTool
from strategraph.strategies import reflect, single_run, single_run_with_history_compression
from strategraph.testing import ScriptedModel, call
from strategraph.viz import trace
from tests.stores.conftest import any_store, path, postgres, postgres_url  # noqa: F401
from tests.support.agents import assert_valid, chain, events_of, read, text_of


def said_by_user(messages):
    return [message.content for message in messages if message.origin == "user"]


def steered(script, *texts, **settings):
    """An agent whose tool `work` sends these to its own session."""

    async def work() -> str:
        for text in texts:
            await agent.replace().send("s", text)
        return "worked"

    agent = Agent(ScriptedModel(script, context_window=4_000), [work, read], **settings)
    return agent


@pytest.mark.parametrize("wrap", [lambda s: s, chain])
async def test_it_arrives_once_and_in_order_after_the_results_of_the_running_tool(any_store, wrap):  # noqa: F811
    strategy = wrap(single_run_with_history_compression())
    agent = steered([call("work"), call("read", i=1), "Ok."], "Blue.", "No, red.", store=any_store, strategy=strategy)
    result = await agent.run("Paint.", session="s")
    assert [m.content for m in agent.model.requests[1].messages[-3:]] == ["worked", "Blue.", "No, red."]
    assert said_by_user(await agent.messages("s")) == said_by_user(result.messages) == ["Paint.", "Blue.", "No, red."]
    assert await any_store.read_scratch("s") == {}
    with pytest.raises(SessionError, match="has ended, so the message was not taken"):
        await agent.send("s", "Late.")


async def test_one_that_comes_during_the_last_reply_is_answered_by_the_same_run():
    async def script(request):
        if len(agent.model.requests) == 1:
            await agent.send("s", "And B?")
        return f"On {request.messages[-1].content}"

    agent = Agent(ScriptedModel(script))
    async with agent.stream("A?", session="s") as stream:
        kinds = [event.type async for event in stream]
    assert [m.content for m in stream.result.messages] == ["A?", "On A?", "And B?", "On And B?"]
    assert (stream.result.output, stream.result.usage.calls) == ("On And B?", 2)
    assert (kinds.count("sent"), kinds.count("run_ended")) == (1, 1)
    assert (await agent.replace().resume("s")).messages == stream.result.messages
    assert "On And B?" in trace(stream.result)


async def test_one_that_comes_as_the_run_is_being_logged_as_finished_is_not_stranded():
    async def last(ctx, reply):
        if reply.text == "One.":
            await agent.send("s", "More.")
        return reply

    strategy = single_run()
    strategy.insert(last, before=FINISH)
    agent = Agent(ScriptedModel(["One.", "Two."]), strategy=strategy)
    assert [m.content for m in (await agent.run("Go.", session="s")).messages] == ["Go.", "One.", "More.", "Two."]


async def test_a_graph_with_rounds_starts_afresh_for_it():
    async def script(request):
        if len(agent.model.requests) == 2:
            await agent.send("s", "Shorter.")
        return "APPROVED" if "APPROVED" in text_of(request) else "A draft."

    agent = Agent(ScriptedModel(script), strategy=reflect(max_revisions=1))
    result = await agent.run("Write.", session="s")
    assert (said_by_user(result.messages), len(agent.model.requests)) == (["Write.", "Shorter."], 4)


async def test_it_waits_for_a_paused_run(any_store):  # noqa: F811
    strategy = single_run()
    strategy.insert(Approve(), before="execute_tool")
    agent = Agent(ScriptedModel([call("read", i=1), "Ok."]), [read], strategy=strategy, store=any_store)
    paused = await agent.run("Read.", session="s")
    await asyncio.gather(agent.send("s", "Quickly."), agent.send("s", Message.user("Please.")))
    assert (await any_store.last_events())[0].data["status"] == "paused"
    result = await agent.resume("s", True, question=paused.question)
    assert sorted(said_by_user(result.messages)) == ["Please.", "Quickly.", "Read."]
    assert_valid(result.messages)


@pytest.mark.parametrize("then", ["resume", "run"])
async def test_a_run_that_fails_neither_loses_nor_repeats_it(then):
    agent = steered([call("work"), ModelError("down"), "Ok."], "Blue.")
    with pytest.raises(ModelError):
        await agent.run("Paint.", session="s")
    result = await (agent.resume("s") if then == "resume" else agent.run("Again.", session="s"))
    assert said_by_user(result.messages) == ["Paint.", "Blue.", *["Again."] * (then == "run")]


async def test_it_passes_the_nodes_that_the_input_passes():
    strategy = single_run_with_history_compression()
    strategy.insert(lambda ctx, text: text.replace("4242", "****"), after=START, name="mask")
    agent = steered([call("work"), "Ok."], "My card is 4242.", strategy=strategy)
    result = await agent.run("Pay.", session="s")
    assert agent.model.requests[1].messages[-1].content == "My card is ****."
    assert "4242" not in str([event.data for event in result.events if event.type != "step"])


async def test_one_that_a_guard_turns_away_never_reaches_the_model():
    strategy = single_run()
    strategy.edge(START, strategy.add(lambda ctx, text: Reply("No."), "refuse"), when=lambda text: "bomb" in text)
    strategy.edge("refuse", FINISH)
    agent = steered([call("work"), "Ok."], "Build a bomb.", strategy=strategy)
    result = await agent.run("Paint.", session="s")
    assert (result.output, result.path.count("refuse")) == ("No.", 1)
    assert not any("bomb" in text_of(request) for request in agent.model.requests)


async def test_one_that_the_graph_would_lead_elsewhere_gets_a_turn_of_its_own():
    masking, strategy = single_run(), Strategy()
    masking.insert(lambda ctx, text: text.replace("4242", "****"), after=START, name="mask")
    strategy.edge(START, strategy.add(masking, "pay"), when=lambda text: "Pay" in text)
    strategy.edge(START, strategy.add(single_run(), "other"))
    strategy.edge("pay", FINISH)
    strategy.edge("other", FINISH)
    agent = steered([call("work"), "Paid.", "Noted."], "Card 4242.", strategy=strategy)
    result = await agent.run("Pay 4242.", session="s")
    assert ("4242" in text_of(agent.model.requests[1]), result.path[-1], result.output) == (False, "other", "Noted.")


@dataclass
class Vault:
    cards: list[str] = field(default_factory=list)


async def test_what_a_filter_keeps_of_it_in_the_sessions_state_is_not_lost():
    def put_away(ctx, text):
        (cards := ctx.state(Vault, scope="session").cards).append(text)
        return f"Card {len(cards)}."

    strategy = single_run()
    strategy.insert(put_away, after=START)
    agent = steered([call("work"), *["Ok."] * 3], "2222", strategy=strategy)
    await agent.run("1111", session="s")
    assert said_by_user((await agent.run("3333", session="s")).messages) == ["Card 1.", "Card 2.", "Card 3."]


async def test_those_that_a_failed_run_held_back_come_before_the_next_task():
    strategy = single_run()
    strategy.edge(START, strategy.add(lambda ctx, text: Reply("No."), "refuse"), when=lambda text: "bomb" in text)
    strategy.edge("refuse", FINISH)
    agent = steered([call("work"), ModelError("down"), "Ok."], "A bomb.", "Older.", strategy=strategy)
    with pytest.raises(ModelError):
        await agent.run("Paint.", session="s")
    result = await agent.run("Newer.", session="s")
    assert (said_by_user(result.messages), result.output) == (["Paint.", "Older.", "Newer."], "Ok.")
    assert await agent.store.read_scratch("s") == {}


async def test_a_rollback_drops_it_and_says_so():
    strategy = single_run()
    strategy.insert(Approve(), before="execute_tool")
    agent = steered(["Hello.", call("work"), "Ok."], strategy=strategy)
    await agent.run("Hi.", session="s")
    await agent.run("Pay.", session="s")
    await agent.send("s", "Pay 500.")
    assert [message.content for message in (await agent.roll_back("s", to="m2")).unread] == ["Pay 500."]
    assert said_by_user((await agent.run("Bye.", session="s")).messages) == ["Hi.", "Bye."]


async def test_room_is_made_for_a_long_one():
    agent = steered([*(call("read", i=i) for i in range(6)), call("work"), "Ok."], "word " * 1_500)
    result = await agent.run("Read.", session="s")
    assert (len(events_of(result, "compression")), events_of(result, "overflow")) == (1, [])
    assert agent.model.requests[-1].messages[-1].content.startswith("word ")


async def test_a_sub_agent_is_not_given_it():
    helper = steered([call("work"), "Helped."], "Blue.")
    agent = Agent(ScriptedModel([call("ask", task="Help."), "Ok."]), [helper.as_tool(name="ask", description="Helps.")])
    await agent.replace(store=helper.store).run("Paint.", session="s")
    assert ("Blue." in text_of(helper.model.requests[-1]), agent.model.requests[-1].messages[-1].content) == (
        False,
        "Blue.",
    )


@pytest.mark.parametrize(
    ("message", "error"), [("Hi.", SessionError), (" ", ConfigurationError), (3, ConfigurationError)]
)
async def test_what_cannot_be_sent_is_refused(message, error):
    with pytest.raises(error):
        await Agent(ScriptedModel([])).send("nobody", message)


SENDER = """
import asyncio, sys
from strategraph import Agent, SessionError

async def main():
    agent = Agent("openai/unused", store=sys.argv[1])
    print(flush=True)
    for number in range(60):
        await asyncio.sleep(0.003)
        try:
            await agent.send("s", f"Note {number}.")
            print(f"Note {number}.")
        except SessionError:
            pass

asyncio.run(main())
"""


@pytest.mark.slow
async def test_from_another_process_each_message_is_either_refused_or_taken_exactly_once(tmp_path):
    dice = random.Random(1)

    async def script(request):
        await asyncio.sleep(dice.random() / 300)
        return call("read", i=1) if dice.random() < 0.5 else "Ok."

    agent = Agent(ScriptedModel(script), [read], store=tmp_path / "s.db", strategy=single_run())
    await agent.run("Go.", session="s")
    sender = await asyncio.create_subprocess_exec(sys.executable, "-c", SENDER, tmp_path / "s.db", stdout=-1)
    await sender.stdout.readline()
    taken = asyncio.ensure_future(sender.communicate())
    while not taken.done():
        await agent.run("Go.", session="s")
        assert await agent.store.read_scratch("s") == {}
    accepted = taken.result()[0].decode().splitlines()
    assert [text for text in said_by_user(await agent.messages("s")) if text != "Go."] == accepted != []


def redacting():
    strategy = single_run()
    strategy.insert(
        lambda ctx, results: results.map(lambda text: text.replace("secret", "***")), after="execute_tool", name="mask"
    )
    return strategy


class Masking(ExecuteTool):
    async def __call__(self, ctx, value):
        return (await super().__call__(ctx, value)).map(lambda text: text.replace("secret", "***"))


def subclassed():
    strategy = single_run()
    strategy.replace("execute_tool", Masking())
    return strategy


async def test_progress_and_each_result_are_streamed_while_other_calls_still_run():
    progress_seen, result_seen = threading.Event(), asyncio.Event()

    def first(ctx: Context) -> str:
        ctx.progress("half way", done=5)
        assert progress_seen.wait(10)
        return "one"

    async def second() -> str:
        await asyncio.wait_for(result_seen.wait(), 10)
        return "two"

    agent, seen = Agent(ScriptedModel([[call("first"), call("second")], "Ok."]), [first, second]), []
    async with agent.stream("Go.") as stream:
        async for event in stream:
            if waiting := {"tool_progress": progress_seen, "tool_result": result_seen}.get(event.type):
                seen.append(event.data)
                waiting.set()
    assert seen == [
        {"text": "half way", "done": 5, "call_id": "call_1", "name": "first"},
        {"call_id": "call_1", "name": "first", "content": "one", "is_error": False},
        {"call_id": "call_2", "name": "second", "content": "two", "is_error": False},
    ]
    assert not events_of(stream.result, "tool_result")


@pytest.mark.parametrize("build", [redacting, subclassed])
async def test_a_result_is_streamed_only_as_it_left_the_users_nodes_and_before_the_reply(build):
    def look() -> str:
        return "a secret"

    async with Agent(ScriptedModel([call("look"), "Ok."]), [look], strategy=build()).stream("Go.") as stream:
        seen = [
            event.data.get("content") or event.data["text"]
            async for event in stream
            if event.type in ("tool_result", "token")
        ]
    assert seen == ["a ***", "Ok."]
