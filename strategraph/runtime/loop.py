"""The step loop."""

import asyncio
import inspect
import time
from typing import Any

from strategraph._text import one_line
from strategraph.errors import (
    RUN_STOPPERS,
    ContextOverflowError,
    NodeError,
    StrategraphError,
)
from strategraph.graph.edge import FINISH, START
from strategraph.runtime.attempts import attempts
from strategraph.runtime.context import Context
from strategraph.runtime.events import Data, EventType
from strategraph.runtime.plan import Route
from strategraph.runtime.run_state import is_retry
from strategraph.runtime.scratch import VALUE_KEY, state_path, stored_key
from strategraph.runtime.values import Reply, is_results, messages_in

_STEPS_BETWEEN_BREATHS = 64


async def run_steps(ctx: Context, value: Any) -> Any:
    """Walk the graph from where the run stands, and return its output."""
    run, journal, stops = ctx._run, ctx._journal, ctx._plan.stops
    if record := run.last_step.get("error"):
        ctx.error = _read_error(record)
    while run.node != FINISH:
        ctx._allowance.check_step()
        stop, began, caught = stops[run.node], time.perf_counter(), None
        journal.step, ctx._value = run.step, value
        ctx._calls_this_step, ctx._asked_this_step = 0, []
        try:
            output = attempts(ctx, stop, value) if stop.policy else stop.node(ctx, value)
            value = await output if inspect.isawaitable(output) else output
        except RUN_STOPPERS:
            raise
        except Exception as error:
            ctx._take_back()
            ctx.error = caught = error
        route = await _choose(ctx, stop.error_routes if caught else stop.routes, value, caught)
        if route.transform:
            value = await _on_edge(route, "transform", route.transform, ctx, value)
        value = await _commit(ctx, route, value, caught, began)
        ctx.error = caught
        if run.step % _STEPS_BETWEEN_BREATHS == 0:
            await asyncio.sleep(0)  # Or a loop of sync nodes could never be cancelled.
    return value


async def _choose(ctx: Context, routes: list[Route], value: Any, caught: Exception | None) -> Route:
    for route in routes:
        if caught and not isinstance(caught, route.edge.on_error):
            continue
        if route.when is None or await _on_edge(route, "condition", route.when, ctx, value):
            return route
    if isinstance(caught, StrategraphError):
        raise caught
    if caught:
        place = vars(caught).setdefault("_strategraph_node", ctx._place)
        if ctx._scope.parent:
            raise caught  # As it is, for the error edges further out.
        del vars(caught)["_strategraph_node"]
        raise NodeError(f"The node {place!r} raised {type(caught).__name__}: {caught}") from caught
    forgot = " Did the node forget to return its value?" if value is None else ""
    raise NodeError(
        f"No edge from {ctx._place!r} matched its value, of type {type(value).__name__}. Tried: "
        f"{', '.join(route.edge.label for route in routes)}. Add an edge with no condition.{forgot}"
    )


async def _on_edge(route: Route, what: str, function: Any, ctx: Context, value: Any) -> Any:
    try:
        output = function(ctx, value)
        return await output if type(output) is not bool and inspect.isawaitable(output) else output
    except StrategraphError:
        raise
    except Exception as error:
        raise NodeError(f"The {what} of the edge {route.edge} raised {type(error).__name__}: {error}") from error


async def _commit(ctx: Context, route: Route, value: Any, caught: Exception | None, began: float) -> Any:
    journal, target = ctx._journal, route.edge.target
    step: Data = {"node": ctx.node, "next": target, "edge": route.position}
    step["seconds"] = round(time.perf_counter() - began, 5)
    if caught:
        step["error"] = error_record(caught)
    if ctx._too_big:
        step["too_big"] = True
    if ctx._verbose:
        ctx.log.debug("step", next=target, step=journal.step, error=caught and type(caught).__name__)
    if target == FINISH:
        value = _as_output(ctx, value)
    journal.stage(EventType.STEP, step)
    if target == FINISH and not ctx._scope.parent:
        journal.stage(EventType.RUN_ENDED, {"status": "finished", **_output_record(ctx, value)})
        scratch = journal.session.scratch.clearing()
    else:
        # A node that is tried again after an error keeps what its tools gave, so that none runs twice.
        scratch = {} if is_retry(step) else _clearing_step(ctx)
        scratch[stored_key(ctx._scope.path, VALUE_KEY)] = {"value": encode(ctx, value)}
        if ctx._state.objects:
            scratch |= ctx._state.changes()
    await journal.commit(scratch)
    return value


def _clearing_step(ctx: Context) -> dict[str, Data | None]:
    inner = [path for scope in ctx._scope.descendants() for path in (scope.path, state_path(scope.path))]
    return ctx._session.scratch.clearing([ctx._scope.path, *inner])


def _as_output(ctx: Context, value: Any) -> Any:
    """A subgraph can hand calls or results on to the graph around it, whose history they belong to."""
    hands_on = ctx._scope.opening.get("history") == "shared"
    if isinstance(value, Reply) and not (hands_on and value.tool_calls):
        return ctx._plan.toolbox.tools[value._final]._read_output(value.text) if value._final else value.text
    for message in messages_in(value) if is_results(value) and not hands_on else ():
        ctx._journal.add_message(message)
    return value


def _output_record(ctx: Context, output: Any) -> Data:
    conversation = ctx._scope.conversation
    last = conversation.originals.get(conversation.last_id)
    if last and isinstance(output, str) and last.content == output:
        return {"output_message": last.id}
    return {"output": encode(ctx, output)}


def encode(ctx: Context, value: Any) -> Any:
    try:
        return ctx._plan.codec.encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        maker = "The edge from START" if ctx.node == START else f"The node {ctx.node!r}"
        raise NodeError(f"{maker} gave {unstorable(error)}") from None


def unstorable(error: Exception) -> str:
    what = "a value that contains itself" if isinstance(error, RecursionError) else str(error)
    return (
        f"{what}, which cannot be stored. Use JSON values, or a pydantic model, dataclass or enum "
        "that a node's annotations name."
    )


def error_record(error: BaseException) -> Data:
    record: Data = {"type": type(error).__name__, "message": one_line(str(error), 600)}
    if isinstance(error, ContextOverflowError):
        record |= {"window": error.window, "sent": error.sent}
    return record


def _read_error(record: Data) -> Exception:
    """A stand-in for a caught error, after a resume. Classes are never imported by name."""
    if record["type"] == ContextOverflowError.__name__:
        return ContextOverflowError(record["message"], record["window"], record["sent"])
    return NodeError(f"{record['type']}: {record['message']}")
