"""A graph's picture as JSON, so that it can reach a page in an update, and without any markup being parsed there."""

from typing import Any
from xml.etree import ElementTree

from strategraph.log.events import Data
from strategraph.viz import graphviz, terminal
from strategraph.viz.diagram import Diagram


def picture_of(graph: Data) -> Data:
    """`svg`, as nested lists of a tag, its attributes and its children; or without Graphviz, a drawing in `text`."""
    if graph["nodes"] and graphviz.is_installed():
        return {"svg": _tree(ElementTree.fromstring(graphviz.to_svg(Diagram.of(graph))))}
    return {"text": terminal.to_text(Diagram.of(graph)) if graph["nodes"] else ""}


def _tree(element: ElementTree.Element) -> list[Any]:
    # A page may hold several graphs, whose ids would clash.
    attributes = {"data-id" if name == "id" else name: value for name, value in element.items() if name[0] != "{"}
    return [element.tag.rpartition("}")[2], attributes, *(map(_tree, element) if len(element) else [element.text or ""])]
