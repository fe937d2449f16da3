"""A strategy as plain data, with the words that a picture shows. The log stores it, for traces."""

import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from strategraph._callables import name_of, readable_name, snake_case
from strategraph._text import well_formed
from strategraph.graph.approvals import approvals_of, routed_to, sub_agents, with_role
from strategraph.graph.edge import FINISH, START, Condition, Edge, default_label
from strategraph.graph.parts import Graph, parts_of

_SECRET = re.compile(r"(?i)key|secret|password|credential|auth|token$|url|base$|dsn")


def describe(
    graph: Graph, model: str | None, tools: Iterable[object] = (), approvals: Sequence[Any] = ()
) -> dict[str, Any]:
    """`model` and `tools` are the agent's, if there is one, and `approvals` those of the graphs around this one."""
    nodes, edges = graph.nodes, graph.edges
    tools = list(tools)
    approvals, agents = (*approvals, *approvals_of(graph, tools)), [tool.name for tool in sub_agents(graph, tools)]
    described = [{"name": each, **_describe_node(each, nodes.get(each), model)} for each in (START, *nodes, FINISH)]
    for entry in described:
        if policy := graph._policies.get(entry["name"]):
            entry["settings"] += [f"retries: {policy.retries}"] * bool(policy.retries)
            entry["settings"] += [f"time-out: {policy.seconds:g} s"] if policy.seconds else []
        if entry["name"] in with_role(graph, "runs tools"):
            routed = routed_to(graph, entry["name"])
            rules = (", ".join(each._describe(model)[1]) for each in approvals if each not in routed)
            entry["settings"] += [f"first {rule}" for rule in dict.fromkeys(rules)]
        elif agents and entry["name"] in with_role(graph, "approves"):
            entry["settings"].append(f"also inside {', '.join(agents)}")
        if parts := parts_of(nodes.get(entry["name"])):
            entry["parts"] = [describe(p.graph, p.model.name if p.model else model, (), approvals) for p in parts]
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
    return {"name": str(graph.name), "nodes": described, "edges": links}


def setting_lines(settings: Mapping[str, Any]) -> list[str]:
    """Pictures get shared, so only simple values are shown, and nothing that is named like a secret."""
    return [
        f"{name}: {value if isinstance(value, str | int | float | None) and not _SECRET.search(name) else '…'}"
        for name, value in settings.items()
        if not name.startswith("_")
    ]


def _describe_node(name: str, node: Any, model: str | None) -> dict[str, Any]:
    if node is None:
        return {"kind": "end", "settings": []}
    # No text from inside a user's node is shown: one that redacts a secret may well spell it out.
    kind, settings = "custom", list[str]()
    if hasattr(node, "_describe"):
        kind, settings = node._describe(model)
    elif dataclasses.is_dataclass(node):
        fields = {f.name: getattr(node, f.name) for f in dataclasses.fields(node) if f.repr}
        settings = setting_lines({key: ... if isinstance(value, str) else value for key, value in fields.items()})
    made_from = [] if snake_case(name_of(node)) == name != "lambda" else [readable_name(node, with_strings=False)]
    return {"kind": kind, "settings": [well_formed(line) for line in (*made_from, *settings) if line != "lambda"]}


def _edge_label(edge: Edge, alone: bool) -> str:
    label = edge.label or ("always" if alone else "otherwise")
    if edge.when and label == default_label(edge.when, edge.on_error) and name_of(edge.when) == "lambda":
        label = label.removesuffix("condition") + readable_name(edge.when).replace("lambda", "condition")
    return f"{label}, via {readable_name(edge.transform, with_strings=False)}" if edge.transform else label


def _order_matters(rivals: Sequence[Edge]) -> bool:
    """Not where at most one could ever match, as with the built-in conditions on the kind of value."""
    tested = [edge for edge in rivals if not edge.is_otherwise]
    return len(tested) > 1 and not all(isinstance(e.when, Condition) and e.when.matches for e in tested)
