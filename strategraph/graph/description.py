"""A strategy as plain data, with the words that a picture shows. The log stores it, for traces."""

import dataclasses
import inspect
import re
from collections.abc import Sequence
from typing import Any

from strategraph._callables import as_code, name_of, readable_name, snake_case
from strategraph._text import well_formed
from strategraph.graph.approvals import approvals_of, routed_to, sub_agents
from strategraph.graph.edge import FINISH, START, Condition, Edge, default_label
from strategraph.graph.prompts import Prompt, joined, parts_of
from strategraph.graph.spec import ASKS_THE_MODEL, Spec, names_of, spec_of
from strategraph.graph.strategy import Node, Strategy
from strategraph.llm.model import Model

_KINDS = {"send": "model", "approval": "guard"}
_SECRET = re.compile(r"(?i)key|secret|password|credential|auth|token$|url|base$|dsn")


def describe(
    graph: Strategy, model: str | None, tools: Any = (), approvals: Sequence[Node] = (), prompt: Prompt = ""
) -> dict[str, Any]:
    """`model`, `tools` and `prompt` are the agent's, if there is one. `approvals` are of the graphs around this one."""
    computed = [("prompt", part) for part in dict.fromkeys(parts_of(prompt) + parts_of(graph.instructions))]
    computed = [(name, each) for name, each in (*computed, ("tools", tools)) if callable(each)]
    edges, tools = graph.edges, [] if callable(tools) else list(tools)
    approvals = (*approvals, *(each.node for each in approvals_of(graph, tools)))
    agents = [tool.name for tool in sub_agents(graph, tools)]
    described: list[dict[str, Any]] = [
        {"name": START, "kind": "end", "settings": [_computed(*each) for each in computed]}
    ]
    for name, node in graph.nodes.items():
        spec = spec_of(node)
        settings = [*_made_from(name, node), *_settings(node, spec, model)]
        if policy := graph.policies.get(name):
            settings += [f"retries: {policy.retries}"] * bool(policy.retries)
            settings += [f"time-out: {policy.seconds:g} s"] if policy.seconds else []
        if spec.role == "tools":
            routed = routed_to(graph, name)
            rules = (", ".join(_settings(each, spec_of(each), model)) for each in approvals if each not in routed)
            settings += [f"first {rule}" for rule in dict.fromkeys(rules)]
        elif agents and spec.role == "approval":
            settings.append(f"also inside {', '.join(agents)}")
        entry = {"name": name, "kind": _KINDS.get(spec.role, spec.role), "settings": list(map(well_formed, settings))}
        inner = (part for g in spec.graphs for part in parts_of(g.system_prompt) + parts_of(g.strategy.instructions))
        prompts = filter(callable, inner)
        entry["settings"] = [*entry["settings"], *(_computed("prompt", part) for part in prompts)]
        parts = [describe(g.strategy, g.model.name if g.model else model, (), approvals) for g in spec.graphs]
        described.append(entry | {"parts": parts} if parts else entry)
    described.append({"name": FINISH, "kind": "end", "settings": []})
    links = []
    for edge in edges:
        rivals = [
            other for other in edges if other.source == edge.source and bool(other.on_error) == bool(edge.on_error)
        ]
        order = next(n for n, other in enumerate(rivals, 1) if other is edge) if _order_matters(rivals) else None
        label = _edge_label(edge, alone=len(rivals) == 1)
        links.append(
            {"source": edge.source, "target": edge.target, "label": label, "order": order, "error": bool(edge.on_error)}
        )
    instructions = joined(p if isinstance(p, str) else f"{name_of(p)}(ctx)" for p in parts_of(graph.instructions))
    return {"name": str(graph.name), "instructions": instructions, "nodes": described, "edges": links}


def _made_from(name: str, node: Node) -> list[str]:
    source = readable_name(node, with_strings=False)
    return [] if snake_case(name_of(node)) == name != "lambda" or source == "lambda" else [source]


def _settings(node: Node, spec: Spec, model: str | None) -> list[str]:
    settings = list(spec.settings)
    if spec.role in ASKS_THE_MODEL:
        settings += [("model", spec.model)] if spec.model or model else []
        if callable(spec.offers):
            settings.append(("tools", spec.offers))
        elif spec.offers is not None:
            settings.append(f"tools: {', '.join(names_of(spec.offers)) or 'none'}")
        settings += spec.params.items()
    elif dataclasses.is_dataclass(node) and not hasattr(node, "spec"):
        # No text from inside a user's node is shown: one that redacts a secret may well spell it out.
        fields = ((f.name, getattr(node, f.name)) for f in dataclasses.fields(node) if f.repr)
        settings = [(name, value if isinstance(value, int | float | None) else "…") for name, value in fields]
    shown = (each for each in settings if not (isinstance(each, tuple) and each[0].startswith("_")))
    return [_line(each, model) for each in shown]


def _line(setting: Any, model: str | None) -> str:
    """Pictures get shared, so of a pair only a simple value is shown, and nothing that is named like a secret."""
    if not isinstance(setting, tuple):
        return setting if isinstance(setting, str) else as_code(setting, brief=True)
    name, value = setting
    if name == "model" and isinstance(value, Model | None):
        value = value.name if value else model or "the agent's"
    elif inspect.isroutine(value) and name != "when":
        value = readable_name(value, with_strings=False)
    elif callable(value):
        value = as_code(value, brief=True)
    elif _SECRET.search(name) or not isinstance(value, str | int | float | None):
        value = "…"
    return f"{name}: {value}"


def _computed(name: str, function: Any) -> str:
    """Spelled as a call, so that a function's name is not taken for the prompt itself."""
    is_named = inspect.isroutine(function) and name_of(function) != "lambda"
    return _line((name, function), None) + "(ctx)" * is_named


def _edge_label(edge: Edge, alone: bool) -> str:
    label = edge.label or ("always" if alone else "otherwise")
    if edge.when and label == default_label(edge.when, edge.on_error) and name_of(edge.when) == "lambda":
        label = label.removesuffix("condition") + readable_name(edge.when).replace("lambda", "condition")
    return f"{label}, via {readable_name(edge.transform, with_strings=False)}" if edge.transform else label


def _order_matters(rivals: Sequence[Edge]) -> bool:
    """Not where at most one could ever match, as with the built-in conditions on the kind of value."""
    tested = [edge for edge in rivals if not edge.is_otherwise]
    return len(tested) > 1 and not all(isinstance(e.when, Condition) and e.when.matches for e in tested)
