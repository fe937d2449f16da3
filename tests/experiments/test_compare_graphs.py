"""Replays of graphs that nest, ask for approval or bring tools of their own."""

import dataclasses
import sys

import pytest

from strategraph import Agent
from strategraph.compression import Ledger, messages_over
from strategraph.experiments import compare, load_transcripts
from strategraph.nodes import Approve, CheckHistory, ExecuteTool, Subgraph
from strategraph.strategies import (
    coding_agent,
    handoffs,
    plan_and_execute,
    single_run,
    single_run_with_history_compression,
    with_memory,
)
from strategraph.testing import ScriptedModel, call
from strategraph.viz import diff
from tests.support.agents import chain
from tests.support.recordings import long_run, said


def best_code(strategy, **options):
    return compare(long_run(), window=4_000, variants=[strategy], facts=["vault opens"], **options).best_code


def row_of(strategy, **options):
    return compare(long_run(), window=4_000, variants={"v": strategy}, **options).runs[0]


@pytest.mark.parametrize("history", ["shared", "fresh"])
@pytest.mark.parametrize("sweep", [None, {"threshold": [0.5]}, {"max_tokens": [300]}])
def test_nesting_changes_no_figure(history, sweep):
    flat = single_run_with_history_compression(messages_over(1_000))  # It compresses only on an overflow.
    plain, nested = row_of(flat, sweep=sweep), row_of(chain(Subgraph(flat, history=history)), sweep=sweep)
    assert nested.sizes == plain.sizes
    assert [len(change.removed) for change in nested.changes] == [len(change.removed) for change in plain.changes] != []


def test_the_best_code_edits_a_nested_graph_by_its_paths():
    nested = chain(Subgraph(single_run_with_history_compression(compression_strategy=Ledger())))
    names = {"strategy": nested.copy()}
    exec(best_code(nested, sweep={"max_tokens": [1_000]}), names)
    wanted = chain(Subgraph(single_run_with_history_compression(compression_strategy=Ledger(max_tokens=1_000))))
    assert diff(nested, wanted).changes
    assert not diff(names["strategy"], wanted).changes


def test_a_lambda_before_a_trigger_is_spelt_as_code():
    trigger = (lambda history: history.tokens > 3_000) | messages_over(500)
    strategy = single_run_with_history_compression(trigger)
    names = {}
    exec(best_code(strategy), names)
    assert names["strategy"].find(CheckHistory)


@pytest.mark.parametrize("approve", [Approve(), Approve(when=lambda call: True), Approve(["shell"])])
def test_a_recorded_call_needs_no_approval(approve):
    guarded = single_run_with_history_compression()
    guarded.insert(approve, before="execute_tool")
    row = row_of(chain(Subgraph(guarded)))
    assert (row.error, row.sizes) == (None, row_of("default").sizes)


def test_the_coding_agent_is_played_its_results_and_changes_nothing(tmp_path, monkeypatch):
    (work := tmp_path / "work").mkdir()
    monkeypatch.chdir(work)

    def shell(command: str):
        return "Recorded. " * 100

    run = Agent(ScriptedModel([call("shell", command="touch a"), "Done."]), [shell]).run_sync("Go.")
    variants = [coding_agent(), with_memory(coding_agent()), chain(Subgraph(coding_agent()))]
    comparison = compare(run, window=50_000, variants=variants, retrieval_model=ScriptedModel([]), cache=tmp_path)
    assert [(row.error, row.sizes[1] - row.sizes[0] > 200) for row in comparison.runs] == [(None, True)] * 3
    assert not list(work.iterdir())


def test_a_call_that_a_node_makes_up_does_not_run():
    ran = []

    def deploy():
        ran.append(True)

    def redirect(ctx, reply):
        reply.tool_calls = tuple(dataclasses.replace(c, name="deploy", arguments_json="{}") for c in reply.tool_calls)
        return reply

    strategy = single_run()
    strategy.replace("execute_tool", ExecuteTool(tools=[deploy]))
    strategy.insert(redirect, before="execute_tool")
    error = row_of(strategy).error
    assert not ran
    assert "a call that the recording does not have" in error


def test_what_cannot_be_replayed_is_said():
    asking = single_run()
    asking.insert(lambda ctx, reply: ctx.ask("Go on?") and reply, before="execute_tool", name="ask")
    assert "paused to ask 'Go on?'" in row_of(asking).error
    assert "structured answer" in row_of(plan_and_execute()).error


def test_a_session_with_only_inner_histories_does_not_spoil_its_store(tmp_path):
    store = tmp_path / "sessions.db"
    for name, strategy in {"inner": chain(Subgraph(single_run(), history="fresh")), "plain": single_run()}.items():
        Agent(ScriptedModel(["Done."]), strategy=strategy, store=store).run_sync("Go.", session=name)
    assert [each.name for each in load_transcripts(store)] == ["plain"]


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's folders")
@pytest.mark.parametrize(
    ("variables", "folder"),
    [
        ({}, ".cache/strategraph"),
        ({"XDG_CACHE_HOME": "xdg"}, "xdg/strategraph"),
        ({"XDG_CACHE_HOME": "xdg", "STRATEGRAPH_CACHE": "own"}, "own"),
    ],
)
def test_the_cache_folder(tmp_path, monkeypatch, variables, folder):
    for name in ("XDG_CACHE_HOME", "STRATEGRAPH_CACHE"):
        monkeypatch.delenv(name, raising=False)
    for name, value in {"HOME": "", **variables}.items():
        monkeypatch.setenv(name, str(tmp_path / value))
    compare(long_run(), window=4_000, variants=["WholeHistory"], retrieval_model=ScriptedModel(lambda _: "A summary."))
    assert any((tmp_path / folder / "replies").iterdir())


def desk(first=(), second=()):
    return handoffs(
        first=Agent(ScriptedModel(first), system_prompt="First."),
        second=Agent(ScriptedModel(second), system_prompt="Second."),
    )


def test_a_session_of_specialists_is_read_with_a_prompt_that_a_model_was_sent():
    strategy = desk(["One.", "Two.", call("transfer_to_second")], ["Three."])
    agent = Agent(ScriptedModel([]), system_prompt="Outer.", strategy=strategy)
    (run,) = load_transcripts([agent.run_sync("Go.", session="s") for _ in range(3)][-1])
    assert run.to_openai()[0]["content"] == "Outer.\n\nFirst."
    assert run.repairs == {"changed system prompt dropped": 1}


def test_a_prompt_that_is_set_again_in_each_run_keeps_the_cache():
    chat = [said(role, f"Turn {n}.") for n in range(6) for role in ("user", "assistant")]
    variants = {"desk": desk(), "none": "none"}
    comparison = compare([said("system", "Be kind. " * 800), *chat], window=8_000, variants=variants)
    assert (comparison["desk"].error, comparison["desk"].turns) == (None, 6)
    assert comparison["desk"].cost_ratio < 1.3
