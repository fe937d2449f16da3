import json
from typing import Annotated, Any, Literal

import pydantic
import pytest

from strategraph import Agent, ToolCall, tool
from strategraph.nodes import Approve
from strategraph.strategies import single_run
from strategraph.testing import ScriptedModel, call
from tests.support.agents import model_at, results_in
from tests.support.provider import Provider, Say


class Filter(pydantic.BaseModel):
    tags: list[str] = pydantic.Field(default_factory=lambda: ["all"])
    limit: int = 5
    note: str | None = "none given"
    inner: "Filter | None" = None


class Plain(pydantic.BaseModel):
    kind: Literal["plain"]
    body: str


class Rich(pydantic.BaseModel):
    kind: Literal["rich"]
    body: list[int]


Post = Annotated[Plain | Rich, pydantic.Field(discriminator="kind")]
NullIsZero = Annotated[int, pydantic.BeforeValidator(lambda value: value or 0)]


async def received(hint, value):
    """What the tool got, or the error that the model got."""
    got = []

    def take(value: hint = "default", ids: tuple[int, ...] = ()) -> None:
        got.append(value)

    # The slip in `ids` makes sure that the arguments are mended.
    script = [call("take", value=value, **({} if hint is NullIsZero else {"ids": "[1]"})), "Done."]
    result = await Agent(ScriptedModel(script), [take]).run("Go.")
    return got[0] if got else results_in(result.messages)[0]


@pytest.mark.parametrize(
    ("hint", "value", "expected"),
    [
        (list[int], "[1, 2]", [1, 2]),
        (list[int] | None, json.dumps("[1]"), [1]),
        (dict[str, list[int]], {"a": "[1]"}, {"a": [1]}),
        (tuple[str, list[int]], '["[1]", "[2]"]', ("[1]", [2])),
        (list[Filter], ['{"inner": "{\\"tags\\": \\"[]\\"}"}'], [Filter(inner=Filter(tags=[]))]),
        (Post, {"kind": "rich", "body": "[1]"}, Rich(kind="rich", body=[1])),
        (int, None, "default"),
        (Literal["a", 1], None, "default"),
        (Filter, {"tags": None, "limit": None, "note": None}, Filter(note=None)),
    ],
)
async def test_what_has_one_meaning_is_accepted(hint, value, expected):
    assert await received(hint, value) == expected


@pytest.mark.parametrize(
    ("hint", "value", "expected"),
    [
        (str, "[1]", "[1]"),
        (list[int] | str, "[1]", "[1]"),
        (Any, '{"a": 1}', '{"a": 1}'),
        (dict, '{"a": "[1]", "b": null}', {"a": "[1]", "b": None}),
        (Post, '{"kind": "plain", "body": "[1]"}', Plain(kind="plain", body="[1]")),
        (int | None, None, None),
        (NullIsZero, None, 0),
    ],
)
async def test_what_is_valid_stays_as_it_is(hint, value, expected):
    assert await received(hint, value) == expected


@pytest.mark.parametrize(
    ("hint", "value", "problem"),
    [
        (list[int], "[1,", "value: Input should be a valid array"),
        (list[int], '{"a": 1}', "value: Input should be a valid array"),
        (list[int], '["x"]', "value.0: Input should be a valid integer"),
        (list[int], [None], "value.0: Input should be a valid integer"),
        (dict[str, int], {"a": None}, "value.a: Input should be a valid integer"),
        (Plain, {"kind": "plain", "body": None}, "value.body: Input should be a valid string"),
    ],
)
async def test_the_rest_is_still_an_error(hint, value, problem):
    assert problem in await received(hint, value)


def count(limit: int = 5) -> str:
    """Count."""
    return f"up to {limit}"


@pytest.mark.parametrize(("written", "meant"), [("null", {}), ('""', {}), (json.dumps('{"limit": 2}'), {"limit": 2})])
async def test_arguments_that_are_null_or_encoded_twice(written, meant):
    with Provider([Say(calls=[("count", written)]), "Done."]) as provider:
        await Agent(model_at(provider), [count]).run("Go.")
    asked, answered = provider.accepted[-1].messages[-2:]
    assert (asked["calls"], answered["content"]) == ([("count", meant)], count(**meant))


@pytest.mark.parametrize("written", ['"five"', '"[5]"', "5"])
def test_other_arguments_are_no_object(written):
    made = ToolCall("1", "count", written)
    assert (made.problem, made.arguments_json) == ("it is not an object", written)


async def test_when_and_undo_see_what_the_tool_gets():
    seen = []

    @tool(undo=lambda ids, limit: seen.append({"ids": ids, "limit": limit}))
    def remove(ids: list[int], limit: int = 5) -> None:
        seen.append({"ids": ids, "limit": limit})

    strategy = single_run()
    strategy.insert(Approve(when=lambda call: seen.append(call.arguments)), before="execute_tool")
    agent = Agent(ScriptedModel([call("remove", ids="[1, 2]", limit=None), "Done."]), [remove], strategy=strategy)
    result = await agent.run("Go.")
    await agent.roll_back(result.session, result.messages[0].id)
    assert seen == [{"ids": [1, 2], "limit": 5}] * 3


async def test_the_question_shows_what_the_tool_gets():
    def remove(ids: list[int], limit: int = 5) -> str:
        return f"{ids} {limit}"

    strategy = single_run()
    strategy.insert(Approve(), before="execute_tool")
    agent = Agent(ScriptedModel([call("remove", ids="[1, 2]", limit=None), "Done."]), [remove], strategy=strategy)
    paused = await agent.run("Go.")
    assert paused.question.text == 'Run remove with {"ids": [1, 2]}?'
    assert paused.question.data == {"approve": "remove", "arguments": {"ids": [1, 2]}, "call_id": "call_1"}
    assert results_in((await agent.resume(paused.session, True)).messages) == ["[1, 2] 5"]
