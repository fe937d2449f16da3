"""A diagram in box-drawing characters.

Boxes stand in one column and each lists its exits, which join a rail that leads to one target only.
A general layout would merge lines of different edges on a character grid, and so show a wrong graph.
"""

from collections.abc import Iterator

from rich.cells import cell_len

from strategraph.viz.diagram import Box, Diagram, Link, shown, wrapped

_WIDEST = 56
_Row = tuple[str, str | None, Link | None]
"""The text, the box that is entered on this row, and the link that leaves on it."""


def to_text(diagram: Diagram) -> str:
    notes = [f"! {shown(note, 400)}" for note in diagram.notes]
    key = [f"{sign}: {meaning}" for sign, meaning in diagram.key(frames=False)]
    column = _column(diagram.in_flow_order(), diagram.links)
    return "\n".join([shown(diagram.title), *column, *_parts(diagram), *[""] * bool(key), *key, *notes])


def _parts(diagram: Diagram, path: str = "") -> Iterator[str]:
    """Each graph inside a node, under its path."""
    for box in diagram.in_flow_order():
        for number, part in enumerate(box.parts):
            place = path + shown(box.name) + (f"[{number}]" if len(box.parts) > 1 else "")
            column = _column(part.boxes[1:2], []) if part.is_one_node else _column(part.in_flow_order(), part.links)
            yield from ("", f"inside {place}:" + ("" if part.is_one_node else f" {shown(part.title)}"))
            yield from (f"  {line}" for line in column)
            yield from _parts(part, f"{place}/")


def _column(boxes: list[Box], links: list[Link]) -> list[str]:
    exits = {box.name: [link for link in links if link.source == box.name] for box in boxes}
    wanted = [cell_len(line) for box in boxes for line in (*box.lines, *map(_exit, exits[box.name]))]
    width = min(max([*wanted, *(cell_len(f"{box.title}  {box.caption}") + 2 for box in boxes)]), _WIDEST)
    texts = (text for box in boxes for text in (box.title, *box.lines, *map(_exit, exits[box.name])))
    width = max(width, *(cell_len(line) for text in texts for line in wrapped(text, width)))
    rows = [row for box in boxes for row in _rows(box, exits[box.name], width)]
    rails = _rails(rows)
    return [(row[0] + _right_of(number, row, rails)).rstrip() for number, row in enumerate(rows)]


def _exit(link: Link) -> str:
    return f"{link.text} → {shown(link.target, 60)}"


def _rows(box: Box, exits: list[Link], width: int) -> list[_Row]:
    corners = "╭╮╰╯" if box.kind == "end" else "┌┐└┘"
    caption = f" {box.caption} ─" if box.caption else ""
    rows: list[_Row] = [(corners[0] + caption.rjust(width + 2, "─") + corners[1], None, None)]

    def add(text: str, entered: str | None = None, link: Link | None = None, right: bool = False) -> None:
        pieces = [text] if cell_len(text) <= width else wrapped(text, width)
        for number, piece in enumerate(pieces):
            gap, leaves = " " * (width - cell_len(piece)), link if number == len(pieces) - 1 else None
            line = f"│ {gap + piece if right else piece + gap} {'├' if leaves else '│'}"
            rows.append((line, entered if number == 0 else None, leaves))

    add(box.title, entered=box.name)
    for line in box.lines:
        add(f"  {line}" if cell_len(line) + 2 <= width else line)
    for link in exits:
        add(_exit(link), link=link, right=True)
    return [*rows, (corners[2] + "─" * (width + 2) + corners[3], None, None)]


def _rails(rows: list[_Row]) -> dict[str, tuple[int, int, int]]:
    """For each target: its lane, and the first and last row of its rail. Short rails go inside."""
    touching: dict[str, list[int]] = {link.target: [] for _, _, link in rows if link}
    for number, (_, entered, link) in enumerate(rows):
        if (name := link.target if link else entered) in touching:
            touching[str(name)].append(number)
    rails: dict[str, tuple[int, int, int]] = {}
    for name, numbers in sorted(touching.items(), key=lambda item: item[1][-1] - item[1][0]):
        taken = {lane for lane, first, last in rails.values() if first <= numbers[-1] and numbers[0] <= last}
        rails[name] = (min(set(range(len(taken) + 1)) - taken), numbers[0], numbers[-1])
    return rails


def _right_of(number: int, row: _Row, rails: dict[str, tuple[int, int, int]]) -> str:
    _, entered, link = row
    cells = [" "] * (3 + 2 * len(rails))
    own = rails.get(link.target if link else entered or "")
    if own:
        cells[: 2 + 2 * own[0]] = ("┄" if link and link.error else "─") * (2 + 2 * own[0])
        cells[0] = cells[0] if link else "◀"
    for lane, first, last in rails.values():
        if first < number < last:
            cells[2 + 2 * lane] = "│"  # A line that crosses a rail passes under it.
    if own:
        cells[2 + 2 * own[0]] = "╮" if number == own[1] else "╯" if number == own[2] else "┤"
    return "".join(cells)
