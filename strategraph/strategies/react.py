from strategraph import FINISH, ContextOverflowError, Strategy
from strategraph.nodes import CallLLM, Compress, on_final, on_text, on_tool_calls
from strategraph.strategies.single_run_with_history_compression import single_run_with_history_compression


def react() -> Strategy:
    """Reason, then act: each action follows a turn in which the model thinks in words."""

    def told_to_act(thought: object) -> str:
        return "Now act: call a tool, or give your final answer."

    s = single_run_with_history_compression().copy("react")
    s.instructions = "After a request or a tool's result, write only your reasoning. Act when you are told to."
    act = s.add(CallLLM(), "act")
    make_room = s.add(Compress(), "make_room")
    for reason in ("call_llm", "send_tool_result"):
        s.remove_edge(reason, FINISH)
        s.edge(reason, act, when=on_text, transform=told_to_act)
    s.edge("send_tool_result", FINISH, when=on_final, first=True)
    s.edge(act, "execute_tool", when=on_tool_calls)
    s.edge(act, FINISH, when=on_text)
    s.edge(act, make_room, on_error=ContextOverflowError)
    s.edge(make_room, act)
    return s
