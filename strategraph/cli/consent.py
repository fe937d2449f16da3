"""Who approves a call on the command line: --yes, the person at the terminal or at a web client, or nobody."""

import sys
from collections.abc import Collection
from typing import Any

from strategraph.cli.graphs import changed_throughout
from strategraph.graph.spec import Spec, spec_of, with_role
from strategraph.graph.strategy import Strategy
from strategraph.llm.messages import ToolCall
from strategraph.llm.request import Reply
from strategraph.nodes import Approve
from strategraph.runtime.context import Context
from strategraph.tools.tool import Tool

_NOBODY = (
    "it needs approval, and there is no terminal to ask. Do not try it again. "
    "Tell the user to run at a terminal, or to pass --yes."
)


class Consent(Approve):
    """Takes the place of an `Approve`, so that the graph has the same shape however a session is resumed."""

    def __init__(self, rule: Any, yes: bool, mcp_tools: Collection[str], has_client: bool) -> None:
        super().__init__(spec_of(rule).guards, when=getattr(rule, "when", None))
        self._yes, self._mcp_tools, self._has_client = yes, mcp_tools, has_client

    def spec(self) -> Spec:
        if not (self._yes or self.guards == ()):
            return super().spec()
        return Spec(
            "approval", ["allows all: --yes" if self._yes else "asks about the tools of --mcp"], guards=self.guards
        )

    def needs_approval(self, ctx: Context, reply: Reply, call: ToolCall, called: Tool[..., Any]) -> bool:
        if self._yes or not (called.name in self._mcp_tools or super().needs_approval(ctx, reply, call, called)):
            return False
        if not (can_ask := self._has_client or at_a_terminal()):
            reply.deny(call, _NOBODY)
        return can_ask


def at_a_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def was_denied_unasked(result: str) -> bool:
    return result.endswith(_NOBODY)


def with_consent(
    strategy: Strategy, *, built_in: bool, yes: bool, mcp_tools: Collection[str] | None, has_client: bool = False
) -> Strategy:
    """A copy in which MCP tools need approval. Without --yes, a user's own `Approve` is left to pause."""

    def change(s: Strategy) -> None:
        approvals = {name: s.nodes[name] for name in with_role(s, "approval")}
        if built_in or yes:
            for name, node in approvals.items():
                s.replace(name, Consent(node, yes, mcp_tools or (), has_client))
        if mcp_tools is not None and not (built_in and approvals):
            for name in with_role(s, "tools"):
                s.insert(
                    Consent(Approve([]), yes, mcp_tools, has_client), before=name, name=f"approve_mcp_before_{name}"
                )

    return changed_throughout(strategy, change)
