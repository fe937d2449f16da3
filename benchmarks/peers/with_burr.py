"""Burr, with no tracker. Its messages are plain dicts."""

import json

from burr.core import ApplicationBuilder, Condition, GraphBuilder, State, action, default

from .workload import TASK


@action(reads=[], writes=[])
def done(state: State) -> State:
    return state


def counter(steps):
    @action(reads=["n"], writes=["n"])
    def count(state: State) -> State:
        return state.update(n=state["n"] + 1)

    more = Condition.lmda(lambda state: state["n"] < steps, ["n"])
    graph = (
        GraphBuilder()
        .with_actions(count, done)
        .with_transitions(("count", "count", more), ("count", "done", default))
        .build()
    )

    async def run():
        app = ApplicationBuilder().with_graph(graph).with_state(n=0).with_entrypoint("count").build()
        return app.run(halt_after=["done"])[2]["n"]

    return run


def agent(script):
    @action(reads=["messages"], writes=["messages"])
    async def model(state: State) -> State:
        turn = len(state["messages"]) // 2
        call = {"id": f"call_{turn}", "name": "read_page", "arguments": f'{{"number": {turn}}}'}
        reply = {"tool_calls": [call]} if await script.wants_page(turn) else {"content": "Done."}
        return state.append(messages={"role": "assistant", **reply})

    @action(reads=["messages"], writes=["messages"])
    async def tool(state: State) -> State:
        (call,) = state["messages"][-1]["tool_calls"]
        page = await script.read_page(**json.loads(call["arguments"]))
        return state.append(messages={"role": "tool", "tool_call_id": call["id"], "content": page})

    calls = Condition.lmda(lambda state: "tool_calls" in state["messages"][-1], ["messages"])
    edges = ("model", "tool", calls), ("model", "done", default), ("tool", "model")
    graph = GraphBuilder().with_actions(model, tool, done).with_transitions(*edges).build()

    async def run():
        start = ApplicationBuilder().with_graph(graph).with_state(messages=[{"role": "user", "content": TASK}])
        _, _, state = await start.with_entrypoint("model").build().arun(halt_after=["done"])
        return state["messages"][-1]["content"]

    return run
