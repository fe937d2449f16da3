"""handoffs."""

import dataclasses
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from strategraph import FINISH, START, ConfigurationError, Context, InnerGraph, Spec, Strategy, Tool, ToolError, tool
from strategraph.nodes import StructuredOutput

if TYPE_CHECKING:
    from strategraph import Agent


@dataclass
class ActiveSpecialists:
    """Who has the conversation, which outlives the run. A desk is one `handoffs` graph, known by its scope."""

    by_desk: dict[str, str] = field(default_factory=dict)


@dataclass
class SpecialistsAtWork:
    """By desk, whom its specialist may hand to, and has."""

    may_hand_to: dict[str, list[str]] = field(default_factory=dict)
    handed_to: dict[str, str] = field(default_factory=dict)

    def desk_with(self, name: str, scope: str) -> str | None:
        """The innermost around this scope that may hand to that name."""
        around = (desk for desk, names in self.may_hand_to.items() if name in names)
        return max((desk for desk in around if not desk or scope.startswith(f"{desk}/")), key=len, default=None)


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
        ctx.state(SpecialistsAtWork).may_hand_to[ctx.scope] = _reached_from(ctx.node, ctx)
        output = await ctx.run_graph(self.graph, None if isinstance(value, HandOff) else value)
        at_work = ctx.state(SpecialistsAtWork)
        at_work.may_hand_to.pop(ctx.scope, None)
        handed_to = at_work.handed_to.pop(ctx.scope, None)
        return HandOff(handed_to) if handed_to else output


def _reached_from(node: str, ctx: Context) -> list[str]:
    """Also through any nodes that were inserted after it."""
    leaving = [edge for edge in ctx.edges if edge.source == node and not edge.on_error]
    if len(leaving) == 1 and leaving[0].when is None and leaving[0].target != node:
        return _reached_from(leaving[0].target, ctx)
    return [edge.when.name for edge in leaving if isinstance(edge.when, HandedTo)]


def _transfer_tool(name: str, about: str) -> Tool[..., Any]:
    async def transfer(ctx: Context) -> str:
        at_work = ctx.state(SpecialistsAtWork)
        desk = at_work.desk_with(name, ctx.scope) or ""
        if at_work.handed_to.setdefault(desk, name) != name:
            raise ToolError(f"The conversation has gone to {at_work.handed_to[desk]} already.")
        if "]" not in desk:  # A branch or a sub-agent has a conversation of its own, which ends with it.
            ctx.state(ActiveSpecialists, scope="session").by_desk[desk] = name
        return f"Transferred to {name}."

    return tool(
        transfer,
        name=f"transfer_to_{name}",
        description=f"Hand the conversation to {name}, who sees it all and answers from here on. {about}".strip(),
        final=True,
        idempotent=True,
        when=lambda ctx: ctx.state(SpecialistsAtWork).desk_with(name, ctx.scope) is not None,
    )


def _with(own: Any, transfers: list[Tool[..., Any]]) -> Any:
    async def tools(ctx: Context) -> list[Any]:
        given = own(ctx)
        return [*(await given if hasattr(given, "__await__") else given), *transfers]

    return tools if callable(own) else [*own, *transfers]


def _is_active(name: str) -> Callable[[Context, Any], bool]:
    return lambda ctx, value: ctx.state(ActiveSpecialists, scope="session").by_desk.get(ctx.scope) == name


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
        if isinstance(graphs[name].strategy.nodes.get("output"), StructuredOutput):
            raise ConfigurationError(f"{name} has output=, which a hand-off cannot fit. Give it to the outer agent.")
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
