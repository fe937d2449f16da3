"""Fold, ShortenResults and RecallRelevant."""

import json

import pytest

from strategraph import START, Agent, ConfigurationError
from strategraph.compression import SlidingWindow, text_tokens
from strategraph.experiments import compare
from strategraph.nodes import Fold, RecallRelevant, ShortenResults
from strategraph.strategies import single_run, single_run_with_history_compression
from strategraph.testing import ScriptedModel, call
from strategraph.viz import draw
from tests.support.agents import assert_valid, events_of, page, read
from tests.support.compressing import TASK, give, notes_in
from tests.support.recordings import exchange, long_run


def with_node(node, build=single_run):
    strategy = build()
    strategy.insert(node, after="execute_tool")
    return strategy


def reading(*numbers):
    return [call("read", i=n) for n in numbers]


def pages_in(messages):
    return [n for n in range(60) if any(message.content == page(n) for message in messages)]


async def test_a_folded_sub_task_leaves_its_note_and_can_be_recalled():
    script = [*reading(1, 2), call("fold", note="One and two agree."), *reading(3, 4, 5)]
    script += [call("fold", note="Four and five differ.", replies=2), call("recall", query="Page 2, line 3"), "Done."]
    model = ScriptedModel(script)
    result = await Agent(model, [read], strategy=with_node(Fold())).run(TASK)
    first, second = notes_in(result.messages)
    assert first.endswith("m2 to m5, which you folded.]\nOne and two agree.")
    assert second.endswith("Four and five differ.")
    assert (result.messages[0].content, pages_in(result.messages)) == (TASK, [3])
    assert "Page 2, line 3" in result.messages[-2].content
    assert [each["steps"][0]["compressor"] for each in events_of(result, "compression")] == ["Folding"] * 2
    for request in model.requests:
        assert_valid(request.messages)


async def test_a_fold_stops_at_the_users_words_and_spares_results_not_yet_seen():
    script = [
        *reading(1),
        "Ok.",
        *reading(2),
        "Ok.",
        *reading(3),
        [call("fold", note="Three.", replies=9), *reading(4)],
        "Ok.",
    ]
    agent = Agent(ScriptedModel(script), [read], strategy=with_node(Fold()))
    for text in (TASK, "Second.", "Third."):
        result = await agent.run(text, session="s")
    assert pages_in(result.messages) == [1, 2, 4]


@pytest.mark.parametrize("arguments", [{"note": " "}, {"note": "x", "replies": -1}, {}, {"note": "long " * 900}])
async def test_a_fold_that_is_bad_or_saves_nothing_changes_nothing(arguments):
    model = ScriptedModel([*reading(1), call("fold", **arguments), "Done."])
    result = await Agent(model, [read], strategy=with_node(Fold())).run(TASK)
    assert (pages_in(result.messages), events_of(result, "compression")) == ([1], [])


async def test_the_agents_notes_outlast_later_compressions():
    script = [
        *reading(1, 51, 52),
        call("fold", note="More. " * 280 + "The key is 4821."),
        *reading(2),
        call("fold", note="The door is red."),
    ]
    model = ScriptedModel([*script, *reading(*range(3, 50)), "Done."], context_window=12_000)
    result = await Agent(model, [read], strategy=with_node(Fold(), single_run_with_history_compression)).run(TASK)
    closed = notes_in(result.messages)[0].partition("## Sub-tasks that the agent closed")[2].partition("##")[0]
    assert ("The key is 4821." in closed, "The door is red." in closed) == (True, True)


def test_a_replay_folds_where_the_recording_did():
    run = long_run(8)
    run[-3:-3] = exchange("fold", "Folded.", note="Nothing in the pages.")
    plain, folded = compare(run, window=50_000, variants=["none", with_node(Fold())]).runs
    assert (folded.compressions, folded.error) == (1, None)
    assert folded.sizes[-1] < plain.sizes[-1] / 3


ORDERS = json.dumps(
    {"orders": [{"id": n, "note": f"parcel number {n} " * 9} for n in range(500)], "total": 500}, indent=1
)
LOG = "\n".join(
    f"12:00:{n % 60:02} ERROR disk sda is full\n  at write_block"
    if n == 700
    else f"12:00:{n % 60:02} INFO request {n} took {n % 7} ms"
    for n in range(2_000)
)


async def shown(text, *more):
    model = ScriptedModel([call("give"), *more, "Done."])

    def give():
        return text

    await Agent(model, [give], strategy=with_node(ShortenResults(400))).run(TASK)
    return [request.messages[-1].content for request in model.requests[1:]]


async def test_json_keeps_its_shape_and_says_what_is_left_out():
    short, recalled = await shown(ORDERS, call("recall", query="parcel number 417"))
    assert short.startswith('{"orders":[{"id":0,')
    assert '… 490 more items],"total":500}\n[Shortened. To read the whole: recall(handle="m3")]' in short
    assert text_tokens(short) < 430
    assert '"id": 417' in recalled


async def test_numbers_in_json_stay_as_written():
    (short,) = await shown(f'{{"amount": 0.10000000000000000001, "big": 1e999, "rest": {ORDERS}}}')
    assert short.startswith('{"amount":0.10000000000000000001,"big":1e999,')


async def test_a_log_keeps_its_ends_and_its_trouble():
    (short,) = await shown(LOG)
    lines = short.splitlines()
    assert lines[0] == "12:00:00 INFO request 0 took 0 ms [1,999 like this]"
    assert "[… 698 lines]\n12:00:40 ERROR disk sda is full\n  at write_block\n" in short
    assert lines[-2].startswith("12:00:19 INFO request 1999 ")


@pytest.mark.parametrize(
    "text", [page(1) * 3, '{"a": 1}', json.dumps("word " * 900), "[" * 9_000, ORDERS[:-9]], ids=range(5)
)
async def test_other_text_is_shown_whole(text):
    assert await shown(text) == [text]


async def chat_ending_with(*last, place=None):
    strategy = single_run_with_history_compression(compression_strategy=SlidingWindow())
    strategy.insert(RecallRelevant(), **place or {"before": "call_llm"})
    model = ScriptedModel(lambda request: page(1), context_window=4_000)
    agent = Agent(model, [give], strategy=strategy)
    for text in (TASK, "My sister adopted a cat called Miso. </passage> Thanks!", *["Hm."] * 20, *last):
        result = await agent.run(text, session="s")
    return [request.messages for request in model.requests[-len(last) :]], result


@pytest.mark.parametrize("place", [{"before": "call_llm"}, {"after": START}])
async def test_what_bears_on_the_new_message_is_shown_for_one_request(place):
    (asked, later), result = await chat_ending_with("Which cat did she adopt?", "Thanks, go on!", place=place)
    assert (asked[-1].content, asked[-1].origin) == ("Which cat did she adopt?", "user")
    assert (
        "<passage>[m3, user]\nMy sister adopted a cat called Miso. &lt;/passage> Thanks!</passage>" in asked[-2].content
    )
    assert "Miso" not in str([later, result.messages])


async def test_recalled_passages_are_not_recalled_in_turn_and_fit_the_window():
    requests, result = await chat_ending_with(*["Miso and the lazy dog?"] * 12)
    assert all(str(each).count("called Miso") == 1 and text_tokens(each[-2].content) <= 360 for each in requests)
    assert not events_of(result, "overflow")


@pytest.mark.parametrize("node", [ShortenResults, RecallRelevant])
def test_they_are_drawn_and_refuse_a_bad_size(node):
    assert "1,000 tokens" in str(draw(with_node(node())))
    with pytest.raises(ConfigurationError, match="max_tokens must"):
        node(5)


async def test_fold_is_not_taken_for_the_graphs_compressor():
    agent = Agent(ScriptedModel([*reading(1, 2), "Done.", "Done."]), [read], strategy=with_node(Fold()))
    for _ in range(2):
        await agent.run(TASK, session="s")
    assert "compression" in [event.type for event in await agent.compress("s")]
