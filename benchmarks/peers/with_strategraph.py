"""strategraph's `single_run`, which like the peers' loops never compresses."""

from strategraph import FINISH, START, Agent, Strategy, ToolCall
from strategraph.strategies import single_run
from strategraph.testing import ScriptedModel

from .workload import TASK


def counter(steps):
    def count(ctx, n):
        return n + 1

    s = Strategy()
    s.edge(START, s.add(count))
    s.edge("count", "count", when=lambda n: n < steps)
    s.edge("count", FINISH)
    built = Agent(ScriptedModel([]), strategy=s, max_steps=steps + 1)

    async def run():
        return (await built.run(0)).output

    return run


def agent(script, database=None, strategy=None, window=None):
    async def answer(request):
        model.requests.clear()  # The peers' stand-ins keep no record either.
        last = request.messages[-1].tool_call_id
        turn = int(last.removeprefix("call_")) + 1 if last else 0
        return (
            ToolCall(f"call_{turn}", "read_page", f'{{"number": {turn}}}') if await script.wants_page(turn) else "Done."
        )

    model = ScriptedModel(answer, context_window=window)
    built = Agent(model, [script.read_page], strategy=strategy or single_run(), store=database, max_steps=100_000)

    async def run():
        return (await built.run(TASK)).output

    return run
