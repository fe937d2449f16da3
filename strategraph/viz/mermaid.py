"""A diagram as a Mermaid flowchart."""

import re
from collections.abc import Iterator

from strategraph.viz.diagram import (
    ERROR,
    FRAME,
    LINE,
    MUTED,
    TEXT,
    Box,
    Diagram,
    Frame,
    Shape,
    clustered,
    shapes_in,
    shown,
)

_SHAPES = {
    "end": ("([", "])"),
    "tools": ("[[", "]]"),
    "check": ("{{", "}}"),
    "compress": ("[/", "/]"),
    "model": ("(", ")"),
}
# Mermaid reads HTML, Markdown, maths, icons and its own directives inside a quoted label.
_SPECIAL = re.compile(
    r"""[#"&<>|`*\\$~\[\]{};]|%(?=%)|(?<![^\W_])_|_(?![^\W_])|:(?! )|^[-+]|(?<=^\d)[.)]|(?<=^\d\d)[.)]"""
)


def to_mermaid(diagram: Diagram) -> str:
    members, arrows = clustered(diagram)
    lines = ["flowchart TD", *_members(members)]
    for arrow in arrows:
        line = "-.->" if arrow.link.error or arrow.link.mark == "removed" else "-->"
        label = f'|"{_escaped(arrow.link.text)}"|' if arrow.link.text else ""
        lines.append(f"{arrow.source} {line}{label} {arrow.target}")
    if key := diagram.key():
        listed = "<br>".join(_escaped(f"{sign}: {meaning}") for sign, meaning in key)
        lines += [f'key["{listed}"]', f"style key fill:{FRAME},stroke:none,color:{MUTED},font-size:12px"]
    if diagram.notes:
        listed = "<br>".join(_escaped(f"! {shown(note, 400)}") for note in diagram.notes)
        lines.append(f'problems["{listed}"]')
        lines.append(f"style problems fill:#fff,stroke:{ERROR},color:{TEXT}")
    lines += [f"style {shape.id} {_style(shape.box)}" for shape in shapes_in(members)]
    lines += [
        f"linkStyle {n} stroke:{arrow.link.colour}" for n, arrow in enumerate(arrows) if arrow.link.colour != LINE
    ]
    return "\n    ".join(lines)


def _members(members: list[Shape | Frame]) -> Iterator[str]:
    for member in members:
        if isinstance(member, Shape):
            opening, closing = _SHAPES.get(member.box.kind, ("[", "]"))
            label = "<br>".join([f"<b>{_escaped(member.box.title)}</b>", *map(_escaped, member.box.lines)])
            yield f'{member.id}{opening}"{label}"{closing}'
        else:
            yield f'subgraph {member.id}["{_escaped(shown(member.title, 40))}"]'
            yield from (f"    {line}" for line in _members(member.members))
            yield "end"
            outline = member.owner.colours[1] if member.owner else f"{LINE},stroke-dasharray:4"
            yield f"style {member.id} fill:{FRAME},stroke:{outline},color:{TEXT}"


def _style(box: Box) -> str:
    fill, outline = box.colours
    return f"fill:{fill},stroke:{outline},color:{TEXT}" + (",stroke-width:3px" if box.mark or box.hidden else "")


def _escaped(text: str) -> str:
    # Maths and icons are found even through entities, so an invisible joiner breaks them up.
    unpaired = re.sub(r"(?<=\$)(?=\$)|(?<=:)(?=fa-)", "\u2060", text)
    return _SPECIAL.sub(lambda found: f"#{ord(found[0])};", unpaired) or " "
