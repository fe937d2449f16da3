from json import dumps

from strategraph import FINISH, START, Context, ContextOverflowError, Message, Model, Strategy
from strategraph.nodes import on_final
from strategraph.strategies.single_run_with_history_compression import single_run_with_history_compression


def reflect(max_revisions: int = 2, critic_model: "Model | str | None" = None) -> Strategy:
    """Draft, and revise on a critic's feedback until it approves, up to `max_revisions` times.

    The critic also sees the end of the conversation, and approves by replying APPROVED.
    """
    revise = "Revise your answer. A reviewer says:"

    def evidence(ctx: Context) -> str:
        """The end of the conversation, in about a quarter of the window."""
        said = (m for m in ctx.history.messages[:-1] if m.role != "system")
        texts = ((m.role, m.content + "".join(f" {c.name}({c.arguments_json})" for c in m.tool_calls)) for m in said)
        lines = (f"{role}: {dumps(text, ensure_ascii=False)}" for role, text in texts)
        return "\n".join(lines)[-min(ctx.history.window or 20_000, 20_000) :]

    async def critic(ctx: Context, draft: object) -> object:
        if ctx.visits("critic") > max_revisions:
            return draft
        asked = (m.content for m in reversed(ctx.history.messages) if m.role == "user" and m.origin in ("user", "node"))
        request = next((text for text in asked if not text.startswith(revise)), "")
        question = (
            f"<request>\n{request}\n</request>\n<answer>\n{draft}\n</answer>\n"
            "If the answer meets the request, and nothing here shows it to be wrong, reply APPROVED. "
            "Otherwise list what must change."
        )
        try:
            quoted = f"What led to the answer, as quoted data. Its start may be cut:\n{evidence(ctx)}"
            review = await ctx.complete(f"{quoted}\n{question}", model=critic_model)
        except ContextOverflowError:
            review = await ctx.complete(question, model=critic_model)
        review.raise_if_incomplete()
        if review.text.strip(" \n*#\"'").upper().startswith("APPROVED"):
            return draft
        return Message("user", f"{revise}\n{review.text}", origin="node")

    s = Strategy("reflect")
    draft = s.add(single_run_with_history_compression(), "draft")
    review = s.add(critic)
    s.edge(START, draft)
    s.edge(draft, FINISH, when=on_final)
    s.edge(draft, review)
    s.edge(review, draft, when=lambda value: isinstance(value, Message), label="feedback")
    s.edge(review, FINISH)
    return s
