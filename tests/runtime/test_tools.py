import asyncio
import contextvars
import functools
import socket
import threading
from typing import Annotated, Literal

import pydantic
import pytest

from strategraph import Agent, ConfigurationError, Context, Image, ToolCall, ToolError, tool
from strategraph.nodes import ExecuteTool
from strategraph.strategies import single_run
from strategraph.testing import ScriptedModel, call
from tests.support.agents import read, results_in


async def outcomes(tools, calls, node=None):
    strategy = single_run()
    strategy.replace("execute_tool", node or ExecuteTool())
    result = await Agent(ScriptedModel([calls, "done"]), tools, strategy=strategy).run("go")
    assert result.output == "done"
    return results_in(result.messages)


class Filter(pydantic.BaseModel):
    title: str


def search(
    ctx: Context,
    query: str,
    /,
    where: Filter | None = None,
    *,
    schema: Literal["a", "b"] = "a",
    _limit: Annotated[int, pydantic.Field(ge=1, description="How many.")] = 5,
) -> dict:
    """Search the notes.

    Slowly.

    Args:
        query: What to look for.
    """
    return {"node": ctx.node, "query": query, "where": where, "schema": schema, "limit": _limit}


def test_the_schema_comes_from_annotations_and_the_docstring():
    schema = tool(search).schema
    assert (schema["name"], schema["description"]) == ("search", "Search the notes.\n\nSlowly.")
    properties = schema["parameters"]["properties"]
    assert list(properties) == ["query", "where", "schema", "_limit"]
    assert schema["parameters"]["required"] == ["query"]
    assert properties["query"] == {"type": "string", "description": "What to look for."}
    assert properties["_limit"] == {"type": "integer", "minimum": 1, "default": 5, "description": "How many."}
    assert "title" in schema["parameters"]["$defs"]["Filter"]["properties"]


async def test_arguments_are_converted_and_the_context_is_passed():
    found = await outcomes([search], call("search", query="é", where={"title": "t"}, _limit="2"))
    assert found == ['{"node":"execute_tool","query":"é","where":{"title":"t"},"schema":"a","limit":2}']


async def test_every_kind_of_callable_is_a_tool():
    class Notes:
        @tool(name="count")
        def size(self) -> int:
            return 3

        async def __call__(self, word: str = pydantic.Field("default")):
            return word

    def scale(factor: int, x: int):
        yield factor * x

    tools = [Notes().size, Notes(), functools.partial(scale, factor=2), tool(lambda **named: named, name="any")]
    calls = [call("count"), call("Notes"), call("scale", x=4), call("any", a=1)]
    assert await outcomes(tools, calls) == ["3", "default", "[8]", '{"a":1}']
    assert Notes().size() == 3


@pytest.mark.parametrize(
    ("asked", "told"),
    [
        (call("raed", i=1), "Unknown tool 'raed'. Did you mean 'read'? The tools are: read, fail."),
        (ToolCall("", "read", '{"i": '), "not valid JSON"),
        (ToolCall("", "read", "[1]"), "not an object"),
        (ToolCall("", "read", '{"i": NaN}'), "NaN is not JSON"),
        (ToolCall("", "read", "[" * 100_000), "not valid JSON"),
        (call("read"), "- i: Field required"),
        (call("read", i="one"), "valid integer, unable to parse string as an integer (got 'one')"),
        (call("read", i=1, j=2), "Its parameters are: i."),
        (call("fail", how="value"), "Error: ValueError: no good"),
        (call("fail", how="tool"), "Error: no good"),
        (call("fail", how="exit"), "Error: SystemExit"),
        (call("fail", how="stop"), "Error: "),
        (call("fail", how="timeout"), "Error: TimeoutError: no good"),
    ],
    ids=range(13),
)
async def test_a_bad_call_goes_back_to_the_model_and_the_others_still_run(asked, told):
    def fail(how: str):
        kinds = {"value": ValueError, "tool": ToolError, "exit": SystemExit, "stop": StopIteration}
        raise kinds.get(how, TimeoutError)("no good")

    bad, good = await outcomes([read, fail], [asked, call("read", i=2)])
    assert told in bad
    assert good == read(2)


async def test_calls_run_in_order_unless_asked_otherwise():
    running, peaks = set(), []

    async def work(n: int):
        running.add(n)
        for _ in range(20 - n):
            await asyncio.sleep(0)
        peaks.append(len(running))
        running.remove(n)
        return n

    for parallel, peak in ((False, 1), (2, 2), (True, 4)):
        peaks.clear()
        found = await outcomes([work], [call("work", n=n) for n in range(4)], ExecuteTool(parallel=parallel))
        assert (found, max(peaks)) == (["0", "1", "2", "3"], peak)


async def test_parallel_sync_tools_each_get_a_thread_and_the_callers_variables():
    barrier, user = threading.Barrier(40), contextvars.ContextVar("user")
    user.set("ada")

    def meet():
        barrier.wait(timeout=30)
        return user.get()

    assert await outcomes([meet], [call("meet")] * 40, ExecuteTool(parallel=True)) == ["ada"] * 40


async def test_time_outs_for_sync_and_async_tools():
    release = threading.Event()

    @tool(timeout=0.01)
    def stuck():
        release.wait(30)

    async def asleep():
        await asyncio.Event().wait()

    found = await outcomes([stuck, asleep], [call("stuck"), call("asleep")], ExecuteTool(timeout=0.02))
    release.set()
    assert [text.split(" seconds")[0] for text in found] == [
        "stuck timed out after 0.01",
        "asleep timed out after 0.02",
    ]


@pytest.mark.parametrize(
    ("output", "text"),
    [(None, ""), ("é".encode(), "é"), ("a\ud800\0", "a\ufffd\0"), (["see", Image("https://x/y.png")], "see")],
    ids=range(4),
)
async def test_any_output_becomes_text(output, text):
    assert await outcomes([tool(lambda: output, name="give")], call("give")) == [text]


def connect(to: socket.socket): ...
def unresolved(x: "Nowhere"): ...  # noqa: F821
def recall(): ...


@pytest.mark.parametrize(
    ("tools", "message"),
    [
        ([lambda: 1], r"tool\(function, name="),
        ([connect], "'connect' has a parameter that is not JSON"),
        ([unresolved], "annotates x as 'Nowhere'"),
        ([read, tool(recall, name="read")], "Two tools are named 'read'"),
        ([recall], "one of the agent and one of the node 'compress'"),
        (["read"], "A tool is a function"),
        (read, "takes a list"),
    ],
)
def test_a_bad_tool_is_refused_when_the_agent_is_built(tools, message):
    with pytest.raises(ConfigurationError, match=message):
        Agent("openai/x", tools)


async def test_a_limit_or_cancellation_inside_a_tool_is_that_tools_failure_alone():
    async def delegate():
        return await Agent(ScriptedModel([call("read", i=1)]), [read], max_steps=1).run("go")

    async def impatient():
        task = asyncio.create_task(asyncio.sleep(60))
        task.cancel()
        await task

    found = await outcomes([delegate, impatient], [call("delegate"), call("impatient")])
    assert [text.split(":")[1] for text in found] == [" LimitExceededError", " CancelledError"]


def test_a_tool_that_is_given_more_options_keeps_those_it_had():
    def save(text: str) -> str:
        return text

    first = tool(save, name="keep", description="Keeps.", timeout=5, idempotent=True, undo=print, final=True)
    for again in (tool(first, name="store", final=False), tool(name="store", final=False)(first)):
        assert (again.name, again.schema["description"], again.final) == ("store", "Keeps.", False)
        assert (again.timeout, again.idempotent, again.undo) == (5, True, print)
