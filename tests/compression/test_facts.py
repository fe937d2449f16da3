import asyncio

import pytest

from strategraph import Agent, ConfigurationError, ContextOverflowError, ModelError
from strategraph.compression import Concept, FactType, RetrieveFactsFromHistory, WholeHistory, messages_over
from strategraph.strategies import single_run_with_history_compression
from strategraph.testing import ScriptedModel, call
from tests.support.agents import events_of, read, text_of

GOAL = Concept("goal", "What is the goal?", FactType.SINGLE)
FOUND = Concept("found", "What was found?", FactType.MULTIPLE)


async def run(compressor, retrieval, turns=4):
    """One compression for every three turns after the first."""
    model = ScriptedModel([*(call("read", i=i) for i in range(turns)), "done"])
    strategy = single_run_with_history_compression(messages_over(9), compressor, retrieval)
    result = await Agent(model, [read], system_prompt="Be brief.", strategy=strategy).run("The task.")
    return result, model.requests[-1]


def by_concept(**answers):
    queues = {keyword: iter(replies) for keyword, replies in answers.items()}
    return ScriptedModel(lambda r: next(next(q for k, q in queues.items() if f"({k})" in r.messages[-1].content)))


async def test_whole_history_leaves_the_prompt_the_task_one_summary_and_the_unseen_result():
    retrieval = ScriptedModel(["Three pages were read."])
    result, last = await run(WholeHistory(), retrieval)
    assert [message.origin for message in last.messages] == ["prompt", "user", "summary", "model", "tool"]
    assert last.messages[2].content.endswith("Three pages were read.")
    assert last.messages[-1].content == read(3)
    assert all(text in text_of(retrieval.requests[0]) for text in ("The task.", read(0), read(1), read(2)))
    assert result.usage.calls == 6


async def test_the_agents_own_model_summarises_by_default():
    model = ScriptedModel([call("read", i=0), call("read", i=1), "A summary.", "done"])
    strategy = single_run_with_history_compression(messages_over(4), WholeHistory())
    await Agent(model, [read], strategy=strategy).run("go")
    assert [bool(request.tools) for request in model.requests] == [True, True, False, True]
    assert "A summary." in text_of(model.requests[-1])


async def test_concepts_are_asked_at_once_with_a_shared_prefix_and_the_question_last():
    both_asked = asyncio.Barrier(2)

    async def answer(request):
        await asyncio.wait_for(both_asked.wait(), 30)
        return '{"facts": ["read all"]}' if "goal" in request.messages[-1].content else '{"facts": ["a", "b"]}'

    retrieval = ScriptedModel(answer)
    _, last = await run(RetrieveFactsFromHistory(GOAL, FOUND), retrieval)
    first, second = retrieval.requests
    assert first.messages[:-1] == second.messages[:-1]
    assert all(read(i) in first.messages[-2].content for i in range(3))
    assert first.messages[-1].content.endswith(GOAL.description)
    assert FOUND.description not in text_of(first)
    assert last.messages[2].content.endswith("## goal\n- read all\n## found\n- a\n- b")


@pytest.mark.parametrize(
    "answer",
    ['{"facts": ["a", 2]}', 'Here:\n```json\n{"facts": ["a", "2"]}\n```', '["a", "2"]', "- a\n\n- 2", "1. a\n2. 2"],
)
async def test_answers_are_read_as_models_really_write_them(answer):
    _, last = await run(RetrieveFactsFromHistory(FOUND), ScriptedModel([answer]))
    assert last.messages[2].content.endswith("## found\n- a\n- 2")


@pytest.mark.parametrize("failure", [ModelError("down"), "", '{"facts": [{"a": 1}]}', '{"facts": ["cut', '{"x": 1}'])
async def test_a_concept_that_fails_is_reported_and_keeps_its_earlier_facts(failure, caplog):
    retrieval = by_concept(goal=["old goal", "new goal"], found=["a", failure])
    result, last = await run(RetrieveFactsFromHistory(GOAL, FOUND), retrieval, turns=7)
    assert last.messages[2].content.endswith("- new goal\n## found\n- a\n(This could not be brought up to date.)")
    first, second = events_of(result, "compression")
    assert (first["problems"], second["fell_back"]) == ([], False)
    assert "'found' could not be retrieved" in second["problems"][0]
    assert "reported problems" in caplog.text


async def test_facts_carry_over_until_the_model_calls_them_outdated():
    found = ['{"facts": ["a", "b"]}', '{"facts": ["c", "a"]}', '{"facts": [], "outdated": [2]}']
    retrieval = by_concept(goal=["the goal", '{"facts": []}', '{"fact": null}'], found=found)
    _, last = await run(RetrieveFactsFromHistory(GOAL, FOUND), retrieval, turns=10)
    assert last.messages[2].content.endswith("## goal\n- the goal\n## found\n- a\n- c")


async def test_if_every_concept_fails_the_fallback_takes_over():
    result, _ = await run(RetrieveFactsFromHistory(GOAL, FOUND), ScriptedModel(lambda request: ModelError("down")))
    (compression,) = events_of(result, "compression")
    assert compression["fell_back"]
    assert "no concept could be retrieved: down" in compression["steps"][0]["error"]


@pytest.mark.parametrize("concepts", [(), ([GOAL],), (GOAL, GOAL)])
def test_bad_concepts_are_refused(concepts):
    with pytest.raises(ConfigurationError):
        RetrieveFactsFromHistory(*concepts)


async def test_facts_carry_over_a_compression_that_fell_back():
    answers = iter(["ZEBRA is the key", ModelError("down")])
    result, last = await run(RetrieveFactsFromHistory(FOUND), ScriptedModel(lambda r: next(answers, "later")), turns=10)
    assert [compression["fell_back"] for compression in events_of(result, "compression")][:3] == [False, True, False]
    assert last.messages[2].content.endswith("- ZEBRA is the key\n- later")


async def test_one_concepts_overflow_does_not_cancel_a_call_that_is_under_way():
    ended = []

    async def answer(request):
        if len(retrieval.requests) == 1:
            await asyncio.sleep(0)
            return ContextOverflowError("too long")
        for _ in range(20):
            await asyncio.sleep(0)
        ended.append(request)
        return "a fact"

    retrieval = ScriptedModel(answer)
    await run(RetrieveFactsFromHistory(GOAL, FOUND), retrieval)
    assert len(ended) == len(retrieval.requests) - 1 > 1
