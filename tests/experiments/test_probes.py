"""Probes, through real litellm, with a reader and a judge that go by the letter."""

import dataclasses
import json
import re

import pytest

from strategraph import ConfigurationError, LimitExceededError, ModelError
from strategraph.experiments import Probe, compare, write_probes
from tests.support.agents import model_at
from tests.support.probing import PROBES, examiner, writer
from tests.support.provider import Provider, Say
from tests.support.recordings import long_run


@pytest.fixture
def probed(tmp_path):
    (tmp_path / "run.traj.json").write_text(json.dumps(long_run()))

    def probed(provider, probes=PROBES, **options):
        options = {"variants": ["Ledger", "SlidingWindow"], "cache": tmp_path / "cache", **options}
        return compare(tmp_path / "run.traj.json", window=4_000, probes=probes, judge=model_at(provider), **options)

    return probed


def test_probes_score_each_variant_by_kind_with_and_without_recall(probed):
    with Provider(examiner) as provider:
        comparison = probed(provider)
    scores = {row.variant: row.scores for row in (*comparison.results, *comparison.controls)}
    assert {name: (each["probes"], each["probes_with_recall"]) for name, each in scores.items()} == {
        "Ledger": (1, 1),
        "SlidingWindow": (0.5, 1),
        "keep nothing": (0.5, 1),
        "keep only names": (0.5, 1),
    }
    assert (scores["SlidingWindow"]["probes/finding"], scores["SlidingWindow"]["probes/status"]) == (0, 1)
    assert (comparison.best, comparison.ranked_on) == ("Ledger", ["probes"])
    (miss,) = [miss for miss in comparison.misses if miss.measure == "probes"]
    assert (miss.variant, miss.turn, miss.expected, miss.answer) == ("SlidingWindow", 20, "noon", None)
    assert re.search(r"SlidingWindow +0% / 100% +100% / 100%", str(comparison))


def test_the_reader_sees_no_answer_and_the_judge_no_variant(probed):
    with Provider(examiner) as provider:
        probed(provider, [dataclasses.replace(probe, answer=f"{probe.answer} (reference)") for probe in PROBES])
    grading = [seen.text for seen in provider.requests if "You grade" in seen.text]
    reading = [seen.text for seen in provider.requests if "You grade" not in seen.text]
    assert grading
    assert reading
    assert not any("(reference)" in text for text in reading)
    assert not any(re.search("Ledger|Sliding|keep |recall|<context>", text) for text in grading)


def test_neither_the_request_nor_recall_shows_a_later_turn(probed):
    last_seen, unseen = (Probe("run", 15, "status", f"What follows 'Page {n}, line'?", "0") for n in (13, 14))
    with Provider(examiner) as provider:
        comparison = probed(provider, [last_seen, unseen])
    assert {(row.scores["probes"], row.scores["probes_with_recall"]) for row in comparison.results} == {(0.5, 0.5)}


def test_the_spend_is_announced_and_a_rerun_is_free(probed, capsys):
    with Provider(examiner) as provider:
        first = probed(provider)
        paid = len(provider.requests)
        assert re.search(r"Reading \d requests for probes: expect from [\d,]+ tokens", capsys.readouterr().err)
        again = probed(provider)
    assert (first.spent.calls, again.spent.calls, len(provider.requests)) == (paid, 0, paid)
    assert again.to_json() == first.to_json()


def test_a_cap_that_cannot_be_met_stops_it_before_any_call(probed):
    with Provider(examiner) as provider, pytest.raises(LimitExceededError, match="--max-tokens"):
        probed(provider, max_tokens=1_000)
    assert not provider.requests


@pytest.mark.slow
def test_what_was_paid_for_before_the_cap_is_kept(probed, tmp_path):
    with Provider(examiner) as provider:
        whole = probed(provider, cache=tmp_path / "other")
        cap = whole.spent.total_tokens * 2 // 3
        provider.requests.clear()
        with pytest.raises(LimitExceededError, match="which are kept"):
            probed(provider, max_tokens=cap)
        assert 0 < sum(seen.tokens for seen in provider.requests) <= cap * 1.1  # Calls under way are estimated.
        paid = len(provider.requests)
        rest = probed(provider)
    assert rest.spent.calls == whole.spent.calls - paid
    assert rest.to_json() == whole.to_json()


@pytest.mark.parametrize("bad", ["I think so.", '{"1": "x"}', Say('{"1": "x", "2": "y"}', finish="length")])
def test_a_readers_failure_is_no_variants_miss(probed, bad):
    later = [dataclasses.replace(probe, turn=21, question=f"Later. {probe.question}") for probe in PROBES]

    def failing(seen):
        return bad if "Later." in seen.text and "-> returned" in seen.text else examiner(seen)

    with Provider(failing) as provider:
        comparison = probed(provider, [*PROBES, *later])
    assert {row.counts["probes"] for row in (*comparison.results, *comparison.controls)} == {2}
    assert comparison["Ledger"].scores["probes"] == 1
    assert "Left out 2 probes at turn 21" in comparison.warnings[0]


def test_a_model_that_never_answers_in_form_is_an_error_and_is_asked_again_next_time(probed):
    script = [lambda seen: "No idea."]
    with Provider(lambda seen: script[0](seen)) as provider:
        with pytest.raises(ModelError, match="No probe could be graded"):
            probed(provider)
        script[0] = examiner
        assert probed(provider).best == "Ledger"


def test_a_request_too_long_for_the_reader_has_no_score(probed):
    with Provider(examiner, window=6_500) as provider:
        comparison = probed(provider, variants=["none", "Ledger"])
    assert ["probes" in row.scores for row in comparison.results] == [False, True]
    assert "none has no score on probes" in comparison.warnings[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "JSON"),
        ("[]", "has no probes"),
        ('[{"run": "run", "turn": 3}]', "probe 1, 'kind'"),
        ('[{"run": "run", "turn": 99, "kind": "k", "question": "q", "answer": "a"}]', "turn"),
        ('[{"run": "other", "turn": 3, "kind": "k", "question": "q", "answer": "a"}]', "other"),
    ],
)
def test_bad_probes_are_refused_before_any_call(probed, tmp_path, text, message):
    (tmp_path / "probes.json").write_text(text)
    with Provider([]) as provider, pytest.raises(ConfigurationError, match=message):
        probed(provider, tmp_path / "probes.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_of_probes_reads_the_same_however_it_was_saved(probed, tmp_path, encoding):
    text = json.dumps(list(map(dataclasses.asdict, PROBES)), indent=1)
    (tmp_path / "probes.json").write_text(text, encoding=encoding, newline="\r\n")
    with Provider(examiner) as provider:
        assert probed(provider, tmp_path / "probes.json").to_json() == probed(provider).to_json()


def test_written_probes_have_evidence_from_well_before_their_turn(tmp_path, capsys):
    (tmp_path / "run.traj.json").write_text(json.dumps(long_run()))
    options = {"path": tmp_path / "probes.json", "turns": 1, "cache": tmp_path / "cache"}
    with Provider(writer) as provider:
        probes = write_probes(tmp_path / "run.traj.json", model=model_at(provider), **options)
        assert write_probes(tmp_path / "run.traj.json", model=model_at(provider), **options) == probes
        assert len(provider.requests) == 1
        with pytest.raises(ConfigurationError, match="holds other probes"):
            write_probes(tmp_path / "run.traj.json", model=model_at(provider), **options | {"turns": 2})
    assert probes == [Probe("run", 22, "finding", PROBES[0].question, "noon", 0, ("opens at noon",))]
    assert json.loads(options["path"].read_text())[0]["evidence_turn"] == 0
    assert "Dropped 3 probes at turn 22" in capsys.readouterr().err
    assert all(f"Page {n}," in provider.requests[0].text for n in range(20))


@pytest.mark.slow
def test_the_shared_probes_are_read_and_placed(transcripts, tmp_path):
    run = transcripts / "mini-swe-agent"
    probes = json.loads((file := transcripts.parent / "probes" / "mini-swe-agent.json").read_text())
    first = next(run.glob(f"{probes[0]['run']}.*"))
    with Provider(examiner) as provider:
        options = {"probes": file, "judge": model_at(provider), "cache": tmp_path}
        comparison = compare(first, window=16_000, variants="SlidingWindow", **options)
    assert comparison["SlidingWindow"].counts["probes"] == sum(each["run"] == probes[0]["run"] for each in probes)
    assert len(comparison.warnings) == 1


@pytest.mark.slow
def test_max_cost_holds_for_a_price_that_only_replies_tell_and_warns_of_an_unknown_one(tmp_path):
    options = {"window": 4_000, "probes": [dataclasses.replace(PROBES[0], run="messages")], "max_cost": 0.001}
    with Provider(examiner) as provider:
        with pytest.raises(LimitExceededError, match="max_cost"):
            compare(long_run(), judge=model_at(provider, name="gpt-4.1"), cache=tmp_path, **options)
        assert len(provider.requests) == 1
        comparison = compare(long_run(), judge=model_at(provider), cache=tmp_path, **options)
    assert "max_cost could not count openai/test-model" in comparison.warnings[-1]


@pytest.mark.slow
def test_an_overflow_or_an_empty_reply_is_not_kept_for_good(tmp_path):
    script = [writer]
    with Provider(lambda seen: script[0](seen), window=2_000) as provider:
        with pytest.raises(ModelError, match="wrote no probe"):
            write_probes(long_run(), model=model_at(provider, context_window=2_000), cache=tmp_path)
        provider.window = None
        assert write_probes(long_run(), model=model_at(provider, context_window=200_000), cache=tmp_path)
        options = {
            "window": 4_000,
            "variants": "WholeHistory",
            "retrieval_model": model_at(provider),
            "cache": tmp_path,
        }
        for answer, falls_back in (("", True), ("Pages were read.", False)):
            script[0] = lambda seen, answer=answer: answer
            assert bool(compare(long_run(), **options).results[0].fallbacks) == falls_back
