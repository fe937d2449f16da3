"""Subgraph."""

from typing import Literal

from strategraph.errors import ConfigurationError
from strategraph.graph.edge import FINISH, START
from strategraph.graph.parts import Nested, Part
from strategraph.graph.strategy import Node, Strategy
from strategraph.llm.model import Model, as_model
from strategraph.runtime.sub_agents import sub_agent_tool
from strategraph.runtime.toolbox import ToolChoice, as_choice, names_of
from strategraph.tools.tool import Tool


class Subgraph(Nested):
    """A strategy as one node, with settings of its own. Its value is the input, and it gives the output.

    Args:
        strategy: It is copied now. A single node will do.
        model: By default, that of the graph around it.
        tools: Names of the outer graph's tools, or functions. By default, all of the outer graph's.
        history: "shared" reads and adds to the outer history. "fresh" starts an empty one at each visit.
        system_prompt: For a fresh history; by default, the outer one.
    """

    def __init__(
        self,
        strategy: Strategy | Node,
        *,
        model: Model | str | None = None,
        tools: ToolChoice | None = None,
        history: Literal["shared", "fresh"] = "shared",
        system_prompt: str | None = None,
    ) -> None:
        if history not in ("shared", "fresh"):
            raise ConfigurationError(f'history= is "shared" or "fresh", not {history!r}.')
        if system_prompt is not None and history != "fresh":
            raise ConfigurationError('A shared history has one system prompt. Add history="fresh" to give another.')
        chosen = as_choice(tools)
        super().__init__(
            Part(_as_graph(strategy), history, None if model is None else as_model(model), chosen, system_prompt)
        )

    def as_tool(self, *, name: str, description: str) -> Tool:
        """As `Agent.as_tool`, for a sub-agent that uses its caller's model unless it names its own."""
        if self._parts[0].history != "fresh":
            raise ConfigurationError('A sub-agent has a history of its own. Pass history="fresh".')
        if self._parts[0].tools is None:  # It would get the caller's, without the caller's Approve before them.
            raise ConfigurationError("Say which tools the sub-agent may use, with tools=[...].")
        return sub_agent_tool(name, description, self._parts[0])

    def _describe(self, agent_model: str | None) -> tuple[str, list[str]]:
        part = self._parts[0]
        names = ", ".join(names_of(part.tools or ()))
        return "subgraph", [f"{part.history} history", *[f"tools: {names or 'none'}"] * (part.tools is not None)]


def _as_graph(given: Strategy | Node) -> Strategy:
    if isinstance(given, Strategy):
        return given.copy()
    graph = Strategy()
    graph.name = graph.add(given)
    graph.edge(START, graph.name)
    graph.edge(graph.name, FINISH)
    return graph
