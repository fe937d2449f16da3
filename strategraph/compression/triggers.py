"""When to compress: ready predicates on the history, which combine with | and &."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, field

from strategraph._callables import is_predicate, lambda_source, name_of, readable_name
from strategraph._checks import check_count
from strategraph.errors import ConfigurationError
from strategraph.log.history import History

Predicate = Callable[[History], object]


@dataclass(frozen=True)
class Trigger:
    """A predicate on the `History`, with a label for pictures. Combine with `|` and `&`."""

    label: str
    test: Predicate = field(repr=False, compare=False)
    code: str = field(default="", compare=False)

    @classmethod
    def of(cls, test: Predicate) -> "Trigger":
        """Any function of the `History` as a trigger. It refuses one that could not give a verdict."""
        if getattr(test, "__annotations__", {}).get("return") is Trigger:
            raise ConfigurationError(f"Call it to get a trigger, as in {name_of(test)}(...).")
        if not is_predicate(test):
            raise ConfigurationError(
                "is_history_too_big takes a function of the history that is not async, such as tokens_over(50_000), "
                f"not {test!r}."
            )
        if isinstance(test, Trigger):
            return test
        source = lambda_source(test)
        return cls(readable_name(test), test, f"({ast.unparse(source)})" if source else name_of(test))

    def __repr__(self) -> str:
        return self.code or self.label

    def __call__(self, history: History) -> bool:
        return bool(self.test(history))

    def __or__(self, test: Predicate) -> "Trigger":
        other = Trigger.of(test)
        return Trigger(f"{self.label} or {other.label}", lambda h: self(h) or other(h), f"({self!r} | {other!r})")

    def __and__(self, test: Predicate) -> "Trigger":
        other = Trigger.of(test)
        labels = (f"({label})" if " or " in label else label for label in (self.label, other.label))
        return Trigger(" and ".join(labels), lambda h: self(h) and other(h), f"{self!r} & {other!r}")

    def __ror__(self, test: Predicate) -> "Trigger":
        return Trigger.of(test) | self

    def __rand__(self, test: Predicate) -> "Trigger":
        return Trigger.of(test) & self

    def __bool__(self) -> bool:
        raise ConfigurationError("Combine triggers with | and &, not with `or` and `and`.")


def messages_over(count: int) -> Trigger:
    """More than `count` messages."""
    check_count(messages_over=count)
    return Trigger(f"over {count:,} messages", lambda history: len(history.messages) > count, f"messages_over({count})")


def characters_over(count: int) -> Trigger:
    """More than `count` characters of text and arguments."""
    check_count(characters_over=count)
    return Trigger(
        f"over {count:,} characters", lambda history: history.characters > count, f"characters_over({count})"
    )


def tokens_over(count: int) -> Trigger:
    """More than `count` tokens in the whole request.

    What the provider has not counted is estimated by script and kind of character, and scaled to its earlier counts.
    After a compression the whole request is estimated in that way.
    """
    check_count(tokens_over=count)
    return Trigger(f"over {count:,} tokens", lambda history: history.tokens > count, f"tokens_over({count})")


def window_share_over(share: float) -> Trigger:
    """More than this share of the window, or too little room left for the reply. False with no window known.

    The reply gets the model's `max_tokens`, or else a tenth of the window up to 8,192, and never over half. It needs
    no room where the listed window is for input alone, as Gemini's and GPT-5's are.
    """
    if not isinstance(share, int | float) or not 0 < share <= 1:
        raise ConfigurationError(f"A share of the window is above 0 and at most 1, such as 0.8, not {share!r}.")

    def test(history: History) -> bool:
        return bool(history.window and history.tokens > min(share * history.window, history.capacity or history.window))

    return Trigger(f"over {share:.0%} of the window", test, f"window_share_over({share})")
