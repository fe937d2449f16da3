"""Fold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from strategraph import Context, Message, Spec, ToolError, is_results, tool
from strategraph.compression import Exchange, Ledger, recall

T = TypeVar("T")


@tool(idempotent=True)
def fold(note: str, replies: int = 0) -> str:
    """Close a sub-task that is finished, to save space. Its calls and results are replaced by your note.

    Args:
        note: All that you will need of it: the outcome, exact names and values, and what did not work.
        replies: How many of your latest replies it took. By default, all since the last note or message to you.
    """
    if not note.strip() or replies < 0:
        raise ToolError("Give a note on the sub-task, and 0 or more replies.")
    return "Folded. To read any of it again, use recall."


class Fold:
    """Gives the agent the tool `fold`, and replaces each sub-task that it closes with its own note.

    Insert it after `ExecuteTool`. A fold reaches back no further than the user's last message or the last note, and
    is skipped if it would save nothing. `Ledger` and `Briefing` carry the notes on, and `recall` reads the originals.
    """

    def spec(self) -> Spec:
        """Brings `fold` and `recall`."""
        return Spec("memory", ["when the agent calls fold"], [fold, recall])

    async def __call__(self, ctx: Context, value: T) -> T:
        results = value if is_results(value) else ()
        if asked := [each.call.arguments for each in results if each.call.name == fold.name and not each.is_error]:
            note = "\n".join(str(arguments.get("note", "")).strip() for arguments in asked)
            replies = [int(float(arguments.get("replies") or 0)) for arguments in asked]
            await ctx.compress(value, Folding(note, min(replies) and max(replies)), fallback=Ledger())
        return value


@dataclass(frozen=True)
class Folding:
    """The compressor for one fold."""

    note: str
    replies: int

    def __call__(self, exchanges: list[Exchange]) -> Sequence[Exchange | Message]:
        start, left = len(exchanges), self.replies or len(exchanges)
        while start and left and not _is_boundary(exchanges[start - 1]):
            start -= 1
            left -= exchanges[start].role == "assistant"
        closed = [exchange for exchange in exchanges[start:] if not exchange.pinned]
        if not closed:
            return exchanges
        first, last = closed[0].messages[0].id, closed[-1].messages[-1].id
        text = f"[Not a new request: your own note on m{first} to m{last}, which you folded.]\n{self.note}"
        note = Message("user", text, metadata={"folded": [first, last + 1]})  # By this, later notes carry it on.
        return [*exchanges[:start], note] if note.tokens < sum(each.tokens for each in closed) else exchanges


def _is_boundary(exchange: Exchange) -> bool:
    """What the user said stays, and so does an earlier note."""
    return exchange.is_note or exchange.messages[0].origin == "user"
