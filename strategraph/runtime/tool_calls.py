"""Running a reply's tool calls, so that whatever goes wrong becomes a result the model can act on."""

import asyncio
import concurrent.futures
import contextlib
import copy
import dataclasses
import inspect
import itertools
import threading
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

from strategraph._callables import awaited, is_async
from strategraph._secrets import without_secrets
from strategraph._text import closest, did_you_mean, one_line
from strategraph._threads import in_thread
from strategraph.errors import RUN_STOPPERS, ConfigurationError, LimitExceededError, ToolError
from strategraph.graph.approvals import routed_to
from strategraph.llm.messages import Message, ToolCall
from strategraph.llm.request import Reply
from strategraph.log.events import Data, EventType, seconds_since
from strategraph.log.journal import NOT_RUN, OUTCOME_UNKNOWN
from strategraph.log.records import message_record, read_message, read_result, result_record
from strategraph.log.session import stored_key
from strategraph.runtime.frame import Frame
from strategraph.runtime.pauses import together
from strategraph.tools.results import ToolResult, ToolResults, as_result
from strategraph.tools.tool import Tool

_WAIT_FOR_EARLIER_CALL = 10.0
_WAIT_WHEN_CANCELLED = 0.25


class RunningCall(NamedTuple):
    frame: Frame
    position: int
    """Among the step's calls. By this a sub-agent finds its scope again."""
    call: ToolCall
    loop: asyncio.AbstractEventLoop
    added: list[Message]
    """What the tool has added to the history. It is kept with the result, since the step may yet be taken back."""


running_call: ContextVar[RunningCall | None] = ContextVar("running_call", default=None)
on_raise: ContextVar[Callable[[ToolCall, BaseException], None] | None] = ContextVar("on_raise", default=None)
"""For `strategraph dev`, which shows the traceback that neither the model nor the log gets."""


def is_in_a_tool(frame: Frame) -> bool:
    return (call := running_call.get()) is not None and call.frame is frame


async def run_calls(
    frame: Frame, ctx: Any, reply: Reply, concurrency: int | None, timeout: float | None, stream: bool
) -> ToolResults:
    # A node may run a reply's calls a few at a time, so those that it leaves out stay in the history.
    given, draft = {call.id: call for call in reply.tool_calls}, frame.scope.conversation.draft
    asked = {call.id: call for call in draft.tool_calls} if draft else {}
    whole = dataclasses.replace(reply, tool_calls=tuple((asked | given).values()))
    frame.follow_reply(whole)
    reply = dataclasses.replace(whole, tool_calls=reply.tool_calls)
    await _have_approved(frame, ctx, reply)
    first, frame.calls_run = frame.calls_run, frame.calls_run + len(reply.tool_calls)
    if draft:
        await frame.journal.write_draft()
    streams = stream and frame.journal.listener and not frame.plan.may_change_results(frame.scope.node)

    async def answer(position: int, call: ToolCall) -> ToolResult:
        result = await _answer(frame, ctx, reply, position, call, timeout)
        if reply.tools_withheld:
            result.metadata["tools_withheld"] = True
        if note := reply.allowed.get(result.call.id):
            result.content = f"{note}\n{result.content}"
        if streams:
            stream_result(frame, result)
        return result

    calls = enumerate(reply.tool_calls, first)
    frame.streamed_results.difference_update(call.id for call in reply.tool_calls)
    if concurrency == 1 or len(reply.tool_calls) == 1:
        return ToolResults([await answer(position, call) for position, call in calls])
    return ToolResults(await together(itertools.starmap(answer, calls), concurrency))


def stream_result(frame: Frame, result: ToolResult) -> None:
    """Once, as soon as no node can redact it."""
    if frame.journal.listener and result.call.id not in frame.streamed_results:
        frame.streamed_results.add(result.call.id)
        about = {"call_id": result.call.id, "name": result.call.name}
        frame.journal.announce(EventType.TOOL_RESULT, about | {"content": result.content, "is_error": result.is_error})


def stream_progress(frame: Frame, data: Data) -> None:
    """From a sync tool it comes in another thread."""
    if not (running := running_call.get()) or running.frame is not frame:
        raise ConfigurationError("Only a tool reports progress. In a node, use ctx.emit or ctx.record.")
    event = frame.journal.event(
        EventType.TOOL_PROGRESS, {**data, "call_id": running.call.id, "name": running.call.name}
    )
    if listener := frame.journal.listener:
        try:
            is_on_the_loop = asyncio.get_running_loop() is running.loop
        except RuntimeError:
            is_on_the_loop = False
        with contextlib.suppress(RuntimeError):  # A thread may outlive the loop.
            listener(event) if is_on_the_loop else running.loop.call_soon_threadsafe(listener, event)


async def _have_approved(frame: Frame, ctx: Any, reply: Reply) -> None:
    """Put the calls before each approval that covers them, and that the graph's own edges did not lead them to."""
    approvals = frame.approvals
    routed = routed_to(frame.plan.graph, frame.scope.node, frame.scope.asker) if approvals else ()
    started, asked = frame.scope.started_calls, frame.scope.conversation.open_calls
    for approval, deps in (each for each in approvals if each.node not in routed):
        owners = copy.copy(ctx)
        owners.deps = deps
        unstarted = (c for n, c in enumerate(reply.tool_calls, frame.calls_run) if n not in started or c not in asked)
        undecided = tuple(call for call in unstarted if call.id not in reply.allowed)
        decided = await awaited(approval(owners, dataclasses.replace(reply, tool_calls=undecided)))
        edited = {call.id: call for call in decided.tool_calls}
        for call in undecided:
            if call.id not in edited:
                reply.deny(call, "it was not approved.")
        reply.tool_calls = tuple(edited.get(call.id, call) for call in reply.tool_calls)
        reply.denied, reply.allowed = reply.denied | decided.denied, reply.allowed | decided.allowed


async def _answer(
    frame: Frame, ctx: Any, reply: Reply, position: int, call: ToolCall, timeout: float | None
) -> ToolResult:
    journal, scope, session, key = frame.journal, frame.scope, frame.session, f"tool/{position}"
    # A node that is tried again may ask the model again, and get another call for this position.
    finished = session.scratch_at(scope.path).get(key)
    if finished and (finished["call"]["name"], finished["call"]["arguments"]) == (call.name, call.arguments_json):
        for record in finished.get("added", ()):
            frame.add_message(read_message(record))
        return dataclasses.replace(read_result(finished), call=call)
    try:
        tool = _find(frame, reply, call, position in scope.started_calls)
        arguments = tool.bind(call, ctx)
    except Exception as error:  # A user's validator can raise anything.
        return ToolResult(call, _describe(error), is_error=True)
    interrupted = position in scope.started_calls and not finished
    if session.is_dry_run or (interrupted and not tool.idempotent):
        return ToolResult(call, OUTCOME_UNKNOWN if interrupted else NOT_RUN, is_error=True)
    timeout, thread = tool.timeout or timeout, ToolThread(session.name, tool.function)
    if _left_running and not await thread.earlier_calls_end(max(timeout or 0, _WAIT_FOR_EARLIER_CALL)):
        text = f"This call was not run: an earlier call of {tool.name} is still running, and could undo its work."
        return ToolResult(call, text, is_error=True)

    about: Data = {"position": position, "call_id": call.id, "name": tool.name}
    if note := reply.allowed.get(call.id):
        about["note"] = note
    in_log = call in scope.conversation.open_calls and scope.opening.get("history") != "copy" and not journal.staged
    starting = about if in_log else about | {"arguments": call.arguments_json}
    earlier: dict[str, Data | None] = {}
    if finished:  # The result of the other call goes, and where any sub-agent of it stood.
        sub_agent = scope.children.get(scope.child_path(f"[{position}]"))
        earlier = {stored_key(scope.path, key): None, **(session.clearing(sub_agent) if sub_agent else {})}
    await journal.write_now(EventType.TOOL_STARTED, starting, earlier)
    began, added = time.perf_counter(), list[Message]()
    token = running_call.set(RunningCall(frame, position, call, asyncio.get_running_loop(), added))

    def finish(result: ToolResult) -> Awaitable[None]:
        if tool.origin != "tool":
            result.metadata["origin"] = tool.origin
        outcome = about | {"is_error": result.is_error, "seconds": seconds_since(began)}
        scratch, lasting = frame.state.changes()
        events = [journal.event(EventType.STATE, {"objects": lasting})] if lasting else []
        events.append(journal.event(EventType.TOOL_FINISHED, outcome))
        record = result_record(result) | ({"added": list(map(message_record, added))} if added else {})
        return session.write(events, {stored_key(scope.path, key): record, **scratch})

    result = None
    try:
        result = await _invoke(frame, tool, call, _output_of(tool, thread, *arguments), timeout)
        await finish(result)
    except asyncio.CancelledError:
        # A tool that has finished, or is just about to, keeps its result.
        if result is None and await thread.ends_within(_WAIT_WHEN_CANCELLED):
            result = await _invoke(frame, tool, call, _late_output(thread), None)
        if result is not None and key not in session.scratch_at(scope.path):
            await finish(result)
        raise
    finally:
        with contextlib.suppress(ValueError):  # A coroutine that is collected unfinished ends in another context.
            running_call.reset(token)
    if frame.verbose:
        frame.log.debug("tool finished", tool=tool.name, is_error=result.is_error)
    return result


def _find(frame: Frame, reply: Reply, call: ToolCall, has_started: bool) -> Tool[..., Any]:
    offered = frame.toolbox.default.names if reply.offered is None else reply.offered
    if frame.toolbox.hidden and not has_started:  # A resumed run may have other deps than the one that made the offer.
        offered = tuple(name for name in offered if name not in frame.toolbox.hidden)
    if (reason := reply.why_not_to_run(call)) is not None:
        raise ToolError(f"This call was not run: {reason}")
    if call.name not in offered or call.name not in frame.tools:
        offered = tuple(name for name in offered if name in frame.tools)
        listed = f" The tools are: {', '.join(offered)}." if closest(call.name, offered) else ""
        raise ToolError(f"Unknown tool {one_line(call.name, 80)!r}. {did_you_mean(call.name, offered)}{listed}")
    return frame.tools[call.name]


async def _invoke(
    frame: Frame, tool: Tool[..., Any], call: ToolCall, running: Awaitable[Any], timeout: float | None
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
            result.metadata["final"] = "text" if isinstance(output, str | None) else "json"
        return result
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        if _stops_this_run(error, tool):
            raise
        if deadline and deadline.expired():
            text = f"{tool.name} timed out after {timeout:g} seconds. It may have taken effect, or still be running."
            return ToolResult(call, text, is_error=True)
        if tell := on_raise.get():
            tell(call, error)
        if frame.verbose:
            frame.log.info("tool raised", tool=tool.name, error=type(error).__name__)
        return ToolResult(call, _describe(error), is_error=True)


async def _output_of(tool: Tool[..., Any], thread: "ToolThread", positional: list[Any], named: dict[str, Any]) -> Any:
    if is_async(tool.function):
        return await tool.function(*positional, **named)

    def begin() -> Any:
        output = tool.function(*positional, **named)
        return list(output) if inspect.isgenerator(output) else output

    output = await thread.run(begin)
    if inspect.isawaitable(output):
        return await output
    return [item async for item in output] if inspect.isasyncgen(output) else output


async def _late_output(thread: "ToolThread") -> Any:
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
    return isinstance(error, RUN_STOPPERS if tool.graph else LimitExceededError) and error.result is None


def _describe(error: BaseException) -> str:
    if isinstance(error, ToolError):
        return f"Error: {error}"
    return f"Error: {type(error).__name__}: {without_secrets(str(error))}"


_left_running: dict[str, list["ToolThread"]] = {}
"""By session, for the whole process: the next call may come from another agent, on another loop."""
_lock = threading.Lock()


class ToolThread:
    """A sync tool's thread, which cannot be stopped and so may outlive its call."""

    def __init__(self, session: str, function: Callable[..., Any]) -> None:
        self._session = session
        self.function = function
        self.outcome: concurrent.futures.Future[Any] | None = None

    async def earlier_calls_end(self, seconds: float) -> bool:
        """Wait for the session's calls of this tool that timed out or were cancelled. False if one still runs."""
        earlier = [each for each in _left_running.get(self._session, ()) if each.function == self.function]
        return not earlier or await in_thread(lambda: all(each.ends(seconds) for each in earlier))

    async def ends_within(self, seconds: float) -> bool:
        return self.outcome is not None and await in_thread(lambda: self.ends(seconds))

    async def run(self, work: Callable[[], Any]) -> Any:
        outcome = self.outcome = concurrent.futures.Future()

        def job() -> None:
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

        try:
            await in_thread(job)
        except asyncio.CancelledError:
            with _lock:
                _left_running[self._session] = [*_left_running.get(self._session, ()), self]
            outcome.add_done_callback(self._forget)
            raise
        return outcome.result()

    def ends(self, seconds: float) -> bool:
        return self.outcome is not None and bool(concurrent.futures.wait([self.outcome], seconds).done)

    def _forget(self, _: object) -> None:
        with _lock:
            _left_running[self._session] = [each for each in _left_running[self._session] if each is not self]
            if not _left_running[self._session]:
                del _left_running[self._session]
