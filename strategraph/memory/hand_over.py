"""HandOver: a compressor that writes its note from the seven stores."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from strategraph._checks import check_count
from strategraph._text import one_line
from strategraph.compression.ledger import Ledger
from strategraph.compression.ledger_book import HAND_OVER_TITLE
from strategraph.compression.quoting import quoted
from strategraph.llm.messages import Message
from strategraph.llm.tokens import characters_within, text_tokens
from strategraph.log.events import Data, history_of
from strategraph.log.exchanges import Exchange, note, size_of
from strategraph.memory.memory import Memory
from strategraph.memory.recalling import as_data
from strategraph.memory.reducers import Stores, stores_in
from strategraph.runtime.compression import CompressionContext
from strategraph.runtime.context import Context

_SHARE = 0.35  # Of the target. The ledger and the latest exchanges get the rest.
_LATEST_NAMES = 25


@dataclass(frozen=True, kw_only=True)
class HandOver:
    """Writes a note of the requirements, plan, decisions, facts and changed files, with no model needed.

    A `Ledger` of what was done follows it, and then the latest exchanges.

    Args:
        max_tokens: The cap on the note.
    """

    max_tokens: int = 3_000

    def __post_init__(self) -> None:
        check_count(100, max_tokens=self.max_tokens)

    async def __call__(self, ctx: CompressionContext, exchanges: list[Exchange]) -> list[Exchange | str]:
        tokens = min(self.max_tokens, int(min(ctx.target, size_of(exchanges) // 2) * _SHARE))
        shown = {message.content for exchange in ctx.kept for message in exchange.messages}
        asked = {message.content: message for message in ctx.originals if message.origin == "user"}
        text = ""
        # The stores are the session's. A branch or a sub-agent has another task in hand.
        if not history_of(ctx.context.scope):
            text = write_hand_over(await _current(ctx.context), tokens, shown, asked)
        whole = {message.id for message in asked.values() if f"\n- {quoted(message).text}\n" in f"{text}\n"}
        rest = await Ledger().within(ctx, exchanges, ctx.target - (note(text).tokens if text else 0), whole)
        return [text, *rest] if text and rest != exchanges else rest


async def _current(ctx: Context) -> Stores:
    """Without the entries that have been forgotten, corrected or made stale since the session wrote them."""
    stores, memory = stores_in(ctx), ctx.cache.get(Memory)
    if not stores.facts and not stores.decisions:
        return stores
    live = {entry.id for entry in await memory.entries() if not entry.stale} if memory else set()
    facts, decisions = ({key: each[key] for key in each if key in live} for each in (stores.facts, stores.decisions))
    return dataclasses.replace(stores, facts=facts, decisions=decisions)


def write_hand_over(stores: Stores, tokens: int, shown: set[str], asked: Mapping[str, Message]) -> str:
    """Each section takes a line in turn, the most needed first, so that none crowds out the others."""
    sections = {heading: lines for heading, lines in _sections(stores, shown, asked, tokens // 3).items() if lines}
    taken: dict[str, list[str]] = {heading: [] for heading in sections}
    left = tokens - text_tokens(HAND_OVER_TITLE)
    for turn in range(max(map(len, sections.values()), default=0)):
        for heading, lines in sections.items():
            if turn < len(lines):
                cost = text_tokens(lines[turn]) + 2 + (0 if taken[heading] else text_tokens(heading) + 2)
                if cost <= left:
                    taken[heading].append(f"- {lines[turn]}")
                    left -= cost
    body = [line for heading, lines in taken.items() if lines for line in (f"## {heading}", *lines)]
    return "\n".join([HAND_OVER_TITLE, *body]) if body else ""


def _request(text: str, message: Message | None, tokens: int) -> str:
    """Whole, or left to the ledger, which has more room."""
    if message is None:  # Trimmed from the log, so the ledger does not have it.
        length = characters_within(text, tokens)
        return text if length == len(text) else f"{text[:length]} [{len(text) - length:,} more characters have expired]"
    request = quoted(message)
    return request.text if request.tokens <= tokens else f"{message.handle} is too long for here. See the ledger below."


def _sections(stores: Stores, shown: set[str], asked: Mapping[str, Message], longest: int) -> dict[str, list[str]]:
    def requests(superseded: bool) -> list[str]:
        chosen = (r for r in reversed(stores.requirements) if r["superseded"] == superseded)
        texts = dict.fromkeys(text for r in chosen for text in (r["text"], *reversed(r["follow_ups"])))
        return list(filter(None, (_request(text, asked.get(text), longest) for text in texts if text not in shown)))

    changes = sorted(stores.file_changes.items(), key=lambda pair: -pair[1]["time"])
    done = [task["title"] for task in (*stores.completed_work, *stores.tasks) if task.get("status", "done") == "done"]
    names = list(stores.working_context)[-_LATEST_NAMES:]
    return {
        "The current requirement": requests(superseded=False),
        "Tasks to do": [f"{task['title']} ({task['status']})" for task in stores.tasks if task["status"] != "done"],
        "Decisions": _entries(stores.decisions.values()),
        "Facts": _entries(stores.facts.values()),
        "Files changed": [f"{path} ({change['edits']}x)" for path, change in changes],
        "Completed": done[::-1],
        "Earlier requests, before the requirement changed": requests(superseded=True),
        "Working context": [", ".join(names)] if names else [],
    }


def _entries(records: Iterable[Data]) -> list[str]:
    shown = ({"type": r["type"], "content": one_line(r["content"], 400), "files": list(r["files"])} for r in records)
    return [as_data(record) for record in shown][::-1]
