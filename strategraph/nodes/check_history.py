"""CheckHistory."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from strategraph import Context, History, Spec, is_results
from strategraph.compression import Trigger, characters_over, messages_over, window_share_over

T = TypeVar("T")
_WITH_WINDOW = window_share_over(0.8)
_WITHOUT_WINDOW = messages_over(200) | characters_over(200_000)
_DEFAULT = Trigger(_WITH_WINDOW.label, lambda history: (_WITH_WINDOW if history.window else _WITHOUT_WINDOW)(history))


class CheckHistory:
    """Measures the request about to be sent, records the verdict for `on_too_big`, and hands its value on.

    Args:
        is_history_too_big: Any function of the `History`. By default, over 80% of the window, or over
            200 messages or 200,000 characters where no window is known.
    """

    def __init__(self, is_history_too_big: Callable[[History], object] | None = None) -> None:
        self.is_history_too_big = _DEFAULT if is_history_too_big is None else Trigger.of(is_history_too_big)

    def spec(self) -> Spec:
        """Tells the graph that `on_too_big` has a verdict to read."""
        return Spec("check", [Trigger.of(self.is_history_too_big).label])

    async def __call__(self, ctx: Context, value: T) -> T:
        ends_the_run = is_results(value) and any(result.is_final for result in value)
        ctx.too_big = not ends_the_run and self._is_due(await ctx.measure(value), ctx.head_start)
        ctx.trigger = self.is_history_too_big
        return value

    def _is_due(self, history: History, head_start: float) -> bool:
        """A compressor that works in the background is sent for as if the history had grown already."""
        if (verdict := self.is_history_too_big(history)) or not head_start:
            return verdict
        more, messages = head_start / (1 - head_start), list(history.messages)
        characters, tokens = (int(size * (1 + more)) for size in (history.characters, history.tokens))
        messages[:0] = messages[: int(len(messages) * more)]
        return self.is_history_too_big(replace(history, messages=messages, characters=characters, tokens=tokens))
