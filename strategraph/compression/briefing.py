"""Briefing: a model's notes on each span of the session, beside the exact part of a ledger."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from strategraph._checks import check_count
from strategraph._words import pairs
from strategraph.compression.ledger import Ledger
from strategraph.errors import CompressionError
from strategraph.llm.messages import Message
from strategraph.llm.tokens import text_tokens
from strategraph.log.excerpts import capped, excerpt, what_fits
from strategraph.log.exchanges import NOTE_HEADING, Exchange, group, note, size_of
from strategraph.runtime.compression import CompressionContext
from strategraph.runtime.reading import ask_all

TITLE = "# Briefing"
_OPENING = f"{TITLE}\nNotes on each stretch of the messages, by their handles. A later one overrules an earlier one."
_WRITTEN_SHARE = 0.72  # Of the target, or of `max_tokens`. The exact part and the latest exchanges get the rest.
_LEAST_ROOM = 150
_SHRINKS_BY = 8
_AFTER_MERGING = 0.72  # Of the room, so that the next span fits with no merge.
_LEEWAY = 1.3  # A model cannot count its words.
_MOST_READ_BACK = 1.5  # Times the size of the view, of what other compressions removed unread.
_LONGEST_RESULT = 3_000
_LONGEST_TASK = 400
_HEADING = re.compile(r"\n\n## m(\d+) to m(\d+)\n")
_NEXT = re.compile(r"(?m)^[#* ]*Next\**(?::|$)")
_TOPIC = re.compile(r"(?m)^[-#* ]*(Findings|Changes|Decisions|Rules|Dead ends)\b")
_NO_NOTES = re.compile(
    r"(?i)\W*(ok(ay)?|done|sure|yes|no)\W*|(i['’]m |i am )?(sorry|i can['’]?(no)?t|unable)\b.{0,200}"
)
_MOST_TRIES_IN_PLACE = 2

_IN_PLACE = (
    "[This comes from the program that runs you, and not from the user. Do not go on with the conversation, and do not "
    "call a tool.] The messages above are about to be removed to save space. "
)
_ONLY_NEW = "The earlier notes stay, so give only what is new since, and say where it overturns them. "
_WHAT_TO_KEEP = """Be specific: give names, paths, values, counts, dates and error messages exactly. Cover each of \
these that there is:
- Findings: what was learnt about the problem, the people and the surroundings, what each check or test showed, and \
the details that were read or told and would otherwise have to be looked up or asked again.
- Changes: what was changed, made or agreed, how, and which of it was undone.
- Decisions, each with its reason.
- Rules: requirements, wishes and conventions that still hold, each with who or which file stated it.
- Dead ends: everything that was tried or suspected and came to nothing, each with why.
The opening instructions and request stay in view, so do not repeat them. Write terse lines under those headings, \
and nothing else, in at most {words} words. Use that room if there is that much to keep."""
_WRITE = (
    "Write the notes from which a colleague could carry on, with no need to ask or try anything again. {only_new}"
    f'{_WHAT_TO_KEEP} End with a line that begins "Next:", on where things stand and what remains.'
)
_MERGE = (
    "These are notes on a session, the oldest first. Rewrite those on m{first} to m{last} as one, to save space. Any "
    "later ones stay as they are. Say each thing once, and leave out what was overtaken and no longer matters, but "
    f"keep every distinct fact, rule and dead end. {_WHAT_TO_KEEP}"
)


@dataclass(frozen=True)
class _Span:
    """The model's notes on the messages with these ids and those between."""

    first: int
    last: int
    notes: str

    def __str__(self) -> str:
        return f"\n\n## m{self.first} to m{self.last}\n{self.notes}"


@dataclass(frozen=True, kw_only=True)
class Briefing:
    """Keeps a model's notes, an exact record from the log, and the latest exchanges.

    Each span of messages is read once, from the originals, and its notes then stay word for word until room runs out.
    That room is about seven tenths of the target, and the older notes are then merged. With a target under about 200
    tokens, `Ledger` does the work.

    The agent's own model is asked with `ask_in_place`, and neither the question nor the answer becomes a turn. If that
    cannot be done or gives no notes, the span is sent as a quoted transcript, as it is to any other model.

    If the model fails, the next briefing reads what was missed, up to one and a half times the history's size.
    Anything older is left to the exact record and `recall`, and the event says so.

    Args:
        max_tokens: The cap on both notes together, apart from the user's own words.
        any_model: False leaves the work to `Ledger` where the model is scripted or local, as the default does.
    """

    max_tokens: int = 6_000
    any_model: bool = True
    needs_model = True

    def __post_init__(self) -> None:
        check_count(100, max_tokens=self.max_tokens)

    def as_code(self, brief: bool) -> str:
        """The Python that builds it. With `brief`, for a picture, it names `Ledger` too where that may do the work."""
        settings = [f"max_tokens={self.max_tokens}"] * (self.max_tokens != Briefing.max_tokens)
        if brief and not self.any_model:
            return f"Briefing({''.join(settings)}) or Ledger()"
        return f"Briefing({', '.join(settings + ['any_model=False'] * (not self.any_model))})"

    async def __call__(self, ctx: CompressionContext, exchanges: list[Exchange]) -> Sequence[Exchange | str]:
        room = int(min(ctx.target, self.max_tokens) * _WRITTEN_SHARE)
        if room < _LEAST_ROOM or not (self.any_model or ctx.model.writes_summaries):
            return await ctx.attempt(Ledger(max_tokens=self.max_tokens), exchanges)
        originals = ctx.originals
        earlier = next((m for m in reversed(originals) if _is_briefing(m)), None)
        spans = _spans_in(earlier.content) if earlier else []
        if unread := _unread(ctx, exchanges, originals, spans[-1].last if spans else 0):
            latest = await _write(ctx, unread, spans, room)
            spans = [*(_Span(s.first, s.last, _without_next(s.notes)) for s in spans), latest]
        if not spans:
            return exchanges
        if _size(spans) > room:
            spans = await _merge(ctx, spans, room)
        written = note(_OPENING + "".join(map(str, spans)))
        exact = Ledger(max_tokens=max(self.max_tokens - written.tokens, 100))
        replaced = [message.id for message in originals if _is_briefing(message)]
        rest = [exchange for exchange in exchanges if not _is_briefing(exchange.messages[0])]
        left = max(ctx.target - written.tokens, int(ctx.target * (1 - _WRITTEN_SHARE)))
        return [written, *await exact.within(ctx, rest, left, replaced, only_exact=True)]


def _is_briefing(message: Message) -> bool:
    return message.origin == "summary" and message.content.startswith(NOTE_HEADING + TITLE)


def _spans_in(text: str) -> list[_Span]:
    """The note is the only copy, so what is erased from it is gone."""
    parts = iter(_HEADING.split(text)[1:])
    return [_Span(int(first), int(last), notes) for first, last, notes in zip(parts, parts, parts, strict=True)]


def _size(spans: Sequence[_Span]) -> int:
    return text_tokens("".join(map(str, spans)))


def _unread(ctx: CompressionContext, given: list[Exchange], originals: Sequence[Message], after: int) -> list[Exchange]:
    """What the model has seen and no span covers: as it was shown, or from the log if a compression changed that."""
    view = {message.id: message for message in ctx.context.history.messages}
    given_ids = {message.id for exchange in given for message in exchange.messages}
    unseen = [message.id for exchange in ctx.kept for message in exchange.messages if message.id not in given_ids]
    end = min(unseen, default=originals[-1].id + 1)
    since = [message for message in originals if message.id > after]
    folded = {n for m in since if m.metadata and "folded" in m.metadata for n in range(*m.metadata["folded"])}
    wanted = [m for m in since if m.id < end and _is_lasting(m) and (m.id in view or m.id not in folded)]
    left, unread, skipped = _MOST_READ_BACK * max(ctx.context.history.tokens, 2 * ctx.target), [], 0
    for exchange in reversed(group(wanted, {each.messages[0].id for each in ctx.kept})):
        shown = exchange.map(lambda message: view.get(message.id, message))
        is_in_view = exchange.messages[0].id in view
        if exchange.messages[0].id <= ctx.compressed_through or not is_in_view:
            whole = exchange.map(lambda m: capped(m, max(view[m.id].tokens if m.id in view else 0, _LONGEST_RESULT)))
            if (left := left - max(whole.tokens - is_in_view * shown.tokens, 0)) >= 0:
                shown = whole
            elif not is_in_view:
                skipped += len(exchange.messages)
                continue
        unread.append(shown)
    if skipped:
        ctx.report(f"The notes leave out {skipped:,} older messages, which other compressions had removed.")
    return unread[::-1] if size_of(unread) else []


def _is_lasting(message: Message) -> bool:
    """What is replaced, withdrawn or shown once must not outlive itself in a note."""
    is_passing = (
        message.lifetime == "next_request" or message.key or (message.role, message.origin) == ("user", "memory")
    )
    return not is_passing and message.role != "system" and message.origin != "summary"


async def _write(ctx: CompressionContext, unread: list[Exchange], spans: list[_Span], room: int) -> _Span:
    share = max((room - _size(spans)) * 0.4, room * (1 - _AFTER_MERGING))
    tokens = int(max(min(size_of(unread) / _SHRINKS_BY, share), min(room / 2, 200)))
    said = spans[-1].notes if spans else " ".join(exchange.messages[0].content for exchange in unread)
    words, only_new = _words_in(tokens, said), _ONLY_NEW if spans else ""

    def question(parts: int = 1) -> str:
        return _WRITE.format(only_new=only_new, words=max(words // parts, 30))

    async def read(parts: list[str], capacity: int | None) -> list[str]:
        return await ask_all(ctx.ask(part, question(len(parts))) for part in parts)

    if (notes := await _in_place(ctx, question(), spans[-1].last if spans else 0, int(tokens * _LEEWAY))) is None:
        task = next((e.messages[0] for e in ctx.kept if e.messages[0].origin == "user" and e not in unread), None)
        shown = task and what_fits(task, _LONGEST_TASK)
        setting = group([excerpt(task, shown) if shown else task] if task else []) + [note(s.notes) for s in spans[-1:]]
        *others, last = await ctx.in_parts([*setting, *unread], read, lambda _: text_tokens(question()))
        notes = "\n".join(map(_checked, [*map(_without_next, others), last]))
    return _Span(unread[0].messages[0].id, unread[-1].messages[-1].id, _demoted(notes))


async def _in_place(ctx: CompressionContext, question: str, after: int, tokens: int) -> str | None:
    """Only the form of the answer tells notes from the agent going on. One that keeps doing so is left alone."""
    cache, calls = ctx.context.cache, ctx.context.usage.calls
    if cache.get(_in_place, 0) >= _MOST_TRIES_IN_PLACE:
        return None
    answer = await ctx.ask_in_place(_IN_PLACE + question, after=after, answer_tokens=tokens)
    if answer and (_NEXT.search(answer) or _TOPIC.search(answer)):
        cache[_in_place] = 0
        return answer
    cache[_in_place] = cache.get(_in_place, 0) + (ctx.context.usage.calls > calls)
    return None


async def _merge(ctx: CompressionContext, spans: list[_Span], room: int) -> list[_Span]:
    """All but the latest, unless that leaves the others too little."""
    kept = spans[-1:] if len(spans) > 1 and _size(spans[-1:]) <= room // 2 else []
    old, tokens = spans[: len(spans) - len(kept)], int(room * _AFTER_MERGING) - _size(kept)
    words = _words_in(tokens, spans[-1].notes)

    async def read(parts: list[str], capacity: int | None) -> list[str]:
        question = _MERGE.format(first=old[0].first, last=old[-1].last, words=max(words // len(parts), 30))
        return await ask_all(ctx.ask(part, question) for part in parts)

    for _ in range(2):
        answers = await ctx.in_parts([note("".join(map(str, spans)))], read, lambda _: text_tokens(_MERGE))
        merged = _Span(old[0].first, old[-1].last, _demoted("\n".join(map(_checked, answers))))
        if _size([merged, *kept]) <= room * _LEEWAY:
            return [merged, *kept]
        words = words * tokens // _size([merged])
    raise CompressionError(f"the model's notes are far above the {room:,} tokens that there is room for")


def _words_in(tokens: int, sample: str) -> int:
    """Terse notes take two tokens a word, and more in most other scripts."""
    if len(sample.encode(errors="replace")) < 1.3 * len(sample):
        return tokens // 2
    words = len(sample.split()) + len(pairs(sample)) / 2
    return int(tokens / max(text_tokens(sample) / max(words, 1), 2))


def _checked(notes: str) -> str:
    if _NO_NOTES.fullmatch(notes):
        raise CompressionError("the model's answer is no notes")
    return notes


def _without_next(notes: str) -> str:
    """What was next is stale once more has happened. It goes only if it is the closing part."""
    start = max((found.start() for found in _NEXT.finditer(notes)), default=0)
    return notes[:start].strip() if start and not _TOPIC.search(notes, start) else notes


def _demoted(notes: str) -> str:
    """So that no heading of the model's passes for that of a span."""
    return re.sub(r"(?m)^#+ *", "### ", notes)
