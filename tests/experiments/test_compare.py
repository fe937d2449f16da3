import csv
import io
import json

import pytest

from strategraph import FINISH, Agent, ConfigurationError, ContextOverflowError, ModelError
from strategraph.compression import (
    CODING_CONCEPTS,
    Background,
    Briefing,
    Ledger,
    RetrieveFactsFromHistory,
    SlidingWindow,
    Tiered,
    TrimToolOutputs,
    WholeHistory,
    messages_over,
    tokens_over,
)
from strategraph.experiments import compare
from strategraph.nodes import CallLLM, Compress, SendToolResult
from strategraph.strategies import single_run, single_run_with_history_compression
from strategraph.testing import ScriptedModel, call
from tests.support.agents import events_of, model_at, read
from tests.support.provider import Provider
from tests.support.recordings import exchange, long_run, said


def compared(*variants, run=None, window=4_000, **options):
    return compare(run or long_run(), window=window, variants=variants or None, **options)


def judged(*variants, **options):
    """With something to recommend a variant on, which no control keeps."""
    return compared(*variants, facts=["the vault opens"], **options)


def test_by_default_the_model_free_variants_run_and_the_others_are_listed_as_skipped():
    comparison = compared(facts=["the VAULT opens  at noon", "never said"])
    none, default, sliding = comparison["none"], comparison["default"], comparison["SlidingWindow"]
    assert {row.turns for row in comparison.results} == {23}
    assert list(comparison.skipped) == ["Briefing", "WholeHistory", "SummarizeMiddle", "RetrieveFactsFromHistory"]
    assert (none.compressions, none.cost_ratio, none.names_missed, none.facts_kept) == (0, 1, 0, 1)
    assert none.overflows == sum(size > 4_000 for size in comparison.runs[0].sizes) > 0
    assert (default.overflows, default.names_needed, default.names_missed) == (0, 1, 0)
    assert default.peak_tokens <= 3_200 < none.peak_tokens
    assert (sliding.names_missed, sliding.facts_kept, sliding.facts_lost) == (1, 0, ["the VAULT opens  at noon"])
    assert comparison.warnings == ["The fact 'never said' was in no request, even without compression."]
    assert not none.on_frontier
    assert "Run as Ledger, with no real retrieval model for Briefing: default" in str(comparison)


def test_cost_prices_the_shared_prefix_at_a_tenth():
    comparison = compared("none", prices=(2.0, 0.0))
    sizes, row = comparison.runs[0].sizes, comparison["none"]
    assert row.total_tokens == sum(sizes)
    assert row.cost == pytest.approx(0.1 * sum(sizes[:-1]) + 1.25 * sizes[-1])
    assert row.dollars == pytest.approx(row.cost * 2e-6)


def test_a_window_that_slides_every_turn_costs_more_than_no_compression():
    every_turn = single_run_with_history_compression(messages_over(20), SlidingWindow(keep_last=16))
    assert compared(every_turn, window=100_000).results[0].cost_ratio > 1.5


def test_a_models_own_prices_are_used():
    assert (
        0 < compared("none", prices="gpt-4o-mini")["none"].dollars < compared("none", prices="gpt-4o")["none"].dollars
    )
    with pytest.raises(ConfigurationError, match="No prices are known"):
        compared("none", prices="openai/unheard-of")


def test_replaying_our_own_run_repeats_its_requests_and_its_compressions():
    model = ScriptedModel([*(call("read", i=i) for i in range(20)), "Done."], context_window=4_000)
    result = Agent(model, [read], system_prompt="Be brief.").run_sync("Read.")
    (row,) = compared("default", run=result).runs
    assert row.sizes == [data["input_tokens"] for data in events_of(result, "model_call")]
    assert len(row.changes) == len(events_of(result, "compression")) > 1
    first = row.changes[0]
    assert first.tokens_after == row.sizes[first.turn]
    assert ("m4", "tool", read(0)) in first.removed
    assert [role for _, role, _ in first.written] == ["note"]


def test_a_whole_rewired_strategy_runs_and_its_own_models_are_never_called():
    strategy = single_run()
    strategy.insert(lambda ctx, results: results.map(lambda text: text[:60]), after="execute_tool")
    strategy.replace("call_llm", CallLLM(ScriptedModel([ModelError("called")])))
    (row,) = compared(strategy).results
    assert (row.error, row.turns, row.overflows, row.names_missed) == (None, 23, 0, 0)
    assert row.cost_ratio < 0.2


def test_overflows_lead_to_compression_where_the_graph_says_so():
    (row,) = compared(single_run_with_history_compression(lambda history: False)).results
    assert (row.turns, row.overflows) == (23, row.compressions)
    assert 0 < row.peak_tokens <= 4_000


def test_several_user_turns_interjections_and_odd_calls_all_reach_the_model():
    seen = []

    class Spy(SendToolResult):
        async def __call__(self, ctx, value):
            reply = await super().__call__(ctx, value)
            seen[:] = [message.content for message in ctx.history.messages if message.content]
            return reply

    strategy = single_run_with_history_compression()
    strategy.replace("send_tool_result", Spy())
    run = [said("user", "a"), said("assistant", "b"), said("user", "c"), *exchange("x.y", "d", ctx=1)]
    run += [said("user", "e"), *exchange("recall", "f"), said("assistant", "g"), said("user", "unanswered")]
    assert compared(strategy, run=run).results[0].turns == 4
    assert seen == list("abcdefg")


def ends_early():
    strategy = single_run()
    strategy.redirect("send_tool_result", "execute_tool", FINISH)
    return strategy


@pytest.mark.parametrize(
    ("variant", "message"),
    [
        (ends_early, "finished after reply 2, where the recording goes on"),
        (Compress(lambda exchanges: 1 / 0, fallback=None), "ZeroDivisionError"),
    ],
)
def test_a_variant_that_stops_early_says_why_and_is_never_the_best(variant, message):
    comparison = judged(variant, "default")
    assert message in comparison.results[0].error
    assert message in str(comparison)
    assert comparison.best == "default"


def test_a_compressor_that_turns_out_to_need_a_model_is_skipped_and_not_passed_off_as_its_fallback():
    async def mine(ctx, exchanges):
        return await ctx.summarize(exchanges)

    comparison = compared(mine, Tiered(TrimToolOutputs(), WholeHistory()), "none")
    assert (len(comparison.skipped), [row.variant for row in comparison.results]) == (2, ["none"])


@pytest.mark.slow
def test_a_retrieval_model_is_paid_once_and_its_tokens_count(tmp_path):
    variants = WholeHistory(), RetrieveFactsFromHistory(*CODING_CONCEPTS[:2])
    with Provider(lambda seen: "Pages were read. The vault opens.", window=2_500) as provider:
        options = {"retrieval_model": model_at(provider), "cache": tmp_path / "replies", "facts": ["vault opens"]}
        first = compared(*variants, **options)
        paid = len(provider.requests)
        assert compared(*variants, **options).to_json() == first.to_json()
        assert len(provider.requests) == paid > provider.overflows > 0
        aside = sum(row.total_tokens - sum(row.sizes) for row in first.runs)
        assert aside == first.spent.total_tokens > first.spent.input_tokens
        assert first.spent.input_tokens == sum(seen.tokens for seen in provider.accepted)
        next((tmp_path / "replies").iterdir()).write_text("{")
        assert compared(*variants, **options).to_json() == first.to_json()
    assert [row.fallbacks for row in first.results] == [0, 0]
    assert "retrieval_model='openai/test-model'" in first.best_code


def test_a_missing_key_stops_the_comparison_at_once():
    with pytest.raises(ModelError, match="OPENAI_API_KEY"):
        compared("WholeHistory", retrieval_model="openai/gpt-4.1")


def test_a_summarisers_output_costs_five_times_its_input(tmp_path):
    summariser = ScriptedModel(lambda request: "Pages were read. " * 20)
    comparison = compared(WholeHistory(), retrieval_model=summariser, cache=tmp_path)
    same_notes = compared(lambda exchanges: [comparison.runs[0].changes[0].written[0][2]])
    on_the_side = comparison.spent.input_tokens + 5 * comparison.spent.output_tokens
    assert comparison.results[0].cost - on_the_side == pytest.approx(same_notes.results[0].cost, rel=0.01)


def test_scripted_summarisers_never_get_each_others_replies(tmp_path):
    def writing(text):
        return Compress(WholeHistory(), retrieval_model=ScriptedModel(lambda request: text))

    variants = {text: writing(text) for text in ("The first.", "The second.")}
    for name, row in zip(
        variants, compare(long_run(), window=4_000, variants=variants, cache=tmp_path).runs, strict=True
    ):
        assert name in row.changes[0].written[0][2]
    again = compared(writing("The third."), cache=tmp_path)
    assert "The third." in again.runs[0].changes[0].written[0][2]


@pytest.mark.slow
def test_a_sweep_tries_every_combination_and_its_best_code_builds_the_best_variant():
    sweep = {"threshold": [0.5, 3_000], "keep_last": [2, 6]}
    comparison = judged("none", "SlidingWindow", Tiered(TrimToolOutputs(), Ledger()), sweep=sweep)
    assert len(comparison.results) == 9
    assert comparison.results[2].variant == "SlidingWindow threshold=0.5 keep_last=6"
    assert len({row.cost for row in comparison.results[1:]}) > 5
    best, pasted = comparison[comparison.best], {}
    exec(comparison.best_code, pasted)
    assert (best.facts_kept, compared(pasted["strategy"]).results[0].cost) == (1, best.cost)


@pytest.mark.slow
def test_a_sweep_of_the_window_replays_variants_and_controls_at_each():
    comparison = compare(long_run(), variants=["Ledger"], sweep={"window": [3_000, 6_000]})
    assert [row.window for row in comparison.results] == [3_000, 6_000]
    assert sorted(row.window for row in comparison.controls) == [3_000, 3_000, 6_000, 6_000]
    assert [row.cost for row in comparison.results] == [
        compared("Ledger", window=n)["Ledger"].cost for n in (3_000, 6_000)
    ]
    assert "windows of 3,000 and 6,000 tokens" in str(comparison)


def test_a_sweep_reaches_the_compressor_inside_background():
    swept = compared(Background(Ledger()), sweep={"max_tokens": [100]}).results[0]
    assert swept.cost == compared(Background(Ledger(max_tokens=100))).results[0].cost
    assert swept.cost != compared(Background(Ledger())).results[0].cost


def test_the_code_for_a_users_own_graph_is_the_edits_to_it():
    def mine():
        strategy = single_run_with_history_compression(tokens_over(3_200) | messages_over(90) & tokens_over(5))
        strategy.edge("execute_tool", "compress", on_error=ContextOverflowError)
        return strategy

    comparison = judged(mine, sweep={"max_tokens": [1_000]})
    pasted = {"strategy": mine()}
    exec(comparison.best_code, pasted)
    assert pasted["strategy"].nodes["compress"].compression_strategy == Briefing(max_tokens=1_000, any_model=False)
    assert compared(pasted["strategy"]).results[0].cost == comparison.results[0].cost


def test_names_stay_text_in_every_form():
    name = '=HYPERLINK("x"),[red]\x1b[2J\n日本語'
    comparison = compare(long_run(), window=4_000, variants={name: "default"})
    assert json.loads(comparison.to_json())["results"][0]["variant"] == name
    header, total, _, _, one_run, _, _ = csv.reader(io.StringIO(comparison.to_csv()))
    assert total[0] == one_run[0] == '\'=HYPERLINK("x"),[red]\\x1b[2J 日本語'
    assert dict(zip(header, total, strict=True))["turns"] == "23"
    assert "[red]\\x1b[2J 日本語" in str(comparison)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variants": ["ledgre"]}, "Did you mean 'Ledger'"),
        ({"variants": [42]}, "A variant is"),
        ({"variants": []}, "at least one"),
        ({"window": 0}, "window must be"),
        ({"facts": [""]}, "none may be empty"),
        ({"prices": -1}, "Prices are"),
        ({"window": None}, "Give the window"),
        ({"metrics": [lambda request: 1]}, "function of \\(request, turn\\)"),
        ({"metrics": {"names_missed": lambda request, turn: 1}}, "Another measure"),
        ({"metrics": {"mine": lambda request, turn: 7}}, "'mine', at turn 0 of .* gave 7"),
        ({"metrics": {"mine": lambda request, turn: 1 / 0}}, "raised ZeroDivisionError"),
        ({"judge": "openai/gpt-4.1"}, "Give both"),
        ({"sweep": {"keeplast": [1]}}, "Did you mean 'keep_last'"),
        ({"sweep": {"keep_last": 3}}, "needs a list"),
        ({"sweep": {"keep_last": [-1]}}, "keep_last must be"),
        ({"sweep": {"threshold": [80]}}, "such as 0.8"),
        ({"sweep": {"max_tokens": range(100, 900)}}, "over 200 variants"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(ConfigurationError, match=message):
        compare(long_run(), **{"window": 4_000, **options})


@pytest.mark.slow
def test_the_default_meets_its_targets_on_the_six_long_runs(transcripts):
    row = compare(transcripts / "mini-swe-agent", window=16_000, variants="default")["default"]
    assert (row.error, row.overflows, row.fallbacks) == (None, 0, 0)
    assert row.names_needed > 2_000
    assert row.names_missed <= 0.12
    assert row.cost_ratio <= 0.5


def test_a_compressor_that_keeps_failing_is_not_recommended_on_its_fallbacks_figures():
    comparison = judged(lambda exchanges: 1 / 0)
    assert (comparison.results[0].facts_kept, comparison.results[0].standing, comparison.best) == (
        1,
        "falls back",
        None,
    )
    assert "fell back: ZeroDivisionError" in str(comparison)


def test_a_call_with_broken_arguments_gets_its_recorded_result():
    run = [said("user", "go"), *exchange("f", "see src/a_file.py"), said("user", "and other_file.py")]
    run[1]["tool_calls"][0]["function"]["arguments"] = '{"a":'
    row = compared("none", run=[*run, *exchange("f", "ok", a="src/a_file.py other_file.py")])["none"]
    assert (row.names_needed, row.names_missed) == (2, 0)


def test_the_code_never_claims_that_a_changed_graph_is_the_prebuilt():
    strategy = single_run_with_history_compression()
    strategy.replace("send_tool_result", SendToolResult(temperature=0))
    assert "your own" in judged(strategy).best_code
    pasted = {}
    exec(judged(Compress(fallback=None)).best_code, pasted)
    assert pasted["strategy"].nodes["compress"].fallback is None
