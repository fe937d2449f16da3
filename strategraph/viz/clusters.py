"""A nested diagram as one flow, for the formats that draw clusters.

A node with parts is a frame. Its own box stands in for the start of every part, and one oval for their finish.
Box n has the id `n<n>` and link n `e<n>`. Those of its part k have `n<n>p<k>` in front, at any depth.
"""

import dataclasses
from collections.abc import Iterator

from strategraph.viz.diagram import Box, Diagram, Link


@dataclasses.dataclass
class Shape:
    id: str
    box: Box


@dataclasses.dataclass
class Frame:
    id: str
    title: str
    owner: Box | None
    """None for a frame around one branch."""
    members: list["Shape | Frame"]


@dataclasses.dataclass
class Wire:
    id: str
    source: str
    target: str
    link: Link
    back: bool
    """Whether it points against the flow."""


def clustered(
    diagram: Diagram, prefix: str = "", ends: tuple[str, str] | None = None
) -> tuple[list[Shape | Frame], list[Wire]]:
    """`ends` are the ids that stand in for a part's start and finish."""
    ids = {box.name: f"{prefix}n{position}" for position, box in enumerate(diagram.boxes)}
    boxes = diagram.in_flow_order()
    rank = {box.name: position for position, box in enumerate(boxes)}
    if ends:
        ids[boxes[0].name], ids[boxes[-1].name] = ends
    exits = ids | {box.name: f"{ids[box.name]}end" for box in boxes if box.parts}
    members: list[Shape | Frame] = []
    wires = []
    for number, link in enumerate(diagram.links):
        source, target = exits[link.source], ids[link.target]
        back = rank[link.target] < rank[link.source] or (link.source == link.target and source != target)
        if ends and link.label == "always" and (source == ends[0] or target == ends[1]):
            link = dataclasses.replace(link, label="")
        wires.append(Wire(f"{prefix}e{number}", source, target, link, back))
    for box in boxes[1:-1] if ends else boxes:
        members.append(_frame(ids[box.name], box, wires) if box.parts else Shape(ids[box.name], box))
    return members, wires


def shapes_in(members: list[Shape | Frame]) -> Iterator[Shape]:
    for member in members:
        yield from shapes_in(member.members) if isinstance(member, Frame) else [member]


def _frame(id: str, box: Box, wires: list[Wire]) -> Frame:
    members: list[Shape | Frame] = [Shape(id, box)]
    for number, part in enumerate(box.parts):
        inside, inner_wires = clustered(part, f"{id}p{number}", (id, f"{id}end"))
        wires += inner_wires
        framed = len(box.parts) > 1 and len(inside) > 1
        members += [Frame(f"{id}p{number}frame", part.title, None, inside)] if framed else inside
    unreached = any(part.boxes[-1].mark == "problem" for part in box.parts)
    mark = "problem" if unreached else box.mark if box.mark in ("added", "removed") else ""
    end = Box("merge" if box.kind in ("parallel", "map") else "done", "end", [], mark)
    return Frame(f"{id}frame", "", box, [*members, Shape(f"{id}end", end)])
