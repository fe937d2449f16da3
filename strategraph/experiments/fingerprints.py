"""A hash of how an agent, a model or a function is set up, which stays the same from one process to the next.

It tells when a kept reply or trial belongs to something that has since been edited.
"""

import argparse
import dataclasses
import dis
import enum
import functools
import hashlib
import inspect
import os
import re
import secrets
import sys
import sysconfig
import types
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

from strategraph.agent import Agent, runner_of
from strategraph.graph.strategy import Strategy
from strategraph.llm.model import Model
from strategraph.tools.tool import Tool

_INSTALLED = tuple(sysconfig.get_paths()[kind] for kind in ("stdlib", "purelib", "platlib"))
_DEEPEST = 40


def fingerprint(value: Any, with_state: bool = False) -> str:
    """Of settings, and of the user's own code with the constants and functions that it names.

    What changes while it is used, such as a counter or a list that a function appends to, counts only `with_state`.
    """
    return hashlib.sha256(ascii(_Walk(with_state).plain(value)).encode()).hexdigest()[:24]


class _Walk:
    """Reduces a value, and all that it refers to, to plain data that can be hashed."""

    def __init__(self, with_state: bool) -> None:
        self._with_state = with_state
        self._path: list[int] = []
        self._done: dict[int, tuple[Any, str]] = {}

    def plain(self, value: Any) -> Any:
        if isinstance(value, str | bytes | int | float | enum.Enum | re.Pattern | None):
            return repr(value)
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if id(value) in self._path or len(self._path) > _DEEPEST:
            return "..."
        if id(value) not in self._done:
            self._path.append(id(value))
            text = ascii([type(value).__name__, *map(self.plain, self._parts(value))])
            self._done[id(value)] = value, hashlib.sha256(text.encode()).hexdigest()  # Held, so its id is not reused.
            self._path.pop()
        return self._done[id(value)][1]

    def _parts(self, value: Any) -> Iterable[Any]:
        if isinstance(value, list | tuple):
            return value
        if isinstance(value, Mapping | Set):
            return sorted(map(self.plain, value.items() if isinstance(value, Mapping) else value))
        if isinstance(value, Iterator):  # What it has yet to give cannot be told.
            return [secrets.token_hex()] if self._with_state else []
        if isinstance(value, Agent):
            own = runner_of(value)
            deps = None if _can_grow(own.deps) else own.deps
            return (
                value.model,
                own.plan.prompt,
                own.plan.tools_for,
                own.plan.toolbox.tools,
                value.strategy,
                own.limits.settings,
                deps,
            )
        if isinstance(value, Strategy):
            return dict(value.nodes), list(value.edges), value.instructions, dict(value.policies)
        if isinstance(value, Tool):
            return value.function, value.schema, value.final, value.graph, value.when
        if isinstance(value, functools.partial):
            return value.func, value.args, value.keywords
        if isinstance(value, types.MethodType):
            return value.__func__, value.__self__
        if isinstance(value, argparse.Namespace | types.SimpleNamespace):
            return [vars(value)]
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, staticmethod | classmethod) or hasattr(type(value), "cache_info"):
            return [value.__wrapped__]
        if isinstance(value, types.CodeType):
            return value.co_code, value.co_consts, value.co_names
        if isinstance(value, types.FunctionType):
            return self._function(value)
        if isinstance(value, type):
            own_code = (vars(kind).items() for kind in value.__mro__ if _is_users(kind.__module__))
            return value.__name__, [(n, m) for members in own_code for n, m in members if _is_part_of_class(n, m)]
        if isinstance(value, types.ModuleType | types.BuiltinFunctionType):
            return [value.__name__]
        module = type(value).__module__
        if _is_users(module) or module.startswith("strategraph.") or dataclasses.is_dataclass(value):
            return type(value), self._settings(value)
        return []

    def _function(self, function: types.FunctionType) -> Iterable[Any]:
        code = function.__code__
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        named = {name: cell.cell_contents for name, cell in cells if cell != types.CellType()}
        if not (is_users := _is_users(function.__module__)):
            named = named if function.__module__.startswith("strategraph.") else {}
        else:
            named |= {n: function.__globals__[n] for n in _names(code, "LOAD_GLOBAL") if n in function.__globals__}
        attributes = _names(code, "LOAD_ATTR", "LOAD_METHOD") if is_users else set()
        for module in [each for each in named.values() if isinstance(each, types.ModuleType)]:
            held = vars(module).items() if _is_users(module.__name__) else ()
            named |= {f"{module.__name__}.{name}": each for name, each in held if name in attributes}
        assigned = _names(code, "STORE_GLOBAL", "STORE_DEREF")
        if not self._with_state:
            named = {name: each for name, each in named.items() if name not in assigned and not _can_grow(each)}
        wrapped = getattr(function, "__wrapped__", None)
        return (
            code if is_users else function.__qualname__,
            function.__defaults__,
            function.__kwdefaults__,
            named,
            wrapped,
        )

    def _settings(self, instance: Any) -> dict[str, Any]:
        """The attributes that only its constructor assigns. A list counts if the constructor takes it."""
        if dataclasses.is_dataclass(instance):
            held = {field.name: getattr(instance, field.name, None) for field in dataclasses.fields(instance)}
        else:
            held = getattr(instance, "__dict__", {})
        taken, assigned = _constructor_and_state(type(instance))  # type: ignore[arg-type]
        taken |= {"settings"} if isinstance(instance, Model) else set()
        return {
            name: each
            for name, each in held.items()
            if "api_key" not in name
            and (
                (self._with_state and _is_users(type(instance).__module__) and not hasattr(Model("-"), name))
                or (name not in assigned and (name.lstrip("_") in taken or not _can_grow(each)))
            )
        }


@functools.lru_cache(maxsize=256)
def _constructor_and_state(kind: type) -> tuple[frozenset[str], frozenset[str]]:
    """The names that its constructors take, and the attributes that its other methods assign."""
    taken: set[str] = set()
    assigned: set[str] = set()
    for name, member in (item for base in kind.__mro__ for item in vars(base).items()):
        if isinstance(member, functools.cached_property):
            assigned.add(name)
        elif isinstance(member, types.FunctionType):
            if name in ("__init__", "__post_init__"):
                taken.update(inspect.signature(member).parameters)
            else:
                assigned |= _names(member.__code__, "STORE_ATTR")
    return frozenset(taken), frozenset(assigned)


def _names(code: types.CodeType, *operations: str) -> set[str]:
    inner = (_names(each, *operations) for each in code.co_consts if isinstance(each, types.CodeType))
    return {each.argval for each in dis.get_instructions(code) if each.opname in operations}.union(*inner)


def _is_users(module: str | None) -> bool:
    """Whether its code may be edited. An upgrade of a library is no reason to pay for everything again."""
    file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    package = (module or "").partition(".")[0]
    return package not in ("strategraph", *sys.stdlib_module_names) and not file.startswith(_INSTALLED)


def _is_part_of_class(name: str, member: Any) -> bool:
    return isinstance(member, types.FunctionType) or not (name.startswith(("__", "_abc_")) or _can_grow(member))


def _can_grow(value: Any) -> bool:
    """A list of functions is settings, such as tools. Any other may well be a log that fills as it runs."""
    is_of_functions = isinstance(value, list) and bool(value) and all(map(callable, value))
    return isinstance(value, list | dict | set) and not is_of_functions
