"""Tools: plain functions, described to a model by their annotations and docstring."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, overload

from typing_extensions import ParamSpec, TypeVar

from strategraph._callables import annotations_of, is_async, name_of
from strategraph._checks import check_positive
from strategraph._text import one_line
from strategraph.errors import ConfigurationError, ToolError
from strategraph.graph.parts import Part
from strategraph.llm.messages import ToolCall

if TYPE_CHECKING:
    from strategraph.tools.arguments import Arguments

P = ParamSpec("P", default=...)
R = TypeVar("R", default=Any)
_OPTIONS = ("name", "description", "timeout", "idempotent", "undo", "final")


class Tool(Generic[P, R]):
    """A function with the options that `@tool` gave it. Calling it calls the function."""

    _reads_removed = False
    """It reads back what compression removed, as `recall` does."""
    _repeats_memory = False
    """Its results are not searched, or what was forgotten would come back."""
    _part: Part | None = None
    _plan: Any = None
    """A sub-agent has one of these two: a graph that runs with its caller's model, or a whole agent's plan."""
    _approvals: tuple[Any, ...] | None = None
    """A sub-agent's."""

    def __init__(
        self,
        function: Callable[P, R],
        name: str | None = None,
        description: str | None = None,
        timeout: float | None = None,
        idempotent: bool = False,
        undo: Callable[..., Any] | None = None,
        final: bool = False,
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
        if undo is not None and not callable(undo):
            raise ConfigurationError(f"undo= takes a function, not {undo!r}.")
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name) or self.name == "lambda":
            raise ConfigurationError(
                f"{self.name!r} cannot be a tool's name. Use tool(function, name=...) with up to 64 "
                "ASCII letters, digits, '_' or '-'."
            )
        self._is_async = is_async(function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "Tool[..., R]":
        if instance is None or not inspect.isfunction(self.function):
            return self
        method = self.function.__get__(instance, owner)
        is_sibling = any(self.undo is member for kind in type(instance).__mro__ for member in vars(kind).values())
        undo = self.undo.__get__(instance, owner) if is_sibling and inspect.isfunction(self.undo) else self.undo
        return Tool(method, self.name, self.description, self.timeout, self.idempotent, undo, self.final)

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"

    def _with_options(self, options: dict[str, Any]) -> "Tool[P, R]":
        kept = {name: getattr(self, name) for name in _OPTIONS}
        other = Tool(self.function, **kept | options)
        # Whoever made this one may have set more, such as a sub-agent's plan or a server's own schema.
        vars(other).update(vars(self) | vars(other))
        if "schema" in vars(self):
            description = self.schema["description"] if other.description is None else other.description
            other.schema = {**self.schema, "name": other.name, "description": description}
        return other

    def _bind(self, call: ToolCall, ctx: object) -> tuple[list[Any], dict[str, Any]]:
        """The function's arguments, or a ToolError that tells the model what to correct."""
        if call.problem:
            raise ToolError(
                f"The arguments for {call.name} are not valid JSON ({call.problem}). Call it again with one complete "
                f"JSON object. You wrote: {one_line(call.arguments_json, 300)}"
            )
        return self._arguments.bind(call.arguments_json, ctx)

    def _understood(self, call: ToolCall) -> dict[str, Any]:
        """The call's arguments as they are taken, for showing to a person."""
        return ToolCall(call.id, call.name, self._arguments.understood(call.arguments_json)).arguments

    @functools.cached_property
    def _output_type(self) -> Any:
        hint = annotations_of(self.function).get("return", Any)
        return Any if isinstance(hint, str) else hint

    def _read_output(self, text: str) -> Any:
        """A final result as its declared type. It is read from the text, so that a node's redaction holds."""
        import pydantic

        try:
            return pydantic.TypeAdapter(self._output_type).validate_json(text, by_name=True)
        except (pydantic.ValidationError, pydantic.PydanticUserError):
            return text

    @functools.cached_property
    def _arguments(self) -> "Arguments":
        from strategraph.tools.arguments import Arguments

        return Arguments(self.function, self.name)

    @functools.cached_property
    def schema(self) -> dict[str, Any]:
        """The "name", "description" and "parameters" that a model is shown."""
        description = self._arguments.summary if self.description is None else self.description
        return {"name": self.name, "description": description, "parameters": self._arguments.schema}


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
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Any = None, /, **options: Any) -> Any:
    """Give a tool options. A plain typed function needs no decorator, and a tool keeps the options not given.

    Args:
        name: By default, the function's.
        description: By default, from the docstring.
        timeout: Seconds after which the model is told that the call timed out.
        idempotent: Whether a call that was interrupted may be run again on resume.
        undo: Reverses a call, for `Agent.roll_back`. It gets those of the call's arguments that it names,
            and the result's text if it has a parameter `result`.
        final: Whether a call that succeeds ends the run, with what it returned as the output and no
            further model call.
    """
    if function is None:
        return functools.partial(tool, **options)
    return function._with_options(options) if isinstance(function, Tool) else Tool(function, **options)


def as_tool(function: Callable[..., Any]) -> Tool[..., Any]:
    return function if isinstance(function, Tool) else Tool(function)
