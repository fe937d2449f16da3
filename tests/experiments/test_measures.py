"""What `compare` measures with no model, and what it concludes."""

import json
import random
import re
import statistics

import pytest

from strategraph import ConfigurationError
from strategraph.compression import Ledger, SlidingWindow
from strategraph.experiments import compare
from strategraph.experiments.rows import merit
from tests.support.agents import page
from tests.support.recordings import exchange, long_run, said

PAGES = [message for i in range(20) for message in exchange("read", page(i), i=i)]


def noting(note):
    return lambda exchanges: [note]


def missed(run, note):
    row = compare(run, window=4_000, variants={"v": noting(note)})["v"]
    return {(miss.measure, miss.text) for miss in row.misses}


def chat(turns=30):
    talk = (
        (said("user", f"My wish number {n} is a long walk. {page(n)}"), said("assistant", "Noted."))
        for n in range(turns)
    )
    return [message for pair in talk for message in pair]


@pytest.mark.parametrize(
    ("note", "is_shown"),
    [
        ("see src/needle_file.py.", True),
        ("`src/needle_file.py`", True),
        ("lib/src/needle_file.py", False),
        ("src/needle_file.pyc", False),
    ],
)
def test_a_name_counts_only_whole(note, is_shown):
    assert (("names_missed", "src/needle_file.py") not in missed(long_run(), note)) == is_shown


def test_each_diagnostic_sees_what_the_others_do_not():
    line = "total = price * count + shipping"
    run = [said("user", "Mend it."), *exchange("look", f"order 48213 in the_cart.py\n    {line}\n")]
    run += [said("user", "Never ship on a Sunday."), *PAGES]
    run += [*exchange("edit", "ok", path="the_cart.py", order=48213, new=f"{line}\nand a line never seen before")]
    run += [said("assistant", "Done.")]
    lost = {
        "the_cart.py": {("names_missed", "the_cart.py"), ("values_missed", "the_cart.py")},
        "48213": {("values_missed", "48213")},
        line: {("lines_missed", line)},
    }
    for left_out in lost:
        note = " | ".join(each for each in lost if each != left_out)
        assert {miss for miss in missed(run, f"{note} 482130") if miss[0] != "words_missed"} == lost[left_out]


def test_each_of_the_users_sentences_is_missed_once_at_the_turn_that_lost_it():
    comparison = compare(chat(), window=4_000, variants=[SlidingWindow(4)])
    (row,) = comparison.runs
    misses = [miss for miss in row.misses if miss.text == "My wish number 2 is a long walk."]
    assert [(miss.measure, miss.turn) for miss in misses] == [("words_missed", row.changes[0].turn)]
    assert 0.5 < row.scores["words_missed"] < 1
    assert compare(chat(), window=4_000, variants="none")["none"].scores["words_missed"] == 0


def test_a_miss_has_its_run_and_turn_in_python_and_in_json(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(long_run()))
    comparison = compare(tmp_path, window=4_000, variants=["SlidingWindow", "none"])
    (miss,) = [each for each in comparison.misses if each.measure == "names_missed"]
    assert (miss.variant, miss.run, miss.turn, miss.text) == ("SlidingWindow", "a.json", 21, "src/needle_file.py")
    assert miss.text not in str(comparison.runs[0].requests[21].messages)
    listed = {"variant": "SlidingWindow", "run": "a.json", "turn": 21, "measure": "names_missed", "text": miss.text}
    assert listed | {"score": 0} in json.loads(comparison.to_json())["misses"]


def test_a_users_metric_sees_each_request_with_its_recorded_turn_and_can_decide():
    def knows_the_hour(request, turn):
        if [call.name for call in turn.reply.tool_calls] == ["edit"]:
            assert "at noon" in turn.history[3].content
            return any("at noon" in message.content for message in request.messages)

    comparison = compare(long_run(), window=4_000, variants=["SlidingWindow", "Ledger"], metrics=knows_the_hour)
    assert [(row.scores["knows_the_hour"], row.counts["knows_the_hour"]) for row in comparison.results] == [
        (0, 1),
        (1, 1),
    ]
    assert [miss.turn for miss in comparison.misses if miss.measure == "knows_the_hour"] == [21]
    assert (comparison.best, comparison.ranked_on) == ("Ledger", ["knows_the_hour"])


def only_names(ctx, exchanges):
    return [" ".join(sorted({name for m in ctx.originals for name in re.findall(r"\w+/[\w.]+", m.content)}))]


@pytest.mark.parametrize(("run", "trick"), [(long_run(), only_names), (chat(), lambda exchanges: [])])
def test_nothing_is_recommended_on_diagnostics(run, trick):
    comparison = compare(run, window=4_000, variants={"trick": trick, "Ledger": Ledger()})
    assert comparison["trick"].names_missed == 0
    assert (comparison.best, comparison.best_code, comparison["trick"].fallbacks) == (None, None, 0)
    assert "Best here" not in str(comparison)
    assert "strategraph probes" in comparison.conclusion[-1]


def test_a_measure_that_a_control_wins_is_flagged_and_recommends_nothing():
    run = long_run()
    run[-3:] = exchange("edit", "saved", path="src/needle_file.py")  # The last request does not have this call.
    comparison = compare(run, window=4_000, variants=["Ledger"], facts=["src/needle_file"])
    assert comparison["Ledger"].facts_kept == 1
    assert comparison.flagged["facts_kept"] == comparison.flagged["names_missed"] == "keep only names"
    assert comparison.best is None
    assert "clearly better than a control on facts kept" in comparison.conclusion[0]


def test_variants_that_tie_on_a_diagnostic_are_all_named():
    exchanges = ((f"Remember the number {n} for me.", "Noted. " * 150) for n in range(12))
    chat = [said(role, text) for texts in exchanges for role, text in zip(("user", "assistant"), texts, strict=True)]
    comparison = compare(chat, window=2_000, variants=["default", "Ledger"])
    assert "default and Ledger have the fewest" in " ".join(comparison.conclusion)


def test_a_window_that_nothing_fills_recommends_nothing():
    comparison = compare(long_run(), window=100_000, facts=["vault opens"])
    assert comparison.best is None
    assert "nothing was compressed" in comparison.conclusion[0]
    assert f"of {comparison['none'].peak_tokens:,} tokens" in comparison.conclusion[0]


@pytest.mark.parametrize("facts", [[], ["vault opens", "Page 17"]])
def test_standings_follow_the_rule_that_is_printed(facts):
    comparison = compare(long_run(), window=4_000, facts=facts, sweep={"threshold": [0.4, 0.8]})
    rows = [
        row for row in (*comparison.results, *comparison.controls) if row.standing in ("frontier", "beaten", "control")
    ]

    def figures(row):
        return [-row.cost, *(merit(row, measure) for measure in comparison.ranked_on)]

    for row in (row for row in rows if row.standing != "control"):
        rivals = [r for r in rows if r.standing == "control" or figures(r) != figures(row)]
        better = [r.variant for r in rivals if all(a >= b for a, b in zip(figures(r), figures(row), strict=True))]
        assert row.beaten_by in (better or [None])
        assert row.on_frontier == (not better)
    assert {"beaten", "overflows", "falls back"} <= {row.standing for row in comparison.results}


@pytest.mark.parametrize(("runs", "student"), [(2, 12.706), (4, 3.182), (11, 2.228)])
def test_a_difference_has_students_interval_over_runs(runs, student):
    rng = random.Random(runs)
    scores = [(rng.random(), rng.random()) for _ in range(runs)]

    def drawn(request, turn):
        is_marked = any("marked" in message.content for message in request.messages)
        return scores[int(turn.history[0].content)][is_marked] if turn.number == 19 else None

    recorded = [[said("user", str(n)), *PAGES] for n in range(runs)]
    comparison = compare(*recorded, window=4_000, variants={"a": noting("marked"), "b": noting("plain")}, metrics=drawn)
    gaps = [marked - plain for plain, marked in scores]
    mean, reach = statistics.mean(gaps), student * statistics.stdev(gaps) / runs**0.5
    found = comparison.difference("a", "b", "drawn")
    assert (found.value, found.pairs) == (pytest.approx(mean), runs)
    assert found.interval == pytest.approx((mean - reach, mean + reach), abs=1e-3)


def test_one_run_gives_no_interval():
    comparison = compare(long_run(), window=4_000, variants=["Ledger", "SlidingWindow"])
    found = comparison.difference("SlidingWindow", "Ledger", "names_missed")
    assert (found.value, found.interval, found.is_clear) == (1, None, False)
    with pytest.raises(ConfigurationError, match="Did you mean 'names_missed'"):
        comparison.difference("SlidingWindow", "Ledger", "name_missed")


@pytest.mark.parametrize(
    ("leads", "best"), [([0.1, 0, 0, 0], None), ([0.05, 0.06, 0.07, 0.05], "a"), ([0.1], None), ([0.5], "a")]
)
def test_a_small_lead_over_the_controls_must_be_clear_of_chance(leads, best):
    def drawn(request, turn):
        is_marked = any("marked" in message.content for message in request.messages)
        return 0.2 + is_marked * leads[int(turn.history[0].content)] if turn.number == 19 else None

    recorded = [[said("user", str(n)), *PAGES] for n in range(len(leads))]
    comparison = compare(*recorded, window=4_000, variants={"a": noting("marked")}, metrics=drawn)
    assert comparison.best == best
    assert ("points against keep" in " ".join(comparison.conclusion)) == bool(best)


def test_a_few_runs_that_differ_alike_give_no_interval():
    comparison = compare(long_run(), long_run(), window=4_000, variants=["Ledger", "SlidingWindow"])
    found = comparison.difference("SlidingWindow", "Ledger", "names_missed")
    assert (found.value, found.pairs, found.interval) == (1, 2, None)


def test_a_sweep_of_windows_is_judged_at_the_smallest():
    sweep = {"window": [4_000, 200_000]}
    comparison = compare(long_run(), variants=["none", "Ledger"], sweep=sweep, facts=["vault opens"])
    assert comparison.best == "Ledger window=4000"
    assert "200000" not in " ".join(comparison.conclusion)
