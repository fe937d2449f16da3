"""LoopGuard."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from strategraph import ConfigurationError, Context, LimitExceededError, Reply, Spec, ToolCall

_REASON = "you have just made this same call, and its result is above."
_WARNING = f"{_REASON} Use that result, or try something else."
_LAST_WORD = f"{_REASON} Now answer the user from the results that you have."
_LONGEST_CYCLE = 3
_Calls = list[tuple[str, str]]


@dataclass(frozen=True, kw_only=True)
class LoopGuard:
    """Breaks a run of identical calls, or a cycle of up to three. Insert it before `ExecuteTool`.

    Calls whose results keep changing, as in polling, are not a loop.

    Args:
        max_repeats: How often the same calls may run in a row. The next time they are denied.
        warnings: How many denials the model gets before it is asked to answer with no tools on
            offer. If it repeats the calls even then, the run stops.
    """

    max_repeats: int = 2
    warnings: int = 1

    def __post_init__(self) -> None:
        for name, value, least in (("max_repeats", self.max_repeats, 1), ("warnings", self.warnings, 0)):
            if type(value) is not int or value < least:
                raise ConfigurationError(f"{name} must be a whole number, {least} or more, not {value!r}.")

    def spec(self) -> Spec:
        """For pictures."""
        return Spec("guard", [("max_repeats", self.max_repeats), ("warnings", self.warnings)])

    def __call__(self, ctx: Context, value: Reply) -> Reply:
        turns = _recent_turns(ctx, (self.max_repeats + 1) * _LONGEST_CYCLE + self.warnings + 1)
        calls = _signature(value.tool_calls)
        denials = next((n for n, turn in enumerate(turns) if not _was_denied(turn)), len(turns))
        if not calls or not self._is_loop(calls, turns[denials:]):
            return value
        if denials > self.warnings:
            raise LimitExceededError(
                f"The model keeps calling {calls[0][0]} with the same arguments, even when told to stop. "
                "Reword the task, or use a stronger model.",
                "max_repeats",
            )
        for call in value.tool_calls:
            value.deny(call, _WARNING if denials < self.warnings else _LAST_WORD)
        return value if denials < self.warnings else value.withhold_tools()

    def _is_loop(self, calls: _Calls, turns: list[tuple[_Calls, list[str]]]) -> bool:
        for period in range(1, _LONGEST_CYCLE + 1):
            # One round of a longer cycle is no evidence: reading a file again after an edit looks like that.
            rounds = self.max_repeats if period == 1 else max(self.max_repeats, 2)
            span = turns[: period * rounds]
            if (
                len(span) == period * rounds
                and span == span[:period] * rounds
                and any(calls == made for made, _ in span)
            ):
                return True
        return False


def _signature(calls: Iterable[ToolCall]) -> _Calls:
    return [(c.name, c.arguments_json if c.problem else json.dumps(c.arguments, sort_keys=True)) for c in calls]


def _was_denied(turn: tuple[_Calls, list[str]]) -> bool:
    return all(_REASON in result for result in turn[1])


def _recent_turns(ctx: Context, count: int) -> list[tuple[_Calls, list[str]]]:
    """This run's answered calls with their results, the latest first. Compression does not hide them."""
    turns: list[tuple[_Calls, list[str]]] = []
    results: list[str] = []
    for message in map(ctx.originals.__getitem__, reversed(ctx.originals)):
        if len(turns) >= count or message.origin == "user":
            break
        if message.role == "tool":
            results.append(message.content)
        elif message.tool_calls and results:
            turns.append((_signature(message.tool_calls), results))
            results = []
    return turns
