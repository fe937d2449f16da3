import asyncio
import re

import pytest

from strategraph import Completion, ConfigurationError, LimitExceededError, Message, Model
from strategraph.compression import Background, Briefing, WholeHistory, messages_over
from strategraph.experiments import compare
from strategraph.testing import ScriptedModel, call
from strategraph.viz import draw
from tests.support.agents import events_of, page
from tests.support.compressing import TASK, assert_safe, compressing, failing, notes_in, summariser
from tests.support.recordings import long_run

WINDOW = 12_000


@pytest.fixture(autouse=True)
async def left_running():
    before = asyncio.all_tasks()

    def tasks():
        return asyncio.all_tasks() - before - {asyncio.current_task()}

    yield tasks
    for task in tasks():
        task.cancel()


def pages_in(messages):
    return {int(n) for message in messages for n in re.findall(r"Page (\d+), line 9", message.content)}


def noted(messages):
    return {int(n) for note in notes_in(messages) for n in re.findall(r"\bp(\d+)", note)}


def run_of(count, delay, compressor=None, **options):
    """An agent whose summariser answers `delay` turns after it was asked, and the turns at which it was asked."""
    asked, a_turn_passed = [], asyncio.Condition()

    async def slow(request):
        asked.append(turn := len(model.requests))
        async with a_turn_passed:
            await a_turn_passed.wait_for(lambda: len(model.requests) >= turn + delay)
        return f"Saw {' '.join(f'p{n}' for n in sorted(pages_in(request.messages) | noted_by(request)))}."

    def noted_by(request):
        return {int(n) for message in request.messages for n in re.findall(r"\bp(\d+)", message.content)}

    async def script(request):
        async with a_turn_passed:
            a_turn_passed.notify_all()
        for _ in range(20):  # A model takes time.
            await asyncio.sleep(0)
        turn = len(model.requests) - 1
        return call("read", i=turn) if turn < count else "Done."

    model = ScriptedModel(script, context_window=WINDOW)
    return compressing(model, Background(compressor or Briefing()), retrieval=ScriptedModel(slow), **options), asked


@pytest.mark.parametrize("compressor", [Briefing(), WholeHistory()])
@pytest.mark.parametrize("trigger", [None, messages_over(40)])
async def test_it_starts_before_the_trigger_and_keeps_what_was_said_meanwhile(compressor, trigger):
    plain = compressing([*(call("read", i=i) for i in range(30)), "Done."], window=WINDOW, trigger=trigger)
    await plain.run(TASK)
    at_the_trigger = next(n for n, request in enumerate(plain.model.requests) if notes_in(request.messages))

    agent, asked = run_of(60, 3, compressor, trigger=trigger)
    result = await agent.run(TASK)
    requests = agent.model.requests
    assert asked[0] + 3 <= at_the_trigger == next(n for n, each in enumerate(requests) if notes_in(each.messages))
    for turn, request in enumerate(requests):
        assert pages_in(request.messages) | noted(request.messages) == set(range(turn))
    assert_safe(requests)
    assert not any(each["fell_back"] for each in events_of(result, "compression"))
    first = events_of(result, "compression")[0]
    assert (first["model_calls"], first["steps"][0]["compressor"]) == (1, type(compressor).__name__)
    assert first["input_tokens"] == first["steps"][0]["input_tokens"] > 1_000
    assert result.usage.calls == len(requests) + sum(turn + 3 <= len(requests) for turn in asked)
    assert (await agent.replace().resume(result.session)).messages == result.messages


async def test_if_the_window_fills_first_the_ledger_steps_in_and_the_late_notes_join_it():
    agent, asked = run_of(45, 12)
    result = await agent.run(TASK)
    first, second, *_ = events_of(result, "compression")
    assert (first["fell_back"], second["fell_back"]) == (True, False)
    assert "the window filled" in first["steps"][0]["error"]
    assert noted(result.messages) == pages_in(agent.model.requests[asked[0] - 2].messages) != set()
    assert sum("# Ledger" in note for note in notes_in(result.messages)) == 1
    assert not events_of(result, "overflow")


async def test_an_answer_that_never_comes_holds_up_no_turn_and_no_run():
    agent, asked = run_of(70, 10**6)
    assert (await agent.run(TASK)).output == "Done."
    assert len(asked) == 1


async def test_a_failure_is_the_fallbacks_at_the_trigger():
    script = [*(call("read", i=i) for i in range(30)), "Done."]
    result = await compressing(script, Background(Briefing()), window=WINDOW, retrieval=failing()).run(TASK)
    (compression,) = events_of(result, "compression")
    assert compression["fell_back"]
    assert "SUMMARISER ERROR" in compression["steps"][0]["error"]
    assert len(events_of(result, "model_failed")) == 1


async def test_after_a_crash_the_work_is_done_again_and_nothing_is_lost(tmp_path, left_running):
    stopping, asked = run_of(60, 10**6)
    with pytest.raises(LimitExceededError):
        await stopping.replace(store=tmp_path / "s.db", max_steps=70).run(TASK, session="s")
    await asyncio.sleep(0.01)
    assert (len(asked), left_running()) == (1, set())

    agent, _ = run_of(40, 0)
    agent.model.requests += stopping.model.requests
    result = await agent.replace(store=tmp_path / "s.db").resume("s")
    assert pages_in(result.messages) | noted(result.messages) == set(range(40))
    assert not any(each["fell_back"] for each in events_of(result, "compression"))


async def test_in_a_chat_it_works_between_runs_and_is_counted_in_a_later_one():
    may_answer = asyncio.Event()

    async def held(request):
        await may_answer.wait()
        return "We talked."

    writer = ScriptedModel(held)
    agent = compressing(lambda request: page(1), Background(WholeHistory()), window=WINDOW, retrieval=writer)
    results = []
    while not (results and notes_in(results[-1].messages)):
        results.append(await agent.run("Go on.", session="s"))
        assert results[-1].events[-1].type == "run_ended"
        if writer.requests:
            may_answer.set()
        await asyncio.sleep(0.001)
    assert (await agent.store.read("s"))[-1].type == "run_ended"
    assert sum(result.usage.calls for result in results) == len(results) + 1 == len(results) + len(writer.requests)


async def test_with_a_new_agent_for_each_turn_at_most_one_call_is_wasted():
    writer, store = summariser(), compressing([]).store
    for _ in range(30):
        agent = compressing([page(1)], Background(WholeHistory()), window=WINDOW, retrieval=writer)
        result = await agent.replace(store=store).run("Go on.", session="s")
    assert len(writer.requests) == 2
    assert "The agent read some pages." in notes_in(result.messages)[0]


async def test_a_compression_that_a_person_asks_for_is_done_at_once():
    agent = compressing([page(1), page(2)], Background(WholeHistory()), window=WINDOW)
    for _ in range(2):
        await agent.run("Go on.", session="s")
    assert "compression" in [event.type for event in await agent.compress("s")]


def test_it_is_drawn_and_a_replay_waits_for_it_and_counts_it(tmp_path):
    strategy = compressing([], Background(Briefing())).strategy
    assert "Background(" in str(draw(strategy))
    comparison = compare(long_run(40), window=6_000, variants=[strategy], cache=tmp_path)
    (row,) = comparison.runs
    assert (row.fallbacks, row.overflows, row.error) == (0, 0, None)
    assert row.total_tokens - sum(row.sizes) == comparison.spent.total_tokens > 0


@pytest.mark.parametrize(("arguments", "message"), [((Briefing,), "an instance"), ((Briefing(), 20), "head_start is")])
def test_bad_settings_are_refused(arguments, message):
    with pytest.raises(ConfigurationError, match=message):
        Background(*arguments)


async def test_max_cost_stops_at_a_summariser_with_no_price():
    class Unpriced(Model):
        async def send(self, request):
            return Completion(Message("assistant", "Pages were read."))

    script = [*(call("read", i=i) for i in range(60)), "Done."]
    agent = compressing(script, Background(Briefing()), window=WINDOW, retrieval=Unpriced("mine"))
    with pytest.raises(LimitExceededError, match="price of mine"):
        await agent.replace(max_cost=1).run(TASK)
