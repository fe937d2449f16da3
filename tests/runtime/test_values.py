"""Agent(record_values=True)."""

from dataclasses import dataclass

import pytest

from strategraph import FINISH, START, Agent, Strategy
from strategraph.strategies import single_run
from strategraph.testing import ScriptedModel, call
from tests.support.agents import chain, events_of


@dataclass
class Seen:
    count: int = 0


def look() -> str:
    return "a secret"


async def mask(ctx, results):
    ctx.state(Seen).count += 1
    ctx.state(Seen, scope="session").count += 2
    await ctx.complete(f"Is this fine? {results[0].content}", model=ScriptedModel(["No secret is."]))
    results[0].content = "***"
    return results


def masking():
    strategy = single_run()
    strategy.insert(mask, after="execute_tool")
    return strategy


@pytest.mark.parametrize("wrap", [lambda s: s, chain])
async def test_a_step_has_its_input_as_it_came_its_output_the_state_and_its_side_calls(tmp_path, wrap):
    model, settings = ScriptedModel([call("look"), "Ok."]), {"strategy": wrap(masking()), "store": tmp_path / "a.db"}
    result = await Agent(model, [look], record_values=True, **settings).replace().run("Go.")
    values = {step["node"]: step["values"] for step in events_of(result, "step")}
    state = {"Seen": {"count": 1}, "Seen (session)": {"count": 2}}
    assert values["mask"] == {
        "input": [{"type": "ToolResult", "name": "look", "content": "a secret"}],
        "output": [{"type": "ToolResult", "name": "look", "content": "***"}],
        "state": state,
    }
    assert (values["call_llm"]["state"], values["send_tool_result"]["state"]) == ({}, state)
    assert [each.get("values") for each in events_of(result, "model_call")] == [
        None,
        {"input": [{"role": "user", "content": "Is this fine? a secret"}], "output": "No secret is."},
        None,
    ]


async def test_by_default_the_log_has_none_of_it_even_from_a_sub_agent_that_would_record():
    helper = Agent(ScriptedModel([call("look"), "Ok."]), [look], strategy=masking(), record_values=True)
    agent = Agent(ScriptedModel([call("ask", task="Go."), "Ok."]), [helper.as_tool(name="ask", description="Helps.")])
    assert "secret" not in str((await agent.run("Go.")).events)


@pytest.mark.parametrize("value", ["x" * 100_000, {"a": ["y" * 100] * 1_000}, list(range(50_000))], ids=type)
async def test_a_large_value_is_cut(value):
    strategy = single_run()
    strategy.insert(lambda ctx, value: "Go.", after=START, name="short")
    result = await Agent(ScriptedModel(["Ok."]), strategy=strategy, record_values=True).run(value)
    recorded = str(events_of(result, "step")[1]["values"]["input"])
    assert len(recorded) < 4_200
    assert " more" in recorded


@pytest.mark.parametrize("wrap", [lambda words: words, lambda words: {"words": words}])
async def test_recording_does_not_use_up_an_iterator(wrap):
    strategy = Strategy("words")
    split = strategy.add(lambda ctx, text: wrap(iter(text.split())), "split")
    strategy.edge(START, split)
    strategy.edge(split, FINISH, transform=lambda value: list(value["words"] if isinstance(value, dict) else value))
    assert (await Agent(ScriptedModel([]), strategy=strategy, record_values=True).run("a b")).output == ["a", "b"]
