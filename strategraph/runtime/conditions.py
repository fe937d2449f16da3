"""The built-in edge conditions."""

from strategraph.graph.edge import Condition
from strategraph.llm.request import Reply
from strategraph.tools.results import ToolResults, is_results

_CALLS, _TEXT, _ALL = frozenset({"calls"}), frozenset({"text"}), frozenset({"all"})
_CASES: dict[type, frozenset[str]] = {Reply: _CALLS | _TEXT, str: _ALL, ToolResults: _ALL}

on_tool_calls = Condition(
    "tool calls",
    lambda _, value: isinstance(value, Reply) and bool(value.tool_calls),
    {Reply: _CALLS},
    _CASES,
)
"""The reply calls tools, with or without text."""

on_text = Condition(
    "text",
    lambda _, value: not value.tool_calls if isinstance(value, Reply) else isinstance(value, str),
    {Reply: _TEXT, str: _ALL},
    _CASES,
)
"""The value is a reply that calls no tool, or a string."""

on_tool_results = Condition("tool results", lambda _, value: is_results(value), {ToolResults: _ALL}, _CASES)
"""The value is the results of tool calls."""

on_too_big = Condition("too big", lambda ctx, _: ctx.too_big)
"""The latest `CheckHistory` found the history too big, and no `Compress` has run since."""

on_final = Condition("final result", lambda ctx, _: ctx.final_result is not None)
"""The history ends with a final tool's result. Only a graph that goes on after a reply needs it."""
