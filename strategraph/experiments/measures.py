"""What a variant's requests are scored on, apart from probes: the diagnostics, and the user's facts and metrics."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from strategraph._callables import accepts, is_async, name_of
from strategraph._text import one_line, shared_start
from strategraph.errors import ConfigurationError
from strategraph.experiments.recording import Recording, shown_text
from strategraph.llm.messages import Message
from strategraph.llm.request import Request
from strategraph.tools.references import argument_text
from strategraph.transcripts.transcript import Turn

Metric = Callable[[Request, Turn], float | bool | None]
Metrics = Mapping[str, Metric] | Iterable[Metric] | Metric

COST, PROBES, WITH_RECALL, FACTS = "cost_ratio", "probes", "probes_with_recall", "facts_kept"
NAMES, LINES, VALUES, WORDS = DIAGNOSTICS = "names_missed", "lines_missed", "values_missed", "words_missed"
"""These are given as the share that was missed. For every other measure, more is better."""

# The yardstick has its own notion of a name, so that it does not flatter the Ledger's.
_WORD = re.compile(r"[\w./-]+")
_ESCAPE = re.compile(r"\\[nt]")  # Or print("\nAfter") would use the name nAfter.
_PATH_OR_IDENTIFIER = re.compile(r"[_./]|[a-z][A-Z]")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")
_SHORTEST_LINE, _SHORTEST_SENTENCE = 20, 12
_VALUE_LENGTHS = range(3, 201)


@dataclass(frozen=True, slots=True)
class Check:
    """One thing that a request was examined for.

    Attributes:
        variant: Whose request it was.
        run: The recorded run's name.
        turn: The reply, counted from 0, that the request was for.
        measure: Its key in `Row.scores`.
        text: The name, line, value, sentence or fact that was looked for, or a probe's question.
        score: 1 if it was there. Anything less is a miss.
        kind: A probe's kind.
        expected: A probe's answer.
        answer: What the reader said instead; None if the request did not tell it.
    """

    variant: str
    run: str
    turn: int
    measure: str
    text: str
    score: float
    kind: str | None = None
    expected: str | None = None
    answer: str | None = None


class _Text:
    """A message, in the forms that are searched."""

    def __init__(self, text: str) -> None:
        self._text = text
        self.spaced = " ".join(text.split())

    @functools.cached_property
    def names(self) -> frozenset[str]:
        return frozenset(names_of(self._text))

    def has(self, measure: str, wanted: str) -> bool:
        if wanted not in self.spaced:
            return False
        if measure == VALUES:
            return bool(re.search(rf"(?<![A-Za-z0-9_]){re.escape(wanted)}(?![A-Za-z0-9_])", self.spaced))
        return measure != NAMES or wanted in self.names


class Examiner:
    """Knows what each turn of one recording went on to use, and looks for that in a variant's requests."""

    def __init__(self, recording: Recording, facts: Sequence[str], metrics: Mapping[str, Metric]) -> None:
        self._recording, self._metrics = recording, metrics
        self._text_of = functools.cache(_Text)  # Variants have most of their messages in common.
        first, *later = recording.turns
        given = self._text_of(f"{recording.system_prompt}\n{first.asked.content if first.asked else ''}")
        earlier: list[_Text] = []
        self._needed: list[list[tuple[str, str]]] = [[]]
        for last, turn in zip(recording.turns, later, strict=False):
            earlier += [
                self._text_of(shown_text(m)) for m in (*last.messages, *turn.setting, *filter(None, [turn.asked]))
            ]
            used = dict.fromkeys(_used_by(turn.reply))
            self._needed.append([each for each in used if not given.has(*each) and _shows(earlier, *each)])
        self._said = list(_sentences_by_turn(recording, given))
        everything = " ".join(text.spaced for text in (given, *earlier)).casefold() if facts else ""
        self.facts = [fact for fact in facts if _plain(fact) in everything]

    def examine(self, variant: str, requests: Sequence[Request]) -> Iterator[Check]:
        check = functools.partial(Check, variant, self._recording.name)
        messages: list[Message] = []
        texts: list[_Text] = []
        in_view: list[str] = []
        for turn, request in enumerate(requests):
            before, messages = messages, list(request.messages)
            shared = shared_start(before, messages)
            texts[shared:] = [self._text_of(shown_text(message)) for message in messages[shared:]]
            for measure, wanted in self._needed[turn]:
                yield check(turn, measure, wanted, _shows(texts, measure, wanted))
            # Nothing tells when a sentence is needed, so each counts once: at the first turn that lacks it.
            doubtful = [*(in_view if shared < len(before) else ()), *self._said[turn]]
            lost = dict.fromkeys(each for each in doubtful if not _shows(texts, WORDS, each))
            yield from (check(turn, WORDS, sentence, 0) for sentence in lost)
            in_view = [sentence for sentence in (*in_view, *self._said[turn]) if sentence not in lost]
            yield from (check(turn, name, "", score) for name, score in self._own_scores(request, turn))
        last = len(self._recording.turns) - 1
        yield from (check(last, WORDS, sentence, 1) for sentence in in_view)
        at_the_end = " ".join(text.spaced for text in texts).casefold() if len(requests) > last and self.facts else ""
        yield from (check(last, FACTS, fact, _plain(fact) in at_the_end) for fact in self.facts)

    def _own_scores(self, request: Request, number: int) -> Iterator[tuple[str, float]]:
        for name, metric in self._metrics.items():
            where = f"The metric {name!r}, at turn {number} of {self._recording.name},"
            try:
                score = metric(request, self._turns[number])
            except Exception as error:
                raise ConfigurationError(f"{where} raised {type(error).__name__}: {error}") from error
            if score is not None:
                if not is_score(score):
                    raise ConfigurationError(
                        f"{where} gave {score!r:.80}. Return a bool, a number from 0 to 1, or None to pass a turn over."
                    )
                yield name, float(score)

    @functools.cached_property
    def _turns(self) -> list[Turn]:
        return [self._recording.transcript.cut(number) for number in range(len(self._recording.turns))]


def is_score(value: Any) -> bool:
    return hasattr(value, "__float__") and 0 <= float(value) <= 1


def named_metrics(metrics: Metrics) -> dict[str, Metric]:
    given = metrics if isinstance(metrics, Iterable) and not isinstance(metrics, str) else [metrics]
    named: dict[str, Metric] = {}
    for name, metric in given.items() if isinstance(given, Mapping) else ((name_of(each), each) for each in given):
        if not callable(metric) or not accepts(metric, 2) or is_async(metric):
            raise ConfigurationError(f"A metric is a plain function of (request, turn), not {metric!r:.80}.")
        if name in (*named, *DIAGNOSTICS, COST, FACTS) or str(name).partition("/")[0] in (PROBES, WITH_RECALL):
            raise ConfigurationError(f"Another measure is called {name!r}. Give metrics= a dict of name to function.")
        named[str(name)] = metric
    return named


def title_of(measure: str) -> str:
    built_in = {COST: "cost", WORDS: "user's words missed"}
    spaced = measure.replace("_", " ") if measure in (*DIAGNOSTICS, FACTS, WITH_RECALL) else measure
    return one_line(built_in.get(measure, spaced), 60)


def names_of(text: str) -> list[str]:
    words = dict.fromkeys(word.rstrip(".").strip("-") for word in _WORD.findall(_ESCAPE.sub(" ", text)))
    return [w for w in words if len(w) >= 6 and _PATH_OR_IDENTIFIER.search(w) and any(map(str.isalpha, w))]


def _used_by(reply: Message) -> Iterator[tuple[str, str]]:
    for call in reply.tool_calls:
        yield from ((NAMES, name) for name in names_of(argument_text(call)))
        for value in values_of(call.arguments):
            lines = [" ".join(line.split()) for line in value.strip().split("\n")]
            if len(lines) > 1:
                yield from ((LINES, line) for line in lines if len(line) >= _SHORTEST_LINE)
            elif len(lines[0]) in _VALUE_LENGTHS:
                yield VALUES, lines[0]


def values_of(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from values_of(item)
    elif not isinstance(value, bool | None):
        yield str(value)


def _sentences_by_turn(recording: Recording, given: _Text) -> Iterator[list[str]]:
    """What the user said since the turn before. The task is left out, since it is pinned."""
    met: set[str] = set()
    new: list[str] = []
    for message in recording.transcript.messages:
        if message.role == "assistant":
            yield new
            new = []
        elif (message.role, message.origin) == ("user", "user"):
            for sentence in (" ".join(part.split()) for part in _SENTENCE_END.split(message.content)):
                if len(sentence.encode()) >= _SHORTEST_SENTENCE and sentence not in met:
                    met.add(sentence)
                    new += [] if given.has(WORDS, sentence) else [sentence]


def _shows(texts: list[_Text], measure: str, wanted: str) -> bool:
    return any(text.has(measure, wanted) for text in reversed(texts))


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())
