"""RetrieveFactsFromHistory: the history becomes the answers to a few questions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import pydantic

from strategraph._checks import check_count
from strategraph._text import one_line
from strategraph.errors import CompressionError, ConfigurationError, ContextOverflowError, ModelError
from strategraph.llm.messages import Message
from strategraph.llm.tokens import characters_within, text_tokens
from strategraph.log.exchanges import NOTE_HEADING, Exchange
from strategraph.runtime.compression import CompressionContext
from strategraph.runtime.reading import ask_all

_TITLE = "Facts so far"
_QUESTION_TOKENS = 110
Facts = list[str]


class FactType(StrEnum):
    """Whether a concept has one current answer, or a list that grows."""

    SINGLE = "single"
    MULTIPLE = "multiple"


@dataclass(frozen=True)
class Concept:
    """One thing to remember: a short `keyword`, and a `description` that is put to the model as a question."""

    keyword: str
    description: str
    fact_type: FactType = FactType.MULTIPLE

    def __post_init__(self) -> None:
        if not all(isinstance(text, str) and text.strip() for text in (self.keyword, self.description)):
            raise ConfigurationError("A Concept needs a keyword and a description, both as text.")
        if "\n" in self.keyword or self.fact_type not in tuple(FactType):
            raise ConfigurationError("A Concept's keyword is one line, and its type FactType.SINGLE or MULTIPLE.")


@dataclass(frozen=True, init=False)
class RetrieveFactsFromHistory:
    """Asks the retrieval model one question a concept, eight at a time, and keeps only the answers.

    Facts carry over to the next compression unless the model calls them outdated. The note stays
    within `max_tokens` by letting a concept's oldest facts go. A concept that fails keeps its
    earlier facts, and is reported in the note, the event and a warning.
    """

    concepts: tuple[Concept, ...]
    max_tokens: int
    needs_model = True

    def __init__(self, *concepts: Concept, max_tokens: int = 3_000) -> None:
        if not concepts or not all(isinstance(concept, Concept) for concept in concepts):
            raise ConfigurationError("RetrieveFactsFromHistory takes one or more Concepts. Unpack a list with *.")
        if len({concept.keyword for concept in concepts}) < len(concepts):
            raise ConfigurationError("Two concepts have the same keyword. Give each its own.")
        check_count(1, max_tokens=max_tokens)
        object.__setattr__(self, "concepts", concepts)
        object.__setattr__(self, "max_tokens", max_tokens)

    def as_code(self, brief: bool) -> str:
        """The Python that builds it. With `brief`, for a picture, each concept is only its keyword."""
        whole = (
            f"Concept({c.keyword!r}, {c.description!r}, FactType.{FactType(c.fact_type).name})" for c in self.concepts
        )
        concepts = [c.keyword for c in self.concepts] if brief else list(whole)
        concepts = ["*CODING_CONCEPTS"] if self.concepts == CODING_CONCEPTS else concepts
        settings = [] if self == RetrieveFactsFromHistory(*self.concepts) else [f"max_tokens={self.max_tokens}"]
        return f"RetrieveFactsFromHistory({', '.join([*concepts, *settings])})"

    async def __call__(self, ctx: CompressionContext, exchanges: list[Exchange]) -> list[str]:
        earlier = _latest_facts(ctx.originals)
        whole = min(self.max_tokens, (ctx.room or self.max_tokens) * 3 // 4)
        share = max(whole // len(self.concepts), 20)
        longest = max(text_tokens(concept.description) for concept in self.concepts)

        def room_for_known(capacity: int | None) -> int:
            return share if capacity is None else min(share, capacity // 4)

        async def read(parts: list[str], capacity: int | None) -> list[tuple[Facts, str | None]]:
            known_tokens = room_for_known(capacity)
            asked = (_retrieve(ctx, c, earlier.get(c.keyword, []), parts, known_tokens) for c in self.concepts)
            return await ask_all(asked)

        answers = await ctx.in_parts(
            exchanges, read, lambda capacity: _QUESTION_TOKENS + longest + room_for_known(capacity)
        )
        if all(failure for _, failure in answers):
            raise CompressionError(f"no concept could be retrieved: {answers[0][1]}")
        lines = [_TITLE, "(Any messages after this one are newer.)"]
        for concept, (facts, failure) in zip(self.concepts, answers, strict=True):
            lines += [f"## {concept.keyword}", *(f"- {fact}" for fact in _newest(facts, share))]
            if failure:
                ctx.report(f"The concept {concept.keyword!r} could not be retrieved: {failure}")
                lines.append("(This could not be brought up to date.)")
        return ["\n".join(lines)]


async def _retrieve(
    ctx: CompressionContext, concept: Concept, facts: Facts, parts: list[str], known_tokens: int
) -> tuple[Facts, str | None]:
    """The concept's facts, and what went wrong if anything did."""
    for part in parts:
        listed = _newest(facts, known_tokens)
        try:
            answer = parse_answer(await ctx.ask(part, _question(concept, listed)))
        except ContextOverflowError:
            raise
        except (CompressionError, ModelError) as error:
            return facts, str(error)
        found = [" ".join(fact.strip().splitlines()) for fact in answer.facts if fact.strip()]
        if concept.fact_type == FactType.SINGLE:
            facts = [" ".join(found)] if found else facts
        else:
            outdated = {fact for number, fact in enumerate(listed, 1) if number in answer.outdated}
            facts = list(dict.fromkeys([*(fact for fact in facts if fact not in outdated), *found]))
    return facts, None


def _question(concept: Concept, known: Facts) -> str:
    listed = "".join(f"\n{number}. {fact}" for number, fact in enumerate(known, 1))
    if concept.fact_type == FactType.SINGLE:
        form = 'Reply with JSON only: {"facts": ["the one current answer"]}, or an empty list if there is nothing new.'
    elif not known:
        form = 'Reply with JSON only: {"facts": ["one short fact", "another", ...]}. The list may be empty.'
    else:
        form = (
            'Reply with JSON only: {"facts": ["one short new fact", ...], "outdated": [numbers of known facts '
            "that no longer hold]}. Either list may be empty."
        )
    known_part = f"Known so far:{listed}\n" if known else ""
    return f"{known_part}{form}\nThe question ({concept.keyword}): {concept.description}"


def _newest(facts: Facts, tokens: int) -> Facts:
    kept: Facts = []
    for fact in reversed(facts):
        if text_tokens(fact) + 3 > tokens:
            return kept or [one_line(fact, max(characters_within(fact, tokens), 20))]
        tokens -= text_tokens(fact) + 3
        kept.insert(0, fact)
    return kept


def _latest_facts(originals: Sequence[Message]) -> dict[str, Facts]:
    """From the log, since a fallback may have replaced the note in the view."""
    notes = (m.content for m in reversed(originals) if m.origin == "summary")
    text = next((note for note in notes if note.startswith(f"{NOTE_HEADING}{_TITLE}\n")), "")
    return {section.partition("\n")[0]: re.findall(r"\n- (.*)", section) for section in text.split("\n## ")[1:]}


class Answer(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(coerce_numbers_to_str=True)

    facts: list[str] = pydantic.Field(validation_alias=pydantic.AliasChoices("facts", "fact"))
    outdated: list[int] = []

    @pydantic.field_validator("facts", mode="before")
    @classmethod
    def _one_is_a_list(cls, value: object) -> object:
        return [] if value is None else [value] if isinstance(value, str) else value


def parse_answer(text: str) -> Answer:
    """JSON, with or without a fence or a preamble. Small models answer in plain lines, which count too."""
    fenced = re.search(r"```(?:json)?\s*([\[{].*[\]}])\s*```", text, re.DOTALL)
    embedded = re.search(r"\{\s*\"facts?\".*\}", text, re.DOTALL)
    body = fenced[1] if fenced else embedded[0] if embedded else text
    if re.match(r"\[\s*[\"\]{]", body):
        body = f'{{"facts": {body}}}'
    try:
        if body.startswith("{") or '"facts"' in body:
            return Answer.model_validate_json(body)
        return Answer(facts=[re.sub(r"^\s*([-*•]|\d+[.)])\s+", "", line) for line in text.splitlines()])
    except pydantic.ValidationError as error:
        raise CompressionError(f"the answer is not in the form asked for ({error.errors()[0]['msg']})") from None


CODING_CONCEPTS = (
    Concept(
        "project-structure",
        "Which folders, files and modules matter here, and what is each for? Give exact paths.",
    ),
    Concept(
        "dependencies",
        "Which languages, libraries, versions and services does the project need, and how is it built and tested?",
    ),
    Concept(
        "achievements",
        "What has the agent completed? For each change, name the file and say whether it was checked.",
    ),
    Concept(
        "goal",
        "What does the user want in the end, with every constraint that they have set?",
        FactType.SINGLE,
    ),
    Concept(
        "tool-interactions",
        "Which commands and tool calls are worth repeating or avoiding? Give each exactly, with how it ended.",
    ),
    Concept(
        "key-findings",
        "What has been learnt about the code and the problem: causes, ruled-out ideas, errors and symbols?",
    ),
    Concept(
        "current-status",
        "Where does the work stand now? Say what the agent was in the middle of, and what passes or fails.",
        FactType.SINGLE,
    ),
    Concept(
        "pending-tasks",
        "What is still to be done before the goal is met?",
    ),
)
"""Eight concepts for coding agents: `RetrieveFactsFromHistory(*CODING_CONCEPTS)`."""
