"""A diagram as a Mermaid flowchart."""

import re

from strategraph.viz.diagram import ERROR, LINE, TEXT, Box, Diagram, shown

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
    ids, boxes = diagram.ids, diagram.in_flow_order()
    lines = ["flowchart TD"]
    for box in boxes:
        opening, closing = _SHAPES.get(box.kind, ("[", "]"))
        label = "<br>".join([f"<b>{_escaped(box.title)}</b>", *map(_escaped, box.lines)])
        lines.append(f'{ids[box.name]}{opening}"{label}"{closing}')
    for link in diagram.links:
        arrow = "-.->" if link.error or link.mark == "removed" else "-->"
        lines.append(f'{ids[link.source]} {arrow}|"{_escaped(link.text)}"| {ids[link.target]}')
    if diagram.notes:
        listed = "<br>".join(_escaped(f"! {shown(note, 400)}") for note in diagram.notes)
        lines.append(f'problems["{listed}"]')
        lines.append(f"style problems fill:#fff,stroke:{ERROR},color:{TEXT}")
    lines += [f"style {ids[box.name]} {_style(box)}" for box in boxes]
    lines += [f"linkStyle {n} stroke:{link.colour}" for n, link in enumerate(diagram.links) if link.colour != LINE]
    return "\n    ".join(lines)


def _style(box: Box) -> str:
    fill, outline = box.colours
    return f"fill:{fill},stroke:{outline},color:{TEXT}" + (",stroke-width:3px" if box.mark else "")


def _escaped(text: str) -> str:
    # Maths and icons are found even through entities, so an invisible joiner breaks them up.
    unpaired = re.sub(r"(?<=\$)(?=\$)|(?<=:)(?=fa-)", "\u2060", text)
    return _SPECIAL.sub(lambda found: f"#{ord(found[0])};", unpaired) or " "
