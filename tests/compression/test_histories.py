"""Histories that are known to break agents, each against every compressor."""

import dataclasses
import itertools

import pytest

from strategraph import CompressionError, Message
from strategraph.compression import messages_over
from strategraph.testing import call
from tests.support.agents import events_of, read, results_in, text_of
from tests.support.compressing import TASK, assert_safe, compressing, notes_in, summariser


def reads(count):
    return [call("read", i=i) for i in range(count)]


async def requests_of(script, compressor, **options):
    agent = compressing([*script, "Done."], compressor, **options)
    assert (await agent.run(TASK)).output == "Done."
    assert_safe(agent.model.requests)
    return agent.model.requests


async def test_a_call_and_all_its_results_stay_or_go_together(compressor):
    ten = [call("give", text=f"result {n} ", times=20) for n in range(10)]
    for request in await requests_of([ten, *reads(2)], compressor, trigger=messages_over(13)):
        shown = [message for message in request.messages if len(message.tool_calls) > 1]
        assert [len(message.tool_calls) for message in shown] in ([], [10])


async def test_a_history_below_the_trigger_is_sent_unchanged_and_no_summariser_is_asked(compressor):
    retrieval = summariser()
    requests = await requests_of(reads(4), compressor, retrieval=retrieval)
    assert (results_in(requests[-1].messages), retrieval.requests) == ([read(i) for i in range(4)], [])


async def test_a_result_twenty_times_the_window_is_cut_to_its_ends_with_a_handle(compressor):
    huge = "START " + "filler words " * 30_000 + "END"
    agent = compressing([*reads(2), call("give", text="x"), "Done."], compressor, edit=swapping("x", huge))
    result = await agent.run(TASK)
    assert_safe(agent.model.requests)
    shown = agent.model.requests[-1].messages[-1]
    assert (shown.content[:5], shown.content[-3:]) == ("START", "END")
    assert f'recall(handle="{shown.handle}", offset=' in shown.content
    assert huge in [message["content"] for message in events_of(result, "message")]


def swapping(old, new):
    return lambda s: s.insert(lambda _, rs: rs.map(lambda text: new if text == old else text), after="execute_tool")


async def test_twelve_results_that_overflow_together_all_arrive_and_small_ones_whole(compressor):
    twelve = [call("give", text=f"result {n} ", times=300 if n else 2) for n in range(12)]
    results = results_in((await requests_of([twelve], compressor))[-1].messages)
    assert results[0] == "result 0 result 0 "
    assert [text.split()[1] for text in results] == [str(n) for n in range(12)]


async def test_results_that_fit_and_were_not_seen_are_never_masked(compressor):
    last = (await requests_of([*reads(5), reads(5)], compressor))[-1]
    assert results_in(last.messages)[-5:] == [read(i) for i in range(5)]
    assert len(results_in(last.messages)) < 10 or "removed" in text_of(last)


async def test_reused_and_very_long_ids_stay_paired_and_unchanged(compressor):
    script = [dataclasses.replace(each, id="x" * 1_400) for each in reads(20)]
    for turn, request in enumerate((await requests_of(script, compressor))[1:]):
        assert (request.messages[-1].content, request.messages[-1].tool_call_id) == (read(turn), "x" * 1_400)
        assert not any("xxxxxxxx" in message.content for message in request.messages)


async def test_old_arguments_stay_whole_or_go_with_their_exchange(compressor):
    long = call("give", text="some text " * 500, times=0)
    for request in await requests_of([long, *reads(12)], compressor):
        given = [c.arguments_json for m in request.messages for c in m.tool_calls if c.name == "give"]
        assert given in ([], [long.arguments_json])


async def test_a_call_too_big_for_the_window_does_not_end_the_run(compressor):
    last = (await requests_of([call("give", text="some text " * 5_000, times=0)], compressor))[-1]
    assert last.messages[-2].tool_calls[0].arguments == {}
    assert last.messages[-2].handle in last.messages[-2].content


async def test_signed_thinking_stays_byte_for_byte_before_the_first_change_and_goes_after_it(compressor):
    def signed(n):
        fields = {"thinking_blocks": [{"thinking": f"thought {n}", "signature": "s"}], "reasoning_items": [n]}
        return Message("assistant", "", (dataclasses.replace(call("read", i=n), id=f"c{n}"),), provider_fields=fields)

    requests = await requests_of(map(signed, range(20)), compressor)
    prefixes = {f"c{n}": list(request.messages) for n, request in enumerate(requests)}
    dropped = 0
    for request in requests:
        for position, message in enumerate(request.messages):
            if message.tool_calls:
                written = signed(n := message.tool_calls[0].arguments["i"]).provider_fields
                same_prefix = request.messages[:position] == prefixes[f"c{n}"]
                assert message.provider_fields == (written if same_prefix else {"reasoning_items": [n]})
                dropped += not same_prefix
    assert dropped


async def test_a_long_chat_without_tools_keeps_the_task_and_puts_the_open_request_after_the_notes(compressor):
    agent = compressing(itertools.repeat("Here is a long answer. " * 40), compressor)
    await agent.run(TASK, session="s")
    for n in range(40):
        await agent.run(f"Now do step {n}.", session="s")
        assert agent.model.requests[-1].messages[-1].content == f"Now do step {n}."
    assert_safe(agent.model.requests)
    assert max(len(notes_in(request.messages)) for request in agent.model.requests) <= 2  # Briefing has two.
    assert text_of(agent.model.requests[-1]).count("Here is a long answer. " * 40) < 15


async def test_a_second_request_stays_word_for_word_through_its_own_compressions(compressor):
    agent = compressing([*reads(2), "X is done.", *reads(25), "Done."], compressor)
    await agent.run(TASK, session="s")
    assert events_of(await agent.run("Now do Y.", session="s"), "compression")
    for request in agent.model.requests[3:]:
        origins = [message.origin for message in request.messages]
        position = [message.content for message in request.messages].index("Now do Y.")
        assert "summary" not in origins[position:]


async def test_what_must_be_kept_does_not_fit_is_one_error_and_no_paid_call(compressor):
    retrieval = summariser()
    agent = compressing(["Hello.", "Fine."], compressor, retrieval=retrieval)
    await agent.run(TASK, session="s")
    with pytest.raises(CompressionError, match=r"window of 4,000 tokens: the user's input \(about .*Shorten the user"):
        await agent.run("word " * 20_000, session="s")
    assert (len(agent.model.requests), retrieval.requests) == (1, [])
    assert (await agent.run("Something shorter.", session="s")).output == "Fine."


async def test_a_file_read_again_after_a_compression_comes_whole(compressor):
    last = (await requests_of([*reads(20), call("read", i=0)], compressor))[-1]
    assert last.messages[-1].content == read(0)


async def test_the_prefix_changes_only_in_rare_large_batches(compressor):
    requests = await requests_of(reads(60), compressor, window=8_000)
    rewrites = sum(b.messages[: len(a.messages)] != list(a.messages) for a, b in itertools.pairwise(requests))
    assert 0 < rewrites <= 15
