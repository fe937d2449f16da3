"""Writing one summary of a transcript of any length."""

from collections.abc import Sequence

from strategraph.compression.exchange import Exchange
from strategraph.compression.reader import Reader, ask_all, transcript_of
from strategraph.errors import CompressionError
from strategraph.llm.tokens import text_tokens

INSTRUCTIONS = (
    "Summarise this transcript so that the agent can carry on without it. Cover what the user asked for, "
    "what was done, what was found and decided, what failed, and what remains. Keep what still holds "
    "from any earlier notes in it."
)


async def write_summary(
    reader: Reader, exchanges: Sequence[Exchange], instructions: str | None, aim: int, cap: int
) -> str:
    """Summarise each part, then the summaries, until one is left."""
    instructions = instructions or INSTRUCTIONS

    async def read(parts: list[str]) -> list[str]:
        # A part's summary is kept well below a part, so that each round has less to read.
        tokens = min(aim, (await reader.capacity() or aim * 4) // 4) if len(parts) > 1 else aim
        question = f"{instructions} Write only the summary, in at most {max(tokens // 2, 20)} words."
        return await ask_all(reader.ask(part, question) for part in parts)

    text, question_tokens = transcript_of(exchanges), text_tokens(instructions) + 40
    while len(summaries := await reader.in_parts(text, lambda _: question_tokens, read)) > 1:
        joined = "\n".join(f"[summary of part {n}]\n{summary}" for n, summary in enumerate(summaries, 1))
        if text_tokens(joined) > text_tokens(text) * 0.8:
            raise CompressionError("the model's summaries are nearly as long as what they summarise")
        text = joined
    if text_tokens(summaries[0]) > cap:
        raise CompressionError(f"the summary is above its cap of {cap:,} tokens")
    return summaries[0]
