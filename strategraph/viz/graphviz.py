"""A diagram in Graphviz's DOT language, and as SVG or PNG through the Graphviz inside pygraphviz's wheel.

Each box and link has an id and classes, for pages to style.
"""

import contextlib
import html
import importlib.util
import os
import re
import threading
from collections.abc import Iterator

from strategraph._checks import needs_extra
from strategraph.errors import ConfigurationError
from strategraph.viz.diagram import (
    COLOURS,
    FRAME,
    LINE,
    MARKS,
    MUTED,
    TEXT,
    Box,
    Diagram,
    Frame,
    Link,
    Shape,
    clustered,
    shapes_in,
    shown,
    wrapped,
)

_one_at_a_time = threading.Lock()  # Graphviz keeps global state.
_FONT = "Helvetica,Arial,sans-serif"


def to_dot(diagram: Diagram, footer: bool = True) -> str:
    """The footer has the key and the problems."""
    members, arrows = clustered(diagram)
    graph = f'fontname="{_FONT}", nodesep=0.45, ranksep=0.3, pad=0.25, bgcolor="white"'
    if footer and (rows := "".join(_footer(diagram))):
        table = f'<table border="0" cellspacing="0" cellpadding="1"><tr><td colspan="2"> </td></tr>{rows}</table>'
        graph += f', labelloc=b, labeljust=l, fontsize=10, fontcolor="{MUTED}", label=<{table}>'
    lines = [
        "digraph strategy {",
        f"graph [{graph}]",
        f'node [fontname="{_FONT}", fontsize=13, fontcolor="{TEXT}", shape=box, margin="0.15,0.07"]',
        f'edge [fontname="{_FONT}", fontsize=10.5, arrowsize=0.75]',
        *_members(members),
    ]
    subgraphs = {shape.id for shape in shapes_in(members) if shape.box.parts or shape.box.hidden}
    for arrow in arrows:
        # A link that points back is laid out forward with its arrow reversed, which keeps the flow downward.
        first, second = (arrow.target, arrow.source) if arrow.back else (arrow.source, arrow.target)
        # One that enters or leaves a subgraph pulls less, or it would drag what is inside askew.
        crosses = arrow.target in subgraphs or arrow.source.endswith("end")
        direction = "dir=back" if arrow.back else f"weight={1 if crosses else 3}"
        lines.append(f"{first} -> {second} [id={arrow.id}, {_link(arrow.link)}, {direction}]")
    return "\n    ".join([*lines, f"{{rank=sink; {list(shapes_in(members))[-1].id}}}"]) + "\n}"


def to_svg(diagram: Diagram, footer: bool = True) -> str:
    """One `<svg>` element. Its boxes and links have the ids that `clustered` gives them."""
    svg = _render(to_dot(diagram, footer), "svg").decode()
    # The titles would show our ids as tooltips.
    return re.sub(r"<!--.*?-->\n|<title>.*?</title>\n", "", svg[svg.index("<svg") :])


def to_png(diagram: Diagram) -> bytes:
    return _render(to_dot(diagram), "png", dpi="192")


def is_installed() -> bool:
    return importlib.util.find_spec("pygraphviz") is not None


def _render(dot: str, kind: str, **attributes: str) -> bytes:
    if not is_installed():
        raise ConfigurationError(f"{needs_extra('Pictures need', 'viz')} The terminal, .mmd and .dot need none.")
    import pygraphviz

    with _one_at_a_time, _without_native_warnings():
        graph = pygraphviz.AGraph(string=dot)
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


def _footer(diagram: Diagram) -> Iterator[str]:
    for sign, meaning in diagram.key():
        yield f'<tr><td align="left"><b>{sign}</b>  </td><td align="left">{_escaped(meaning)}</td></tr>'
    for note in diagram.notes:
        text = f'<font point-size="11" color="{MARKS["problem"][1]}">{_lines(f"! {shown(note, 400)}", 90)}</font>'
        yield f'<tr><td colspan="2" align="left">{text}</td></tr>'


def _members(members: list[Shape | Frame]) -> Iterator[str]:
    for member in members:
        if isinstance(member, Shape):
            yield f"{member.id} [id={member.id}, {_box(member.box)}]"
        else:
            yield f"subgraph cluster_{member.id} {{"
            yield from (f"    {line}" for line in (f"graph [{_frame(member)}]", *_members(member.members)))
            if member.owner:  # At the bottom, the edges that leave it cross nothing.
                yield f"    {{rank=sink; {member.members[-1].id}}}"
            yield "}"


def _frame(frame: Frame) -> str:
    # A cluster inherits whatever it does not set, the list of problems included.
    owner = frame.owner
    label = f"<{_escaped(shown(frame.title, 40))}>" if frame.title else '""'
    return (
        f'id={frame.id}, class="{f"owned {owner.mark}" if owner else "branch"}", label={label}, labelloc=t, '
        f'labeljust=l, fontsize=10.5, fontcolor="{MUTED}", margin=14, bgcolor="{FRAME}", '
        f'color="{owner.colours[1] if owner else LINE}", style="rounded{"" if owner else ",dashed"}"'
    )


def _box(box: Box) -> str:
    (fill, outline), folded = box.colours, box.hidden is not None
    rows = [f'<font point-size="8" color="{outline}">{_lines(box.caption.upper(), 99)}</font>'] if box.caption else []
    rows.append(f"<b>{_lines(box.title, 34)}</b>")
    rows += [f'<font point-size="10" color="{MUTED}">{_lines(line, 38)}</font>' for line in box.lines]
    # The empty cell is room for a browser, which sets text a little wider than Graphviz measured it.
    cells = "".join(f'<tr><td align="left">{row}</td><td width="4"></td></tr>' for row in rows)
    label = f'<table border="0" cellspacing="0" cellpadding="1">{cells}</table>'
    if not (box.caption or box.lines):
        label = _escaped(box.title)
    shape = "shape=box3d, " if folded else "shape=oval, height=0.4, " * (box.kind == "end" and not box.lines)
    return (
        f'class="{"folded " * folded}kind-{box.kind if box.kind in COLOURS else "custom"} {box.mark}", '
        f'fillcolor="{fill}", color="{outline}", '
        f'style="filled{",rounded" * (not folded)}{",dashed" * (box.mark == "removed")}", '
        f"penwidth={2.4 if box.mark else 1.2}, {shape}label=<{label}>"
    )


def _link(link: Link) -> str:
    style = "dotted" if link.mark == "removed" else "dashed" if link.error else "solid"
    label = "<br/>".join(f" {_escaped(line)} " for line in wrapped(link.text, 20))
    return (
        f'class="{"error" * link.error} {link.mark}", color="{link.colour}", style={style}, '
        f"penwidth={2 if link.mark else 1.1}, "
        f'fontcolor="{MUTED if link.colour == LINE else link.colour}", label=<{label}>'
    )


def _lines(text: str, width: int) -> str:
    return "".join(f'{_escaped(line or " ")}<br align="left"/>' for line in wrapped(text, width))


def _escaped(text: str) -> str:
    # Graphviz expands \N and its kin even here, and decodes entities once more than HTML does.
    return html.escape(text, quote=False).replace("\\", "\\\\").replace("]", "&#93;")
