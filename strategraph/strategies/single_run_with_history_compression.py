from collections.abc import Callable
from typing import Any

from strategraph import FINISH, START, ContextOverflowError, History, Model, Strategy
from strategraph.nodes import (
    CallLLM,
    CheckHistory,
    Compress,
    ExecuteTool,
    SendToolResult,
    on_text,
    on_too_big,
    on_tool_calls,
    on_tool_results,
)


def single_run_with_history_compression(
    is_history_too_big: "Callable[[History], object] | None" = None,
    compression_strategy: "Callable[..., Any] | None" = None,
    retrieval_model: "Model | str | None" = None,
) -> Strategy:
    """`single_run`, with the history compressed when it is too big or the provider refuses it."""
    s = Strategy("single_run_with_history_compression")
    check = s.add(CheckHistory(is_history_too_big))
    compress = s.add(Compress(compression_strategy, retrieval_model))
    call = s.add(CallLLM())
    execute = s.add(ExecuteTool())
    send = s.add(SendToolResult())
    s.edge(START, check)
    s.edge(check, compress, when=on_too_big)
    s.edge(check, send, when=on_tool_results)
    s.edge(check, call)
    s.edge(compress, send, when=on_tool_results)
    s.edge(compress, call)
    s.edge(call, execute, when=on_tool_calls)
    s.edge(call, FINISH, when=on_text)
    s.edge(call, compress, on_error=ContextOverflowError)
    s.edge(execute, check)
    s.edge(send, execute, when=on_tool_calls)
    s.edge(send, FINISH, when=on_text)
    s.edge(send, compress, on_error=ContextOverflowError)
    return s
