"""Prompts and lists of tools that may be functions of the run's context."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeGuard

from strategraph._callables import accepts, annotations_of, name_of
from strategraph.errors import ConfigurationError

ContextFunction = Callable[[Any], Any]
"""A function of the run's `Context`."""
Prompt = str | ContextFunction | tuple[str | ContextFunction, ...]
"""A tuple stands for its parts, one after another."""


def parts_of(prompt: Prompt | None, setting: str = "system_prompt=") -> tuple[str | ContextFunction, ...]:
    parts = prompt if isinstance(prompt, tuple) else () if prompt is None else (prompt,)
    for part in parts:
        if not (isinstance(part, str) or takes_the_context(part)):
            given = f"{name_of(part)}, which does not take (ctx)" if callable(part) else type(part).__name__
            raise ConfigurationError(f"{setting} takes text or a function of the context, not {given}.")
    return tuple(part for part in parts if part)


def joined(texts: Iterable[str]) -> str:
    """A part that is there already is not said again."""
    whole = ""
    for text in texts:
        if text and f"\n\n{text}\n\n" not in f"\n\n{whole}\n\n":
            whole = f"{whole}\n\n{text}" if whole else text
    return whole


def takes_the_context(value: object) -> TypeGuard[ContextFunction]:
    return callable(value) and not isinstance(value, type) and accepts(value, 1)


def gives_tools(value: object) -> TypeGuard[ContextFunction]:
    """Not a tool that was given without its list, which must never be called to find out."""
    if not takes_the_context(value) or hasattr(value, "bind") or inspect.isbuiltin(value):
        return False
    first = next(iter(inspect.signature(value).parameters))
    is_annotated = getattr(annotations_of(value).get(first), "_is_run_context", False)
    return is_annotated or first.strip("_") in ("ctx", "context", "") or name_of(value) == "lambda"
