"""Searching one history's messages."""

import re
from collections import Counter
from collections.abc import Sequence

from strategraph._words import pairs
from strategraph.llm.messages import Message
from strategraph.log.exchanges import message_text
from strategraph.tools.references import argument_text

_MOST_WORDS = 20


def search(messages: Sequence[Message], query: str) -> list[tuple[Message, int]]:
    """Rarer words count for more, the exact phrase most, and later messages win ties."""
    words = [word.strip("\"'`()[]{},;:?!") or word for word in query.lower().split()[:_MOST_WORDS]]
    words += pairs(query)[: 2 * _MOST_WORDS]
    terms = list(dict.fromkeys([" ".join(query.lower().split()), *words])) if words else []
    found: dict[int, list[str]] = {}
    for position, message in enumerate(messages):
        text = "\n".join([message_text(message), *map(argument_text, message.tool_calls)]).lower()
        if present := [term for term in terms if term in text]:
            found[position] = present
    frequency = Counter(term for present in found.values() for term in present)

    def located(position: int) -> tuple[Message, int]:
        rarest = min(found[position], key=frequency.__getitem__)
        match = re.search(re.escape(rarest), message_text(messages[position]), re.IGNORECASE)
        return messages[position], match.start() if match else 0

    ranked = sorted(found, key=lambda n: (sum(1 + 1 / frequency[term] for term in found[n]), n), reverse=True)
    return list(map(located, ranked))
