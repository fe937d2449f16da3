"""History: the request about to be sent, as triggers and nodes see it."""

from collections.abc import Sequence
from dataclasses import dataclass

from strategraph.llm.messages import Message


@dataclass(frozen=True, slots=True)
class History:
    """The messages that the model would be sent, system prompt included, and their size.

    `tokens` covers the whole request, tool schemas too. `window` is the context window and `capacity`
    is what remains of it after room for the reply; both are None where no window is known.
    """

    messages: Sequence[Message]
    characters: int
    tokens: int
    window: int | None = None
    capacity: int | None = None
