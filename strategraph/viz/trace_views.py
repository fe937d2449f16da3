"""The histories that a trace shows, stored so that the page grows only as fast as the log."""

from dataclasses import dataclass, field

from strategraph.llm.attachments import Document
from strategraph.llm.messages import Message
from strategraph.log.records import message_record
from strategraph.viz.page import Pool

Piece = int | list[int]
"""A message's index, or the start and length of a stretch of the view before."""


@dataclass
class Latest:
    """The last view taken of one history."""

    number: int = -1
    source: list[Message] | None = None
    indexes: list[int] = field(default_factory=list)


class Views:
    """Holds each text and message once, and each view as its difference from the one before in its history."""

    def __init__(self) -> None:
        self.texts = Pool()
        self.messages = Pool()
        self.differences: list[list[Piece]] = []
        """Each begins with the number of the view that it differs from, or -1."""
        self._seen: dict[int, tuple[Message, int]] = {}
        """By identity. Holding the message keeps its address from being used again."""

    def message(self, message: Message) -> int:
        if id(message) not in self._seen:
            record = message_record(message) | {"content": self.texts.index(message.content), "tokens": message.tokens}
            if message.images:  # The page cannot show a PDF, so it holds only the name.
                urls = (f"document:{each.name}" if isinstance(each, Document) else each.url for each in message.images)
                record["images"] = [self.texts.index(url) for url in urls]
            self._seen[id(message)] = message, self.messages.index(record)
        return self._seen[id(message)][1]

    def view(self, messages: list[Message], latest: Latest) -> int:
        """The number of this view. `messages` is a conversation's, so the same list can only have grown."""
        pieces: list[Piece]
        if messages is latest.source:
            added = [self.message(message) for message in messages[len(latest.indexes) :]]
            if not added:
                return latest.number
            pieces = [[0, len(latest.indexes)], *added]
            latest.indexes += added
        else:
            indexes = [self.message(message) for message in messages]
            pieces = _difference(latest.indexes, indexes)
            latest.source, latest.indexes = messages, indexes
        self.differences.append([latest.number, *pieces])
        latest.number = len(self.differences) - 1
        return latest.number


def _difference(old: list[int], new: list[int]) -> list[Piece]:
    places = {index: place for place, index in enumerate(old)}
    pieces: list[Piece] = []
    for index in new:
        last = pieces[-1] if pieces else None
        if index not in places:
            pieces.append(index)
        elif isinstance(last, list) and sum(last) == places[index]:
            last[1] += 1
        else:
            pieces.append([places[index], 1])
    return pieces
