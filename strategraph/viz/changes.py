"""What differs between two strategies, as lines of text and as one marked diagram."""

import dataclasses
from collections.abc import Collection

from strategraph.viz.diagram import Box, Diagram, Link, shown


def merged(old: Diagram, new: Diagram, rewritten: Collection[str]) -> tuple[Diagram, list[str]]:
    """`rewritten` names the nodes that differ in a way that their descriptions do not show."""
    before, after = ({box.name: box for box in diagram.boxes} for diagram in (old, new))
    boxes, lines = [], []
    for name in dict.fromkeys([*list(after)[:-1], *before]):
        was, now = before.get(name), after.get(name)
        if was is None or now is None:
            box = dataclasses.replace(was or after[name], mark="removed" if was else "added")
            lines.append(f"{box.mark} node {shown(name)}: {_summary(box)}")
        elif was != now or name in rewritten:
            change = f"{_summary(was)} → {_summary(now)}" if was != now else "it differs in its code or finer settings"
            lines.append(f"replaced node {shown(name)}: {change}")
            gone = [f"was: {line}" for line in was.settings if line not in now.settings]
            box = dataclasses.replace(now, settings=[*now.settings, *gone], mark="changed")
        else:
            box = now
        boxes.append(box)
    links, link_lines = _merged_links(old.links, new.links)
    title = new.title if new.title == old.title else f"{old.title} → {new.title}"
    return Diagram(title, boxes, links, new.notes), [*lines, *link_lines]


def _merged_links(old: list[Link], new: list[Link]) -> tuple[list[Link], list[str]]:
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
        f"{verbs.get(link.mark, link.mark)} edge {shown(link.source)} → {shown(link.target)} [{shown(link.label)}]"
        for link in links
        if link.mark
    ]


def _summary(box: Box) -> str:
    return ", ".join(box.lines) or dataclasses.replace(box, mark="").caption
