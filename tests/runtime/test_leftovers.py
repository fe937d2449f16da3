"""What the user said, what a tool returned and what was shown outlast a run that stops."""

import asyncio
import contextlib
import dataclasses
import json
import random
import re
import time

import pytest

from strategraph import (
    FINISH,
    START,
    Agent,
    CompressionError,
    Context,
    ContextOverflowError,
    Image,
    LimitExceededError,
    Message,
    ModelError,
    NodeError,
)
from strategraph.nodes import CallLLM, ExecuteTool, Parallel, Subgraph
from strategraph.strategies import chat, react, single_run, single_run_with_history_compression, with_memory
from strategraph.testing import ScriptedModel, call
from strategraph.viz import trace
from tests.support.agents import assert_valid, chain, model_at, results_in, text_of
from tests.support.provider import Fail, Provider, Say


def book() -> str:
    return "K7Q, card 4242"


def mask(ctx: Context, value):
    return value.replace("4242", "****") if isinstance(value, str) else value.map(lambda t: t.replace("4242", "****"))


def masking(strategy=None, node=mask):
    strategy = strategy or single_run_with_history_compression()
    strategy.insert(node, after=START, name="mask_input")
    strategy.insert(node, after="execute_tool", name="mask_results")
    return strategy


async def log_of(agent, session="s"):
    return json.dumps([dataclasses.asdict(event) for event in await agent.store.read(session)])


@pytest.fixture(params=["memory", "sqlite"])
def store(request, tmp_path):
    return tmp_path / "agent.db" if request.param == "sqlite" else Agent("openai/unused").store


async def test_a_message_outlasts_a_model_error_as_it_left_the_nodes(protocol, store):
    with Provider([Fail(503, "down"), Fail(503, "down"), "Refunded."]) as provider:
        for task in ("Refund order 17 to 4242", "Hello?"):
            with pytest.raises(ModelError) as caught:
                await Agent(model_at(provider, protocol), strategy=masking(), store=store).run(task, session="s")
        agent = Agent(model_at(provider, protocol), strategy=masking(), store=store)
        await agent.run("Please try again", session="s")
    assert [message.content for message in caught.value.result.messages] == ["Refund order 17 to ****", "Hello?"]
    assert provider.accepted[-1].text.replace("\n\n", "\n") == "Refund order 17 to ****\nHello?\nPlease try again"
    assert "to 4242" not in await log_of(agent)


@pytest.mark.parametrize("then", ["run", "abandon", "another graph", "resume"])
async def test_a_result_outlasts_a_model_error(store, then):
    model = ScriptedModel([call("book"), ModelError("503"), "ok"])
    agent = Agent(model, [book], strategy=masking(), store=store)
    with pytest.raises(ModelError):
        await agent.run("Book it", session="s")
    if then == "abandon":
        await agent.abandon("s")
    agent = Agent(model, [book], strategy=single_run() if then == "another graph" else masking(), store=store)
    await (agent.resume("s") if then == "resume" else agent.run("Well?", session="s"))
    assert results_in(model.requests[-1].messages) == ["K7Q, card ****"]
    assert "K7Q" in trace(await agent.store.read("s"))


@pytest.mark.parametrize("steps", range(1, 7))
@pytest.mark.parametrize("nested", [False, True])
async def test_at_a_limit_what_is_between_two_nodes_still_passes_them_all(store, steps, nested):
    booked = []

    def book() -> str:
        booked.append(1)
        return "K7Q, card 4242"

    strategy = chain(masking()) if nested else masking()
    with pytest.raises(LimitExceededError):
        await Agent(ScriptedModel([call("book")]), [book], strategy=strategy, store=store, max_steps=steps).run(
            "Book with card 4242", session="s"
        )
    ran, agent = len(booked), Agent(ScriptedModel(["ok"]), [book], strategy=strategy, store=store)
    await agent.run("Well?", session="s")
    (request,) = agent.model.requests
    assert [m.content for m in request.messages if m.role == "user"] == ["Book with card ****", "Well?"]
    assert ("K7Q, card ****" in text_of(request), len(booked)) == (steps >= 4, ran)
    assert "card 4242" not in await log_of(agent)


async def test_what_a_node_will_not_let_through_stays_out():
    def refuse(ctx, task):
        if "4242" in task:
            raise ValueError("no cards")
        return task

    agent = Agent(ScriptedModel(["ok"]), strategy=chain(refuse, CallLLM()))
    with pytest.raises(NodeError):
        await agent.run("card 4242", session="s")
    assert [message.content for message in (await agent.run("sorry", session="s")).messages] == ["sorry", "ok"]


async def test_no_node_is_run_again_for_a_graph_with_no_model_or_after_abandon():
    seen = []

    def charge(ctx, task):
        seen.append(task)
        if task == "first":
            raise ConnectionError
        return task

    for strategy, abandons in ((chain(charge), False), (chain(charge, CallLLM()), True)):
        agent = Agent(ScriptedModel(["ok"]), strategy=strategy)
        with pytest.raises(NodeError):
            await agent.run("first", session="s")
        if abandons:
            await agent.abandon("s")
        await agent.run("second", session="s")
    assert seen == ["first", "second"] * 2


@pytest.mark.parametrize("stopped_at", ["route", "refund"])
async def test_a_node_that_only_some_requests_reach_does_not_act_on_one_that_was_stopped(stopped_at):
    refunded, down = [], {stopped_at}

    def route(ctx, task):
        if "route" in down:
            raise ConnectionError
        return task

    def refund(ctx, task):
        if "refund" in down:
            raise ConnectionError
        refunded.append(task)
        return task

    strategy = chain(route, CallLLM())
    strategy.edge("route", strategy.add(refund), when=lambda task: task.startswith("Refund"))
    strategy.edge("refund", "call_llm")
    agent = Agent(ScriptedModel(["ok"]), strategy=strategy)
    with pytest.raises(NodeError):
        await agent.run("Refund order 17", session="s")
    down.clear()
    await agent.run("Stop, wrong order.", session="s")
    through = [event.data["through"] for event in await agent.store.read("s") if event.type == "moved_on"]
    assert (refunded, through) == ([], [["route"]] * (stopped_at == "route"))


async def test_a_node_that_hangs_on_the_last_input_does_not_hold_the_next_run():
    async def slow(ctx, task):
        await asyncio.sleep(60 * (task == "first"))
        return task

    agent = Agent(ScriptedModel(["ok"]), strategy=chain(slow, CallLLM()), max_seconds=0.3)
    with pytest.raises(LimitExceededError):
        await agent.run("first", session="s")
    assert (await asyncio.wait_for(agent.run("second", session="s"), 8)).output == "ok"


@pytest.mark.parametrize("handed", [None, "Apologise."])
async def test_a_result_outlasts_an_error_edge_to_another_model_node(handed):
    strategy = single_run()
    strategy.edge("send_tool_result", strategy.add(CallLLM(), "other"), on_error=ModelError, transform=lambda _: handed)
    strategy.edge("other", FINISH)
    result = await Agent(ScriptedModel([call("book"), ModelError("503"), "Sorry."]), [book], strategy=strategy).run(
        "go"
    )
    assert results_in(result.messages) == ["K7Q, card 4242"]


async def test_a_stream_that_is_left_through_a_generator_frees_the_session():
    async def events():
        async for event in agent.stream("first", session="s"):
            yield event

    agent = Agent(ScriptedModel(lambda r: asyncio.sleep(60 * (r.messages[-1].content == "first"), "ok")))
    async for _ in events():
        break
    assert [m.content for m in (await agent.run("second", session="s")).messages] == ["first", "second", "ok"]


@pytest.mark.parametrize("says_so", [False, True])
async def test_a_message_outlasts_an_error_edge_that_answers_for_the_model(says_so):
    def apologise(ctx, task):
        if says_so:
            ctx.add_message(Message("assistant", "Sorry."))
        return "Sorry."

    strategy = single_run()
    strategy.edge("call_llm", strategy.add(apologise), on_error=ModelError)
    strategy.edge("apologise", FINISH)
    agent = Agent(ScriptedModel([ModelError("down"), "ok"]), strategy=strategy)
    await agent.run("Refund order 17", session="s")
    said = [message.content for message in (await agent.run("Again", session="s")).messages]
    assert said == ["Refund order 17", *["Sorry."] * says_so, "Again", "ok"]


async def test_an_answer_in_a_chat_outlasts_a_limit():
    model = ScriptedModel(["Which one?", "ok"])
    agent = Agent(model, strategy=chat())
    await agent.run("Paint it", session="s")
    with pytest.raises(LimitExceededError):
        await Agent(model, strategy=chat(), store=agent.store, max_steps=1).resume("s", "The blue one")
    await agent.run("Well?", session="s")
    assert text_of(model.requests[-1]) == "Paint it\nWhich one?\nThe blue one\nWell?"


@pytest.mark.parametrize(
    ("strategy", "error"),
    [(single_run(), ContextOverflowError), (single_run_with_history_compression(), CompressionError)],
)
async def test_a_message_too_big_to_send_is_kept_without_blocking_the_session(strategy, error):
    agent = Agent(ScriptedModel(["ok"], context_window=2_000), strategy=strategy)
    with pytest.raises(error):
        await agent.run("Start. " + "word " * 9_000 + "End.", session="s")
    kept = (await agent.run("Shorter", session="s")).messages[0].content
    assert (kept[:6], kept[-4:], 'recall(handle="m1"' in kept) == ("Start.", "End.", True)


async def test_a_picture_that_the_provider_refuses_does_not_block_the_session():
    with Provider(lambda seen: Fail(400, "Invalid request.") if "image_url" in str(seen.body) else "ok") as provider:
        agent = Agent(model_at(provider))
        with pytest.raises(ModelError):
            await agent.run(Message.user("What is this?", Image.from_bytes(b"junk")), session="s")
        assert (await agent.run("Never mind", session="s")).output == "ok"
    assert provider.accepted[-1].text.startswith("What is this?")


@pytest.mark.parametrize("leave", ["with", "break", "cancel"])
async def test_the_words_of_a_stream_that_was_left_stay(protocol, store, leave):
    async def listen(stream):
        async for event in stream:
            if event.type == "token":
                heard.append(event.data["text"])
                if leave != "cancel":
                    break

    heard = []
    with Provider([Say("Once upon a time there was a fox", stall=True), "The end."]) as provider:
        agent = Agent(model_at(provider, protocol), store=store)
        stream = agent.stream("A story", session="s")
        if leave == "cancel":
            listening = asyncio.create_task(listen(stream))
            while not heard:
                await asyncio.sleep(0.01)
            listening.cancel()
            await asyncio.gather(listening, return_exceptions=True)
        else:
            async with stream if leave == "with" else contextlib.nullcontext():
                await listen(stream)
        result = await agent.run("Go on", session="s")
    asked, partial, *rest = (message.content for message in result.messages)
    assert (asked, rest) == ("A story", ["Go on", "The end."])
    assert (partial.startswith(heard[0]), "fox" in partial) == (True, False)
    assert partial.endswith("\n[This reply was interrupted.]")


async def test_a_sync_tool_that_finishes_as_the_run_is_cancelled_keeps_its_result():
    def book() -> str:
        loop.call_soon_threadsafe(running.cancel)
        time.sleep(0.01)
        return "K7Q"

    loop, agent = asyncio.get_running_loop(), Agent(ScriptedModel([call("book"), "ok"]), [book])
    running = asyncio.create_task(agent.run("Book it", session="s"))
    await asyncio.gather(running, return_exceptions=True)
    assert running.cancelled()
    assert results_in((await agent.run("Well?", session="s")).messages) == ["K7Q"]


@pytest.mark.parametrize("private", [False, True])
async def test_the_calls_of_a_branch_that_stopped_are_told(store, private):
    inner = Subgraph(masking(), history="fresh") if private else Parallel(masking())
    with pytest.raises(ModelError):
        await Agent(ScriptedModel([call("book"), ModelError("503")]), [book], strategy=chain(inner), store=store).run(
            "Book it", session="s"
        )
    result = await Agent(ScriptedModel(["ok"]), [book], store=store).run("Well?", session="s")
    assert result.messages[0].content == "[The last run stopped early. These calls had finished: book.]"


async def test_a_sub_agent_that_fails_says_which_calls_it_had_made():
    helper = Agent(ScriptedModel([call("book"), ModelError("503")]), [book]).as_tool(
        name="helper", description="Helps."
    )
    result = await Agent(ScriptedModel([call("helper", task="Book it"), "ok"]), [helper]).run("go")
    assert results_in(result.messages) == ["Error: ModelError: 503\nThese calls had finished: book."]


def in_parallel():
    strategy = single_run_with_history_compression()
    strategy.replace("execute_tool", ExecuteTool(parallel=True))
    return strategy


@pytest.mark.parametrize("seed", range(40))
async def test_wherever_runs_stop_the_next_has_every_message_and_result(seed, tmp_path):
    chance, said, finished, running = random.Random(seed), [], [], None

    async def perhaps_cancelled():
        if running and chance.random() < 0.06:
            running.cancel()
        await asyncio.sleep(0)

    async def work(n: int) -> str:
        await perhaps_cancelled()
        finished.append(f"<result {n}>")
        return f"<result {n}> card 4242 " + "filler " * chance.choice([1, 300])

    async def slow_mask(ctx, value):
        await perhaps_cancelled()
        return mask(ctx, value)

    async def answer(request):
        assert_valid(request.messages)
        assert "card 4242" not in text_of(request)
        await perhaps_cancelled()
        if chance.random() < 0.15:
            return ModelError("503")
        return "done" if chance.random() < 0.2 else [call("work", n=next(numbers)) for _ in range(chance.randint(1, 3))]

    numbers = iter(range(10_000))
    strategy = masking(chance.choice([single_run_with_history_compression, in_parallel, react])(), slow_mask)
    strategy = chance.choice([lambda s: s, chain, with_memory])(strategy)
    store = tmp_path / "agent.db" if seed % 6 == 0 else Agent("openai/unused").store
    for turn in range(6):
        model, steps = ScriptedModel(answer, context_window=4_000), chance.randint(1, 25)
        said.append(f"<message {turn}>")
        agent = Agent(
            model, [work], strategy=strategy, store=store, max_steps=steps, max_tokens=chance.randint(1, 9_000)
        )
        running = asyncio.create_task(agent.run(f"{said[-1]} card 4242", session="s"))
        with contextlib.suppress(ModelError, LimitExceededError, asyncio.CancelledError):
            await running

    def check(request):
        seen.append(text_of(request))
        if asked and asked[-1] not in found:
            found.update(
                [asked[-1]] * bool(re.search(rf"(?s)\n\[m\d+, .*{asked[-1]}", results_in(request.messages)[-1]))
            )
        found.update(text for text in wanted if text in seen[0])
        missing = next((text for text in wanted if text not in found and text not in asked), None)
        asked.extend([missing] * bool(missing))
        return call("recall", query=missing) if missing else "done"

    running, wanted, seen, asked, found = None, [*said, *finished], [], [], set()
    agent = Agent(ScriptedModel(check, context_window=4_000), [work], strategy=strategy, store=store)
    await agent.run("And now?", session="s")
    assert found == set(wanted)
    assert "card 4242" not in await log_of(agent)
