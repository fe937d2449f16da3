"""A user's program over the whole surface, which must pass mypy --strict. It is checked, not run."""

from dataclasses import dataclass, field
from typing import Literal, assert_type

from pydantic import BaseModel

from strategraph import (
    FINISH,
    START,
    Agent,
    Context,
    Edge,
    Event,
    History,
    Reply,
    Rollback,
    RunResult,
    RunStream,
    Store,
    Strategy,
    Tool,
    ToolCall,
    ToolResults,
    tool,
)
from strategraph.compression import CompressionContext, Compressor, Exchange, Ledger, Tiered, Trigger, messages_over
from strategraph.distributed import Client, serve
from strategraph.experiments import Experiment, compare, load_transcripts
from strategraph.memory import CodeGraph, HandOver, Items, Memory
from strategraph.nodes import (
    Approve,
    CallLLM,
    CheckHistory,
    Compress,
    ExecuteTool,
    LoadMemory,
    Map,
    Parallel,
    StructuredOutput,
    Subgraph,
    on_text,
)
from strategraph.strategies import coding_agent, reflect, single_run_with_history_compression, with_memory
from strategraph.telemetry import OpenTelemetry
from strategraph.testing import Request, ScriptedModel, assert_path, call
from strategraph.toolkits import MCPServer, coding_tools
from strategraph.viz import diff, draw, trace


class Verdict(BaseModel):
    approved: bool


@dataclass
class Shop:
    user: str


@dataclass
class Basket:
    items: list[str] = field(default_factory=list)


@tool(idempotent=True)
def add(ctx: Context[Shop], item: str) -> Items:
    assert_type(ctx.deps, Shop)
    assert_type(ctx.state(Basket), Basket)
    return Items({item: ctx.deps.user})


def redact(ctx: Context, results: ToolResults) -> ToolResults:
    assert_type(ctx.ask("How many?", parse=int), int)
    return results.map(str.lower)


async def second_opinion(ctx: Context, reply: Reply) -> str:
    return (await ctx.complete(reply.text)).text


def keep_last(exchanges: list[Exchange]) -> list[Exchange]:
    return exchanges[-3:]


async def summarise(ctx: CompressionContext, exchanges: list[Exchange]) -> list[Exchange | str]:
    return [await ctx.summarize(exchanges)]


def is_long(history: History) -> bool:
    return history.tokens > 9_000


def script(request: Request) -> str | ToolCall:
    return call("add", item="tea") if len(request.messages) == 1 else "Done."


def build(compressor: Compressor, trigger: Trigger) -> Strategy:
    inner = single_run_with_history_compression(trigger | is_long, Tiered(keep_last, compressor, HandOver()))
    inner.insert(redact, after="execute_tool")
    inner.insert(Approve([add], when=lambda asked: "x" in asked.arguments), before="execute_tool")
    inner.replace("execute_tool", ExecuteTool(tools=coding_tools()))
    s = Strategy("all")
    nodes = [s.add(Subgraph(inner, history="fresh")), s.add(Map(CallLLM(), merge=" ".join)), s.add(reflect())]
    nodes += [s.add(Parallel(second_opinion, CheckHistory(is_long), Compress(keep_last)))]
    nodes += [s.add(StructuredOutput(list[Verdict]))]
    s.edge(START, nodes[0])
    s.edge(nodes[0], FINISH, when=on_text, transform=str.strip)
    s.retry(nodes[0], 2, on=(OSError, ValueError))
    edges: tuple[Edge, ...] = s.edges
    print(edges, draw(s).render("mermaid"), diff(s, coding_agent()).changes)
    return with_memory(s, LoadMemory(user=lambda ctx: str(ctx.deps.user)))


def note(event: Event) -> None:
    print(event.type)


async def main() -> None:
    helper: Tool = Agent("openai/gpt-4.1-mini").as_tool(name="helper", description="Helps.")
    async with MCPServer("server") as server:
        tools = [add, helper, CodeGraph().lookup_symbol, *server.tools]
    strategy = build(summarise, messages_over(200))
    agent = Agent(ScriptedModel(script), tools, strategy=strategy, output=Verdict, on_event=[note, OpenTelemetry()])
    result: RunResult[Verdict] = await agent.run("Tea.", deps=Shop("ann"))
    assert_type(result.output, Verdict)
    if result.status == "paused":
        assert_type((await agent.resume(result.session, Approve.allow(), question=result.question)).output, Verdict)
    Agent("openai/gpt-4.1-mini", output=Literal["yes", "no"])
    Agent("openai/gpt-4.1-mini", output=Verdict | None)
    stream: RunStream[Verdict] = agent.stream("More.")
    async for event in stream:
        note(event)
    undone: Rollback = await agent.roll_back(result.session, "m1")
    store: Store = agent.store
    trace(await store.read(result.session))
    assert_path(result, "call_llm", ...)
    print(undone.undone, [hit.snippet for hit in await Memory(store).search_events("tea")])
    print(compare(load_transcripts("runs"), window=8_000, variants=[Ledger(), keep_last])["Ledger"].names_missed)
    await Experiment(["a"], {"ledger": Ledger()}, lambda task, run: run.output == task, agent=agent).run()
    print((await Client(store).result(await Client(store).submit("Tea."), output=Verdict)).output)
    await serve(agent)
