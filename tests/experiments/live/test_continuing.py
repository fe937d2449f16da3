"""Live trials that go on from a recorded turn, named scores, and records of variants that were edited."""

import pytest

from strategraph import Agent, ConfigurationError
from strategraph.compression import Ledger, SlidingWindow
from strategraph.experiments import Experiment, compare, load_transcripts, next_action_agreement
from strategraph.testing import ScriptedModel, call
from tests.support.agents import model_at, python, read
from tests.support.provider import Provider, Say
from tests.support.recordings import long_run

(RUN,) = load_transcripts(long_run())
VARIANTS = {"ledger": Ledger(), "window": SlidingWindow()}


def test_each_variant_goes_on_from_what_it_would_have_kept(protocol):
    def script(seen):
        path = "src/needle_file.py" if "needle_file" in seen.text else "elsewhere"
        return Say(calls=[("edit", {"path": path, "also": ["task_file.py", "brand_new_name"]})])

    with Provider(script) as provider:
        agent = Agent(model_at(provider, protocol, context_window=4_000))
        results = Experiment([RUN.cut(21)], VARIANTS, next_action_agreement, agent=agent).run_sync()
    ledger, window = results.variants.values()
    assert ledger.scores == {"similarity": 1, "same_tool": 1, "same_call": 1}
    assert window.scores == {"similarity": pytest.approx(0.6), "same_tool": 1, "same_call": 0}
    assert len(provider.requests) == results.spent.calls == 2
    assert all("Be brief." in seen.text and "saved" not in seen.text for seen in provider.requests)


def test_the_first_live_request_is_the_one_that_compare_examines():
    model = ScriptedModel(["Done."], context_window=4_000)
    Experiment([RUN.cut(21)], {"v": Agent(model)}, next_action_agreement).run_sync()
    replayed = compare(RUN, window=4_000, variants="default").runs[0].requests[21]
    assert [m.content for m in model.requests[0].messages] == [m.content for m in replayed.messages]


def test_the_agents_own_tools_run_only_after_the_cut():
    asked = []

    def counted_read(i: int) -> str:
        asked.append(i)
        return read(i)

    counted_read.__name__ = "read"
    agent = Agent(
        ScriptedModel([call("recall", query="vault"), call("read", i=9), "Finished."], context_window=4_000),
        [counted_read],
    )
    (trial,) = Experiment([RUN.cut(10)], {"v": agent}, next_action_agreement).run_sync().trials
    assert (asked, trial.output, trial.scores["same_call"]) == ([9], "Finished.", 1)


def test_a_cut_must_be_at_a_turn():
    with pytest.raises(ConfigurationError, match="turns 0 to 22, not 23"):
        RUN.cut(23)
    with pytest.raises(ConfigurationError, match=r"transcript\.cut"):
        Experiment([RUN], {"v": Agent(ScriptedModel([]))}, next_action_agreement)


def saying(text):
    return Agent(ScriptedModel(lambda request: text))


def graded(task, result):
    return {"right": result.output == task, "short": len(result.output) < 3}


def test_named_scores_are_kept_in_the_record_and_compared_over_tasks(tmp_path):
    def run():
        variants = {"a": saying("a"), "long": saying("long")}
        return Experiment(["a", "b", "long", "a"], variants, graded, repeats=3, record=tmp_path / "r.jsonl").run_sync()

    first, again = run(), run()
    assert (again.reused, again.variants) == (24, first.variants)
    assert (first.variants["a"].success, first.variants["a"].scores) == (0.5, {"right": 0.5, "short": 1})
    found = first.difference("a", "long")
    assert (found.value, found.pairs, found.is_clear) == (0.25, 4, False)
    assert first.difference("a", "long", "short").value == 1


def test_repeats_do_not_narrow_the_interval():
    once, often = (Experiment(["a", "b"], {"v": saying("a")}, graded, repeats=n).run_sync() for n in (1, 20))
    assert often.variants["v"].interval == once.variants["v"].interval


def agent_with(prompt="Be brief.", compressor=None, limit=3, answer="a"):
    def look(what: str) -> str:
        return what[:limit]

    agent = Agent(ScriptedModel(lambda request: answer), [look], system_prompt=prompt)
    return {"variants": {"v": compressor or Ledger()}, "agent": agent}


@pytest.mark.parametrize(
    "edit",
    [
        lambda: agent_with(prompt="Be thorough."),
        lambda: agent_with(compressor=Ledger(max_tokens=500)),
        lambda: agent_with(limit=4),
        lambda: agent_with(answer="b"),
        lambda: agent_with() | {"score": lambda task, result: 0.5},
    ],
)
def test_an_edited_variant_or_scorer_runs_again_and_its_earlier_trials_are_not_lost(tmp_path, edit):
    def run(setup):
        return Experiment(["a"], **{"score": graded, **setup}, record=tmp_path / "r.jsonl").run_sync()

    assert [run(agent_with()).reused for _ in range(2)] == [0, 1]
    edited = run(edit())
    assert edited.reused == 0
    assert "'v' or the scorer has changed" in edited.warnings[0]
    assert run(agent_with()).reused == 1


EDITED = """
import argparse, functools, sys
import conf
from strategraph import Agent
from strategraph.experiments import Experiment
from strategraph.testing import ScriptedModel

args = argparse.Namespace(answer="ONE")

@functools.cache
def ending():
    return "TWO"

class Shorten:
    _KEPT = "THREE"

    @staticmethod
    def note():
        return "FOUR"

    def __call__(self, exchanges):
        return [self.note()]

def make():
    return Agent(ScriptedModel([args.answer + ending()]), system_prompt=conf.PROMPT)

def run(name):
    experiment = Experiment(["a"], {"v": Shorten()}, lambda task, result: conf.check(result), agent=make, record=name)
    return experiment.run_sync().reused

print(run("r.jsonl"))
"""


@pytest.mark.slow
def test_edits_are_noticed_across_processes_wherever_the_code_keeps_its_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    files = {"main.py": EDITED, "conf.py": 'PROMPT = "FIVE"\n\ndef check(result):\n    return result.output != "SIX"'}

    def reused(edit="nothing"):
        for name, text in files.items():
            (tmp_path / name).write_text(text.replace(edit, "edited"))
        return python("main.py").stdout.strip()

    assert [reused(), reused()] == ["0", "1"]
    assert [reused(edit) for edit in ("ONE", "TWO", "THREE", "FOUR", "FIVE", "SIX")] == ["0"] * 6
