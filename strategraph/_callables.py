"""What the library needs to know about users' functions: names, arity and annotations."""

import ast
import copy
import dataclasses
import datetime
import functools
import inspect
import linecache
import re
import sys
import types
import typing
from collections.abc import Callable
from typing import Any

from strategraph.errors import ConfigurationError

AnyCallable = Callable[..., Any]


def name_of(function: object) -> str:
    """A function's name, or the class name of a callable object."""
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def is_async(function: AnyCallable) -> bool:
    plain = inspect.isroutine(function) or isinstance(function, functools.partial)
    return inspect.iscoroutinefunction(function if plain else type(function).__call__)


def must_await(value: object) -> bool:
    """As `inspect.isawaitable`, which takes several times as long to say no."""
    return type(value) is types.CoroutineType or (hasattr(value, "__await__") and inspect.isawaitable(value))


async def awaited(value: Any) -> Any:
    """What a user's function gave, whether it is sync or async."""
    return await value if must_await(value) else value


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def accepts(function: AnyCallable, count: int) -> bool:
    """Whether it can be called with `count` positional arguments."""
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        return False
    except ValueError:  # Built-ins such as `str` have no signature.
        return count == 1
    return True


def is_predicate(function: Any) -> bool:
    """Whether calling it with one argument gives a verdict. An async one gives a coroutine, which is always true."""
    return callable(function) and accepts(function, 1) and not is_async(function)


def with_context(function: AnyCallable, what: str) -> Callable[[Any, Any], Any]:
    """Adapt a function of `(value)` or `(ctx, value)` to the second form."""
    if not callable(function):
        raise ConfigurationError(f"{what} must be a function, not {function!r}.")
    if accepts(function, 1):
        return lambda _, value: function(value)
    if accepts(function, 2):
        return function
    raise ConfigurationError(f"{what}, {name_of(function)}, must take (value) or (ctx, value).")


def annotations_of(function: AnyCallable) -> dict[str, Any]:
    """Resolved annotations by parameter, and "return". One that cannot be resolved stays a string."""
    try:
        signature = inspect.signature(function)
    except ValueError:
        return {}
    raw = {name: parameter.annotation for name, parameter in signature.parameters.items()}
    raw["return"] = signature.return_annotation
    while isinstance(function, functools.partial):
        function = function.func
    function = inspect.unwrap(function)
    module = sys.modules.get(getattr(function, "__module__", ""))
    namespace = getattr(function, "__globals__", vars(module) if module else {})
    return {name: _resolve(hint, namespace) for name, hint in raw.items() if hint is not signature.empty}


def _resolve(hint: Any, namespace: dict[str, Any]) -> Any:
    def holder() -> None: ...

    holder.__annotations__ = {"hint": hint}
    try:
        return typing.get_type_hints(holder, namespace, include_extras=True)["hint"]
    except (NameError, AttributeError, TypeError, SyntaxError):
        return hint


def lambda_source(function: object) -> ast.Lambda | None:
    """The syntax of a lambda, if its source can be found."""
    if not isinstance(function, types.FunctionType) or function.__name__ != "<lambda>":
        return None
    code = function.__code__
    try:
        found = _lambdas_in("".join(linecache.getlines(code.co_filename, function.__globals__)))
    except (SyntaxError, ValueError):
        return None
    # Several can share a line. Ours is the smallest whose body holds all of its instructions.
    spans = [((a, c), (b, d)) for a, b, c, d in code.co_positions() if a and b and c is not None and d]
    around = [
        node
        for node in found
        if node.lineno == code.co_firstlineno
        and all(
            (node.body.lineno, node.body.col_offset) <= start
            and end <= (node.end_lineno or 0, node.end_col_offset or 0)
            for start, end in spans
        )
    ]
    return around[-1] if around and (spans or len(around) == 1) else None


@functools.lru_cache(maxsize=8)
def _lambdas_in(source: str) -> list[ast.Lambda]:
    return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Lambda)]


def readable_name(function: object, with_strings: bool = True) -> str:
    """A function's name, or a lambda's own expression."""
    if (source := lambda_source(function)) is None:
        return name_of(function)
    body = copy.deepcopy(source.body)
    for node in () if with_strings else ast.walk(body):
        if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
            node.value = "…"
    return ast.unparse(body)


def as_code(value: Any, brief: bool = False) -> str:
    """A setting, such as a compressor, as the Python that builds it, without what was left at its default.

    `brief` is for pictures. An object's own `as_code` method comes first.
    """
    if hasattr(type(value), "as_code"):
        return str(value.as_code(brief))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        given = (field for field in dataclasses.fields(value) if field.init and field.repr)
        changed = [f"{f.name}={as_code(getattr(value, f.name))}" for f in given if getattr(value, f.name) != f.default]
        return f"{type(value).__name__}({', '.join(changed)})"
    if isinstance(value, datetime.datetime):
        return repr(value.timestamp())
    if not callable(value):
        return repr(value)
    if brief and lambda_source(value):
        return readable_name(value)
    return name_of(value) if hasattr(value, "__name__") else f"{name_of(value)}(...)"
