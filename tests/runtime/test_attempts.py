import asyncio
import threading

import pytest

from strategraph import FINISH, Agent, NodeError, Question, tool
from strategraph.nodes import ExecuteTool
from strategraph.stores.memory import MemoryStore
from strategraph.strategies import single_run
from strategraph.testing import ScriptedModel, call
from strategraph.viz import draw
from tests.support.agents import chain, events_of, results_in, text_of


def flaky(failures, error=ConnectionError):
    tries = []

    def fetch(ctx, value):
        tries.append(1)
        ctx.add_message(f"try {len(tries)}")
        if len(tries) <= failures:
            raise error("down")
        return len(tries)

    strategy = chain(fetch)
    strategy.retry("fetch", 2, on=ConnectionError, wait=0.001)
    return Agent(ScriptedModel([]), strategy=strategy), tries


async def test_a_retry_starts_from_the_history_that_the_node_found():
    agent, _ = flaky(2)
    result = await agent.run()
    assert (result.output, [m.content for m in result.messages]) == (3, ["try 3"])
    assert [each["wait"] for each in events_of(result, "node_retried")] == [0.001, 0.002]
    assert "retries: 2" in str(draw(agent))


@pytest.mark.parametrize(("error", "tried"), [(ConnectionError, 3), (ValueError, 1)])
async def test_retries_are_bounded_and_only_for_the_named_errors(error, tried):
    agent, tries = flaky(3, error)
    with pytest.raises(NodeError):
        await agent.run(session="s")
    assert len(tries) == tried


async def test_a_stopped_node_resumes_with_new_retries():
    agent, _ = flaky(4)
    with pytest.raises(NodeError):
        await agent.run(session="s")
    assert (await agent.resume("s")).output == 5


async def test_a_time_out_takes_an_error_edge_and_a_late_thread_changes_nothing():
    go_on, ended = threading.Event(), threading.Event()

    def slow(ctx, value):
        try:
            go_on.wait(10)
            ctx.add_message("late")
        finally:
            ended.set()

    def recover(ctx, value):
        go_on.set()
        ended.wait(10)
        return str(ctx.error)

    strategy = chain(slow)
    strategy.timeout("slow", 0.01)
    strategy.edge("slow", strategy.add(recover), on_error=TimeoutError)
    strategy.edge("recover", FINISH)
    result = await Agent(ScriptedModel([]), strategy=strategy).run()
    assert (result.output, result.messages) == ("it took more than 0.01 seconds", [])


async def test_a_retry_after_a_time_out_runs_no_tool_twice():
    ran = []

    async def pay(wait: float) -> str:
        ran.append(wait)
        await asyncio.sleep(wait)
        return "paid"

    for node in (ExecuteTool(), chain(ExecuteTool())):
        strategy = single_run()
        strategy.replace("execute_tool", node)
        strategy.timeout("execute_tool", 0.2)
        strategy.retry("execute_tool", wait=0)
        model = ScriptedModel([[call("pay", wait=0), call("pay", wait=60)], "ok"])
        first, second = results_in((await Agent(model, [pay], strategy=strategy).run("go")).messages)
        assert (first, "outcome unknown" in second) == ("paid", True)
    assert ran == [0, 60] * 2


async def test_a_pause_is_not_retried():
    strategy = chain(lambda ctx, value: ctx.ask("Sure?"))
    strategy.retry("lambda")
    strategy.timeout("lambda", 10)
    agent = Agent(ScriptedModel([]), strategy=strategy)
    assert (await agent.run(session="s")).question == Question("Sure?", None, "lambda")
    assert (await agent.resume("s", "yes")).output == "yes"


async def test_a_retried_node_that_gets_another_call_runs_it():
    async def turn(ctx, task):
        ctx.add_message(task)
        (result,) = await ExecuteTool()(ctx, await ctx.call_model())
        return 1 / int(result.content)

    strategy = chain(turn)
    strategy.retry("turn", wait=0)
    model = ScriptedModel([call("echo", n=0), call("echo", n=2)])
    assert (await Agent(model, [tool(lambda n: n, name="echo")], strategy=strategy).run("go")).output == 0.5


async def test_a_step_that_was_stored_as_its_subgraph_timed_out_stays_in_the_history():
    class SlowToConfirm(MemoryStore):
        async def append(self, session, expected_seq, events, scratch=None):
            await super().append(session, expected_seq, events, scratch)
            if any(event.data.get("content") == "first" for event in events):
                await asyncio.Event().wait()

    def first(ctx, value):
        ctx.add_message("first")

    def second(ctx, value):
        ctx.add_message("second")

    strategy = chain(chain(first, second))
    strategy.timeout("chain", 0.5)
    strategy.retry("chain", 1, wait=0)
    result = await Agent(ScriptedModel([]), strategy=strategy, store=SlowToConfirm()).run()
    assert [(m.id, m.content) for m in result.messages] == [(1, "first"), (2, "second")]


async def test_a_sub_agent_starts_afresh_when_a_retried_node_gives_it_another_task():
    answers = []

    async def ask_and_run(ctx, value):
        ctx.add_message("go")
        answers.append((await ExecuteTool()(ctx, await ctx.call_model()))[0].content)
        if len(answers) < 3:
            raise ConnectionError("down")

    echo = ScriptedModel(lambda request: f"did {text_of(request)}")
    helper = Agent(echo).as_tool(name="helper", description="Helps.")
    strategy = chain(ask_and_run)
    strategy.retry("ask_and_run", wait=0)
    await Agent(ScriptedModel([call("helper", task=task) for task in "abb"]), [helper], strategy=strategy).run()
    assert (answers, len(echo.requests)) == (["did a", "did b", "did b"], 2)
