"""Whether two nodes agree in what a picture does not show."""

import functools
import re
import types
from pathlib import PurePath
from typing import Any

from strategraph.graph.parts import parts_of

_PLAIN_VALUES = (set, PurePath, re.Pattern)
"""Their fields do not show what they hold."""


def nodes_alike(a: Any, b: Any) -> bool:
    """Apart from the graphs inside them, which are compared node by node."""
    if not (parts_of(a) and parts_of(b)):
        return _alike(a, b)
    own = [{key: value for key, value in vars(node).items() if key not in ("_parts", "__name__")} for node in (a, b)]
    before, after = (
        {
            p.graph.name if len(parts_of(node)) > 1 else "": (p.history, p.tools, p.system_prompt, p.graph.instructions)
            for p in parts_of(node)
        }
        for node in (a, b)
    )
    return _alike(own[0], own[1]) and all(_alike(before[name], after[name]) for name in before.keys() & after.keys())


def _alike(a: Any, b: Any, depth: int = 12) -> bool:
    """By code and settings, since two files that define the same node give two objects."""
    if a is b or not depth:
        return True
    if type(a).__qualname__ != type(b).__qualname__:
        return False
    if isinstance(a, _PLAIN_VALUES):
        return bool(a == b)
    if isinstance(a, types.FunctionType):
        a, b = ([f.__code__, f.__defaults__, [c.cell_contents for c in f.__closure__ or ()]] for f in (a, b))
    elif isinstance(a, functools.partial):
        a, b = ([f.func, f.args, f.keywords] for f in (a, b))
    elif isinstance(a, types.CodeType):
        a, b = ([code.co_code, code.co_names, code.co_consts] for code in (a, b))
    elif isinstance(a, dict | types.MappingProxyType):
        a, b = (sorted(mapping.items(), key=lambda item: str(item[0])) for mapping in (a, b))
    elif hasattr(a, "__dict__"):
        return _alike(vars(a), vars(b), depth - 1)
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(
            _alike(x, y, depth - (not isinstance(x, tuple))) for x, y in zip(a, b, strict=True)
        )
    return a == b if isinstance(a, str | bytes | int | float | frozenset) else True
