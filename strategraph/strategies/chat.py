from strategraph import FINISH, Context, Message, Reply, Strategy
from strategraph.nodes import on_final
from strategraph.strategies.single_run_with_history_compression import single_run_with_history_compression


def chat() -> Strategy:
    """One run for a whole conversation: each reply is a question that pauses it. An empty answer ends it."""

    def listen(ctx: Context, reply: Reply) -> Message | Reply:
        warning = f"\n[This reply is incomplete: {reply.finish_reason}.]" if reply.incomplete else ""
        answer = str(ctx.ask(reply.text + warning) or "").strip()
        return Message.user(answer) if answer else reply

    s = single_run_with_history_compression().copy("chat")
    s.insert(listen, before=FINISH)
    s.edge("listen", "check_history", when=lambda value: isinstance(value, Message), label="answered")
    s.edge("send_tool_result", FINISH, when=on_final, first=True)
    return s
