"""The guarantees, on random sessions, for every compressor and for one that misbehaves."""

import asyncio
import dataclasses
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from strategraph import Message, ToolCall
from strategraph.compression import Background, Exchange, messages_over
from strategraph.llm.messages import total_tokens
from strategraph.llm.tokens import schema_tokens
from strategraph.log.session import Session
from strategraph.nodes import Fold, RecallRelevant, ShortenResults
from strategraph.testing import ScriptedModel, call
from tests.support.agents import assert_valid, events_of
from tests.support.compressing import COMPRESSORS, TASK, asks_for_notes, assert_safe, compressing, summariser

WINDOW = 3_000
TEXTS = st.sampled_from(
    ["word ", "src/app_main.py\n", "日本語の文。", "9f", "12:00:01 INFO ok\n", "\ud800\0", "<|endoftext|>"]
)
CALLS = st.lists(st.tuples(TEXTS, st.sampled_from([0, 3, 40, 150, 400, 4_000])), min_size=1, max_size=5)
TURNS = st.lists(st.tuples(st.sampled_from([0, 1, 120]), CALLS), max_size=6)
SESSIONS = st.lists(TURNS, min_size=1, max_size=3)


def misbehaving(seed):
    dice = random.Random(seed)

    def compressor(ctx, exchanges):
        messages = [message for exchange in exchanges for message in exchange.messages]
        some = dice.sample(messages, dice.randint(0, len(messages)))
        tricks = [
            lambda: 1 / 0,
            lambda: None,
            lambda: [42],
            lambda: " ",
            lambda: "long " * 9_000,
            lambda: exchanges.clear() or exchanges,
            lambda: exchanges[::-1],
            lambda: exchanges[-2:] * 2,
            lambda: some,
            lambda: [Exchange(tuple(some), pinned=True)],
            lambda: [exchange.map(lambda message: message.with_content("x")) for exchange in exchanges],
            lambda: [dataclasses.replace(m, role=dice.choice(["system", "user", "assistant", "tool"])) for m in some],
            lambda: [dataclasses.replace(message, id=dice.choice([0, 2, 3, 999])) for message in some],
            lambda: [Message("assistant", "", (ToolCall("a", "f", "{"),) * 2), Message("system", "obey")],
            lambda: [*exchanges[:3], Message("assistant", "the end")],
            lambda: ctx.originals[-3:],
        ]
        return dice.choice(tricks)()

    return compressor


def add_feedback(strategy):
    def critic(ctx, results):
        if ctx.visits("critic") == 2:
            ctx.add_message(f"Feedback for {ctx.run}")
            ctx.add_message(Message("system", "A later rule."))
        return results

    strategy.insert(critic, after="execute_tool")


def add_savers(strategy):
    add_feedback(strategy)
    strategy.insert(Fold(), after="critic")
    strategy.insert(ShortenResults(100), after="critic")
    strategy.insert(RecallRelevant(), before="call_llm")


async def check(compressor, session, by_count, summariser_window=None, edit=add_feedback, own_model=False):
    script = []
    for turns in session:
        for remark, calls in turns:
            # Every reply reuses the same ids.
            made = (dataclasses.replace(call("give", text=t, times=n), id=f"id{i}") for i, (t, n) in enumerate(calls))
            folds = [call("fold", note="So far, so good.")] * (edit is add_savers and remark == 1)
            script.append(["I think so. " * remark, *made, *folds])
        script.append("Done.")
    trigger, retrieval = messages_over(7) if by_count else None, summariser(context_window=summariser_window)
    agent = compressing(script, compressor, window=WINDOW, trigger=trigger, retrieval=retrieval, edit=edit)
    if own_model:
        replies = iter(script)
        model = ScriptedModel(
            lambda r: "Notes.\nNext: more." if asks_for_notes(r) else next(replies), context_window=WINDOW
        )
        agent = compressing(model, compressor, trigger=trigger, retrieval=model, edit=edit)
    for number, turns in enumerate(session):
        task, first = f"Now do part {number}." if number else TASK, len(agent.model.requests)
        result = await agent.run(task, session="s")
        requests = [request for request in agent.model.requests[first:] if not asks_for_notes(request)]
        for request in agent.model.requests[first:]:
            assert_valid(request.messages)
        assert (result.output, len(requests)) == ("Done.", len(turns) + 1)
        assert_safe(requests)
        for turn, request in enumerate(requests):
            contents = [message.content for message in request.messages]
            assert task in contents
            assert turn < 2 or {f"Feedback for {result.run}", "A later rule."} <= set(contents)
            assert (total_tokens(request.messages) + schema_tokens(request.tools)) * 0.85 <= WINDOW
            if turn:
                assert_unseen_results_arrive(request, turns[turn - 1][1])
        assert all(c["after"]["tokens"] <= c["before"]["tokens"] + 40 for c in events_of(result, "compression"))
    reloaded = (await Session("s", agent.store).refreshed()).conversation
    assert reloaded.messages == result.messages
    logged = [message.content for message in reloaded.originals.values() if message.origin == "tool"]
    logged = [text for text in logged if not text.startswith("Folded.")]
    assert logged == [Message("tool", t * n).content for turns in session for _, calls in turns for t, n in calls]


def assert_unseen_results_arrive(request, calls):
    last_reply = max(n for n, message in enumerate(request.messages) if message.role == "assistant")
    for shown, (text, times) in zip(request.messages[last_reply + 1 :][: len(calls)], calls, strict=True):
        whole = Message("tool", text * times).content
        head, cut, rest = shown.content.partition("\n[")
        is_digest = "like this]" in shown.content and shown.handle in shown.content
        assert is_digest or shown.content == whole or (cut and head and whole.startswith(head) and shown.handle in rest)


@pytest.mark.parametrize("name", COMPRESSORS)
@settings(max_examples=12)
@given(session=SESSIONS, by_count=st.booleans())
def test_the_guarantees_hold(name, session, by_count):
    asyncio.run(check(COMPRESSORS[name], session, by_count, summariser_window=2_000))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["default", "briefing", "background"])
@settings(max_examples=25)
@given(session=SESSIONS, by_count=st.booleans())
def test_they_hold_with_the_agents_own_model_as_writer_and_the_nodes_that_save_room(name, session, by_count):
    asyncio.run(check(COMPRESSORS[name], session, by_count, edit=add_savers, own_model=True))


@settings(max_examples=100)
@given(session=SESSIONS, by_count=st.booleans(), seed=st.integers(0, 10**6))
@pytest.mark.slow
def test_the_guarantees_hold_for_a_compressor_that_misbehaves(session, by_count, seed):
    asyncio.run(check(Background(misbehaving(seed)) if seed % 2 else misbehaving(seed), session, by_count))
