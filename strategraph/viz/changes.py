"""What differs between two strategies, as lines of text and as one marked diagram."""

import dataclasses
from collections.abc import Callable
from typing import Any

from strategraph.viz.diagram import Box, Diagram, Link, shown

Alike = Callable[[Any, Any], bool]
"""Whether two nodes agree in what their descriptions do not show."""


def merged(old: Diagram, new: Diagram, alike: Alike, path: str = "") -> tuple[Diagram, list[str]]:
    before, after = ({box.name: box for box in diagram.boxes} for diagram in (old, new))
    boxes, lines = [], []
    for name in dict.fromkeys([*list(after)[:-1], *before]):
        was, now, place = before.get(name), after.get(name), path + shown(name)
        if was is None or now is None:
            box = _marked_box(was or after[name], "removed" if was else "added")
            lines.append(f"{box.mark} node {place}: {_summary(box)}")
        else:
            box = now
            if was != now or not alike(was.node, now.node):
                unseen = "it differs in its code or finer settings"
                change = f"{_summary(was)} → {_summary(now)}" if was != now else unseen
                lines.append(f"replaced node {place}: {change}")
                gone = [f"was: {line}" for line in was.settings if line not in now.settings]
                box = dataclasses.replace(now, settings=[*now.settings, *gone], mark="changed")
            parts, part_lines = _merged_parts(was, now, alike, place)
            box = dataclasses.replace(box, parts=parts)
            lines += part_lines
        boxes.append(box)
    links, link_lines = _merged_links(old.links, new.links, path)
    title = new.title if new.title == old.title else f"{old.title} → {new.title}"
    return Diagram(title, boxes, links, new.notes), [*lines, *link_lines]


def _merged_parts(was: Box, now: Box, alike: Alike, place: str) -> tuple[list[Diagram], list[str]]:
    """An only part is matched whatever it is called, and branches by name."""
    several = max(len(was.parts), len(now.parts)) > 1
    unmatched = dict(enumerate(was.parts))
    parts, lines, kept = [], [], []
    for number, part in enumerate(now.parts):
        path = f"{place}[{number}]" if several else place
        match = next((n for n, other in unmatched.items() if other.title == part.title or not several), None)
        if match is None:
            parts.append(_marked(part, "added"))
            lines += [f"added branch {path}: {shown(part.title)}"] * several
        else:
            both, inner_lines = merged(unmatched.pop(match), part, alike, f"{path}/")
            parts.append(both)
            lines += inner_lines
            kept.append(match)
    for number, part in unmatched.items():
        parts.append(_marked(part, "removed"))
        lines += [f"removed branch {place}[{number}]: {shown(part.title)}"] * several
    return parts, lines + [f"reordered branches of {place}"] * (kept != sorted(kept))


def _marked(part: Diagram, mark: str) -> Diagram:
    boxes = [box if box.kind == "end" else _marked_box(box, mark) for box in part.boxes]
    return Diagram(part.title, boxes, [dataclasses.replace(link, mark=mark) for link in part.links])


def _marked_box(box: Box, mark: str) -> Box:
    return dataclasses.replace(box, mark=mark, parts=[_marked(part, mark) for part in box.parts])


def _merged_links(old: list[Link], new: list[Link], path: str) -> tuple[list[Link], list[str]]:
    def key(link: Link) -> tuple[str, str, str, bool]:
        # A plain edge is the same edge whether or not it has rivals.
        return link.source, link.target, link.label.replace("otherwise", "always", 1), link.error

    unmatched = list(old)
    pairs: list[tuple[Link, Link | None]] = []
    for link in new:
        match = next((other for other in unmatched if key(other) == key(link)), None)
        unmatched = [other for other in unmatched if other is not match]
        pairs.append((link, match))
    links = []
    for link, match in pairs:
        peers = [(a, b) for a, b in pairs if b and a.source == link.source and a.order and b.order]
        swapped = (
            match
            and link.order
            and match.order
            and any(
                ((a.order or 0) < link.order) != ((b.order or 0) < match.order)
                for a, b in peers
                if a.error == link.error
            )
        )
        links.append(dataclasses.replace(link, mark="changed" if swapped else "" if match else "added"))
    links += [dataclasses.replace(link, mark="removed", order=None) for link in unmatched]
    verbs = {"changed": "reordered"}
    return links, [
        f"{verbs.get(link.mark, link.mark)} edge {path}{shown(link.source)} → {path}{shown(link.target)} "
        f"[{shown(link.label)}]"
        for link in links
        if link.mark
    ]


def _summary(box: Box) -> str:
    return ", ".join(box.lines) or dataclasses.replace(box, mark="").caption
