"""LangGraph for the bare loop, and LangChain's create_agent on it. Stored runs use DeltaChannel."""

import uuid
from typing import Annotated, TypedDict

from langchain.agents import AgentState, create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph

from .workload import TASK

_NO_LIMIT = {"recursion_limit": 100_000}


class Count(TypedDict):
    n: int


def counter(steps):
    graph = StateGraph(Count)
    graph.add_node("count", lambda state: {"n": state["n"] + 1})
    graph.add_edge(START, "count")
    graph.add_conditional_edges("count", lambda state: "count" if state["n"] < steps else END)
    compiled = graph.compile()

    async def run():
        return compiled.invoke({"n": 0}, _NO_LIMIT)["n"]  # Faster than ainvoke, with sync or async nodes.

    return run


def _append(messages, writes):
    return [*messages, *(message for write in writes for message in (write if isinstance(write, list) else [write]))]


class Deltas(AgentState):
    messages: Annotated[list, DeltaChannel(_append, snapshot_frequency=1_000)]


def agent(script, database=None):
    class Scripted(BaseChatModel):
        @property
        def _llm_type(self):
            return "scripted"

        def bind_tools(self, tools, **settings):
            return self

        def _generate(self, messages, *_, **__):
            raise NotImplementedError("only the async path is used")

        async def _agenerate(self, messages, *_, **__):
            turn = len(messages) // 2
            calls = [{"id": f"call_{turn}", "name": "read_page", "args": {"number": turn}}]
            reply = AIMessage("", tool_calls=calls) if await script.wants_page(turn) else AIMessage("Done.")
            return ChatResult(generations=[ChatGeneration(message=reply)])

    def build(saver):
        tools = [StructuredTool.from_function(coroutine=script.read_page)]
        return create_agent(Scripted(), tools, state_schema=Deltas, checkpointer=saver)

    async def finish(built):
        settings = {**_NO_LIMIT, "configurable": {"thread_id": uuid.uuid4().hex}}
        return (await built.ainvoke({"messages": [HumanMessage(TASK)]}, settings))["messages"][-1].content

    async def run_stored():
        async with AsyncSqliteSaver.from_conn_string(database) as saver:
            await saver.conn.execute("PRAGMA synchronous = NORMAL")  # As ours is.
            return await finish(build(saver))

    in_memory = build(None)
    return run_stored if database else lambda: finish(in_memory)
