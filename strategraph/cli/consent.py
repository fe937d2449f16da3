"""Who approves a call on the command line: --yes, the person at the terminal, or nobody."""

import sys
from collections.abc import Collection
from typing import Any

from strategraph.cli.graphs import changed_throughout
from strategraph.graph.strategy import Strategy
from strategraph.llm.messages import ToolCall
from strategraph.nodes import Approve, ExecuteTool
from strategraph.tools.results import Reply
from strategraph.tools.tool import Tool

_NOBODY = (
    "it needs approval, and there is no terminal to ask. Do not try it again. "
    "Tell the user to run at a terminal, or to pass --yes."
)


class Consent(Approve):
    """Takes the place of an `Approve`, so that the graph has the same shape however a session is resumed."""

    def __init__(self, rule: Approve, yes: bool, mcp_tools: Collection[str]) -> None:
        super().__init__(rule._guarded, when=rule._when)
        self._functions = rule._functions
        self._yes, self._mcp_tools = yes, mcp_tools

    def _describe(self, agent_model: str | None) -> tuple[str, list[str]]:
        if self._yes or self._guarded == []:
            return "guard", ["allows all: --yes" if self._yes else "asks about the tools of --mcp"]
        return super()._describe(agent_model)

    def _guards(self, reply: Reply, call: ToolCall, tool: Tool[..., Any]) -> bool:
        if self._yes or not (tool.name in self._mcp_tools or super()._guards(reply, call, tool)):
            return False
        if not at_a_terminal():
            reply.deny(call, _NOBODY)
        return at_a_terminal()


def at_a_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def was_denied_unasked(result: str) -> bool:
    return result.endswith(_NOBODY)


def with_consent(strategy: Strategy, *, built_in: bool, yes: bool, mcp_tools: Collection[str] | None) -> Strategy:
    """A copy in which MCP tools need approval. Without --yes, a user's own `Approve` is left to pause."""

    def change(s: Strategy) -> None:
        approvals = {name: node for name, node in s.nodes.items() if isinstance(node, Approve)}
        if built_in or yes:
            for name, node in approvals.items():
                s.replace(name, Consent(node, yes, mcp_tools or ()))
        if mcp_tools is not None and not (built_in and approvals):
            for name, executor in list(s.nodes.items()):
                if isinstance(executor, ExecuteTool):
                    s.insert(Consent(Approve([]), yes, mcp_tools), before=name, name=f"approve_mcp_before_{name}")

    return changed_throughout(strategy, change)
