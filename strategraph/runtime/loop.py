"""The step loop."""

import asyncio
from time import perf_counter
from typing import Any

from strategraph._callables import must_await
from strategraph.errors import RUN_STOPPERS
from strategraph.graph.edge import FINISH
from strategraph.runtime.attempts import attempts
from strategraph.runtime.context import Context
from strategraph.runtime.failures import edge_failure, no_way_on, read_error
from strategraph.runtime.plan import Route
from strategraph.runtime.step_records import as_output, stage_step

_STEPS_BETWEEN_BREATHS = 64


async def run_steps(ctx: Context, value: Any) -> Any:
    """Walk the graph from where the run stands, and return its output."""
    run, journal, stops = ctx._run, ctx._journal, ctx._plan.stops
    if record := run.last_step.get("error"):
        ctx.error = read_error(record)
    while run.node != FINISH:
        ctx._allowance.begin_step(ctx)
        stop, began, caught = stops[run.node], perf_counter(), None
        journal.step, ctx._value, ctx._stop = run.step, value, stop
        ctx._calls_this_step, ctx._asked_this_step = 0, ()
        try:
            output = attempts(ctx, stop, value) if stop.policy else stop.node(ctx, value)
            value = await output if must_await(output) else output
        except RUN_STOPPERS:
            raise
        except Exception as error:
            await journal.settle()
            ctx._take_back()
            ctx.error = caught = error
        try:
            route, value = await _take_edge(ctx, stop.routes if caught is None else stop.error_routes, value, caught)
            value = as_output(ctx, value) if route.edge.target == FINISH else value
            scratch = stage_step(ctx, route, value, caught, perf_counter() - began)
        except Exception:
            await journal.settle()
            raise
        await journal.commit(scratch)
        if ctx._in_branch:
            ctx._allowance.under_way.discard(ctx)
        ctx.error = caught
        if run.step % _STEPS_BETWEEN_BREATHS == 0:
            await asyncio.sleep(0)  # Or a loop of sync nodes could never be cancelled.
    return value


async def _take_edge(ctx: Context, routes: list[Route], value: Any, caught: Exception | None) -> tuple[Route, Any]:
    for route in routes:
        if caught is not None and not isinstance(caught, route.edge.on_error):
            continue
        part = "condition"
        try:
            holds = route.when is None or route.when(ctx, value)
            if holds is False or not (holds is True or (await holds if must_await(holds) else holds)):
                continue
            if route.transform:
                part = "transform"
                value = route.transform(ctx, value)
                value = await value if must_await(value) else value
        except Exception as error:
            raise edge_failure(route, part, error)  # noqa: B904
        return route, value
    raise no_way_on(ctx, routes, value, caught)
