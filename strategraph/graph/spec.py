"""Spec: what a node says about itself, so that validation, pictures and the runtime need not know its class."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, get_args

from strategraph._callables import AnyCallable, name_of
from strategraph.errors import ConfigurationError, GraphError
from strategraph.graph.prompts import ContextFunction, gives_tools
from strategraph.llm.model import Model, check_params

if TYPE_CHECKING:
    from strategraph.graph.strategy import InnerGraph, Strategy

Role = Literal[
    "model",
    "send",
    "tools",
    "approval",
    "guard",
    "check",
    "compress",
    "memory",
    "subgraph",
    "parallel",
    "map",
    "custom",
]
ASKS_THE_MODEL = ("model", "send")
ToolChoice = Sequence[AnyCallable | str]


@dataclass(frozen=True)
class Spec:
    """What a node's optional `spec()` method returns.

    A "model" or "tools" node gets a reply that is already in the log. Without a spec, a node's model is measured only
    from its first call on, and a function that it offers lasts only while this process has the run loaded.

    Args:
        role: "model" sends the history, and "send" does so with tool results. "tools" runs a reply's calls, and
            an "approval" must see them first. "check" sets `ctx.too_big`, and "compress" shortens the history.
            The others only choose a colour in pictures.
        settings: The lines of its box in a picture: text, a function or compressor, or a (name, value) pair.
        tools: The tools that it brings to its graph.
        model: For a node that sends the history: the model, if not the agent's. The history must fit its window.
        offers: For the same: the tools on offer, if not all: names or functions, or a function of the context that
            gives those.
        params: For the same: its parameters, of which `max_tokens` counts toward the window.
        guards: For an approval: the tools that it names. It then covers those anywhere in the run.
        graphs: The graphs that it runs. Hold each in an attribute, and edits can reach into it by a path.
        types: Classes, or annotated functions, whose values it hands on and that its own annotations do not name.
        check: Called with the `Context` before a session is read or written. It refuses one by raising.
        head_start: For a node that compresses: it is visited once the history is within this share of the trigger.
    """

    role: Role = "custom"
    settings: Sequence[Any] = ()
    tools: Sequence[AnyCallable] = ()
    model: Model | None = None
    offers: ToolChoice | ContextFunction | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    guards: ToolChoice | None = None
    graphs: Sequence["InnerGraph"] = ()
    types: Sequence[Any] = ()
    check: Callable[[Any], object] | None = None
    head_start: float = 0.0

    def __post_init__(self) -> None:
        if self.role not in get_args(Role):
            raise ConfigurationError(f"A node's role is one of {', '.join(get_args(Role))}; not {self.role!r}.")
        if not isinstance(self.model, Model | None):
            raise ConfigurationError(f"A model is a Model, such as Model('openai/gpt-4.1-mini'), not {self.model!r}.")
        for name in ("tools", "guards") if gives_tools(self.offers) else ("tools", "offers", "guards"):
            object.__setattr__(self, name, as_choice(getattr(self, name)))
        check_params(self.params)


def spec_of(node: object) -> Spec:
    """Any node can also bring tools by a `tools` attribute."""
    method = getattr(node, "spec", None)
    spec = method() if inspect.isroutine(method) else Spec()
    if not isinstance(spec, Spec):
        raise GraphError(f"The spec() of {name_of(node)} must return a Spec, not {spec!r}.")
    more = [tool for tool in getattr(node, "tools", None) or () if tool not in spec.tools]
    return replace(spec, tools=[*spec.tools, *more]) if more else spec


def fixed_offers(spec: Spec) -> ToolChoice | None:
    """None also where a function gives them, since they are not known until the node runs."""
    return None if callable(spec.offers) else spec.offers


def with_role(graph: "Strategy", *roles: str) -> list[str]:
    return [name for name, node in graph.nodes.items() if spec_of(node).role in roles]


def inner_graphs(graph: "Strategy") -> list["InnerGraph"]:
    return [inner for node in graph.nodes.values() for inner in spec_of(node).graphs]


def as_choice(tools: Iterable[AnyCallable | str] | None) -> ToolChoice | None:
    if isinstance(tools, str) or not isinstance(tools, Iterable | None):
        raise ConfigurationError(f"tools= takes a list: write [{name_of(tools) if callable(tools) else repr(tools)}].")
    return None if tools is None else tuple(tools)


def names_of(choice: ToolChoice) -> list[str]:
    """A `Tool` has a name, and a plain function goes by its own."""
    named: Sequence[Any] = choice
    return [each if isinstance(each, str) else each.name if hasattr(each, "bind") else name_of(each) for each in named]
