from strategraph import FINISH, START, Strategy
from strategraph.nodes import CallLLM, ExecuteTool, SendToolResult, on_text, on_tool_calls


def single_run() -> Strategy:
    """Call the model and run its tools until it answers with text."""
    s = Strategy("single_run")
    call = s.add(CallLLM())
    execute = s.add(ExecuteTool())
    send = s.add(SendToolResult())
    s.edge(START, call)
    s.edge(call, execute, when=on_tool_calls)
    s.edge(call, FINISH, when=on_text)
    s.edge(execute, send)
    s.edge(send, execute, when=on_tool_calls)
    s.edge(send, FINISH, when=on_text)
    return s
