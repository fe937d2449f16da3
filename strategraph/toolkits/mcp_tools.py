"""An MCP server's tools as ours: their names, and checking arguments against their schemas."""

import contextlib
import json
import re
from collections.abc import Awaitable, Callable
from typing import Any

import jsonschema
import referencing
from mcp import types

from strategraph._text import digest, one_line
from strategraph.errors import ToolError
from strategraph.toolkits.mcp_schemas import for_providers
from strategraph.tools.arguments import Arguments, repaired
from strategraph.tools.results import ToolResult
from strategraph.tools.tool import Tool

Call = Callable[[str, dict[str, Any]], Awaitable[ToolResult]]


def tools_from(listed: list[types.Tool], prefix: str, call: Call) -> list[Tool[..., Any]]:
    """A name depends on the set of tools and not on their order, so it means the same after a resume."""
    by_name = {item.name: item for item in listed}
    plain = {name: prefix + re.sub(r"[^A-Za-z0-9_-]", "_", name) for name in by_name}
    tools = []
    for original, name in plain.items():
        clashes = name != prefix + original and list(plain.values()).count(name) > 1
        if clashes or len(name) > 64 or name in ("", "lambda"):
            name = f"{name[:55]}_{digest(original)[:8]}"
        if _is_for_models(by_name[original]):
            tools.append(_tool(by_name[original], name, call))
    return tools


def _is_for_models(listed: types.Tool) -> bool:
    """In MCP Apps, a tool whose `visibility` leaves out "model" is only for the buttons of the server's own page."""
    ui = (listed.meta or {}).get("ui")
    visibility = ui.get("visibility") if isinstance(ui, dict) else None
    return not isinstance(visibility, list | str) or "model" in visibility


def _tool(listed: types.Tool, name: str, call: Call) -> Tool[..., Any]:
    async def function(**arguments: Any) -> ToolResult:
        return await call(listed.name, arguments)

    # The server's idempotentHint is only a hint, so an interrupted call is not run again on its word.
    tool = Tool(function, name)
    tool._arguments = _SchemaArguments(name, listed.description or listed.title or "", listed.input_schema)
    return tool


class _SchemaArguments(Arguments):
    """Checked here as well as by the server, which might take "true" for true after `Approve` judged the text."""

    def __init__(self, name: str, summary: str, schema: dict[str, Any]) -> None:
        self._name, self.summary, self.schema = name, summary, for_providers(schema)
        self._original = schema

    def bind(self, arguments_json: str, ctx: object) -> tuple[list[Any], dict[str, Any]]:
        return [], self._valid(arguments_json)

    def values(self, arguments_json: str) -> dict[str, Any]:
        properties = self._original.get("properties") or {}
        defaults = {name: p["default"] for name, p in properties.items() if isinstance(p, dict) and "default" in p}
        return defaults | self._valid(arguments_json)

    def normalised(self, arguments_json: str) -> str:
        return json.dumps(self.values(arguments_json), ensure_ascii=False)

    def understood(self, arguments_json: str) -> str:
        return repaired(arguments_json, self._original) if self._problems(arguments_json) else arguments_json

    def _valid(self, arguments_json: str) -> dict[str, Any]:
        arguments_json = self.understood(arguments_json)
        if problems := self._problems(arguments_json):
            lines = [f"Invalid arguments for {self._name}:", *problems[:10], "Correct the call and try again."]
            raise ToolError("\n".join(lines))
        return dict(json.loads(arguments_json))

    def _problems(self, arguments_json: str) -> list[str]:
        problems = []
        with contextlib.suppress(Exception):  # A schema that cannot be evaluated here is left to the server.
            kind = jsonschema.validators.validator_for(self._original, jsonschema.Draft202012Validator)
            # With an empty registry, a $ref to a URL is never fetched.
            for error in kind(self._original, registry=referencing.Registry()).iter_errors(json.loads(arguments_json)):
                place = ".".join(map(str, error.absolute_path))
                problems.append(f"- {place}{': ' if place else ''}{one_line(error.message, 200)}")
        return problems
