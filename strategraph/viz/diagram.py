"""What every format draws: boxes and labelled links, some of them marked, and their grouping into clusters."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import networkx as nx
from rich.cells import cell_len

from strategraph._text import counted, one_line, printable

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
_MEANINGS = {"added": "added", "removed": "removed", "changed": "replaced or reordered"}
# After punctuation in code, and after a character of a script that has no spaces.
_JOINTS = re.compile(r"(?<=[(,/=])(?![)/=])|(?<=[^\W\d]\.)(?=\w)|(?<=[\u3000-\u9fff])")


def shown(text: str, limit: int = _LONGEST) -> str:
    return printable(one_line(text, limit)).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")


def wrapped(text: str, width: int) -> list[str]:
    """Lines of about that many cells. A name that is longer stays whole."""
    lines = [""]
    for word in text.split():
        pieces = _JOINTS.split(word) if cell_len(word) > width else [word]
        for number, piece in enumerate(filter(None, pieces)):
            longer = lines[-1] + " " * bool(lines[-1] and not number) + piece
            lines[-1:] = [lines[-1], piece] if lines[-1] and cell_len(longer) > width else [longer]
    return lines


@dataclass
class Box:
    name: str
    kind: str
    settings: list[str]
    mark: str = ""
    parts: list["Diagram"] = field(default_factory=list, compare=False)
    node: Any = field(default=None, compare=False)
    """What it stands for, if drawn from a strategy and not from a log."""
    hidden: int | None = None
    """If it is folded, the number of nodes inside it, at any depth."""

    @property
    def title(self) -> str:
        return f"{MARKS[self.mark][0]} {shown(self.name)}" if self.mark else shown(self.name)

    @property
    def caption(self) -> str:
        kind = CAPTIONS.get(self.kind, shown(self.kind, 20))
        return ", ".join(filter(None, (kind, self.mark)))

    @property
    def lines(self) -> list[str]:
        limit = 2000 if self.kind in ("guard", "tools") else _LONGEST  # No guarded tool is left out.
        folded = [] if self.hidden is None else [f"▸ {counted(self.hidden, 'node')} folded"]
        return [*(shown(line, limit) for line in self.settings), *folded]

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
    edge: Any = field(default=None, compare=False)
    """What it stands for, if drawn from a strategy and not from a log."""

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
    instructions: str = ""
    """Compared by `diff`, and never shown."""

    @classmethod
    def of(cls, description: dict[str, Any]) -> "Diagram":
        """From `graph.description.describe`, or the data of a `graph` event."""
        boxes = [
            Box(node["name"], node["kind"], list(node["settings"]), parts=list(map(cls.of, node.get("parts", ()))))
            for node in description["nodes"]
        ]
        links = [Link(e["source"], e["target"], e["label"], e["order"], e["error"]) for e in description["edges"]]
        return cls(description["name"], boxes, links, instructions=description.get("instructions", ""))

    @property
    def is_one_node(self) -> bool:
        """Whether its start, its finish and its links have nothing to tell."""
        plain = [link.label for link in self.links] == ["always"] * 2
        return plain and len(self.boxes) == 3 and not self.boxes[-1].mark

    def walk(self) -> Iterator["Diagram"]:
        """Itself, and the graphs inside it at any depth."""
        yield self
        for box in self.boxes:
            for part in box.parts:
                yield from part.walk()

    def subgraphs(self, prefix: str = "") -> Iterator[str]:
        """The ids, as in `clustered`, of the boxes that can fold. Each comes before those inside it."""
        for position, box in enumerate(self.boxes):
            yield from [f"{prefix}n{position}"] * bool(box.parts)
            for number, part in enumerate(box.parts):
                yield from part.subgraphs(f"{prefix}n{position}p{number}")

    def down_to(self, depth: int | None) -> frozenset[str]:
        """The subgraphs that are open when that many levels are shown."""
        return frozenset(id for id in self.subgraphs() if depth is None or id.count("p") < depth)

    def showing(self, opened: Collection[str], prefix: str = "") -> "Diagram":
        """With every other subgraph folded. What stays keeps its id."""
        boxes = []
        for position, box in enumerate(self.boxes):
            if (id := f"{prefix}n{position}") in opened:
                boxes.append(replace(box, parts=[p.showing(opened, f"{id}p{k}") for k, p in enumerate(box.parts)]))
            else:
                boxes.append(_folded(box))
        return replace(self, boxes=boxes)

    def key(self, frames: bool = True) -> list[tuple[str, str]]:
        """The signs in it that a newcomer could not guess, with their meanings."""
        boxes = [box for each in self.walk() for box in each.boxes]
        links = [link for each in self.walk() for link in each.links]
        ends = {_end_of(box) for box in boxes if box.parts and frames}
        marks = {box.mark for box in boxes} | {link.mark for link in links}
        entries = [
            (any(link.order for link in links), "(1) (2)", "edges are tried in this order"),
            (any(link.error for link in links), "dashed", "taken on an error"),
            (any(", via " in link.label for link in links), "via", "changes the value on its way"),
            ("done" in ends, "done", "the end of a subgraph"),
            ("merge" in ends, "merge", "joins the branches' results"),
            *((mark in marks, MARKS[mark][0], meaning) for mark, meaning in _MEANINGS.items()),
        ]
        return [(sign, meaning) for present, sign, meaning in entries if present]

    def in_flow_order(self) -> list[Box]:
        """START first and FINISH last, and the rest so that as many links as possible point forward."""
        graph: nx.DiGraph[str] = nx.DiGraph()
        graph.add_nodes_from(box.name for box in self.boxes)
        # Where a run starts when no condition holds is the top.
        graph.add_edges_from(
            (link.source, link.target) for link in self.links[::-1] if link.source == self.boxes[0].name
        )
        graph.add_edges_from((link.source, link.target) for link in self.links if not link.error)
        graph.add_edges_from((link.source, link.target) for link in self.links)
        reached = list(nx.dfs_postorder_nodes(graph, self.boxes[0].name))[::-1]
        rank = {name: position for position, name in enumerate(reached)}
        return [*sorted(self.boxes[:-1], key=lambda box: rank.get(box.name, len(rank))), self.boxes[-1]]


@dataclass
class Shape:
    id: str
    box: Box


@dataclass
class Frame:
    id: str
    title: str
    owner: Box | None
    """None for a frame around one branch."""
    members: list["Shape | Frame"]


@dataclass
class Arrow:
    id: str
    source: str
    target: str
    link: Link
    back: bool
    """Whether it points against the flow."""


def clustered(
    diagram: Diagram, prefix: str = "", ends: tuple[str, str] | None = None
) -> tuple[list[Shape | Frame], list[Arrow]]:
    """A nested diagram as one flow, for the formats that draw clusters.

    A node with parts is a frame. Its own box stands in for the start of every part, and one oval for their finish:
    `ends` are those two ids. Box n has the id `n<n>` and link n `e<n>`. Those of its part k have `n<n>p<k>` in front.
    """
    ids = {box.name: f"{prefix}n{position}" for position, box in enumerate(diagram.boxes)}
    boxes = diagram.in_flow_order()
    rank = {box.name: position for position, box in enumerate(boxes)}
    if ends:
        ids[boxes[0].name], ids[boxes[-1].name] = ends
    exits = ids | {box.name: f"{ids[box.name]}end" for box in boxes if box.parts}
    members: list[Shape | Frame] = []
    arrows = []
    for number, link in enumerate(diagram.links):
        source, target = exits[link.source], ids[link.target]
        back = rank[link.target] < rank[link.source] or (link.source == link.target and source != target)
        if ends and link.label == "always" and (source == ends[0] or target == ends[1]):
            link = replace(link, label="")
        arrows.append(Arrow(f"{prefix}e{number}", source, target, link, back))
    for box in boxes[1:-1] if ends else boxes:
        members.append(_frame(ids[box.name], box, arrows) if box.parts else Shape(ids[box.name], box))
    return members, arrows


def shapes_in(members: list[Shape | Frame]) -> Iterator[Shape]:
    for member in members:
        yield from shapes_in(member.members) if isinstance(member, Frame) else [member]


def _folded(box: Box) -> Box:
    """A change or a problem inside it is marked on it."""
    if not box.parts:
        return box
    inside = [each for part in box.parts for each in part.walk()]
    marks = {b.mark for each in inside for b in each.boxes} | {link.mark for each in inside for link in each.links}
    mark = box.mark or ("problem" if "problem" in marks else "changed" if any(marks) else "")
    return replace(box, parts=[], mark=mark, hidden=sum(len(each.boxes) - 2 for each in inside))


def _end_of(box: Box) -> str:
    return "merge" if box.kind in ("parallel", "map") else "done"


def _frame(id: str, box: Box, arrows: list[Arrow]) -> Frame:
    members: list[Shape | Frame] = [Shape(id, box)]
    for number, part in enumerate(box.parts):
        inside, inner_arrows = clustered(part, f"{id}p{number}", (id, f"{id}end"))
        arrows += inner_arrows
        framed = len(box.parts) > 1 and len(inside) > 1
        members += [Frame(f"{id}p{number}frame", part.title, None, inside)] if framed else inside
    unreached = any(part.boxes[-1].mark == "problem" for part in box.parts)
    mark = "problem" if unreached else box.mark if box.mark in ("added", "removed") else ""
    end = Box(_end_of(box), "end", [], mark)
    return Frame(f"{id}frame", "", box, [*members, Shape(f"{id}end", end)])
