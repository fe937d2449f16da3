"""SVG and PNG, through the Graphviz inside pygraphviz's wheel."""

import contextlib
import importlib.util
import os
import re
import threading
from collections.abc import Iterator

from strategraph._checks import needs_extra
from strategraph.errors import ConfigurationError
from strategraph.viz.diagram import Diagram
from strategraph.viz.dot import to_dot

_one_at_a_time = threading.Lock()  # Graphviz keeps global state.


def is_installed() -> bool:
    return importlib.util.find_spec("pygraphviz") is not None


def to_svg(diagram: Diagram) -> str:
    """One `<svg>` element. Its boxes and links have the ids that `clustered` gives them."""
    svg = _render(diagram, "svg").decode()
    # The titles would show our ids as tooltips.
    return re.sub(r"<!--.*?-->\n|<title>.*?</title>\n", "", svg[svg.index("<svg") :])


def to_png(diagram: Diagram) -> bytes:
    return _render(diagram, "png", dpi="192")


def _render(diagram: Diagram, kind: str, **attributes: str) -> bytes:
    if not is_installed():
        raise ConfigurationError(f"{needs_extra('Pictures need', 'viz')} The terminal, .mmd and .dot need none.")
    import pygraphviz

    with _one_at_a_time, _without_native_warnings():
        graph = pygraphviz.AGraph(string=to_dot(diagram))
        graph.graph_attr.update(attributes)
        return bytes(graph.draw(format=kind, prog="dot"))


@contextlib.contextmanager
def _without_native_warnings() -> Iterator[None]:
    """The wheel's fontconfig complains on standard error of any system settings newer than itself."""
    kept = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)
