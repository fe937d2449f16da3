"""The step loop: run a node, take an edge, commit."""

import asyncio
import copy
import time
from typing import Any

import pydantic
import tenacity

from strategraph._callables import awaited, is_async, must_await
from strategraph._threads import in_thread
from strategraph.errors import RUN_STOPPERS, ContextOverflowError, NodeError, StrategraphError
from strategraph.graph.edge import FINISH
from strategraph.graph.spec import ASKS_THE_MODEL
from strategraph.graph.strategy import Node
from strategraph.llm.messages import Message
from strategraph.llm.request import Reply
from strategraph.log.events import Data, EventType, seconds_since
from strategraph.log.records import error_record, read_error
from strategraph.log.scope import is_retry
from strategraph.log.session import VALUE_KEY, MessageArrived, stored_key
from strategraph.log.store import Scratch
from strategraph.runtime.frame import Frame
from strategraph.runtime.model_calls import keep_unanswered
from strategraph.runtime.plan import Route, Step
from strategraph.runtime.tool_calls import stream_result
from strategraph.runtime.values import for_display, state_after
from strategraph.tools.results import as_message, is_results
from strategraph.tools.tool import Tool, output_type

_STEPS_BETWEEN_YIELDS = 64
_LONGEST_WAIT = 60.0
_PLACE = "_strategraph_node"


async def run_steps(frame: Frame, ctx: Any, value: Any) -> Any:
    """Walk the graph from where its scope stands, and return its output."""
    scope, journal = frame.scope, frame.journal
    if record := scope.last_step.get("error"):
        ctx.error = read_error(record)
    try:
        if scope.node != FINISH:
            await frame.refresh(ctx)
            await frame.learn_offers(ctx)
        while scope.node != FINISH:
            frame.limits.begin_step(frame)
            step, began, caught = frame.plan.steps[scope.node], time.perf_counter(), None
            journal.step = scope.step
            frame.begin_attempt(value)
            values = {"input": for_display(value)} if frame.records_values else None
            try:
                output = _with_retries(frame, ctx, step, value) if step.policy else step.node(ctx, value)
                value = await output if must_await(output) else output
                if values:
                    values["output"] = for_display(value)
            except RUN_STOPPERS:
                raise
            except Exception as error:
                frame.take_back()
                ctx.error = caught = error
                if scope.children:  # An inner graph's instructions end with it.
                    frame.stage_prompt()
            route, value = await _take_edge(frame, ctx, step, value, caught)
            value = _as_output(frame, value) if route.edge.target == FINISH else value
            scratch = _stage_step(frame, route, value, caught, seconds_since(began), values)
            if route.edge.target == FINISH and not scope.parent:
                value = await _finish(frame, value)
            else:
                await journal.commit(scratch)
            frame.limits.under_way.discard(frame)
            ctx.error = caught
            if scope.step % _STEPS_BETWEEN_YIELDS == 0:
                await asyncio.sleep(0)  # Or a loop of sync nodes could never be cancelled.
        return value
    finally:
        frame.limits.under_way.discard(frame)
        journal.roll_back()


async def _take_edge(frame: Frame, ctx: Any, step: Step, value: Any, caught: Exception | None) -> tuple[Route, Any]:
    routes = step.routes if caught is None else step.error_routes
    frame.follow_reply(value)
    for route in routes:
        if caught is not None and not isinstance(caught, route.edge.on_error):
            continue
        part = "condition"
        try:
            holds: Any = route.when is None or route.when(ctx, value)
            if not (await holds if must_await(holds) else holds):
                continue
            if route.transform:
                part = "transform"
                value = route.transform(ctx, value)
                value = await value if must_await(value) else value
                frame.follow_reply(value)
        except StrategraphError:
            raise
        except Exception as error:
            raise NodeError(f"The {part} of the edge {route.edge} raised {type(error).__name__}: {error}") from error
        if value is None and caught is None and _loses_results(frame, route.edge.target):
            raise NodeError(
                f"The node {frame.place!r} was given tool results and passed on None, so the model would never "
                "see them. It must return the results. Then resume() goes on with them."
            )
        return route, value
    if caught is None:
        forgot = " Did the node forget to return its value?" if value is None else ""
        raise NodeError(
            f"No edge from {frame.place!r} matched its value, of type {type(value).__name__}. Tried: "
            f"{', '.join(route.edge.label for route in routes)}. Add an edge with no condition.{forgot}"
        )
    if isinstance(caught, StrategraphError):
        raise caught
    place = vars(caught).pop(_PLACE, frame.place)
    if frame.scope.parent:  # It goes on as it is, for the error edges further out.
        vars(caught)[_PLACE] = place
        raise caught
    raise NodeError(f"The node {place!r} raised {type(caught).__name__}: {caught}") from caught


def _loses_results(frame: Frame, target: str) -> bool:
    unsent = is_results(frame.value) and bool(frame.scope.conversation.open_calls)
    return unsent and target != FINISH and frame.plan.steps[target].spec.role in ("check", "compress", *ASKS_THE_MODEL)


def _as_output(frame: Frame, value: Any) -> Any:
    """A subgraph can hand calls or results on to the graph around it, whose history they belong to."""
    hands_on = frame.scope.opening.get("history") == "shared"
    if isinstance(value, Reply) and not (hands_on and value.tool_calls):
        if value.incomplete:
            frame.journal.mark_sent()  # So that the user can say "Go on".
            value.raise_if_incomplete()
        final = frame.tool_behind(value)
        return _typed(*final, value.text) if final else value.text
    if is_results(value) and not hands_on:
        for result in value:
            message, short, notice = as_message(result)
            frame.journal.add_message(message, None, short, notice)
            stream_result(frame, result)
    return value


def _typed(tool: Tool[..., Any], result: Message, text: str) -> Any:
    """A final result as its declared type. It is read from the text, so that a node's redaction holds."""
    kind = output_type(tool)
    if (result.metadata or {}).get("final", "text" if kind in (str, Any) else "json") == "text":
        return text
    try:
        return pydantic.TypeAdapter(kind).validate_json(text, by_name=True)
    except (pydantic.ValidationError, pydantic.PydanticUserError):
        return text


def _stage_step(
    frame: Frame, route: Route, value: Any, caught: Exception | None, seconds: float, values: Data | None
) -> Scratch:
    """Stage the step's last events, and give the scratch entries that must be written with them."""
    journal, scope, session, target = frame.journal, frame.scope, frame.session, route.edge.target
    step: Data = {"node": scope.node, "next": target, "edge": route.position, "seconds": seconds}
    scratch: dict[str, Data | None] = {}
    while session.unwritten:
        journal.stage(*session.unwritten.pop(0))
    if caught is not None:
        step["error"] = error_record(caught)
        if route.transform:
            step["transformed"] = True
    if frame.too_big:
        step["too_big"] = True
    if draft := scope.conversation.draft:
        is_the_reply = value is journal.reply or (isinstance(value, str) and value == draft.content)
        if is_the_reply and frame.plan.may_change_reply(target, frame.reply_may_change_outside):
            scratch, step["draft"] = journal.keep_draft(), draft.id
        else:
            journal.stage_draft()
    if frame.verbose:
        frame.log.debug("step", next=target, step=journal.step, error=caught and type(caught).__name__)
    changed, lasting = frame.state.changes() if frame.state.objects else ({}, {})
    scratch |= changed
    if lasting:
        journal.stage(EventType.STATE, {"objects": lasting})
    if values:
        step["values"] = values | {"state": state_after(frame, changed, lasting)}
        if route.transform:
            step["values"]["transformed"] = for_display(value)
    if target == FINISH and not scope.parent:
        keep_unanswered(frame)
        journal.stage(EventType.STEP, step)
        return {}
    journal.stage(EventType.STEP, step)
    # A node that is tried again after an error keeps what its tools gave, so that none runs twice.
    if (scope.started_calls or scope.children) and not is_retry(step):
        scratch |= {stored_key(scope.path, f"tool/{position}"): None for position in scope.started_calls}
        scratch |= session.clearing(*scope.children.values())
    scratch[stored_key(scope.path, VALUE_KEY)] = {"value": frame.encode(value)}
    return scratch


async def _finish(frame: Frame, output: Any) -> Any:
    """End the run and give its output. Or, if a message was sent meanwhile, go back to START and give that."""
    journal, session = frame.journal, frame.session
    last = session.conversation.originals.get(session.conversation.last_id)
    said = last and isinstance(output, str) and last.content == output
    ending = {"output_message": last.id} if last and said else {"output": frame.encode(output)}
    while not (waiting := frame.waiting_messages() if session.inbox and not session.is_dry_run else None):
        journal.stage(EventType.RUN_ENDED, {"status": "finished", **ending})
        try:
            await journal.commit(session.clearing(frame.scope))
        except MessageArrived:
            journal.staged.pop()
        else:
            return output
    key, message = next(iter(waiting.items()))
    journal.stage(EventType.TURN_STARTED, ending)
    await journal.commit(
        {**session.clearing(frame.scope), key: None, VALUE_KEY: {"value": frame.encode(as_input(message))}}
    )
    frame.state.take_back()
    return as_input(message)


def as_input(message: Message) -> Message | str:
    return message if message.images else message.content


async def _with_retries(frame: Frame, ctx: Any, step: Step, value: Any) -> Any:
    policy = step.policy
    assert policy

    def worth_retrying(error: BaseException) -> bool:
        # The same request would overflow again.
        return isinstance(error, policy.on) and not isinstance(error, (*RUN_STOPPERS, ContextOverflowError))

    async def start_afresh(state: tenacity.RetryCallState) -> None:
        frame.take_back()
        error = type(state.outcome and state.outcome.exception()).__name__
        about = {"node": ctx.node, "attempt": state.attempt_number, "error": error, "wait": state.upcoming_sleep}
        await frame.journal.write_now(EventType.NODE_RETRIED, about)

    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(worth_retrying),
        stop=tenacity.stop_after_attempt(policy.retries + 1),
        wait=tenacity.wait_exponential(multiplier=policy.wait, max=max(_LONGEST_WAIT, policy.wait)),
        before_sleep=start_afresh,
        reraise=True,
    )
    return await retrying(_within_time, step.node, ctx, value, policy.seconds)


async def _within_time(node: Node, ctx: Any, value: Any, seconds: float | None) -> Any:
    deadline, lent = asyncio.timeout(seconds), copy.copy(ctx)
    try:
        async with deadline:
            inline = seconds is None or is_async(node)
            output = node(ctx, value) if inline else await in_thread(lambda: node(lent, value))
            return await awaited(output)
    except TimeoutError:
        if deadline.expired():
            raise TimeoutError(f"it took more than {seconds:g} seconds") from None
        raise
    finally:
        vars(lent).clear()  # A thread cannot be stopped, so one that is given up loses the means to change the run.
