"""A diagram as a page of its own."""

from strategraph.viz.diagram import Diagram, shown
from strategraph.viz.graphviz import to_svg
from strategraph.viz.page import render_page


def to_html(diagram: Diagram) -> str:
    return render_page(
        shown(diagram.title), None, ["graph.css"], f'<section class="card graph">{to_svg(diagram)}</section>'
    )
