"""What every format draws: boxes and labelled links, some of them marked."""

from dataclasses import dataclass, field
from typing import Any

from strategraph._text import one_line, printable

CAPTIONS = {"end": "", "custom": "your node"}
# Fill and outline. The kinds also have captions, so colour is never the only sign.
COLOURS = {
    "model": ("#e3f0fb", "#0072b2"),
    "tools": ("#e2f5ee", "#00875f"),
    "check": ("#fdf3dc", "#b57800"),
    "compress": ("#f7e8f2", "#b04f8b"),
    "memory": ("#f3ebe2", "#8a5a2b"),
    **dict.fromkeys(("subgraph", "parallel", "map"), ("#e4e9f4", "#3d5488")),
    "guard": ("#ece9fa", "#6554c0"),
    "custom": ("#ffffff", "#596273"),
    "end": ("#e9ecf0", "#596273"),
}
FRAME = "#f7f9fc"
LINE, ERROR, TEXT, MUTED = "#7a8494", "#c4500a", "#1a202b", "#596273"
MARKS = {
    "problem": ("!", "#d11a2a"),
    "added": ("+", "#0a7d3b"),
    "removed": ("−", "#d11a2a"),
    "changed": ("~", "#1f5fd6"),
}
_LONGEST = 160


def shown(text: str, limit: int = _LONGEST) -> str:
    return printable(one_line(text, limit)).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")


@dataclass
class Box:
    name: str
    kind: str
    settings: list[str]
    mark: str = ""
    parts: list["Diagram"] = field(default_factory=list, compare=False)
    node: Any = field(default=None, compare=False)
    """What it stands for, if drawn from a strategy and not from a log."""

    @property
    def title(self) -> str:
        return f"{MARKS[self.mark][0]} {shown(self.name)}" if self.mark else shown(self.name)

    @property
    def caption(self) -> str:
        kind = CAPTIONS.get(self.kind, shown(self.kind, 20))
        return ", ".join(filter(None, (kind, self.mark)))

    @property
    def lines(self) -> list[str]:
        return [shown(line) for line in self.settings]

    @property
    def colours(self) -> tuple[str, str]:
        fill, outline = COLOURS.get(self.kind, COLOURS["custom"])
        return fill, MARKS[self.mark][1] if self.mark else outline


@dataclass
class Link:
    source: str
    target: str
    label: str
    order: int | None
    error: bool
    mark: str = ""

    @property
    def text(self) -> str:
        mark = f"{MARKS[self.mark][0]} " if self.mark else ""
        return f"{mark}{f'({self.order}) ' if self.order else ''}{shown(self.label, 80)}"

    @property
    def colour(self) -> str:
        return MARKS[self.mark][1] if self.mark else ERROR if self.error else LINE


@dataclass
class Diagram:
    title: str
    boxes: list[Box]
    links: list[Link]
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, description: dict[str, Any]) -> "Diagram":
        """From `graph.description.describe`, or the data of a `graph` event."""
        boxes = [
            Box(node["name"], node["kind"], list(node["settings"]), parts=list(map(cls.of, node.get("parts", ()))))
            for node in description["nodes"]
        ]
        links = [Link(e["source"], e["target"], e["label"], e["order"], e["error"]) for e in description["edges"]]
        return cls(description["name"], boxes, links)

    @property
    def is_one_node(self) -> bool:
        """Whether its start, its finish and its links have nothing to tell."""
        plain = [link.label for link in self.links] == ["always"] * 2
        return plain and len(self.boxes) == 3 and not self.boxes[-1].mark

    def in_flow_order(self) -> list[Box]:
        """START first and FINISH last, and the rest so that as many links as possible point forward."""
        import networkx as nx

        graph: nx.DiGraph[str] = nx.DiGraph()
        graph.add_nodes_from(box.name for box in self.boxes)
        graph.add_edges_from((link.source, link.target) for link in self.links if not link.error)
        graph.add_edges_from((link.source, link.target) for link in self.links)
        reached = list(nx.dfs_postorder_nodes(graph, self.boxes[0].name))[::-1]
        rank = {name: position for position, name in enumerate(reached)}
        return [*sorted(self.boxes[:-1], key=lambda box: rank.get(box.name, len(rank))), self.boxes[-1]]
