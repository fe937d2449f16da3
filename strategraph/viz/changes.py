"""What differs between two strategies, as lines of text and as one marked diagram."""

import dataclasses
import functools
import itertools
import re
import types
from pathlib import PurePath
from typing import Any

from strategraph.graph.spec import spec_of
from strategraph.graph.strategy import InnerGraph
from strategraph.viz.diagram import Box, Diagram, Link, shown

_PLAIN_VALUES = (set, PurePath, re.Pattern)
"""Their fields do not show what they hold."""
_ADDRESSES = ("ref", "schema_ref")
"""Under these keys, pydantic's schemas have a class's address in memory."""


def merged(old: Diagram, new: Diagram, path: str = "") -> tuple[Diagram, list[str]]:
    """Both diagrams as one, and a line for each change. `path` leads to them from the outermost graph."""
    before, after = ({box.name: box for box in diagram.boxes} for diagram in (old, new))
    boxes, lines = [], []
    for name in dict.fromkeys([*list(after)[:-1], *before]):
        was, now, place = before.get(name), after.get(name), path + shown(name)
        if was is None or now is None:
            box = _marked_box(was or after[name], "removed" if was else "added")
            lines.append(f"{box.mark} node {place}: {_summary(box)}")
        else:
            box = now
            if was != now or not _nodes_alike(was.node, now.node):
                unseen = "it differs in its code or finer settings"
                change = f"{_summary(was)} → {_summary(now)}" if was != now else unseen
                lines.append(f"replaced node {place}: {change}")
                gone = [f"was: {line}" for line in was.settings if line not in now.settings]
                box = dataclasses.replace(now, settings=[*now.settings, *gone], mark="changed")
            parts, part_lines = _merged_parts(was, now, place)
            # In a cluster, the node's box stands for the start of its parts.
            mark = "changed" if any(part.boxes[0].mark == "changed" for part in parts) else box.mark
            box = dataclasses.replace(box, parts=parts, mark=mark)
            lines += part_lines
        boxes.append(box)
    if old.instructions != new.instructions:
        boxes[0] = dataclasses.replace(boxes[0], settings=["other instructions"], mark="changed")
        lines.insert(0, f"replaced instructions of {path.removesuffix('/') or shown(new.title)}")
    links, link_lines = _merged_links(old.links, new.links, path)
    title = new.title if new.title == old.title else f"{old.title} → {new.title}"
    return Diagram(title, boxes, links, new.notes), [*lines, *link_lines]


def _merged_parts(was: Box, now: Box, place: str) -> tuple[list[Diagram], list[str]]:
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
            both, inner_lines = merged(unmatched.pop(match), part, f"{path}/")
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
    ranks = [(link, link.order, match.order) for link, match in pairs if match and link.order and match.order]
    swapped = {
        id(a)
        for (a, a_now, a_was), (b, b_now, b_was) in itertools.permutations(ranks, 2)
        if (a.source, a.error) == (b.source, b.error) and (b_now < a_now) != (b_was < a_was)
    }

    def change(link: Link, match: Link | None) -> str:
        if match is None:
            return "added"
        return "replaced" if not _alike(link.edge, match.edge) else "reordered" if id(link) in swapped else ""

    changes = [(link, change(link, match)) for link, match in pairs]
    changes += [(dataclasses.replace(link, order=None), "removed") for link in unmatched]
    marks = {"replaced": "changed", "reordered": "changed"}
    return [dataclasses.replace(link, mark=marks.get(verb, verb)) for link, verb in changes], [
        f"{verb} edge {path}{shown(link.source)} → {path}{shown(link.target)} [{shown(link.label)}]"
        for link, verb in changes
        if verb
    ]


def _summary(box: Box) -> str:
    return ", ".join(box.lines) or dataclasses.replace(box, mark="").caption


def _nodes_alike(a: Any, b: Any) -> bool:
    """Whether they agree in what a picture does not show. The graphs inside them are compared separately."""
    graphs = spec_of(a).graphs, spec_of(b).graphs
    if not all(graphs):
        return _alike(a, b)

    def is_own(key: str, value: Any) -> bool:
        first = value[0] if isinstance(value, list | tuple) and value else value
        return key != "__name__" and not isinstance(first, InnerGraph)

    own = [{key: value for key, value in vars(node).items() if is_own(key, value)} for node in (a, b)]
    before, after = (
        {g.strategy.name if len(each) > 1 else "": (g.history, g.tools, g.system_prompt) for g in each}
        for each in graphs
    )
    return _alike(own[0], own[1]) and all(_alike(before[name], after[name]) for name in before.keys() & after.keys())


def _alike(a: Any, b: Any, depth: int = 12) -> bool:
    """By code and settings, since two files that define the same node give two objects."""
    if a is b or not depth:
        return True
    if type(a).__qualname__ != type(b).__qualname__:
        return False
    if isinstance(a, _PLAIN_VALUES):
        return bool(a == b)
    if isinstance(a, types.FunctionType):
        a, b = ([f.__code__, f.__defaults__, [c.cell_contents for c in f.__closure__ or ()]] for f in (a, b))
    elif isinstance(a, functools.partial):
        a, b = ([f.func, f.args, f.keywords] for f in (a, b))
    elif isinstance(a, types.CodeType):
        a, b = ([code.co_code, code.co_names, code.co_consts] for code in (a, b))
    elif isinstance(a, dict | types.MappingProxyType):
        ignored = _ADDRESSES if "type" in a else ()
        a, b = ([(key, each[key]) for key in sorted(each, key=str) if key not in ignored] for each in (a, b))
    elif hasattr(a, "__dict__"):
        return _alike(vars(a), vars(b), depth - 1)
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(
            _alike(x, y, depth - (not isinstance(x, tuple))) for x, y in zip(a, b, strict=True)
        )
    return a == b if isinstance(a, str | bytes | int | float | frozenset) else True
