import asyncio
import contextvars
import gc
import io
import sys
import weakref

import pytest

from strategraph import Agent, ConfigurationError, Model, ModelError
from strategraph.compression import NoCompression, SlidingWindow, messages_over
from strategraph.experiments import Experiment
from strategraph.nodes import Compress
from strategraph.strategies import single_run, single_run_with_history_compression
from strategraph.testing import ScriptedModel, call
from tests.support.agents import chain, read


def answering(change=str, **settings):
    return Agent(ScriptedModel(lambda request: change(request.messages[-1].content)), **settings)


def same(task, result):
    return result.output == task


def test_every_variant_meets_every_task_in_turn(capsys):
    variants = {"echo": answering(), "shout": answering(str.upper)}
    results = Experiment({"low": "a", "high": "B"}, variants, same, repeats=2, concurrency=1).run_sync()

    once = [("low", "echo", 1), ("low", "shout", 0), ("high", "echo", 1), ("high", "shout", 1)]
    assert [(t.task, t.variant, t.score) for t in results.trials] == once * 2
    assert [t.repeat for t in results.trials] == [1] * 4 + [2] * 4
    assert (results.variants["shout"].success, results.variants["shout"].mean_cost) == (0.5, None)
    assert results.spent.total_tokens == sum(t.tokens for t in results.trials) > 0
    assert str(results).splitlines()[2].split()[:6] == ["shout", "4", "50%", "9%", "to", "91%"]
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("successes", "trials", "interval"),
    [(8, 10, (0.4902, 0.9433)), (0, 20, (0, 0.1611)), (10, 10, (0.7225, 1))],
)
async def test_wilson_intervals(successes, trials, interval):
    agent = Agent(ScriptedModel([]), strategy=chain(lambda ctx, task: task))
    results = await Experiment(range(trials), {"v": agent}, lambda task, result: task < successes).run()
    assert results.variants["v"].interval == pytest.approx(interval, abs=1e-4)


async def test_compressors_and_strategies_replace_those_of_the_agent():
    def script(request):
        return "done" if "Page 4" in request.messages[-1].content else call("read", i=len(model.requests) % 5)

    def broken(exchanges):
        raise ValueError

    model = ScriptedModel(script)
    strategy = single_run_with_history_compression(messages_over(5))
    strategy.replace("compress", Compress(recall=False))
    agent = Agent(model, iter([read]), system_prompt="Read.", strategy=strategy)
    variants = {"none": NoCompression(), "window": SlidingWindow(2), "broken": broken, "plain": single_run()}
    results = await Experiment(["go"], variants, lambda *_: True, agent=agent, concurrency=1).run()

    none, window, fell_back, plain = results.variants.values()
    assert none.mean_compressions == plain.mean_compressions == window.fallbacks == 0 < window.mean_compressions
    assert window.mean_tokens < none.mean_tokens
    assert fell_back.fallbacks > 0
    assert {(r.messages[0].content, len(r.tools)) for r in model.requests} == {("Read.", 1)}


async def test_a_fresh_agent_for_each_trial_whose_state_the_scorer_can_read():
    notes = contextvars.ContextVar("notes")

    async def make(task):
        written = []
        notes.set(written)

        def write(text: str) -> None:
            written.append(text)

        return Agent(ScriptedModel([call("write", text=task), "done"]), [write])

    def score(task, result):
        return notes.get() == [task]

    by_itself = await Experiment(["a", "b"], {"v": make}, score, repeats=3).run()
    as_base = await Experiment(["a", "b"], {"v": SlidingWindow()}, score, agent=make, repeats=3).run()
    assert [t.score for t in by_itself.trials + as_base.trials] == [1] * 12


async def test_a_node_that_changes_its_input_does_not_reach_other_trials():
    agent = Agent(ScriptedModel([]), strategy=chain(lambda ctx, task: task.pop()))
    results = await Experiment([[1, 2]], {"v": agent}, lambda task, r: r.output == task[-1], repeats=3).run()
    assert [t.score for t in results.trials] == [1, 1, 1]


async def test_concurrency_is_reached_and_not_passed():
    barrier, active, seen = asyncio.Barrier(3), [], []

    async def script(request):
        active.append(request)
        seen.append(len(active))
        await barrier.wait()
        return active.pop() and "ok"

    await Experiment(list("abcdefghi"), {"v": Agent(ScriptedModel(script))}, same, concurrency=3).run()
    assert (len(seen), max(seen)) == (9, 3)


async def test_failures_are_reported_and_can_be_retried():
    mended = False

    def make(task):
        if task == "make" and not mended:
            raise OSError("no sandbox")
        return answering(lambda text: ModelError("down") if text == "model" and not mended else text)

    async def score(task, result):
        if task == "exit" and not mended:
            sys.exit(2)
        return 0.5 if mended else {"fine": 0.5, "none": None, "big": 7, "nan": float("nan")}[task]

    experiment = Experiment(["make", "model", "key", "exit", "none", "big", "nan", "fine"], {"v": make}, score)
    results = await experiment.run()
    errors = [t.error for t in results.trials]
    assert errors[:4] == [
        "Making the agent raised OSError: no sandbox",
        "ModelError: down",
        "The scorer raised KeyError: 'key'",
        "The scorer raised SystemExit: 2",
    ]
    assert all("from 0 to 1" in error for error in errors[4:7])
    assert (results.variants["v"].errors, results.variants["v"].success) == (7, 0.5 / 8)
    assert "Error in v on task 2: ModelError: down" in str(results)

    mended = True
    assert (await experiment.run()).variants["v"].errors == 7
    again = await experiment.run(retry_errors=True)
    assert (again.variants["v"].errors, again.reused) == (0, 1)


async def test_a_cancelled_trial_is_run_again():
    asked, hanging = [], asyncio.Event()

    async def script(request):
        asked.append(request.messages[-1].content)
        if len(asked) == 2:
            hanging.set()
            await asyncio.Future()
        return asked[-1]

    experiment = Experiment(list("abc"), {"v": Agent(ScriptedModel(script))}, same, concurrency=1)
    running = asyncio.create_task(experiment.run())
    await hanging.wait()
    with pytest.raises(ConfigurationError, match="already running"):
        await experiment.run()
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert (await experiment.run()).variants["v"].success == 1
    assert asked == list("abbc")


@pytest.mark.slow
async def test_finished_sessions_are_let_go():
    sessions = []

    def note(ctx, task):
        sessions.append(weakref.ref(ctx.store))
        return task

    agent = Agent(ScriptedModel([]), strategy=chain(note))
    experiment = Experiment(["a"], {"v": agent}, same, repeats=20)
    results = await experiment.run()
    gc.collect()
    assert len(results.trials) == len(sessions) == 20
    assert not any(session() for session in sessions)
    assert not await agent.store.last_events()


async def test_users_text_cannot_steer_the_terminal():
    agent = answering(lambda _: ModelError("\x1b[2Jgone"))
    table = str(await Experiment({"\x1b]0;t\x07": "a"}, {"[red]\x1b[1m\nv": agent}, same).run())
    assert "\x1b" not in table
    assert table.splitlines()[1].startswith("[red]\\x1b[1m v")


async def test_a_terminal_gets_a_bar(monkeypatch, capsys):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    await Experiment(["a", "b"], {"v": answering()}, same).run()
    assert "2/2" in terminal.getvalue()
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"tasks": "one task"}, "a list of inputs"),
        ({"tasks": []}, "tasks is empty"),
        ({"tasks": {"odd": [object()]}}, "'odd' holds a value of type object"),
        ({"variants": {}}, "at least one"),
        ({"variants": {"w": SlidingWindow()}}, "'w'.*also pass agent="),
        ({"variants": {"w": SlidingWindow}, "agent": answering()}, r"write SlidingWindow\(\)"),
        ({"variants": {"w": SlidingWindow()}, "agent": answering(strategy=single_run())}, "no Compress node"),
        ({"agent": Model("openai/x")}, "agent= takes an Agent"),
        ({"score": lambda result: True}, r"\(task, result\)"),
        ({"repeats": 0}, "repeats must be"),
        ({"max_cost": 0}, "max_cost must be"),
        ({"record": True}, "path of a file"),
    ],
)
def test_wrong_arguments_are_refused_before_anything_runs(wrong, message):
    with pytest.raises(ConfigurationError, match=message):
        Experiment(**{"tasks": ["a"], "variants": {"v": answering()}, "score": same, **wrong})
