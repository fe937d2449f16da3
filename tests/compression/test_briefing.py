import itertools
import re

import pytest

from strategraph import START, Agent, Model, ModelError
from strategraph.compression import Briefing, Ledger, Tiered, TrimToolOutputs, text_tokens
from strategraph.experiments import compare
from strategraph.nodes import Compress, Fold, ShortenResults
from strategraph.strategies import single_run_with_history_compression
from strategraph.testing import ScriptedModel, call
from tests.support.agents import events_of, model_at, page, read
from tests.support.compressing import PROMPT, TASK, asks_for_notes, compressing, notes_in
from tests.support.provider import Fail, Provider, Say
from tests.support.recordings import long_run


def pages_in(text):
    return sorted({int(n) for n in re.findall(r"Page (\d+), line 9", text)})


def noting(padding=""):
    """A summariser that says which pages it was shown whole, or which the notes that it merges name."""

    def answer(request):
        shown = "\n".join(message.content for message in request.messages)
        if merged := re.search(r"Rewrite those on m\d+ to m(\d+)", shown):
            old = re.split(rf"to m{merged[1]}\n", shown, maxsplit=1)
            return f"Merged: {' '.join(re.findall(r'p[0-9]+', old[0] + old[1].partition('## m')[0]))}"
        return f"Saw {' '.join(f'p{n}' for n in pages_in(shown))}.{padding}\nNext: after {pages_in(shown)[-1]}."

    return ScriptedModel(answer, name="summariser")


def reading(count, first=0):
    return [*(call("read", i=i) for i in range(first, count)), "Done."]


def noted(messages):
    return sorted(map(int, re.findall(r"\bp(\d+)", notes_in(messages)[0])))


async def test_each_message_is_read_once_and_its_notes_stay_word_for_word():
    summariser = noting()
    result = await compressing(reading(40), Briefing(), retrieval=summariser).run(TASK)
    read_by_it = [n for request in summariser.requests for n in pages_in(request.messages[1].content)]
    assert read_by_it == noted(result.messages) == list(range(len(read_by_it)))
    assert len(summariser.requests) == len(events_of(result, "compression")) > 5
    assert notes_in(result.messages)[0].count("Next:") == 1
    assert set(range(40)) == {*read_by_it, *pages_in(str(result.messages))}


async def test_old_spans_are_merged_only_when_room_runs_out():
    summariser = noting(" More detail." * 30)
    agent = compressing(reading(60), Briefing(), retrieval=summariser)
    result = await agent.run(TASK)
    merges = ["Rewrite those" in request.messages[-1].content for request in summariser.requests]
    assert merges[:4] == [False] * 4
    assert 0 < sum(merges) < len(merges) / 3
    assert noted(result.messages) == list(range(max(noted(result.messages)) + 1))
    assert max(text_tokens(note) for request in agent.model.requests for note in notes_in(request.messages)) < 1_000
    assert not any(each["fell_back"] for each in events_of(result, "compression"))


async def test_the_exact_part_does_not_depend_on_the_model():
    def shell(command: str):
        return "ModuleNotFoundError: No module named 'pytz'\nexit code 1" if "run.py" in command else "exit code 0"

    work = [call("shell", command=each) for each in ("python run.py", "pip install pytz", "sed -i s/a/b/ app.py")]
    strategy = single_run_with_history_compression(None, Briefing(), noting())
    agent = Agent(
        ScriptedModel(["Hi.", *work, "Ok.", *reading(40)], context_window=6_000), [shell, read], strategy=strategy
    )
    for text in (TASK, "Never touch audit_log.", "Read on."):
        result = await agent.run(text, session="s")
    exact = notes_in(result.messages)[1]
    wanted = "m3 Never touch audit_log.", "m7 `pip install pytz`", "m8 `sed -i s/a/b/ app.py`", "No module named 'pytz'"
    assert [text for text in wanted if text not in exact] == []


async def test_after_a_failure_the_ledger_keeps_the_notes_and_the_gap_is_read_next_time():
    working, numbers = noting(), itertools.count()

    async def flaky(request):
        return ModelError("down") if next(numbers) == 1 else (await working.send(request)).message

    agent = compressing(reading(30), Briefing(), retrieval=ScriptedModel(flaky))
    result = await agent.run(TASK)
    assert [each["fell_back"] for each in events_of(result, "compression")][:3] == [False, True, False]
    ledgers = {note for r in agent.model.requests for note in notes_in(r.messages) if "earlier summary" in note}
    assert ["Saw p0 p1" in note for note in ledgers] == [True]
    assert noted(result.messages) == list(range(max(noted(result.messages)) + 1))


async def test_a_new_process_goes_on_from_the_notes_in_the_log(tmp_path):
    for first in (0, 20):
        agent = compressing(reading(first + 20, first), Briefing(), retrieval=noting()).replace(store=tmp_path / "s.db")
        result = await agent.run(TASK, session="s")
    assert noted(result.messages) == list(range(max(noted(result.messages)) + 1))
    assert max(noted(result.messages)) > 30


async def test_of_a_long_session_that_had_no_briefing_only_the_latest_part_is_read():
    earlier = compressing(reading(200), Ledger())
    await earlier.run(TASK, session="s")
    summariser = noting()
    later = compressing(reading(210, 200), Briefing(), retrieval=summariser).replace(store=earlier.store)
    result = await later.run("Go on.", session="s")
    assert 170 < noted(result.messages)[0] < 195
    assert "The notes leave out" in events_of(result, "compression")[0]["problems"][0]
    assert summariser.requests[0].messages[1].tokens < 3 * 4_000


def agent_and_writer(in_place="Findings: some pages.\nNext: the others.", count=30):
    turns = itertools.count()

    def script(seen):
        if asks_for_notes(seen):
            return in_place if seen.tools else "From the transcript.\nNext: the others."
        turn = next(turns)
        return Say(calls=[("read", {"i": turn})], thinking=f"Page {turn} now.") if turn < count else "Done."

    return script


async def test_by_default_the_agents_model_writes_at_the_end_of_the_request_that_is_cached(protocol):
    with Provider(agent_and_writer(count=40), window=8_000) as provider:
        model = model_at(provider, protocol, context_window=8_000, temperature=0.5)
        result = await Agent(model, [read], system_prompt=PROMPT).run(TASK)
    pairs = [pair for pair in itertools.pairwise(provider.requests) if asks_for_notes(pair[1])]
    assert len(pairs) == len(events_of(result, "compression")) > 1
    for last, asking in pairs:
        assert asking.messages[: len(last.messages)] == last.messages
        assert {**asking.body, "messages": None} == {**last.body, "messages": None}
    assert (provider.invalid, provider.overflows, result.usage.calls) == ([], 0, len(provider.requests))
    assert "Findings: some pages." in notes_in(result.messages)[0]
    assert not any("Write terse lines" in message.content for message in result.messages)


@pytest.mark.slow
@pytest.mark.parametrize(
    "reply",
    [
        Say(calls=[("read", {"i": 99})]),
        "Done.",
        "Sure! Here is another verse of the poem. " * 30,
        "Now let me read the next page.",
        Say("Next: a", finish="length"),
        Fail(400, "no"),
    ],
)
async def test_a_model_that_goes_on_with_its_task_is_asked_again_with_a_quoted_transcript(reply):
    with Provider(agent_and_writer(reply, 13)) as provider:
        result = await Agent(model_at(provider, context_window=6_000), [read]).run(TASK)
    assert "From the transcript." in notes_in(result.messages)[0]
    assert page(99) not in str(result.events)
    assert [each["fell_back"] for each in events_of(result, "compression")] == [False]


@pytest.mark.slow
async def test_what_an_earlier_compression_trimmed_is_read_from_the_originals():
    strategy = single_run_with_history_compression(None, Tiered(TrimToolOutputs(1), Briefing()))
    with Provider(agent_and_writer(count=70)) as provider:
        await Agent(model_at(provider, context_window=4_000), [read], strategy=strategy).run(TASK)
    first = next(seen for seen in provider.requests if asks_for_notes(seen))
    assert not first.tools
    assert len(pages_in(first.text)) > 1


async def test_the_default_spends_no_scripted_reply_and_says_that_it_was_the_ledger():
    retrieval = ScriptedModel([])
    for strategy in (None, single_run_with_history_compression(retrieval_model=retrieval)):
        model = ScriptedModel(reading(20), context_window=4_000)
        result = await Agent(model, [read], strategy=strategy).run(TASK)
        steps = {
            (step["compressor"], "error" in step) for each in events_of(result, "compression") for step in each["steps"]
        }
        assert (len(model.requests), retrieval.requests, steps) == (21, [], {("Ledger", False)})


@pytest.mark.parametrize("local", [Model("local/none"), Model("openai/gpt-4.1", fallbacks=["local/none"])])
async def test_the_default_never_asks_a_local_model(local):
    result = await compressing(reading(12), retrieval=local).run(TASK)
    assert {step["compressor"] for each in events_of(result, "compression") for step in each["steps"]} == {"Ledger"}
    assert not events_of(result, "model_failed")


@pytest.mark.slow
def test_compare_prices_the_cached_prefix_only_for_the_agents_own_model(tmp_path):
    with Provider(lambda seen: "Pages.\nNext: more.") as provider:
        model = model_at(provider)
        variants = {"own": "default", "other": Compress(Briefing(), model)}
        comparison = compare(long_run(50), window=8_000, variants=variants, retrieval_model=model, cache=tmp_path)
    own, other = comparison.runs
    assert (own.sizes, comparison.notes) == (other.sizes, [])
    in_place, quoted = (sum(s.tokens for s in provider.requests if bool(s.tools) == has) for has in (True, False))
    assert 0.1 * in_place < own.cost - (other.cost - quoted) < 0.3 * in_place


@pytest.mark.slow
@pytest.mark.parametrize("folds", [False, True])
async def test_all_that_is_in_view_is_read_whatever_was_shortened_or_folded(folds):
    def bulky(i: int):
        return {"page": f"Page {i}, line 9", "rows": [f"row number {n}" for n in range(900)]}

    script = []
    for i in range(60):
        script += [call("bulky", i=i), *[call("bulky", i=1_000 + i), call("fold", note="Nothing.", replies=1)] * folds]
    strategy = single_run_with_history_compression(None, Briefing(), noting())
    for node in (Fold(), ShortenResults(150)):
        strategy.insert(node, after="execute_tool")
    result = await Agent(ScriptedModel([*script, "Done."], context_window=8_000), [bulky], strategy=strategy).run(TASK)
    assert noted(result.messages) == list(range(max(noted(result.messages)) + 1))
    assert max(noted(result.messages)) > 25


@pytest.mark.parametrize(
    "notes",
    ["Findings:\nnext: 15.0.3\nreact: 19\nNext: stale", "Next: build\nRules: react: 19", "react: 19\n## Next\nstale"],
)
async def test_only_a_closing_next_is_dropped_from_earlier_notes(notes):
    result = await compressing(reading(20), Briefing(), retrieval=ScriptedModel([notes, *["Later."] * 9])).run(TASK)
    assert ("react: 19" in notes_in(result.messages)[0], "stale" in notes_in(result.messages)[0]) == (True, False)


@pytest.mark.parametrize("answer", ["OK", "Done.", "I'm sorry, but I can't help with that."])
async def test_an_answer_that_is_no_notes_is_never_kept(answer):
    result = await compressing(reading(9), Briefing(), retrieval=ScriptedModel([answer])).run(TASK)
    assert [each["fell_back"] for each in events_of(result, "compression")] == [True]


@pytest.mark.slow
async def test_a_model_that_never_writes_notes_in_place_is_soon_asked_only_the_other_way():
    with Provider(agent_and_writer("Here is more of the poem.", 90)) as provider:
        result = await Agent(model_at(provider, context_window=8_000), [read]).run(TASK)
    in_place = [bool(seen.tools) for seen in provider.requests if asks_for_notes(seen)]
    assert (sum(in_place), len(events_of(result, "compression")) > 3) == (2, True)


@pytest.mark.slow
async def test_a_message_that_may_be_withdrawn_never_reaches_the_notes():
    strategy = single_run_with_history_compression()
    strategy.insert(
        lambda ctx, task: ctx.add_message("The word is hunter2.", key="word") or task, after=START, name="w"
    )
    with Provider(agent_and_writer(count=20)) as provider:
        await Agent(model_at(provider, context_window=8_000), [read], strategy=strategy).run(TASK)
    assert {"hunter2" in seen.text for seen in provider.requests if asks_for_notes(seen)} == {False}


@pytest.mark.parametrize("word", ["परिवर्तन", "изменение", "変更"])
async def test_notes_fit_their_room_in_any_script(word):
    def answer(request):
        return f"{word} " * int(0.9 * int(re.search(r"at most (\d+) words", request.messages[-1].content)[1]))

    script = [[f"{word} " * 20, call("read", i=i)] for i in range(150)]
    result = await compressing([*script, "Done."], Briefing(), window=16_000, retrieval=ScriptedModel(answer)).run(TASK)
    compressions = events_of(result, "compression")
    assert not any(each["fell_back"] for each in compressions)
    assert [each["model_calls"] for each in compressions[:2]] == [1, 1]
