"""Running a graph inside a step, in a scope of its own that a resumed run finds again."""

from typing import Any

from strategraph.errors import SessionError
from strategraph.graph.edge import FINISH
from strategraph.graph.parts import Part
from strategraph.log.events import Data, EventType
from strategraph.log.scope import VALUE_KEY, stored_key
from strategraph.runtime.branch_state import BranchState
from strategraph.runtime.context import Context
from strategraph.runtime.journal import Journal
from strategraph.runtime.limits import Limits
from strategraph.runtime.loop import run_steps
from strategraph.runtime.plan import Plan
from strategraph.runtime.questions import EndOfDryRun
from strategraph.runtime.step_records import encode


async def run_part(ctx: Context, part: Part, value: Any, branch: int | None = None, number: int = 0) -> Any:
    """`branch` tells it from those running beside it, and `number` is its place among the node's parts."""
    mark = f"[{branch}]" if branch is not None else "" if part.history == "shared" else "[]"
    addition = ctx._scope.conversation.prompt_addition if part.system_prompt is None else ""
    opening = {"history": part.history, "part": number}
    inner, value = await open_scope(ctx, ctx._plan.inner[part], mark, opening, value, addition)
    inner._in_branch = ctx._in_branch or branch is not None
    ctx._allowance.under_way.discard(ctx)  # The steps inside it count in its place.
    if branch is None:
        inner._state = ctx._state
        return await walk(inner, value)
    inner._state = BranchState(ctx._state)
    return await inner._state.watch(walk(inner, value))


async def open_scope(
    ctx: Context, plan: Plan, mark: str, opening: Data, value: Any, addition: str = "", limits: Limits | None = None
) -> tuple[Context, Any]:
    """The scope's context and the value to go on with, which for one that had started is where it stood."""
    outer, session = ctx._journal, ctx._session
    path = ctx._scope.child_path(mark)
    earlier = ctx._scope.children.get(path)
    same_task = earlier is not None and earlier.opening.get("task") == opening.get("task")
    if resumed := same_task and VALUE_KEY in session.scratch.at(path):
        value = plan.codec.decode(session.scratch.at(path)[VALUE_KEY]["value"])
    elif session.is_dry_run and opening["history"] != "shared":
        raise EndOfDryRun
    else:
        started = outer.event(EventType.SCOPE_STARTED, opening)
        started.scope, started.step = path, 0
        scratch = session.scratch.clearing(earlier.scratch_paths() if earlier else ())
        await session.write([started], scratch | {stored_key(path, VALUE_KEY): {"value": encode(ctx, value)}})
    scope = ctx._scope.children[path]
    if resumed and scope.run.node not in (*plan.stops, FINISH):
        raise SessionError(f"The session stopped at {scope.place_of(scope.run.node)!r}. Use a strategy with that node.")
    journal = Journal(session, outer.run, outer.listener, scope.run.step, scope)
    if scope.run.step == 0:  # These are written with its first step.
        if "agent" in opening:
            journal.stage(EventType.GRAPH, plan.described_under(ctx._approvals))
        if opening["history"] == "fresh":
            journal.set_prompt(plan.system_prompt, addition)
        journal.set_tools(plan.toolbox)
    allowance = ctx._allowance.for_sub_agent(limits, scope) if limits else ctx._allowance
    inner: Context = Context(plan, journal, allowance, ctx.deps)
    inner._approvals = (*ctx._approvals, *plan.approvals)
    return inner, value


async def walk(ctx: Context, value: Any) -> Any:
    ctx._run_part = run_part
    try:
        return await run_steps(ctx, value)
    finally:
        ctx._allowance.under_way.discard(ctx)
        ctx._journal.roll_back()  # The scope may be entered again, by a retry.
