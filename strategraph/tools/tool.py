"""Tools: plain functions, described to a model by their annotations and docstring."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable
from typing import Any, Generic, overload

from typing_extensions import ParamSpec, TypeVar

from strategraph._callables import annotations_of, is_predicate, name_of
from strategraph._checks import check_positive
from strategraph._text import one_line
from strategraph.errors import ConfigurationError, ToolError
from strategraph.graph.strategy import InnerGraph
from strategraph.llm.messages import Origin, ToolCall
from strategraph.tools.arguments import Arguments

P = ParamSpec("P", default=...)
R = TypeVar("R", default=Any)
_OPTIONS = ("name", "description", "timeout", "idempotent", "undo", "final", "origin", "reads_history", "when")


class Tool(Generic[P, R]):
    """A function with the options that `@tool` gave it. Calling it calls the function."""

    graph: InnerGraph | None = None
    """The graph that it runs, if it is a sub-agent."""

    def __init__(
        self,
        function: Callable[P, R],
        name: str | None = None,
        description: str | None = None,
        timeout: float | None = None,
        idempotent: bool = False,
        undo: Callable[..., Any] | None = None,
        final: bool = False,
        origin: Origin = "tool",
        reads_history: bool = False,
        when: Callable[[Any], object] | None = None,
    ) -> None:
        if not callable(function):
            raise ConfigurationError(f"A tool is a function, not {function!r}. To name one, use @tool(name=...).")
        check_positive(timeout=timeout)
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.name = name or name_of(function)
        self.description = description
        self.timeout = timeout
        self.idempotent = idempotent
        self.undo = undo
        self.final = final
        self.origin = origin
        self.reads_history = reads_history
        self.when = when
        if when is not None and not is_predicate(when):
            raise ConfigurationError(f"when= takes a function of the context that is not async, not {when!r}.")
        if undo is not None and not callable(undo):
            raise ConfigurationError(f"undo= takes a function, not {undo!r}.")
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name) or self.name == "lambda":
            raise ConfigurationError(
                f"{self.name!r} cannot be a tool's name. Use tool(function, name=...) with up to 64 "
                "ASCII letters, digits, '_' or '-'."
            )

    @classmethod
    def from_graph(cls, graph: InnerGraph, *, name: str, description: str) -> "Tool[..., Any]":
        """A sub-agent: a tool with one argument, `task`, that runs a graph on a fresh history.

        If it fails or reaches a limit of its own, its result is an error that names the calls it had finished.
        """
        if not isinstance(description, str) or not description.strip():
            raise ConfigurationError("A sub-agent needs a description, which is how the model knows when to use it.")
        if graph.history != "fresh":
            raise ConfigurationError('A sub-agent has a history of its own. Pass history="fresh".')
        if graph.tools is None:  # It would get the caller's, without the caller's Approve before them.
            raise ConfigurationError("Say which tools the sub-agent may use, with tools=[...].")

        async def delegate(ctx: Any, task: str) -> Any:
            """
            Args:
                task: What to do, with all that is needed for it. The agent sees nothing of this conversation.
            """
            return await ctx.run_graph(graph, task)

        # To run it again is to go on from its last step, so none of its own tools runs twice.
        made: Tool[..., Any] = Tool(delegate, name, description, idempotent=True)
        made.graph = graph
        return made

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "Tool[..., R]":
        if instance is None or not inspect.isfunction(self.function):
            return self
        method = self.function.__get__(instance, owner)
        is_sibling = any(self.undo is member for kind in type(instance).__mro__ for member in vars(kind).values())
        undo = self.undo.__get__(instance, owner) if is_sibling and inspect.isfunction(self.undo) else self.undo
        return Tool(method, **{**_options_of(self), "undo": undo})

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"

    def checked(self, call: ToolCall) -> ToolCall:
        """The call as the function would get it, converted and with defaults. Raises `ToolError` if it is invalid."""
        return dataclasses.replace(call, arguments_json=self.arguments.normalised(call.arguments_json))

    def repaired(self, call: ToolCall) -> ToolCall:
        """The call as the model wrote it, but with the slips mended that have only one meaning.

        An object or list written as JSON text is decoded, unless text is allowed there. A null for an optional
        parameter or field that does not allow None counts as not given.
        """
        return dataclasses.replace(call, arguments_json=self.arguments.repaired_if_invalid(call.arguments_json))

    def bind(self, call: ToolCall, ctx: object) -> tuple[list[Any], dict[str, Any]]:
        """The function's positional and named arguments, or a `ToolError` that tells the model what to correct."""
        if call.problem:
            raise ToolError(
                f"The arguments for {call.name} are not valid JSON ({call.problem}). Call it again with one complete "
                f"JSON object. You wrote: {one_line(call.arguments_json, 300)}"
            )
        return self.arguments.bind(call.arguments_json, ctx)

    @functools.cached_property
    def arguments(self) -> Arguments:
        """What reads and checks its arguments."""
        return Arguments(self.function, self.name)

    @functools.cached_property
    def schema(self) -> dict[str, Any]:
        """The "name", "description" and "parameters" that a model is shown."""
        description = self.arguments.summary if self.description is None else self.description
        return {"name": self.name, "description": description, "parameters": self.arguments.schema}


@overload
def tool(
    function: Callable[P, R],
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    timeout: float | None = None,
    idempotent: bool = False,
    undo: Callable[..., Any] | None = None,
    final: bool = False,
    origin: Origin = "tool",
    reads_history: bool = False,
    when: Callable[[Any], object] | None = None,
) -> Tool[P, R]: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    timeout: float | None = None,
    idempotent: bool = False,
    undo: Callable[..., Any] | None = None,
    final: bool = False,
    origin: Origin = "tool",
    reads_history: bool = False,
    when: Callable[[Any], object] | None = None,
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Any = None, /, **options: Any) -> Any:
    """Give a tool options. A plain typed function needs no decorator, and a tool keeps the options not given.

    Args:
        name: By default, the function's.
        description: By default, from the docstring.
        timeout: Seconds after which the model is told that the call timed out. A sync tool runs on in its thread,
            which does not keep the process from exiting. The session's next call of that tool waits for it, for this
            long but at least ten seconds, and is otherwise not run.
        idempotent: Whether a call that was interrupted may be run again on resume.
        undo: Reverses a call, for `Agent.roll_back`. It gets those of the call's arguments that it names,
            and the result's text if it has a parameter `result`.
        final: Whether a call that succeeds ends the run, with what it returned as the output and no
            further model call.
        origin: That of its results' messages. Those from "memory" are never searched.
        reads_history: Whether it only reads back this conversation, as `recall` does. It is then offered by every
            model node once something is out of view, needs no approval, and really runs in a replay.
        when: A function of the context. The tool is on offer only while that is true.
    """
    if function is None:
        return functools.partial(tool, **options)
    if not isinstance(function, Tool):
        return Tool(function, **options)
    other = Tool(function.function, **_options_of(function) | options)
    # Whoever made the first may have set more, such as a sub-agent's graph or a server's own schema.
    vars(other).update(vars(function) | vars(other))
    if "schema" in vars(function):
        description = function.schema["description"] if other.description is None else other.description
        other.schema = {**function.schema, "name": other.name, "description": description}
    return other


def _options_of(tool: Tool[..., Any]) -> dict[str, Any]:
    return {name: getattr(tool, name) for name in _OPTIONS}


def output_type(tool: Tool[..., Any]) -> Any:
    hint = annotations_of(tool.function).get("return", Any)
    return Any if isinstance(hint, str) else hint


def as_tool(function: Callable[..., Any]) -> Tool[..., Any]:
    return function if isinstance(function, Tool) else Tool(function)
