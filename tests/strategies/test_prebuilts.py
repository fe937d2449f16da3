import inspect
import itertools
import json
import pathlib
import typing

import pytest

import strategraph
from strategraph import Agent, ContextOverflowError, compression, memory, nodes, strategies, toolkits
from strategraph.compression import Concept, RetrieveFactsFromHistory, WholeHistory
from strategraph.strategies import single_run, single_run_with_history_compression
from strategraph.testing import ScriptedModel, assert_visited
from tests.support.agents import events_of, model_at, read
from tests.support.compressing import asks_for_notes
from tests.support.provider import Provider, Say

TASK = "Read all 40 pages, then say so."

ASKING = (WholeHistory(), RetrieveFactsFromHistory(Concept("done", "What?")))
PUBLIC = (strategraph, nodes, strategies, memory, compression, toolkits)


def long_task():
    turns = itertools.count()

    def script(seen):
        if not seen.tools:
            return '{"facts": ["Some pages were read."]}'
        if asks_for_notes(seen):
            return "Some pages were read.\nNext: the others."
        turn = next(turns)
        return Say(calls=[("read", {"i": turn})], thinking=f"Page {turn} now.") if turn < 40 else "All read."

    return script


async def test_single_run_dies_of_overflow_with_the_remedy(protocol):
    with Provider(long_task(), window=6_000) as provider, pytest.raises(ContextOverflowError) as caught:
        await Agent(model_at(provider, protocol), [read], strategy=single_run()).run(TASK)
    assert "single_run_with_history_compression()" in str(caught.value)
    assert (provider.overflows, caught.value.window) == (1, 6_000)
    assert caught.value.result.usage.calls > 5


@pytest.mark.parametrize("window", [6_000, pytest.param(None, marks=pytest.mark.slow)])
@pytest.mark.parametrize("compressor", [None, *(pytest.param(each, marks=pytest.mark.slow) for each in ASKING)])
async def test_the_compression_graph_finishes_the_same_task(protocol, compressor, window):
    strategy = single_run_with_history_compression(compression_strategy=compressor)
    with Provider(long_task(), window=6_000) as provider:
        model = model_at(provider, protocol, context_window=window)
        result = await Agent(model, [read], system_prompt="Be brief.", strategy=strategy).run(TASK)
    assert (result.output, provider.invalid, provider.overflows) == ("All read.", [], 0 if window else 1)
    assert_visited(result, "compress")
    assert not any(compression["fell_back"] for compression in events_of(result, "compression"))
    requests = [seen for seen in provider.accepted if seen.tools and not asks_for_notes(seen)]
    for turn, seen in enumerate(requests):
        assert seen.text.startswith(f"Be brief.\n{TASK}")
        assert turn == 0 or seen.messages[-1]["content"] == read(turn - 1)


def test_the_compression_graph_is_these_edges():
    assert [str(edge) for edge in single_run_with_history_compression().edges] == [
        "start -> check_history",
        "check_history -> compress [too big]",
        "check_history -> send_tool_result [tool results]",
        "check_history -> call_llm",
        "compress -> send_tool_result [tool results]",
        "compress -> call_llm",
        "call_llm -> execute_tool [tool calls]",
        "call_llm -> finish [text]",
        "call_llm -> compress [error: context overflow]",
        "execute_tool -> check_history",
        "send_tool_result -> execute_tool [tool calls]",
        "send_tool_result -> finish [text]",
        "send_tool_result -> compress [error: context overflow]",
    ]


@pytest.mark.parametrize("name", sorted({*strategies.__all__} - {"handoffs"}))  # That one is more than a function.
async def test_a_prebuilt_runs_when_pasted_beside_public_names(name):
    names = {public: getattr(module, public) for module in PUBLIC for public in module.__all__}
    names |= {"Path": pathlib.Path, "dumps": json.dumps}
    exec(inspect.getsource(getattr(strategies, name)), names)
    model = ScriptedModel(lambda request: "[]" if "output_tool" in request.params else "hi")
    result = await Agent(model, strategy=names[name]()).run("go")
    assert (result.question.text if result.question else result.output) == "hi"
    assert typing.get_type_hints(getattr(strategies, name))["return"] is strategraph.Strategy
