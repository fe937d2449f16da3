"""A strategy and its tools, frozen into the plain table that the step loop runs on."""

import hashlib
import typing
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from strategraph._callables import AnyCallable, annotations_of, name_of, with_context
from strategraph._text import did_you_mean
from strategraph.errors import ConfigurationError
from strategraph.graph.approvals import approvals_of, reach
from strategraph.graph.description import describe
from strategraph.graph.edge import FINISH, START, Condition, Edge
from strategraph.graph.prompts import ContextFunction, Prompt, joined, parts_of
from strategraph.graph.spec import ASKS_THE_MODEL, Spec, ToolChoice, fixed_offers, names_of, spec_of
from strategraph.graph.strategy import InnerGraph, Node, Policy, Strategy
from strategraph.llm.model import Model, as_model
from strategraph.log.records import Codec
from strategraph.runtime.limits import Limits
from strategraph.tools.tool import Tool, output_type
from strategraph.tools.toolbox import Toolbox

T = TypeVar("T")


class StandIns:
    """What a run really calls where a node names a model or a tool. A replay overrides it."""

    silent = False
    waits_for_background = False

    def model(self, model: Model, on_the_side: bool) -> Model:
        return model

    def tool(self, tool: Tool[..., Any]) -> Tool[..., Any]:
        return tool


@dataclass(frozen=True, slots=True)
class Route:
    """An edge with its functions in the form `(ctx, value)`. `position` is its place among its node's edges."""

    edge: Edge
    position: int
    when: Callable[[Any, Any], Any] | None
    transform: Callable[[Any, Any], Any] | None


@dataclass(slots=True)
class Step:
    """A node with the edges that leave it, in the order in which they are tried."""

    node: Node
    spec: Spec
    policy: Policy | None
    routes: list[Route] = field(default_factory=list)
    error_routes: list[Route] = field(default_factory=list)
    next_offers: list[tuple[Toolbox, ToolChoice | None]] = field(default_factory=list)
    """The tools of the model nodes that may come next, as far as their specs tell."""


class Plan:
    """One graph, ready to run. Each graph inside it has a plan of its own."""

    def __init__(
        self,
        graph: Strategy,
        model: Model,
        tools: Iterable[AnyCallable],
        system_prompt: Prompt,
        stand_ins: StandIns | None = None,
        outer: "Plan | None" = None,
        tools_for: Sequence[ContextFunction] = (),
        records_values: bool = False,
    ) -> None:
        """Each of `tools_for` gives more tools, from the context."""
        graph.validate()
        self.graph, self.model, self.outer = graph, model, outer
        self.records_values = records_values
        self.stand_ins = stand_ins or StandIns()
        self.prompt = (*parts_of(system_prompt), *parts_of(graph.instructions, "instructions="))
        texts = [part for part in self.prompt if isinstance(part, str)]
        self.fixed_prompt = joined(texts) if len(texts) == len(self.prompt) else None
        self.steps = _steps(graph)
        specs = {name: step.spec for name, step in self.steps.items()}
        askers = {name: spec for name, spec in specs.items() if spec.role in ASKS_THE_MODEL}

        brought = [(tool, f"the node {name!r}") for name, spec in specs.items() for tool in spec.tools]
        self.toolbox = Toolbox([*((tool, "the agent") for tool in tools), *brought], self.stand_ins.tool)
        self._register_offers(askers)
        self.tools_for = tuple(tools_for)
        self.offers_for = [spec.offers for spec in askers.values() if callable(spec.offers)]
        self.has_fixed_tools = not (tools_for or any(tool.when for tool in self.toolbox.tools.values()))
        self.codec: Codec = outer.codec if outer else Codec()
        self.codec.learn(self._value_types())

        self._inner: weakref.WeakKeyDictionary[InnerGraph, Plan] = weakref.WeakKeyDictionary()
        sub_agents = [self.plan_of(tool.graph) for tool in self.toolbox.tools.values() if tool.graph]
        inside = {inner: self.plan_of(inner) for spec in specs.values() for inner in spec.graphs}
        self._further_in: list[Plan] = [*sub_agents, *inside.values()]
        shared = [plan for inner, plan in inside.items() if inner.history == "shared"]
        self.agent_nodes: list[str] = [
            path
            for name, spec in specs.items()
            for inner in (each for each in spec.graphs if each.history == "shared")
            for path in (
                [name] if isinstance(inner, AgentGraph) else [f"{name}/{n}" for n in inside[inner].agent_nodes]
            )
        ]
        """The paths of the agents that work on this history."""
        self._check_guards()
        self._find_next_offers(askers)

        self.readers = [(self.model_for(spec.model), spec.params) for spec in askers.values()]
        """The models that are known to be sent this history. It must fit the smallest of their windows."""
        self.readers += [reader for plan in shared for reader in plan.readers]
        self.final_tools: dict[str, Tool[..., Any]] = {n: t for plan in shared for n, t in plan.final_tools.items()}
        self.final_tools |= {name: tool for name, tool in self.toolbox.tools.items() if tool.final}
        self.head_start = max(spec.head_start for spec in specs.values())
        self.approvals = approvals_of(graph, self.toolbox.tools.values())
        nested: list[Plan] = [plan for plan in self._further_in if plan.outer is self]
        own_checks = (spec.check for spec in specs.values() if spec.check)
        self.checks: list[AnyCallable] = [*own_checks, *(check for plan in nested for check in plan.checks)]
        users: list[AnyCallable] = [*graph.nodes.values(), *(tool.function for tool in self.toolbox.tools.values())]
        users += [*filter(callable, self.prompt), *self.tools_for, *self.offers_for]
        has_own = [plan for inner, plan in inside.items() if isinstance(inner, AgentGraph) and inner.deps is not None]
        needs = (*map(_deps_of, users), *(plan.needs_deps for plan in nested if plan not in has_own))
        self.needs_deps: str | None = next(filter(None, needs), None)
        self.description = self.described_under(())
        self.fingerprint = fingerprint_of(graph)
        self._may_change: dict[tuple[str, bool], bool] = {}
        self._changes_results: dict[str, bool] = {}

    def described_under(self, approvals: Sequence[Node]) -> dict[str, Any]:
        return describe(self.graph, self.model.name, self.toolbox.tools.values(), approvals, self.prompt)

    def model_for(self, asked: Model | str | None, on_the_side: bool = False) -> Model:
        return self.stand_ins.model(as_model(asked or self.model), on_the_side)

    def plan_of(self, inner: InnerGraph) -> "Plan":
        """Made on first use, so a node can run a graph that its spec does not list."""
        if isinstance(inner, SubAgent):
            return inner.plan
        if inner not in self._inner:
            own = {name for node in inner.strategy.nodes.values() for name in names_of(spec_of(node).tools)}
            inherited = [self.toolbox.tools[name] for name in self.toolbox.default.names if name not in own]
            tools, tools_for = self._tools_of(inner, inherited)
            outer_prompt = self.prompt if inner.system_prompt is None or inner.inherits else ()
            prompt, model = (*outer_prompt, *parts_of(inner.system_prompt)), inner.model or self.model
            self._inner[inner] = Plan(inner.strategy, model, tools, prompt, self.stand_ins, self, tools_for)
        return self._inner[inner]

    def may_change_reply(self, name: str, after_finish: bool) -> bool:
        """Whether a reply that arrives at this node may yet be changed, before it is acted on or answered."""
        if (name, after_finish) not in self._may_change:
            hands_on = [n for n, step in self.steps.items() if step.spec.role in ("approval", "check", "compress")]
            edges = [edge for edge in self.graph.edges if edge.source in hands_on]
            reached = {name, *reach(edges, name, ())}
            roles = {self.steps[each].spec.role for each in reached - {FINISH, *hands_on}}
            self._may_change[name, after_finish] = (
                bool(roles - {"tools", *ASKS_THE_MODEL})
                or any(edge.transform for edge in edges if edge.source in reached)
                or (after_finish and FINISH in reached)
            )
        return self._may_change[name, after_finish]

    def may_change_results(self, name: str) -> bool:
        """Whether the results that this node has from its calls may yet be redacted, before they enter the history."""
        if name not in self._changes_results:
            passing = [n for n, step in self.steps.items() if step.spec.role in ("check", "compress", "memory")]
            edges = [edge for edge in self.graph.edges if edge.source in (name, *passing)]
            reached = reach(edges, name, ())
            self._changes_results[name] = FINISH in reached or any(
                may_do_anything(self.steps[each], each) or self.steps[each].spec.graphs for each in (name, *reached)
            )
        return self._changes_results[name]

    def all_tools(self) -> list[Tool[..., Any]]:
        """With those of the graphs inside."""
        return [*(tool for plan in self._further_in for tool in plan.all_tools()), *self.toolbox.tools.values()]

    def _tools_of(
        self, inner: InnerGraph, inherited: list[Tool[..., Any]]
    ) -> tuple[list[AnyCallable], list[ContextFunction]]:
        chosen = [] if inner.tools is None or callable(inner.tools) else self._chosen(inner, inner.tools)
        tools_for = [inner.tools] if callable(inner.tools) else []
        if inner.tools is None or inner.inherits:
            own = names_of(chosen)
            return [*(tool for tool in inherited if tool.name not in own), *chosen], [*self.tools_for, *tools_for]
        return chosen, tools_for

    def _chosen(self, inner: InnerGraph, choice: ToolChoice) -> list[AnyCallable]:
        tools = self.toolbox.tools
        self.toolbox.offer([item for item in choice if isinstance(item, str)])  # Refuses an unknown name.
        chosen = [tools[item] if isinstance(item, str) else item for item in choice]
        recall = [tool for tool in tools.values() if tool.reads_history and chosen and inner.history != "fresh"]
        return [*(tool for tool in chosen if getattr(tool, "graph", None) is not inner), *recall]

    def _value_types(self) -> Iterator[Any]:
        declared = (each for step in self.steps.values() for each in (step.node, *step.spec.types))
        for each in (*declared, *(f for edge in self.graph.edges for f in (edge.when, edge.transform) if f)):
            yield each
            yield from annotations_of(each).values() if callable(each) and not typing.get_origin(each) else ()
        yield from (output_type(tool) for tool in self.toolbox.tools.values() if tool.final)

    def _register_offers(self, askers: dict[str, Spec]) -> None:
        for name, spec in askers.items():
            for item in fixed_offers(spec) or ():
                if not isinstance(item, str):
                    self.toolbox.register(item, f"the node {name!r}")
        for name, spec in askers.items():
            try:
                self.toolbox.offer(fixed_offers(spec))
            except ConfigurationError as error:
                raise ConfigurationError(f"In the node {name!r}: {error}") from None

    def _may_gain_tools(self) -> bool:
        return bool(self.tools_for or self.offers_for) or any(map(Plan._may_gain_tools, self._further_in))

    def _check_guards(self) -> None:
        """A mistyped name would let the real tool run unasked."""
        tools, may_gain = {tool.name for tool in self.all_tools()}, self._may_gain_tools()
        for step in self.steps.values():
            for name in names_of([each for each in step.spec.guards or () if isinstance(each, str) or not may_gain]):
                if name not in tools:
                    hint = "If a function gives it, pass the tool itself." if may_gain else did_you_mean(name, tools)
                    raise ConfigurationError(f"{name_of(step.node)} guards {name!r}, which is no tool. {hint}")

    def _find_next_offers(self, askers: dict[str, Spec]) -> None:
        offers = {name: [(self.toolbox, fixed_offers(spec))] for name, spec in askers.items()}
        for name, step in self.steps.items():
            for inner in (each for each in step.spec.graphs if each.history == "shared"):
                offers.setdefault(name, []).extend(self.plan_of(inner).steps[START].next_offers)
        edges = self.graph.edges
        for name, step in self.steps.items():
            ahead = [name] if name in offers else reach(edges, name, offers)
            step.next_offers = [offer for each in ahead for offer in offers.get(each, ())]


class SubAgent(InnerGraph):
    """A whole agent as a graph to run inside another's session, with its own settings."""

    plan: Plan
    limits: Limits
    deps: Any

    def __init__(self, plan: Plan, limits: Limits, deps: Any) -> None:
        super().__init__(plan.graph, "fresh", plan.model, list(plan.toolbox.tools.values()))
        vars(self).update(plan=plan, limits=limits, deps=deps)


@dataclass(frozen=True, eq=False, init=False)
class AgentGraph(InnerGraph):
    """An agent as a node or a branch. Unlike a sub-agent it can be edited, so its plan is made where it runs."""

    limits: Limits
    deps: Any

    def __init__(self, *, limits: Limits, deps: Any, **graph: Any) -> None:
        super().__init__(**graph)
        vars(self).update(limits=limits, deps=deps)


def may_do_anything(step: Step, name: str) -> bool:
    """Whether the node has no role of its own saying, or one of its edges has a function of the user's."""
    inherits_role = "spec" not in vars(type(step.node))
    unknown = name != START and (inherits_role or step.spec.role in ("custom", "guard"))
    return unknown or any(r.transform or not isinstance(r.edge.when, Condition | None) for r in step.routes)


def _steps(graph: Strategy) -> dict[str, Step]:
    nodes = {START: _hand_on, **graph.nodes}
    steps = {name: Step(node, spec_of(node), graph.policies.get(name)) for name, node in nodes.items()}
    for edge in graph.edges:
        step = steps[edge.source]
        when = edge.when.test if isinstance(edge.when, Condition) else edge.when and with_context(edge.when, "")
        transform = edge.transform and with_context(edge.transform, "")
        route = Route(edge, len(step.routes) + len(step.error_routes), when, transform)
        (step.error_routes if edge.on_error else step.routes).append(route)
    return steps


def _deps_of(function: AnyCallable) -> str | None:
    """What its `Context[...]` annotation asks for, unless None will do."""
    for hint in annotations_of(function).values():
        for kind in typing.get_args(hint) if getattr(hint, "_is_run_context", False) else ():
            if isinstance(kind, type) and kind not in (Any, object, type(None)):
                return f"{name_of(function)} takes Context[{kind.__name__}]"
    return None


def fingerprint_of(graph: Strategy) -> str:
    inner = [(name, fingerprint_of(g.strategy)) for name, node in graph.nodes.items() for g in spec_of(node).graphs]
    shape = ascii([*((edge.source, edge.target, edge.label) for edge in graph.edges), *inner])
    return hashlib.sha256(shape.encode()).hexdigest()[:16]


def _hand_on(ctx: object, value: T) -> T:
    return value
