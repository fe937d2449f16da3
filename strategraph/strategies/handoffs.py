"""handoffs."""

import dataclasses
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from strategraph import FINISH, START, ConfigurationError, Context, InnerGraph, Spec, Strategy, Tool, ToolError, tool

if TYPE_CHECKING:
    from strategraph import Agent


@dataclass
class ActiveSpecialist:
    """Who has the conversation. It outlives the run."""

    name: str = ""


@dataclass
class SpecialistsTurn:
    """Of the specialist that is at work."""

    may_hand_to: list[str] = field(default_factory=list)
    handed_to: str = ""


@dataclass(frozen=True)
class HandOff:
    """The value that goes from one specialist to the next, which finds all that it needs in the history."""

    to: str


@dataclass(frozen=True)
class HandedTo:
    """The condition of a hand-off's edge."""

    name: str

    def __call__(self, value: Any) -> bool:
        return bool(value == HandOff(self.name))


class Specialist:
    """An agent that may hand the conversation on, along the edges that lead from it."""

    def __init__(self, name: str, graph: InnerGraph, own_tools: Any) -> None:
        self.__name__, self.graph, self._own_tools = name, graph, own_tools

    def spec(self) -> Spec:
        own = self._own_tools
        tools = own if callable(own) else ", ".join(tool(each).name for each in own)
        return Spec("subgraph", [("tools", tools)] if own else [], graphs=[self.graph], types=[HandOff])

    async def __call__(self, ctx: Context, value: Any) -> Any:
        turn = ctx.state(SpecialistsTurn)
        turn.may_hand_to = _reached_from(ctx.node, ctx)
        output = await ctx.run_graph(self.graph, None if isinstance(value, HandOff) else value)
        turn = ctx.state(SpecialistsTurn)
        handed_to, turn.handed_to = turn.handed_to, ""
        return HandOff(handed_to) if handed_to else output


def _reached_from(node: str, ctx: Context) -> list[str]:
    """Also through any nodes that were inserted after it."""
    leaving = [edge for edge in ctx.edges if edge.source == node and not edge.on_error]
    if len(leaving) == 1 and leaving[0].when is None and leaving[0].target != node:
        return _reached_from(leaving[0].target, ctx)
    return [edge.when.name for edge in leaving if isinstance(edge.when, HandedTo)]


def _transfer_tool(name: str, about: str) -> Tool[..., Any]:
    async def transfer(ctx: Context) -> str:
        if (turn := ctx.state(SpecialistsTurn)).handed_to not in ("", name):
            raise ToolError(f"The conversation has gone to {turn.handed_to} already.")
        turn.handed_to = ctx.state(ActiveSpecialist, scope="session").name = name
        return f"Transferred to {name}."

    return tool(
        transfer,
        name=f"transfer_to_{name}",
        description=f"Hand the conversation to {name}, who sees it all and answers from here on. {about}".strip(),
        final=True,
        idempotent=True,
        when=lambda ctx: name in ctx.state(SpecialistsTurn).may_hand_to,
    )


def _with(own: Any, transfers: list[Tool[..., Any]]) -> Any:
    async def tools(ctx: Context) -> list[Any]:
        given = own(ctx)
        return [*(await given if hasattr(given, "__await__") else given), *transfers]

    return tools if callable(own) else [*own, *transfers]


def _is_active(name: str) -> Callable[[Context, Any], bool]:
    return lambda ctx, value: ctx.state(ActiveSpecialist, scope="session").name == name


def handoffs(descriptions: dict[str, str] | None = None, /, **agents: "Agent[Any]") -> Strategy:
    """Specialists on one conversation, which starts at the first and stays with the one that it was last handed to.

    Each has the outer agent's prompt and tools beside its own, and `transfer_to_<name>` for each edge to another.

    Args:
        descriptions: By name, when to hand over to that agent. The others read it in its tool.
        **agents: By name.
    """
    if len(agents) < 2:
        raise ConfigurationError(
            "There is nobody to hand off to. Write handoffs(triage=Agent(...), billing=Agent(...))."
        )
    for name in (descriptions or {}).keys() - agents.keys():
        raise ConfigurationError(f"A description is for {name!r}, who is none of the agents: {', '.join(agents)}.")
    s, graphs = Strategy("handoffs"), {}
    for name, agent in agents.items():
        if not hasattr(agent, "as_node") or not re.fullmatch(r"[A-Za-z0-9_-]{1,52}", name):
            raise ConfigurationError(
                f"A specialist is an Agent with a short ASCII name, and {name}={agent!r:.60} is not."
            )
        graphs[name] = InnerGraph.branch(agent)
    transfers = {name: _transfer_tool(name, (descriptions or {}).get(name, "")) for name in agents}
    for name, graph in graphs.items():
        tools = _with(graph.tools, [each for other, each in transfers.items() if other != name])
        s.add(
            Specialist(name, dataclasses.replace(graph, history="shared", tools=tools, inherits=True), graph.tools),
            name,
        )
    first, *others = agents
    for name in others:
        s.edge(START, name, when=_is_active(name), label=f"{name} is active")
    s.edge(START, first)
    for name in agents:
        for other in agents:
            if other != name:
                s.edge(name, other, when=HandedTo(other), label=f"transfer_to_{other}")
        s.edge(name, FINISH)
    return s
