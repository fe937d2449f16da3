"""For your own tests: a model that follows a script, and assertions on graphs and runs."""

import itertools
import json
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

from strategraph._callables import must_await
from strategraph.errors import ConfigurationError, GraphError, ModelError
from strategraph.graph.edge import FINISH, START, check_direction
from strategraph.graph.strategy import Strategy
from strategraph.llm.messages import Message, ToolCall
from strategraph.llm.model import Model
from strategraph.llm.request import Completion, Reply, Request
from strategraph.runtime.result import RunResult
from strategraph.stores.contract import check_store

__all__ = [
    "Request",
    "ScriptedModel",
    "assert_edge",
    "assert_no_edge",
    "assert_path",
    "assert_visited",
    "call",
    "check_store",
]

Answer = str | ToolCall | Sequence[str | ToolCall] | Message | Reply | Exception


def call(name: str, /, **arguments: Any) -> ToolCall:
    """A scripted call to the tool `name`."""
    return ToolCall("", name, json.dumps(arguments, ensure_ascii=False))


class ScriptedModel(Model):
    """A model that needs no network. Its usage is estimated, so token limits work.

    Args:
        script: The answers in order, or a function, sync or async, from each `Request` to its answer.
            An answer is text, a `call(...)`, a list of those for one reply, a `Reply` with a
            `finish_reason`, or an exception to raise.
        context_window: If given, a larger request overflows.
        name: What logs and events call it.
    """

    writes_summaries = False
    """The default compressor leaves its replies for the agent."""

    def __init__(
        self,
        script: Iterable[Answer] | Callable[[Request], Answer | Awaitable[Answer]],
        *,
        context_window: int | None = None,
        name: str = "scripted",
    ) -> None:
        super().__init__(name, context_window=context_window)
        if isinstance(script, str) or not (callable(script) or isinstance(script, Iterable)):
            raise ConfigurationError(f"A script is a list of answers or a function, not {script!r}.")
        self._script = script if callable(script) else iter(script)
        self._call_numbers = itertools.count(1)
        self.requests: list[Request] = []
        """Every request that it was sent."""

    async def send(self, request: Request) -> Completion:
        """Give the next answer of the script."""
        self.requests.append(Request(request.messages, request.tools, request.params))
        if callable(self._script):
            answer: Any = self._script(request)
            answer = await answer if must_await(answer) else answer
        elif (answer := next(self._script, None)) is None:
            raise ModelError(f"The script has no answer for request {len(self.requests)}. Add one to it.")
        if isinstance(answer, Exception):
            raise answer
        reported: Any = "stop"
        if isinstance(answer, Reply):
            answer, reported = [answer.text, *answer.tool_calls], answer.finish_reason
        message = answer if isinstance(answer, Message) else self._message(answer)
        if request.on_token and message.content:
            first, *rest = message.content.split(" ")
            for piece in (first, *(f" {word}" for word in rest)):
                request.on_token("text", piece)
        return Completion(message, finish_reason=reported, free=True)

    def _message(self, answer: Answer) -> Message:
        text, calls = "", []
        for part in answer if isinstance(answer, list | tuple) else (answer,):
            if isinstance(part, ToolCall):
                call_id = part.id or f"call_{next(self._call_numbers)}"
                calls.append(
                    part if part.id else ToolCall(call_id, part.name, part.arguments_json, part.provider_fields)
                )
            elif isinstance(part, str):
                text += part
            else:
                raise ConfigurationError(f"A scripted answer is text, a call(...) or a list of those, not {answer!r}.")
        return Message("assistant", text, tuple(calls), origin="model")


def assert_edge(strategy: Strategy, source: str, target: str, label: str | None = None) -> None:
    """The strategy has an edge from `source` to `target`, with this label if one is given."""
    if not _has_edge(strategy, source, target, label):
        leaving = ", ".join(str(edge) for edge in strategy.edges if edge.source == source) or "none"
        raise AssertionError(f"No edge {source} -> {target}{f' [{label}]' if label else ''}. Found: {leaving}.")


def assert_no_edge(strategy: Strategy, source: str, target: str) -> None:
    """Both nodes exist, and no edge goes from `source` to `target`."""
    if _has_edge(strategy, source, target, None):
        raise AssertionError(f"There is an edge {source} -> {target}.")


def assert_path(result: RunResult, *nodes: object) -> None:
    """The run went through exactly these nodes, in order. `...` stands for any number of nodes."""
    reached = {0}
    for node in nodes:
        if node is ...:
            reached = set(range(min(reached), len(result.path) + 1)) if reached else reached
        else:
            reached = {n + 1 for n in reached if result.path[n : n + 1] == [node]}
    if len(result.path) not in reached:
        expected = " -> ".join("..." if node is ... else str(node) for node in nodes)
        raise AssertionError(f"Expected the path {expected}, but it was {' -> '.join(result.path)}.")


def assert_visited(result: RunResult, node: str, times: int | None = None) -> None:
    """The run went through `node`: at least once, or exactly `times`."""
    count = result.path.count(node)
    if (count == 0) if times is None else (count != times):
        wanted = "at least 1" if times is None else times
        raise AssertionError(f"Expected {wanted} visits to {node!r}, but there were {count}.")


def _has_edge(strategy: Strategy, source: str, target: str, label: str | None) -> bool:
    check_direction(source, target)
    for name in {source, target} - {START, FINISH}:
        strategy.node(name)  # It refuses an unknown name.
        if name not in strategy.nodes:
            raise GraphError(f"{name!r} is in an inner graph. Give that graph, and the node's name in it.")
    return any((e.source, e.target) == (source, target) and label in (None, e.label) for e in strategy.edges)
