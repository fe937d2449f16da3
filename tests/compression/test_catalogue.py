import datetime
import re

import pytest

from strategraph import ConfigurationError, Message
from strategraph import compression as c
from strategraph.nodes import Compress
from strategraph.testing import ScriptedModel, call
from tests.support.agents import events_of, read, results_in, text_of
from tests.support.compressing import TASK, compressing, failing, notes_in


def pages(text):
    return sorted({int(n) for n in re.findall(r"Page (\d+)", text)})


def listing():
    """A summariser that says which pages it was shown."""
    return ScriptedModel(lambda request: "Saw " + " ".join(f"Page {n}" for n in pages(text_of(request))))


async def after_one(compressor, turns=7, remark="", **options):
    """The request after one compression of pages 0 to 5, with page 6 unseen."""
    script = [*([remark, call("read", i=i)] for i in range(turns)), "Done."]
    options = {"window": None, "trigger": c.messages_over(15), "retrieval": listing(), **options}
    agent = compressing(script, compressor, **options)
    result = await agent.run(TASK)
    return agent.model.requests[-1].messages, events_of(result, "compression")


@pytest.mark.parametrize(
    ("compressor", "summarised", "kept"),
    [
        (c.WholeHistory(), [0, 1, 2, 3, 4, 5], []),
        (c.FromLastNMessages(4), [4, 5], []),
        (c.FromLastNMessages(3), [4, 5], []),
        (c.FromTimestamp(datetime.datetime(2999, 1, 1)), [], []),
        (c.SummarizeMiddle(keep_first=2, keep_last=4), [1, 2, 3], [0, 4, 5]),
        (c.SlidingWindow(keep_last=4), [], [4, 5]),
        (c.SlidingWindow(), [], [4, 5]),
        (c.TrimToolOutputs(keep_last=3), [], [4, 5]),
        (c.TrimToolOutputs(keep_last=0), [], []),
        (c.NoCompression(), [], [0, 1, 2, 3, 4, 5]),
    ],
)
async def test_what_is_summarised_and_what_stays(compressor, summarised, kept):
    messages, compressions = await after_one(compressor)
    assert pages("".join(notes_in(messages))) == summarised
    assert [text for text in results_in(messages) if text.startswith("Page")] == [read(i) for i in (*kept, 6)]
    assert not any(compression["fell_back"] for compression in compressions)


async def test_from_timestamp_summarises_from_that_message_on():
    async def from_page_three(ctx, exchanges):
        return await c.FromTimestamp(exchanges[5].messages[-1].time)(ctx, exchanges)

    messages, _ = await after_one(from_page_three)
    assert pages(notes_in(messages)[0]) == [3, 4, 5]


async def test_the_summary_sits_between_the_head_and_the_tail():
    messages, _ = await after_one(c.SummarizeMiddle(keep_first=1, keep_last=1))
    assert [m.origin for m in messages[2:7]] == ["model", "tool", "summary", "model", "tool"]


async def test_chunks_are_summarised_apart_and_earlier_ones_stay_until_they_are_too_many():
    messages, _ = await after_one(c.Chunked(chunk_size=4), turns=13)
    assert [pages(part) for part in notes_in(messages)[0].split("---")] == [
        [0, 1],
        [2, 3],
        [4, 5],
        [6, 7],
        [8, 9],
        [10, 11],
    ]
    messages, _ = await after_one(c.Chunked(chunk_size=4, max_tokens=50), turns=13)
    assert notes_in(messages)[0].count("---") < 5
    assert pages(notes_in(messages)[0]) == list(range(12))


async def test_each_system_messages_block_is_summarised_apart():
    def new_phase(ctx, results):
        if ctx.visits("new_phase") == 3:
            ctx.add_message(Message("system", "Phase two."))
        return results

    messages, _ = await after_one(
        c.WholeHistoryPerSystemMessage(), edit=lambda s: s.insert(new_phase, after="execute_tool")
    )
    assert [message.content.split("\n")[-1] for message in messages[1:5]] == [
        TASK,
        "Saw Page 0 Page 1 Page 2",
        "Phase two.",
        "Saw Page 3 Page 4 Page 5",
    ]


async def test_a_trimmed_result_names_its_own_handle_and_is_not_rewritten_later():
    messages, compressions = await after_one(c.TrimToolOutputs(keep_last=1), turns=8)
    assert all(f'handle="{m.handle}"' in m.content for m in messages[:-2] if m.role == "tool")
    assert [sum(isinstance(entry, dict) for entry in each["view"]) for each in compressions] == [6, 1]


async def test_truncate_assistant_cuts_text_once_and_never_arguments():
    messages, _ = await after_one(c.TruncateAssistant(max_chars=20), turns=8, remark="A long remark. " * 9)
    replies = [message for message in messages if message.role == "assistant"]
    assert [m.content for m in replies[:-1]] == [
        f"A long remark. A lon [the rest is in {m.handle}]" for m in replies[:-1]
    ]
    assert [message.tool_calls[0].arguments for message in replies] == [{"i": i} for i in range(8)]


@pytest.mark.parametrize(
    ("tiers", "options", "used"),
    [
        ([c.NoCompression(), c.SlidingWindow(), c.WholeHistory()], {}, ["NoCompression", "SlidingWindow"]),
        ([c.WholeHistory(), c.SlidingWindow()], {"retrieval": failing()}, ["WholeHistory", "SlidingWindow"]),
        ([c.TrimToolOutputs(0), c.WholeHistory()], {"trigger": c.tokens_over(2_900)}, ["TrimToolOutputs"]),
        # Trimming meets the target, but leaves as many messages as set the trigger off.
        ([c.TrimToolOutputs(0), c.WholeHistory()], {}, ["TrimToolOutputs", "WholeHistory"]),
        ([c.WholeHistory()], {"retrieval": failing()}, ["WholeHistory", "Tiered", "Ledger"]),
    ],
)
async def test_tiers_run_until_the_target_is_met(tiers, options, used):
    _, compressions = await after_one(c.Tiered(*tiers), **options)
    assert [step["compressor"] for step in compressions[0]["steps"]] == used


async def test_the_eight_coding_concepts_take_one_call_each():
    _, (compression,) = await after_one(c.RetrieveFactsFromHistory(*c.CODING_CONCEPTS))
    assert (compression["model_calls"], compression["fell_back"]) == (8, False)
    assert [x.keyword for x in c.CODING_CONCEPTS if x.fact_type == c.FactType.SINGLE] == ["goal", "current-status"]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: c.TrimToolOutputs(-1),
        lambda: c.Chunked(0),
        lambda: c.FromTimestamp("yesterday"),
        lambda: c.Ledger(max_tokens=1),
        lambda: c.Tiered(),
        lambda: c.Tiered(c.Ledger),
        lambda: Compress("Ledger"),
        lambda: Compress(lambda a, b, c: []),
    ],
)
def test_bad_settings_are_refused(mistake):
    with pytest.raises(ConfigurationError):
        mistake()
