"""CheckHistory."""

from typing import TypeVar, cast

from strategraph._callables import is_predicate, name_of
from strategraph.compression.triggers import DEFAULT_TRIGGER, Predicate, Trigger, label_of
from strategraph.errors import ConfigurationError
from strategraph.runtime.context import Context
from strategraph.tools.results import ToolResults, is_results

T = TypeVar("T")


class CheckHistory:
    """Measures the request about to be sent, records the verdict for `on_too_big`, and hands its value on.

    Args:
        is_history_too_big: Any function of the `History`. By default, over 80% of the window, or over
            200 messages or 200,000 characters where no window is known.
    """

    _role = "measures"

    def __init__(self, is_history_too_big: Predicate | None = None) -> None:
        self.is_history_too_big = DEFAULT_TRIGGER if is_history_too_big is None else is_history_too_big
        trigger = self.is_history_too_big
        if getattr(trigger, "__annotations__", {}).get("return") is Trigger:
            raise ConfigurationError(f"Call it to get a trigger, as in {name_of(trigger)}(...).")
        if not is_predicate(trigger):
            raise ConfigurationError(
                "is_history_too_big takes a function of the history that is not async, such as tokens_over(50_000), "
                f"not {trigger!r}."
            )

    def _describe(self, agent_model: str | None) -> tuple[str, list[str]]:
        return "check", [label_of(self.is_history_too_big)]

    async def __call__(self, ctx: Context, value: T) -> T:
        ends_the_run = is_results(value) and any(result._is_final for result in cast(ToolResults, value))
        ctx._too_big = not ends_the_run and bool(self.is_history_too_big(await ctx.measure(value)))
        ctx._trigger = self.is_history_too_big
        return value
