import asyncio
import json
import sys

import pytest
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from strategraph import FINISH, START, Agent, ConfigurationError, ModelError, NodeError, StoreError, Strategy
from strategraph.compression import SlidingWindow
from strategraph.nodes import Approve, CallLLM, ExecuteTool, Map, SendToolResult
from strategraph.strategies import single_run, single_run_with_history_compression
from strategraph.telemetry import OpenTelemetry
from strategraph.testing import ScriptedModel, call
from tests.support.agents import chain, events_of, model_at, read
from tests.support.provider import Provider, Say


class Traces(SpanProcessor):
    def __init__(self):
        self.started, self.exporter, self.provider = 0, InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(self)
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))

    def on_start(self, span, parent_context=None):
        self.started += 1

    def agent(self, script, tools=(), content=False, **settings):
        model = ScriptedModel(script, name="gemini/m")
        settings.setdefault("strategy", single_run())
        return Agent(model, tools, on_event=OpenTelemetry(self.provider, content=content), **settings)

    def named(self, start=""):
        """Also checks that every span has ended, within its parent."""
        spans = {span.context.span_id: span for span in self.exporter.get_finished_spans()}
        assert len(spans) == self.started
        for span in spans.values():
            parent = spans[span.parent.span_id] if span.parent else span
            assert parent.start_time <= span.start_time <= span.end_time <= parent.end_time, span.name
        return sorted((span for span in spans.values() if span.name.startswith(start)), key=lambda s: s.start_time)

    def above(self, span):
        parent = next((other for other in self.named() if span.parent == other.context), None)
        return [*self.above(parent), parent.name] if parent else []

    def errors(self):
        return {span.name: span.attributes["error.type"] for span in self.named() if not span.status.is_ok}

    def text(self):
        return "".join(span.to_json() for span in self.named())


@pytest.fixture
def traces():
    return Traces()


def look(word: str) -> str:
    """Look a word up."""
    if word == "private-bad":
        raise ValueError("private-error")
    return "private-result"


def approving():
    strategy = single_run()
    strategy.insert(Approve(), before="execute_tool")
    return strategy


def test_a_run_under_the_callers_span(traces):
    agent = traces.agent([call("look", word="private-word"), "private-answer"], [look], system_prompt="private")
    with traces.provider.get_tracer("app").start_as_current_span("request"):
        result = agent.run_sync("private-task", session="s")
    [tool], chats = traces.named("execute_tool"), traces.named("chat m")
    assert traces.above(tool) == traces.above(chats[1]) == ["request", "invoke_agent single_run"]
    logged = next(event for event in result.events if event.type == "model_call")
    expected = {
        "gen_ai.operation.name": "chat",
        "gen_ai.conversation.id": "s",
        "gen_ai.provider.name": "gcp.gemini",
        "gen_ai.request.model": "m",
        "gen_ai.response.model": "m",
        "gen_ai.usage.input_tokens": logged.data["input_tokens"],
        "gen_ai.usage.output_tokens": logged.data["output_tokens"],
    }
    assert expected.items() <= dict(chats[0].attributes).items()
    assert chats[0].end_time == int(logged.time * 1e9)
    assert "private" not in traces.text()
    assert not traces.errors()


async def test_content_is_what_the_nodes_let_through(traces):
    def redact(ctx, results):
        for result in results:
            result.content = "***"
        return results

    strategy = single_run()
    strategy.insert(redact, after="execute_tool")
    await traces.agent([call("look", word="a"), "Done."], [look], True, strategy=strategy).run("Go.")
    [tool], (first, second) = traces.named("execute_tool"), (span.attributes for span in traces.named("chat"))
    assert tool.attributes["gen_ai.tool.call.arguments"] == '{"word": "a"}'
    assert tool.attributes["gen_ai.tool.call.result"] == "***"
    assert json.loads(first["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": "Go."}]}
    ]
    assert json.loads(first["gen_ai.output.messages"])[0]["parts"][0]["arguments"] == {"word": "a"}
    assert json.loads(second["gen_ai.input.messages"])[0]["parts"][0]["response"] == "***"
    assert "private" not in traces.text()


@pytest.mark.parametrize("ending", ["stop", "length", "content_filter"])
async def test_finish_reasons(traces, ending):
    with Provider([Say(calls=[("look", {"word": "a"})]), Say("Half", finish=ending)]) as provider:
        strategy = chain(CallLLM(), ExecuteTool(), SendToolResult(), lambda ctx, reply: reply.text)
        telemetry = OpenTelemetry(traces.provider, content=True)
        await Agent(model_at(provider), [look], strategy=strategy, on_event=telemetry).run("Go.")
    chats = [span.attributes for span in traces.named("chat")]
    assert [chat["gen_ai.response.finish_reasons"] for chat in chats] == [("tool_call",), (ending,)]
    assert [json.loads(chat["gen_ai.output.messages"])[0]["finish_reason"] for chat in chats] == ["tool_call", ending]


async def test_cache_reads_and_writes(traces):
    result = await Agent(ScriptedModel(["Done."])).run("Go.")
    telemetry = OpenTelemetry(traces.provider)
    for event in result.events:
        if event.type == "model_call":
            event.data.update(cached_tokens=30, cache_write_tokens=70)
        telemetry(event)
    [chat] = traces.named("chat")
    assert [chat.attributes[f"gen_ai.usage.cache_{way}.input_tokens"] for way in ("read", "write")] == [30, 70]


@pytest.mark.parametrize("content", [False, True])
async def test_failures(traces, content):
    with pytest.raises(ModelError):
        await traces.agent([call("look", word="private-bad"), ModelError("private")], [look], content).run("Go.")
    failed = {"execute_tool look": "tool_error", "chat m": "ModelError", "invoke_agent single_run": "ModelError"}
    assert traces.errors() == failed
    assert dict(traces.named("chat")[-1].attributes).keys() == {
        "error.type",
        "gen_ai.conversation.id",
        "gen_ai.operation.name",
        "gen_ai.provider.name",
        "gen_ai.request.model",
    }
    assert ("private" in traces.text()) == content


@pytest.mark.parametrize("content", [False, True])
async def test_cancelling_ends_every_span(traces, content):
    async def wait() -> None:
        task.cancel()
        await asyncio.Event().wait()

    helper = Agent(ScriptedModel([call("wait")]), [wait]).as_tool(name="helper", description="Helps.")
    task = asyncio.create_task(traces.agent([call("helper", task="Wait.")], [helper], content).run("Go."))
    await asyncio.wait([task])
    assert {"execute_tool wait", "invoke_agent helper", "invoke_agent single_run"} <= set(traces.errors())


async def test_a_store_that_fails_leaves_no_span_open(traces, monkeypatch):
    async def full(*arguments):
        raise StoreError("The disk is full.")

    def fill() -> None:
        monkeypatch.setattr(type(agent.store), "append", full)

    agent = traces.agent([call("fill")], [fill])
    task = asyncio.create_task(agent.run("Go."))
    await asyncio.wait([task])
    await asyncio.sleep(0)
    assert isinstance(task.exception(), StoreError)
    assert traces.errors() == {"execute_tool fill": "interrupted", "invoke_agent single_run": "interrupted"}


async def test_pause_and_resume(traces, tmp_path):
    settings = {"strategy": approving(), "store": f"sqlite:///{tmp_path}/log.db"}
    await traces.agent([call("look", word="a")], [look], True, **settings).run("Go.", session="s")
    assert len(traces.named("invoke_agent")) == 1
    await traces.agent(["Done."], [look], True, **settings).resume("s", True)
    runs = [span.attributes for span in traces.named("invoke_agent")]
    assert [(run["gen_ai.conversation.id"], run["strategraph.status"]) for run in runs] == [
        ("s", "paused"),
        ("s", "finished"),
    ]
    assert not traces.errors()


async def test_concurrent_runs_stay_apart(traces):
    agent = traces.agent(lambda request: "Done." if request.messages[1:] else call("look", word="a"), [look])
    await asyncio.gather(*(agent.run("Go.", session=name) for name in "abc"))
    assert len({(span.context.trace_id, span.attributes["gen_ai.conversation.id"]) for span in traces.named()}) == 3


@pytest.mark.parametrize("pausing", [False, True])
async def test_a_sub_agent_nests_under_its_call(traces, pausing):
    inner = Agent(ScriptedModel([call("look", word="a"), "Found."]), [look], strategy=approving() if pausing else None)
    helper = inner.as_tool(name="helper", description="Helps.")
    agent = traces.agent([[call("read", i=1), call("helper", task="Find.")], "Done."], [read, helper], True)
    await agent.run("Go.", session="s")
    if pausing:
        assert not traces.errors()
        await agent.resume("s", True)
    [tool] = traces.named("execute_tool look")
    assert traces.above(tool)[1:] == ["execute_tool helper", "invoke_agent helper"]
    assert traces.named("execute_tool helper")[-1].attributes["gen_ai.tool.call.result"] == "Found."
    assert not traces.errors()


async def test_parallel_branches(traces):
    strategy = chain(Map(CallLLM()))
    await traces.agent(lambda request: request.messages[-1].content * 2, content=True, strategy=strategy).run(
        ["x1", "x2"]
    )
    chats = traces.named("chat")
    assert len({tuple(traces.above(chat)) for chat in chats}) == 2
    for chat in chats:
        asked, said = (json.loads(chat.attributes[f"gen_ai.{side}.messages"])[-1] for side in ("input", "output"))
        assert said["parts"][0]["content"] == asked["parts"][0]["content"] * 2
    assert not traces.errors()


async def test_a_failing_branch_ends_the_others(traces):
    async def work(ctx, item):
        if item:
            raise ValueError("private")
        await asyncio.Event().wait()

    with pytest.raises(NodeError):
        await traces.agent([], strategy=chain(Map(work))).run([0, 1])
    assert len(traces.errors()) == 3
    assert "private" not in traces.text()


async def test_a_retry_in_a_subgraph(traces):
    inner = Strategy("inner")
    inner.edge(START, inner.add(CallLLM()))
    inner.retry("call_llm", 1, wait=0)
    inner.edge("call_llm", FINISH)
    await traces.agent([ModelError("private"), "Done."], strategy=chain(inner)).run("Go.")
    [scope], [failed, chat] = traces.named("scope"), traces.named("chat")
    assert (failed.status.is_ok, chat.status.is_ok) == (False, True)
    assert [event.name for event in scope.events] == ["node_retried"]
    assert traces.above(chat) == ["invoke_agent chain", "scope inner"]
    assert "private" not in traces.text()


async def test_compressions(traces):
    strategy = single_run_with_history_compression(lambda history: len(history.messages) > 8, SlidingWindow())
    result = await traces.agent([*(call("read", i=i) for i in range(8)), "Done."], [read], strategy=strategy).run("Go.")
    sizes = [span.attributes.get("strategraph.compression.tokens_after") for span in traces.named("step compress")]
    assert list(filter(None, sizes)) == [data["after"]["tokens"] for data in events_of(result, "compression")] != []


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry", None)
    with pytest.raises(ConfigurationError, match="the otel extra"):
        OpenTelemetry()
