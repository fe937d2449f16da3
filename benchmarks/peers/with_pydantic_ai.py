"""pydantic-graph for the bare loop, and pydantic-ai's Agent."""

from pydantic_ai import Agent, UsageLimits
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage
from pydantic_graph import GraphBuilder

from .workload import TASK


def counter(steps):
    g = GraphBuilder(input_type=int, output_type=int, auto_instrument=False)

    @g.step
    async def count(ctx) -> int:
        return ctx.inputs + 1

    again = g.match(int, matches=lambda n: n < steps).to(count)
    g.add(
        g.edge_from(g.start_node).to(count),
        g.edge_from(count).to(g.decision().branch(again).branch(g.match(int).to(g.end_node))),
    )
    graph = g.build()
    return lambda: graph.run(inputs=0)


def agent(script):
    async def answer(messages, info):
        turn = len(messages) // 2
        call = ToolCallPart("read_page", f'{{"number": {turn}}}', f"call_{turn}")
        # With no usage given, FunctionModel would estimate it from the whole history at each turn.
        usage = RequestUsage(input_tokens=1, output_tokens=1)
        return ModelResponse([call if await script.wants_page(turn) else TextPart("Done.")], usage=usage)

    built = Agent(FunctionModel(answer), tools=[script.read_page])

    async def run():
        return (await built.run(TASK, usage_limits=UsageLimits(request_limit=None))).output

    return run
