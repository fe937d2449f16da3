import asyncio

import pytest

from strategraph import Agent, ConfigurationError
from strategraph.experiments import Experiment
from strategraph.testing import ScriptedModel, call
from tests.support.agents import chain, model_at, read
from tests.support.provider import Provider

PRICES = {"input_cost_per_token": 0.001, "output_cost_per_token": 0.002}


def passes(task, result):
    return True


async def test_dollars_count_failed_trials_and_earlier_runs(tmp_path):
    def score(task, result):
        return 1 / int(task)

    async def run(max_cost):
        settings = {"concurrency": 1, "max_cost": max_cost, "record": tmp_path / "r.jsonl"}
        return await Experiment(list("0123"), {"a": agent, "b": agent}, score, **settings).run()

    with Provider(lambda seen: "ok") as provider:
        agent = Agent(model_at(provider, **PRICES))
        each = (await agent.run("0")).cost
        first = await run(each * 2.5)
        assert [(v.trials, v.errors) for v in first.variants.values()] == [(2, 1), (1, 1)]
        assert first.variants["a"].mean_cost == pytest.approx(each)
        assert "Stopped by max_cost with 5 trials to go" in str(first)
        assert (await run(each * 2.5)).trials == first.trials
        assert len(provider.requests) == 1 + 3

        last = await run(each * 7.5)
        assert (last.reused, last.remaining, last.stopped_by) == (3, 0, None)
        assert last.spent.cost == pytest.approx(each * 8)
        assert not any(seen.body.get("stream") for seen in provider.requests)


async def test_a_dollar_cap_on_a_model_with_no_price():
    with Provider(lambda seen: "ok") as provider:
        variants = {"v": Agent(model_at(provider))}
        with pytest.raises(ConfigurationError, match=r"cannot count 'openai/test-model'.*max_tokens"):
            await Experiment(list("abc"), variants, passes, concurrency=1, max_cost=1).run()
        assert len(provider.requests) == 1

        results = await Experiment(list("abc"), variants, passes, max_cost=1, max_tokens=9_000).run()
        assert "leave out 3 calls with no known price" in str(results)


async def test_trials_in_flight_stop_at_their_next_call_and_run_again(tmp_path):
    barrier = asyncio.Barrier(2)

    async def script(request):
        await barrier.wait()
        return "done" if request.messages[-1].role == "tool" else call("read", i=1)

    model = ScriptedModel(script)
    arguments = ["a", "b"], {"v": Agent(model, [read])}, passes
    stopped = await Experiment(*arguments, max_tokens=1, record=tmp_path / "r").run()
    assert (len(model.requests), stopped.spent.calls, stopped.trials) == (2, 2, [])
    assert (stopped.stopped_by, stopped.remaining, stopped.variants["v"].success) == ("max_tokens", 2, None)
    assert str(stopped).splitlines()[1].split()[:3] == ["v", "0", "-"]

    finished = await Experiment(*arguments, record=tmp_path / "r").run()
    assert (finished.variants["v"].success, finished.spent.calls) == (1, 6)


async def test_a_node_that_swallows_the_stop_is_not_scored():
    async def insist(ctx, task):
        for _ in range(5):
            try:
                await ctx.complete(task)
            except Exception:
                task = "gave up"
        return task

    model = ScriptedModel(lambda request: "ok")
    results = await Experiment(["a"], {"v": Agent(model, strategy=chain(insist))}, passes, max_tokens=1).run()
    assert (len(model.requests), results.trials) == (1, [])


async def test_the_agents_own_limit_is_a_failure():
    agent = Agent(ScriptedModel(lambda request: call("read", i=1)), [read], max_tokens=1)
    results = await Experiment(["a"], {"v": agent.strategy}, passes, agent=agent, max_tokens=9_000).run()
    assert results.trials[0].error.startswith("LimitExceededError: The run reached max_tokens=1 ")
    assert results.trials[0].tokens == results.spent.total_tokens > 0
