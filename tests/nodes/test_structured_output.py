import json

import pydantic
import pytest

from strategraph import Agent, ContextOverflowError, ModelError, ToolError, tool
from strategraph.nodes import StructuredOutput
from strategraph.strategies import single_run, single_run_with_history_compression
from strategraph.testing import ScriptedModel, call
from tests.support.agents import assert_valid, chain, model_at, read, text_of
from tests.support.provider import Provider, Say


class City(pydantic.BaseModel):
    name: str
    people: pydantic.PositiveInt


OSLO = City(name="Oslo", people=7)
JSON = OSLO.model_dump_json()


@pytest.mark.parametrize("reply", [JSON, f"Here:\n```json\n{JSON}\n```"])
async def test_a_reply_that_is_already_right_costs_no_further_call(reply):
    result = await Agent(ScriptedModel([reply]), output=City).run("go")
    assert (result.output, result.usage.calls) == (OSLO, 1)


async def test_by_a_forced_tool_with_a_repair(protocol):
    script = [Say(calls=[("read", {"i": 1})]), "Oslo, with 7."]
    script += [Say(calls=[("give_city", {"name": "Oslo", "people": n})]) for n in (-1, 7)]
    with Provider([*script, JSON]) as provider:
        agent = Agent(model_at(provider, protocol), [read], output=City)
        assert (await agent.run("go", session="s")).output == OSLO
        assert (await agent.run("again", session="s")).output == OSLO
    assert "give_city" in json.dumps(provider.accepted[2].body["tool_choice"])
    assert "people: Input should be greater than 0" in json.dumps(provider.accepted[3].body)


async def test_by_the_providers_schema_support_where_it_has_that():
    with Provider(["not json", JSON]) as provider:
        agent = Agent(model_at(provider, name="gpt-4.1-mini"), strategy=chain(StructuredOutput(City)))
        assert (await agent.run("go")).output == OSLO
    body = provider.accepted[0].body
    assert (body["response_format"]["json_schema"]["schema"]["required"], "tools" in body) == (
        ["name", "people"],
        False,
    )


async def test_repairs_are_bounded_and_the_run_can_be_resumed(tmp_path):
    def build(script):
        return Agent(
            ScriptedModel(script), strategy=chain(StructuredOutput(list[City], repairs=1)), store=tmp_path / "a.db"
        )

    with pytest.raises(ModelError, match=r"no valid list\[City\] in 2 tries") as caught:
        await build(lambda _: call("give_list_city", result=[{}])).run("go", session="s")
    assert caught.value.result.usage.calls == 2
    result = await build([call("give_list_city", result=[OSLO.model_dump()])]).resume("s")
    assert result.output == (await build([]).resume("s")).output == [OSLO]
    assert_valid(result.messages)


async def test_an_overflow_while_giving_the_output_is_compressed_away():
    script = [*(call("read", i=i) for i in range(5)), "Oslo", ContextOverflowError("too long"), JSON]
    result = await Agent(ScriptedModel(script), [read], output=City).run("go")
    assert (result.output, result.path[-2]) == (OSLO, "compress_for_output")


@tool(final=True)
def submit(name: str) -> City:
    if name == "nowhere":
        raise ToolError("No such city.")
    return City(name=name, people=7)


@pytest.mark.parametrize("output", [None, City])
@pytest.mark.parametrize("make", [single_run, single_run_with_history_compression])
async def test_a_final_tool_ends_the_run_unless_it_fails(make, output, tmp_path):
    model = ScriptedModel([call("submit", name="nowhere"), [call("submit", name="Oslo"), call("read", i=1)]])
    agent = Agent(model, [submit, read], strategy=make(), output=output, store=tmp_path / "a.db")
    result = await agent.run("go", session="s")
    assert (result.output, len(model.requests)) == (OSLO, 2)
    assert (await agent.replace().resume("s")).output == OSLO
    assert "No such city" in text_of(model.requests[1])
    assert_valid(result.messages)


async def test_a_final_result_passes_through_redaction_and_a_stop():
    def redact(ctx, results):
        ctx.ask("Go on?")
        return results.map(lambda text: text.replace("Oslo", "***"))

    strategy = single_run()
    strategy.insert(redact, after="execute_tool")
    agent = Agent(ScriptedModel([call("submit", name="Oslo")]), [submit], strategy=strategy)
    await agent.run("go", session="s")
    assert (await agent.resume("s", "yes")).output == City(name="***", people=7)
