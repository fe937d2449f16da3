"""Strategy: an agent's loop as a directed graph, and the edits to it."""

import copy
import dataclasses
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, Literal, Protocol

import networkx as nx

from strategraph._callables import (
    AnyCallable,
    accepts,
    annotations_of,
    name_of,
    snake_case,
    with_context,
)
from strategraph._checks import check_count, check_positive
from strategraph._text import did_you_mean
from strategraph.errors import ConfigurationError, GraphError
from strategraph.graph.edge import FINISH, START, Edge, ErrorTypes, check_direction, default_label
from strategraph.graph.prompts import ContextFunction, Prompt, gives_tools, parts_of
from strategraph.graph.spec import Role, Spec, ToolChoice, as_choice, names_of, spec_of
from strategraph.graph.validation import find_problems
from strategraph.llm.model import Model, as_model

Node = Callable[[Any, Any], Any]


@dataclasses.dataclass(frozen=True)
class Policy:
    """How often and how long a node may try."""

    retries: int = 0
    on: ErrorTypes = (Exception,)
    wait: float = 0.0
    seconds: float | None = None


class Strategy:
    """A graph of nodes, each a callable `(ctx, value) -> value`, joined by conditional edges.

    Edits change it in place. Use `copy()` to keep the original. `insert`, `replace`, `remove`, `retry` and
    `timeout` also take the path of a node inside a subgraph, such as "draft/execute_tool".

    Args:
        name: What pictures and logs call it.
        instructions: What the model must know to play its part in this graph. It follows the system prompt,
            and may be a function of the context.
    """

    def __init__(self, name: str = "strategy", *, instructions: Prompt = "") -> None:
        parts_of(instructions, "instructions=")
        self.name = name
        self.instructions = instructions
        self.policies: dict[str, Policy] = {}
        """By node, what `retry` and `timeout` have set."""
        self._nodes: dict[str, Node] = {}
        self._edges: list[Edge] = []

    def __repr__(self) -> str:
        return f"<Strategy {self.name!r}: {len(self._nodes)} nodes, {len(self._edges)} edges>"

    @property
    def nodes(self) -> Mapping[str, Node]:
        """The nodes by name, without START and FINISH."""
        return MappingProxyType(self._nodes)

    @property
    def edges(self) -> tuple[Edge, ...]:
        """The edges, node by node, in the order in which each node tries them."""
        rank = {name: position for position, name in enumerate((START, *self._nodes))}
        return tuple(sorted(self._edges, key=lambda e: (rank[e.source], bool(e.on_error), e.when is None)))

    def find(self, kind: type | Role, /) -> list[str]:
        """The names of the nodes of a class or a role, and the paths of those inside subgraphs and maps."""
        if isinstance(kind, str):
            Spec(kind)  # It refuses an unknown role.
        found, further_in = [], []
        for name, node in self._nodes.items():
            spec = spec_of(node)
            found += [name] * (spec.role == kind if isinstance(kind, str) else isinstance(node, kind))
            if len(spec.graphs) == 1:
                further_in += [f"{name}/{path}" for path in spec.graphs[0].strategy.find(kind)]
        return found + further_in

    def node(self, path: str, /) -> Node:
        """The node with this name, or at this path."""
        name, _, rest = path.partition("/")
        self._check_name(name)
        return self._only_graph(name).strategy.node(rest) if rest else self._nodes[name]

    def add(self, node: "Addable", name: str | None = None) -> str:
        """Add a node and return its name: by default, that of its function or class in snake case.

        A Strategy becomes a subgraph, as it is now, on the same history, model and tools. An Agent becomes one
        on the same history, with its own prompt, model, tools and limits.
        """
        node = _as_node(node)
        name = snake_case(name_of(node)) if name is None else name
        if not isinstance(name, str) or not name.strip() or any(mark in name for mark in "/[]"):
            raise GraphError(f"A node's name must be text, not empty and without '/', '[' or ']'; got {name!r}.")
        if name in self._nodes or name in (START, FINISH):
            raise GraphError(f"The name {name!r} is taken. Pass name= to give this node another.")
        self._nodes[name] = node
        return name

    def edge(
        self,
        source: str,
        target: str,
        *,
        when: AnyCallable | None = None,
        label: str | None = None,
        transform: AnyCallable | None = None,
        on_error: type[Exception] | ErrorTypes | None = None,
        first: bool = False,
    ) -> None:
        """Add an edge. Exactly one edge is taken after each step.

        Args:
            source: The node that it leaves, or START.
            target: The node that it enters, or FINISH.
            when: A condition on `(value)` or `(ctx, value)`. Conditions are tried in the order
                declared. An edge without one means "otherwise" and is tried last.
            label: What a picture shows. By default, the condition's name.
            transform: Maps the value on its way, from `(value)` or `(ctx, value)`.
            on_error: Take this edge if `source` raises such an error. `target` gets the input that
                `source` had, with any change that it made in place, and the error as `ctx.error`.
            first: Try this edge before those already declared.
        """
        self._check_ends(source, target)
        errors = () if on_error is None else _error_types(on_error, "on_error")
        if errors and source == START:
            raise GraphError("START raises no error. Put the error edge on the node that can fail.")
        for what, function in (("when=", when), ("transform=", transform)):
            if function is not None:
                try:
                    with_context(function, what)
                except ConfigurationError as error:
                    raise GraphError(str(error)) from None
        edge = Edge(source, target, when, transform, errors, label or default_label(when, errors))
        self._edges.insert(0 if first else len(self._edges), edge)

    def insert(
        self,
        node: "Addable",
        *,
        before: str | None = None,
        after: str | None = None,
        between: tuple[str, str] | None = None,
        name: str | None = None,
        label: str | None = None,
    ) -> None:
        """Put a new node on existing edges.

        `before` gives it every edge into that node, `after` every edge out but error edges, and
        `between` one edge, picked by `label` if several join the two nodes.
        """
        if [before, after, between].count(None) != 2:
            raise GraphError("insert takes exactly one of before=, after= and between=.")
        if inner := self._inside(before or after):
            graph, rest = inner
            return graph.insert(node, before=before and rest, after=after and rest, name=name)
        if between is not None and not (isinstance(between, tuple | list) and len(between) == 2):
            raise GraphError(f"between= takes a pair of names, (source, target), not {between!r}.")
        if between and (inner := self._inside(between[0])):
            graph, rest = inner
            outer = between[0].removesuffix(rest)
            if not str(between[1]).startswith(outer):
                raise GraphError(f"No edge leaves a subgraph from inside. Give two paths that begin with {outer!r}.")
            return graph.insert(node, between=(rest, between[1].removeprefix(outer)), name=name, label=label)
        if after is not None:
            self._check_ends(after, FINISH)
            name = self.add(node, name)
            self._move([e for e in self._edges if e.source == after and not e.on_error], source=name)
            self._edges.append(Edge(after, name))
            return
        if before is not None:
            self._check_ends(START, before)
            target, taken = before, [e for e in self._edges if e.target == before]
        elif between:
            target, taken = between[1], [self._find(between[0], between[1], label)]
        name = self.add(node, name)
        self._move(taken, target=name)
        self._edges.append(Edge(name, target))

    def replace(self, name: str, node: "Addable") -> None:
        """Put another node in this one's place, keeping the name and the edges."""
        if inner := self._inside(name):
            return inner[0].replace(inner[1], node)
        self._check_name(name)
        self._nodes[name] = _as_node(node)

    def retry(
        self, name: str, retries: int = 2, *, on: type[Exception] | ErrorTypes = Exception, wait: float = 0.5
    ) -> None:
        """Run a node again, up to `retries` times, when it raises `on`. The first `wait` is in seconds, and doubles.

        Each attempt starts from the history that the node found. Overflows, limits and pauses are never retried.
        """
        if inner := self._inside(name):
            return inner[0].retry(inner[1], retries, on=on, wait=wait)
        self._check_name(name)
        check_count(retries=retries)
        check_positive(wait=wait or None)
        self._change_policy(name, retries=retries, on=_error_types(on, "on"), wait=wait)

    def timeout(self, name: str, seconds: float | None) -> None:
        """Have each attempt at a node raise `TimeoutError` after this long.

        A sync node then runs in a thread, which is left to finish.
        """
        if inner := self._inside(name):
            return inner[0].timeout(inner[1], seconds)
        self._check_name(name)
        check_positive(seconds=seconds)
        self._change_policy(name, seconds=seconds)

    def remove(self, name: str) -> None:
        """Remove a node and its edges. If it sat on a plain link, as after `insert`, the gap is closed."""
        if inner := self._inside(name):
            return inner[0].remove(inner[1])
        self._check_name(name)
        incoming = [e for e in self._edges if e.target == name and e.source != name]
        outgoing = [e for e in self._edges if e.source == name and e.target != name and not e.on_error]
        if len(outgoing) == 1 and _is_plain(outgoing[0]):
            self._move(incoming, target=outgoing[0].target)
        elif len(incoming) == 1 and _is_plain(incoming[0]):
            self._move(outgoing, source=incoming[0].source)
        self._edges = [e for e in self._edges if name not in (e.source, e.target)]
        del self._nodes[name]
        self.policies.pop(name, None)

    def redirect(self, source: str, target: str, to: str, *, label: str | None = None) -> None:
        """Point the edge from `source` to `target` at `to`, keeping its condition and its place."""
        edge = self._find(source, target, label)
        self._check_ends(source, to)
        self._move([edge], target=to)

    def remove_edge(self, source: str, target: str, *, label: str | None = None) -> None:
        """Remove one edge, picked by `label` if several join the two nodes."""
        edge = self._find(source, target, label)
        self._edges = [e for e in self._edges if e is not edge]

    def copy(self, name: str | None = None) -> "Strategy":
        """A graph that can be edited apart from this one. The nodes themselves are shared."""
        other = Strategy(self.name if name is None else name, instructions=self.instructions)
        vars(other).update(policies=dict(self.policies), _nodes=dict(self._nodes), _edges=list(self._edges))
        return other

    def validate(self) -> None:
        """Raise a `GraphError` that lists every problem, if there is any.

        It finds unreachable nodes, dead ends, loops with no way out, edges that are never taken, annotated types
        that cannot meet across an edge, and calls that would go around an `Approve`.
        """
        problems = [problem.text for problem in find_problems(self)]
        for name, node in self._nodes.items():
            for inner in spec_of(node).graphs:
                try:
                    inner.strategy.validate()
                except GraphError as error:
                    problems += [f"In {name!r}: {problem}" for problem in error.problems]
        if problems:
            listed = "".join(f"\n- {problem}" for problem in problems)
            raise GraphError(f"The strategy {self.name!r} cannot run:{listed}", problems)

    def to_networkx(self) -> "nx.MultiDiGraph[str]":
        """A new graph. Nodes have `node`; edges have `label`, `order`, `when`, `transform` and `on_error`."""
        graph: nx.MultiDiGraph[str] = nx.MultiDiGraph(name=self.name)
        for name in (START, *self._nodes, FINISH):
            graph.add_node(name, node=self._nodes.get(name))
        for e in self.edges:
            details = {"label": e.label, "when": e.when, "transform": e.transform, "on_error": e.on_error}
            graph.add_edges_from([(e.source, e.target, {**details, "order": graph.out_degree(e.source)})])
        return graph

    def _only_graph(self, name: str) -> "InnerGraph":
        graphs = spec_of(self._nodes[name]).graphs
        if len(graphs) != 1:
            raise GraphError(f"{name!r} is not a subgraph or a map. Edit a branch before you add it.")
        return graphs[0]

    def _inside(self, path: object) -> tuple["Strategy", str] | None:
        """The graph that a path leads into, now this strategy's own to edit, and the rest of the path."""
        if not isinstance(path, str) or "/" not in path:
            return None
        name, _, rest = path.partition("/")
        self._check_name(name)
        self._only_graph(name)
        self._nodes[name] = with_own_graphs(self._nodes[name])
        return self._only_graph(name).strategy, rest

    def _change_policy(self, name: str, **changes: Any) -> None:
        self.policies[name] = dataclasses.replace(self.policies.get(name, Policy()), **changes)

    def _move(self, edges: list[Edge], **ends: Any) -> None:
        moved = {id(edge) for edge in edges}
        self._edges = [dataclasses.replace(e, **ends) if id(e) in moved else e for e in self._edges]

    def _find(self, source: str, target: str, label: str | None) -> Edge:
        self._check_ends(source, target)
        leaving = [e for e in self._edges if e.source == source]
        found = [e for e in leaving if e.target == target and label in (None, e.label)]
        if not found:
            wanted = Edge(source, target, label=label or "")
            raise GraphError(f"There is no edge {wanted}. {source!r} has: {', '.join(map(str, leaving)) or 'none'}.")
        if len({e.label for e in found}) > 1:
            labels = ", ".join(repr(e.label) for e in found)
            raise GraphError(f"Several edges go from {source!r} to {target!r}. Pick one with label=: {labels}.")
        return found[0]

    def _check_ends(self, source: str, target: str) -> None:
        check_direction(source, target)
        self._check_name(source, START)
        self._check_name(target, FINISH)

    def _check_name(self, name: object, *also: str) -> None:
        if not isinstance(name, str):
            raise GraphError(f"Refer to a node by the name that add() returned, not by {name!r}.")
        if name in (START, FINISH) and name not in also:
            raise GraphError(f"{name!r} is part of every strategy. Use insert() to put a node next to it.")
        if name not in self._nodes and name not in also:
            hint = did_you_mean(name, [*self._nodes, *also])
            raise GraphError(f"The strategy {self.name!r} has no node {name!r}. {hint}")


class _MakesANode(Protocol):
    def as_node(self) -> Node: ...


Addable = Node | Strategy | _MakesANode


@dataclasses.dataclass(frozen=True, eq=False, init=False)
class InnerGraph:
    """A graph to run inside a node, with `ctx.run_graph`. What it does not name is as in the graph around it.

    Args:
        strategy: It is copied now. A single node will do.
        history: "shared" reads and adds to the outer history, "copy" keeps what it adds, and "fresh" starts empty.
        model: A `Model`, or a litellm name.
        tools: Names of the outer graph's tools, or functions; or a function of the context that gives functions.
        system_prompt: In force while it runs, in place of the outer one. It may be a function of the context.
        inherits: Whether the outer prompt and tools stay in force, beside `system_prompt` and `tools`.
    """

    strategy: Strategy
    history: Literal["shared", "copy", "fresh"]
    model: Model | None
    tools: ToolChoice | ContextFunction | None
    system_prompt: Prompt | None
    inherits: bool

    def __init__(
        self,
        strategy: Addable,
        history: Literal["shared", "copy", "fresh"] = "shared",
        model: Model | str | None = None,
        tools: ToolChoice | ContextFunction | None = None,
        system_prompt: Prompt | None = None,
        inherits: bool = False,
    ) -> None:
        if history not in ("shared", "copy", "fresh"):
            raise ConfigurationError(f'history= is "shared", "copy" or "fresh", not {history!r}.')
        parts_of(system_prompt)
        tools = tools if gives_tools(tools) else as_choice(tools)  # type: ignore[arg-type]
        graph = strategy.copy() if isinstance(strategy, Strategy) else Strategy()
        if not isinstance(strategy, Strategy):
            graph.name = graph.add(strategy)
            graph.edge(START, graph.name)
            graph.edge(graph.name, FINISH)
        vars(self).update(strategy=graph, history=history, tools=tools, system_prompt=system_prompt)
        vars(self).update(model=None if model is None else as_model(model), inherits=inherits)

    @classmethod
    def branch(cls, given: Addable) -> "InnerGraph":
        """A node, a strategy or an agent as a graph for `ctx.run_branches`, with a history of its own.

        A subgraph or an agent keeps its other settings.
        """
        given = given.as_node() if hasattr(given, "as_node") else given
        spec = spec_of(given)
        inner = spec.graphs[0] if spec.role == "subgraph" and len(spec.graphs) == 1 else cls(given)
        return dataclasses.replace(inner, history="copy") if inner.history == "shared" else inner


class GraphNode:
    """A Strategy or an Agent that was added as a node."""

    def __init__(self, graph: InnerGraph, name: str | None = None) -> None:
        self.graph = graph
        self.__name__ = name or graph.strategy.name

    def spec(self) -> Spec:
        tools = self.graph.tools
        settings = (
            [] if tools is None else [("tools", tools if callable(tools) else ", ".join(names_of(tools)) or "none")]
        )
        return Spec("subgraph", settings, graphs=[self.graph])

    async def __call__(self, ctx: Any, value: Any) -> Any:
        return await ctx.run_graph(self.graph, value)


def with_own_graphs(node: Node) -> Node:
    """A copy of the node, whose inner graphs can be edited without changing the original's."""

    def copied(value: Any) -> Any:
        if type(value) in (list, tuple) and any(isinstance(each, InnerGraph) for each in value):
            return type(value)(map(copied, value))
        return dataclasses.replace(value) if isinstance(value, InnerGraph) else value

    other = copy.copy(node)
    vars(other).update({name: copied(value) for name, value in vars(other).items()})
    if set(spec_of(other).graphs) & set(spec_of(node).graphs):
        raise GraphError(f"Cannot edit inside {name_of(node)}. Have it hold its InnerGraph in an attribute.")
    return other


def _is_plain(edge: Edge) -> bool:
    return edge.is_otherwise and edge.transform is None


def _error_types(given: type[Exception] | ErrorTypes, setting: str) -> ErrorTypes:
    errors = given if isinstance(given, tuple) else (given,)
    if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in errors):
        raise GraphError(f"{setting} takes an exception class or a tuple of them, not {given!r}.")
    return errors


def _as_node(node: Addable) -> Node:
    if isinstance(node, Strategy):
        return GraphNode(InnerGraph(node))
    if isinstance(node, type):
        raise GraphError(f"A node is an instance, not a class: write {node.__name__}().")
    if hasattr(node, "as_node"):
        return node.as_node()
    if callable(node) and ".Exchange]" in str(annotations_of(node).get("exchanges")):
        raise GraphError(f"{name_of(node)} is a compressor, not a node. Wrap it in Compress(...).")
    if not callable(node) or not accepts(node, 2):
        shown = name_of(node) if callable(node) else repr(node)
        raise GraphError(f"A node must be a callable that takes (ctx, value), and {shown} is not.")
    return node
