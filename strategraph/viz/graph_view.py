"""A diagram as the data that `graphView` in graph-view.js shows, and as a page of its own.

A page cannot run Graphviz, so it is given a layout for each way of folding that it offers.
"""

from typing import Any
from xml.etree import ElementTree

from strategraph.viz.diagram import Diagram, shown
from strategraph.viz.graphviz import to_svg
from strategraph.viz.page import render_page

_EVERY_WAY_UP_TO = 16
_SET_BY_THE_PAGE = {"font-family", "text-anchor", "stroke", "{http://www.w3.org/XML/1998/namespace}space"}


def view_data(diagram: Diagram, depth: int | None = None) -> dict[str, Any]:
    """Plain JSON, with no markup in it. The first layout is the one for `depth`."""
    foldings = dict.fromkeys([diagram.down_to(depth), *_foldings(diagram)])
    return {
        "problems": [shown(note, 400) for note in diagram.notes],
        "layouts": [_layout(diagram, opened) for opened in foldings],
    }


def to_html(diagram: Diagram, depth: int | None = None) -> str:
    still = f'<section id="drawing" class="card graph">{to_svg(diagram.showing(diagram.down_to(depth)))}</section>'
    assets = "graph.css", "graph-view.js", "drawing.js"
    return render_page(shown(diagram.title), view_data(diagram, depth), assets, still)


def _foldings(diagram: Diagram) -> list[frozenset[str]]:
    """Sets of open subgraphs: every one while they are few, or else one for each depth and each subgraph."""
    around = {id: id.rpartition("p")[0] for id in diagram.subgraphs()}
    every: list[frozenset[str]] = [frozenset()]
    for id, outer in around.items():
        every += [opened | {id} for opened in every if not outer or outer in opened]
        if len(every) > _EVERY_WAY_UP_TO:
            break
    else:
        return every
    depths = [diagram.down_to(depth) for depth in range(max(id.count("p") for id in around) + 2)]
    return [*depths, *(frozenset(outer for outer in around if f"{id}p".startswith(f"{outer}p")) for id in around)]


def _layout(diagram: Diagram, opened: frozenset[str]) -> dict[str, Any]:
    folded = diagram.showing(opened)
    root = ElementTree.fromstring(to_svg(folded, footer=False))
    size = [float(number) for number in root.attrib["viewBox"].split()[2:]]
    return {"open": sorted(opened), "size": size, "key": folded.key(), "drawing": _tree(root[0])}


def _tree(element: ElementTree.Element) -> list[Any]:
    """As [tag, attributes, *children]. Ids become `data-id`, since a page may hold several graphs."""
    kept = {"data-id" if name == "id" else name: v for name, v in element.items() if name not in _SET_BY_THE_PAGE}
    tag = element.tag.rpartition("}")[2]
    return [tag, kept, *([element.text or ""] if tag == "text" else map(_tree, element))]
