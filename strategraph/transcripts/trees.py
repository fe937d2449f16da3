"""Logs that only grow, in which each line names its parent, so that going back leaves a branch behind."""

from typing import NamedTuple


class Link(NamedTuple):
    id: str
    parent: str | None
    """None for a root. A line whose parent is not in the file carries on from the line before."""
    is_reply: bool


def live_branch(links: list[Link]) -> set[int]:
    """The positions of the lines that lead to the model's last reply, and of those that follow from it."""
    positions = {link.id: position for position, link in enumerate(links) if link.id}
    tip = max((position for position, link in enumerate(links) if link.is_reply), default=len(links) - 1)
    followers = {tip}
    for position in range(tip + 1, len(links)):
        if (parent := links[position].parent) is not None and positions.get(parent, position - 1) in followers:
            followers.add(tip := position)
    branch: set[int] = set()
    position = earliest = tip
    while position >= 0:
        branch.add(position)
        earliest = min(earliest, position)
        if (parent := links[position].parent) is None:
            break
        position = positions.get(parent, earliest - 1)
        if position in branch:  # A loop.
            position = earliest - 1
    return branch
