"""When to compress: ready predicates on the history, which combine with | and &."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, field

from strategraph._callables import lambda_source, name_of, readable_name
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

    def __repr__(self) -> str:
        return self.code or self.label

    def __call__(self, history: History) -> bool:
        return bool(self.test(history))

    def __or__(self, other: Predicate) -> "Trigger":
        label, code = f"{self.label} or {label_of(other)}", f"({self!r} | {code_of(other)})"
        return Trigger(label, lambda history: self(history) or other(history), code)

    def __and__(self, other: Predicate) -> "Trigger":
        labels = (f"({label})" if " or " in label else label for label in (self.label, label_of(other)))
        return Trigger(
            " and ".join(labels), lambda history: self(history) and other(history), f"{self!r} & {code_of(other)}"
        )

    def __ror__(self, other: Predicate) -> "Trigger":
        return Trigger(label_of(other), other, code_of(other)) | self

    def __rand__(self, other: Predicate) -> "Trigger":
        return Trigger(label_of(other), other, code_of(other)) & self

    def __bool__(self) -> bool:
        raise ConfigurationError("Combine triggers with | and &, not with `or` and `and`.")


def label_of(predicate: Predicate) -> str:
    if not callable(predicate):
        raise ConfigurationError(f"A trigger is a function of the history, not {predicate!r}.")
    return predicate.label if isinstance(predicate, Trigger) else readable_name(predicate)


def code_of(predicate: Predicate) -> str:
    if source := lambda_source(predicate):
        return f"({ast.unparse(source)})"
    return repr(predicate) if isinstance(predicate, Trigger) else name_of(predicate)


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
    """More than `count` tokens in the whole request."""
    check_count(tokens_over=count)
    return Trigger(f"over {count:,} tokens", lambda history: history.tokens > count, f"tokens_over({count})")


def window_share_over(share: float) -> Trigger:
    """More than this share of the window, or too little room left for the reply. False with no window known."""
    if not isinstance(share, int | float) or not 0 < share <= 1:
        raise ConfigurationError(f"A share of the window is above 0 and at most 1, such as 0.8, not {share!r}.")

    def test(history: History) -> bool:
        return bool(history.window and history.tokens > min(share * history.window, history.capacity or history.window))

    return Trigger(f"over {share:.0%} of the window", test, f"window_share_over({share})")


_WITH_WINDOW = window_share_over(0.8)
_WITHOUT_WINDOW = messages_over(200) | characters_over(200_000)
DEFAULT_TRIGGER = Trigger(_WITH_WINDOW.label, lambda h: (_WITH_WINDOW if h.window else _WITHOUT_WINDOW).test(h))
