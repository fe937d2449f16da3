"""Running a reply's tool calls, so that whatever goes wrong becomes a result the model can act on."""

import asyncio
import dataclasses
import inspect
import time
from collections.abc import Awaitable
from contextvars import ContextVar
from typing import Any

from strategraph._secrets import without_secrets
from strategraph._text import closest, did_you_mean, one_line
from strategraph.errors import RUN_STOPPERS, LimitExceededError, ToolError
from strategraph.llm.messages import ToolCall
from strategraph.log.events import Data, EventType
from strategraph.log.records import read_result, result_record
from strategraph.log.scope import stored_key
from strategraph.log.store import Scratch
from strategraph.runtime.context import Context
from strategraph.runtime.journal import NOT_RUN, OUTCOME_UNKNOWN
from strategraph.runtime.questions import together
from strategraph.runtime.tool_threads import ToolThread
from strategraph.tools.results import Reply, ToolResult, ToolResults, as_result
from strategraph.tools.tool import Tool

_WAIT_FOR_EARLIER_CALL = 10.0
_WAIT_WHEN_CANCELLED = 0.25

call_position: ContextVar[int] = ContextVar("call_position")
"""Where the running call stands among its step's, which is how a sub-agent finds its scope again."""


async def run_calls(
    ctx: Context, reply: Reply, at_once: int | None, timeout: float | None, ends_step: bool
) -> ToolResults:
    first, ctx._calls_this_step = ctx._calls_this_step, 0  # No tool is running, so a question can be asked.
    for approval in ctx._approvals:
        if not (ctx._stop and approval in ctx._stop.routed_approvals):
            approval._decide(ctx, reply, passing_over=set(reply._decided))
    ctx._calls_this_step = first + len(reply.tool_calls)
    calls, results = enumerate(reply.tool_calls, first), ToolResults()
    if at_once == 1 or len(reply.tool_calls) == 1:
        for position, call in calls:
            is_last = ends_step and position + 1 == ctx._calls_this_step
            results.append(await _answer(ctx, reply, position, call, timeout, is_last))
    else:
        results += await together((_answer(ctx, reply, position, call, timeout) for position, call in calls), at_once)
    for result in results:
        result._tools_withheld = reply._tools_withheld
        if note := reply._notes.get(result.call.id):
            result.content = f"{note}\n{result.content}"
    return results


async def _answer(
    ctx: Context, reply: Reply, position: int, call: ToolCall, timeout: float | None, ends_step: bool = False
) -> ToolResult:
    journal, key = ctx._journal, f"tool/{position}"
    # A node that is tried again may ask the model again, and get another call for this position.
    finished = journal.scratch.get(key)
    if finished and (finished["call"]["name"], finished["call"]["arguments"]) == (call.name, call.arguments_json):
        return dataclasses.replace(read_result(finished), call=call)
    try:
        tool = _find(ctx, reply, call)
        arguments = tool._bind(call, ctx)
    except Exception as error:  # A user's validator can raise anything.
        return ToolResult(call, _describe(error), is_error=True)
    interrupted = position in journal.scope.run.started_calls and not finished
    if journal.session.is_dry_run or (interrupted and not tool.idempotent):
        return ToolResult(call, OUTCOME_UNKNOWN if interrupted else NOT_RUN, is_error=True)
    timeout, thread = tool.timeout or timeout, ToolThread(ctx.session, tool.function)
    if not await thread.earlier_calls_end(max(timeout or 0, _WAIT_FOR_EARLIER_CALL)):
        text = f"This call was not run: an earlier call of {tool.name} is still running, and could undo its work."
        return ToolResult(call, text, is_error=True)
    about = {"position": position, "call_id": call.id, "name": tool.name}
    if note := reply._notes.get(call.id):
        about["note"] = note
    as_asked = call in journal.scope.conversation.open_calls and journal.scope.opening.get("history") != "copy"
    starting = about if as_asked else about | {"arguments": call.arguments_json}
    key = stored_key(journal.scope.path, key)
    await journal.write_now(EventType.TOOL_STARTED, starting, _forgetting(ctx, key, position) if finished else None)
    began = time.perf_counter()
    call_position.set(position)

    def finishing(result: ToolResult) -> tuple[Data, Scratch]:
        if tool._repeats_memory:
            result._about = {"origin": "memory"}
        outcome = {"is_error": result.is_error, "seconds": int((time.perf_counter() - began) * 1e4) / 1e4}
        return about | outcome, {key: result_record(result), **(ctx._state.changes() if ctx._state.objects else {})}

    result = None
    try:
        result = await _invoke(ctx, tool, call, _output_of(tool, thread, *arguments), timeout)
        if ends_step:
            journal.write_with_step(EventType.TOOL_FINISHED, *finishing(result))
        else:
            await journal.write_now(EventType.TOOL_FINISHED, *finishing(result))
    except asyncio.CancelledError:
        # A tool that has finished, or is just about to, keeps its result.
        if result is None and await thread.ends_within(_WAIT_WHEN_CANCELLED):
            result = await _invoke(ctx, tool, call, _late_output(thread), None)
        if result is not None and f"tool/{position}" not in journal.scratch:
            await journal.write_now(EventType.TOOL_FINISHED, *finishing(result))
        raise
    if ctx._verbose:
        ctx.log.debug("tool finished", tool=tool.name, is_error=result.is_error)
    return result


def _forgetting(ctx: Context, key: str, position: int) -> dict[str, Data | None]:
    """The changes that drop an earlier call at this position: its result, and where any sub-agent of it stood."""
    sub_agent = ctx._scope.children.get(ctx._scope.child_path(f"[{position}]"))
    return {key: None, **ctx._session.scratch.clearing(sub_agent.scratch_paths() if sub_agent else ())}


def _find(ctx: Context, reply: Reply, call: ToolCall) -> Tool[..., Any]:
    toolbox = ctx._plan.toolbox
    offered = toolbox.default.names if reply._offered is None else reply._offered
    if (reason := reply._why_not_to_run(call)) is not None:
        raise ToolError(f"This call was not run: {reason}")
    if call.name not in offered or call.name not in toolbox.tools:
        hint = did_you_mean(call.name, offered)
        listed = f" The tools are: {', '.join(offered)}." if closest(call.name, offered) else ""
        raise ToolError(f"Unknown tool {one_line(call.name, 80)!r}. {hint}{listed}")
    return toolbox.tools[call.name]


async def _invoke(
    ctx: Context, tool: Tool[..., Any], call: ToolCall, running: Awaitable[Any], timeout: float | None
) -> ToolResult:
    deadline = asyncio.timeout(timeout) if timeout else None
    try:
        if deadline:
            async with deadline:
                output = await running
        else:
            output = await running
        result = as_result(call, output)
        if tool.final:
            result._about = {**(result._about or {}), "final": "text" if isinstance(output, str | None) else "json"}
        return result
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        if _stops_this_run(error, tool):
            raise
        if deadline and deadline.expired():
            text = f"{tool.name} timed out after {timeout:g} seconds. It may have taken effect, or still be running."
            return ToolResult(call, text, is_error=True)
        if ctx._verbose:
            ctx.log.info("tool raised", tool=tool.name, error=type(error).__name__)
        return ToolResult(call, _describe(error), is_error=True)


async def _output_of(tool: Tool[..., Any], thread: ToolThread, positional: list[Any], named: dict[str, Any]) -> Any:
    if tool._is_async:
        return await tool.function(*positional, **named)

    def begin() -> Any:
        output = tool.function(*positional, **named)
        return list(output) if inspect.isgenerator(output) else output

    output = await thread.run(begin)
    if inspect.isawaitable(output):
        return await output
    return [item async for item in output] if inspect.isasyncgen(output) else output


async def _late_output(thread: ToolThread) -> Any:
    assert thread.outcome
    output = thread.outcome.result()
    if inspect.isawaitable(output) or inspect.isasyncgen(output):  # The thread only began the work.
        raise asyncio.CancelledError
    return output


def _stops_this_run(error: BaseException, tool: Tool[..., Any]) -> bool:
    """Not a task or another agent that the tool itself awaited."""
    if isinstance(error, asyncio.CancelledError):
        task = asyncio.current_task()
        return task is None or task.cancelling() > 0
    is_sub_agent = bool(tool._plan or tool._part)
    return isinstance(error, RUN_STOPPERS if is_sub_agent else LimitExceededError) and error.result is None


def _describe(error: BaseException) -> str:
    if isinstance(error, ToolError):
        return f"Error: {error}"
    return f"Error: {type(error).__name__}: {without_secrets(str(error))}"
