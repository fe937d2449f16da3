"""Asking a model about quoted text, for an answer in JSON."""

import itertools
import json
import re
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import pydantic

from strategraph.experiments.spending import CachedModel
from strategraph.llm.messages import Message, ToolCall
from strategraph.llm.request import INCOMPLETE, Request
from strategraph.tools.results import ToolResult, as_message

T = TypeVar("T")
TOOL_ROUNDS = 2
_THINKING = re.compile(r"\A\s*<(think|thinking)>.*?</\1>", re.DOTALL)


class Unusable(Exception):
    """Twice in a row, the model did not answer in the form that was asked for."""


def tagged(tag: str, text: str) -> str:
    return f"<{tag}>\n{re.sub(f'(?i)<(?=/?{tag})', '&lt;', text)}\n</{tag}>"


async def ask_for(
    model: CachedModel,
    request: Request,
    read: Callable[[Any], T],
    run_tool: Callable[[ToolCall], Awaitable[ToolResult]] | None = None,
) -> tuple[T, list[Message]]:
    """What `read` makes of the JSON in the reply, and the conversation that led to it."""
    messages, failed = list(request.messages), list[Request]()
    for calls_made in itertools.count():
        asked = Request(tuple(messages), request.tools)
        completion = await model.complete(asked)
        messages.append(reply := completion.message)
        if reply.tool_calls and run_tool and calls_made < TOOL_ROUNDS and completion.finish_reason not in INCOMPLETE:
            messages += [as_message(await run_tool(call))[0] for call in reply.tool_calls]
            continue
        try:
            if completion.finish_reason in INCOMPLETE:
                raise ValueError(f"it {INCOMPLETE[completion.finish_reason]}")
            return read(_json_in(reply.content)), messages
        except ValueError as error:
            problem = error.errors()[0]["msg"] if isinstance(error, pydantic.ValidationError) else str(error)
        failed.append(asked)
        if len(failed) > 1:
            break
        messages += [Message("tool", "No more calls can be made.", tool_call_id=c.id) for c in reply.tool_calls]
        if not reply.tool_calls and not reply.content.strip():
            messages.pop()
        messages.append(Message.user(f"That reply cannot be used: {problem}. Reply with the JSON alone."))
    for each in failed:
        model.forget(each)
    raise Unusable(problem)


def _json_in(text: str) -> Any:
    """The last object in it, since a model may think aloud first."""
    text, found, end = _THINKING.sub("", text), [], 0
    while (start := text.find("{", end)) >= 0:
        try:
            value, end = json.JSONDecoder(strict=False).raw_decode(text, start)
            found.append(value)
        except (ValueError, RecursionError):
            end = start + 1
    if not found:
        raise ValueError("it has no JSON object")
    return found[-1]
