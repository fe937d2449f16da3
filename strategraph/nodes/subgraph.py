"""Subgraph."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal

from strategraph import ConfigurationError, Context, InnerGraph, Model, Spec, Strategy, Tool, tool

if TYPE_CHECKING:
    from strategraph import Agent


class Subgraph:
    """A strategy as one node, with settings of its own. Its value is the input, and it gives the output.

    An error that it does not catch goes to this node's error edges.

    Args:
        strategy: It is copied now. A single node will do.
        model: By default, that of the graph around it.
        tools: Names of the outer graph's tools, or functions, or a function of the context. By default, all.
            Its nodes still bring their own.
        history: "shared" reads and adds to the outer history. "fresh" starts an empty one at each visit.
        system_prompt: In force while it runs; by default, the outer one. It may be a function of the context.
    """

    def __init__(
        self,
        strategy: "Strategy | Agent[Any] | Callable[..., Any]",
        *,
        model: Model | str | None = None,
        tools: Sequence[str | Callable[..., Any]] | Callable[[Context], Any] | None = None,
        history: Literal["shared", "fresh"] = "shared",
        system_prompt: str | Callable[[Context], Any] | None = None,
    ) -> None:
        if history not in ("shared", "fresh"):
            raise ConfigurationError(f'history= is "shared" or "fresh", not {history!r}.')
        self._graph = InnerGraph(strategy, history, model, tools, system_prompt)
        self.__name__ = self._graph.strategy.name

    def as_tool(self, *, name: str, description: str) -> Tool:
        """As `Agent.as_tool`, for a sub-agent that uses its caller's model unless it names its own."""
        return Tool.from_graph(self._graph, name=name, description=description)

    def spec(self) -> Spec:
        """Lets validation, pictures and edits see the graph inside."""
        settings: list[Any] = [f"{self._graph.history} history"]
        if callable(self._graph.tools):
            settings.append(("tools", self._graph.tools))
        elif self._graph.tools is not None:
            names = (each if isinstance(each, str) else tool(each).name for each in self._graph.tools)
            settings.append(f"tools: {', '.join(names) or 'none'}")
        return Spec("subgraph", settings, graphs=[self._graph])

    async def __call__(self, ctx: Context, value: Any) -> Any:
        return await ctx.run_graph(self._graph, value)
