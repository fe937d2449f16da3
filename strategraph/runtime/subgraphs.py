"""Running a graph inside a step, in a scope of its own that a resumed run finds again."""

import asyncio
import dataclasses
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from strategraph._secrets import without_secrets
from strategraph._text import digest
from strategraph.errors import (
    RUN_STOPPERS,
    CompressionError,
    ConfigurationError,
    LimitExceededError,
    ModelError,
    NodeError,
    SessionError,
    ToolError,
)
from strategraph.graph.edge import FINISH
from strategraph.graph.strategy import InnerGraph
from strategraph.log.events import Data, EventType
from strategraph.log.journal import Journal
from strategraph.log.records import Failed
from strategraph.log.scope import Scope
from strategraph.log.session import VALUE_KEY, Session, stored_key
from strategraph.runtime.frame import Frame
from strategraph.runtime.limits import Limits
from strategraph.runtime.loop import run_steps
from strategraph.runtime.pauses import EndOfDryRun, together
from strategraph.runtime.plan import AgentGraph, SubAgent
from strategraph.runtime.state import BranchState, State
from strategraph.runtime.tool_calls import is_in_a_tool, running_call

NewContext = Callable[[Frame], Any]


async def run_graph(frame: Frame, new_context: NewContext, graph: InnerGraph, value: Any) -> Any:
    if (running := running_call.get()) and running.frame is frame:
        return await _run_sub_agent(frame, new_context, graph, value, running.position, running.call.name)
    mark = _count(frame) + ("" if graph.history == "shared" else "[]")
    about: Data = {"part": _number(frame, graph), **({"task": digest(value)} if isinstance(value, str) else {})}
    if _has_only_its_own_prompt(graph) and frame.scope.conversation.instructions:
        about["prompt"] = frame.scope.conversation.messages[0].id  # Where the instructions are found again after it.
    if graph.history != "fresh":
        await _write_so_far(frame, _started(frame, mark, about), graph.history == "copy")
    inner, value = await _open(frame, graph, mark, about, value)
    inner.state = frame.state
    if graph.history == "shared":
        step, outside = frame.plan.steps[frame.scope.node], frame.reply_may_change_outside
        later = (r.transform or frame.plan.may_change_reply(r.edge.target, outside) for r in step.routes)
        inner.reply_may_change_outside = step.spec.role != "subgraph" or any(later)
    try:
        return await _run_inner(frame, inner, graph, new_context, value)
    finally:
        frame.journal.reply = None  # The inner graph has had it.
        if graph.history == "shared":
            frame.stage_prompt()


async def _run_inner(frame: Frame, inner: Frame, graph: InnerGraph, new_context: NewContext, value: Any) -> Any:
    """An agent keeps its own deps and limits, within those of the run."""
    if not isinstance(graph, AgentGraph):
        return await run_steps(inner, new_context(inner), value)
    inner.deps = frame.deps if graph.deps is None else graph.deps
    inner.limits = frame.limits.for_inner_agent(graph.limits, inner.scope)
    try:
        async with asyncio.timeout(inner.limits.seconds_left) as deadline:
            return await run_steps(inner, new_context(inner), value)
    except TimeoutError:
        if deadline.expired():
            raise inner.limits.exceeded("max_seconds") from None
        raise


async def run_branches(
    frame: Frame,
    new_context: NewContext,
    branches: Sequence[tuple[InnerGraph, Any]],
    concurrency: int | None,
    keep_going: bool,
) -> list[Any]:
    if not all(isinstance(graph, InnerGraph) and graph.history != "shared" for graph, _ in branches):
        raise ConfigurationError("Branches cannot share a history. Make each with InnerGraph.branch(...).")
    if is_in_a_tool(frame):
        raise ConfigurationError("Only a node can run branches. In a tool, run a graph that has a Parallel or a Map.")
    count = _count(frame)
    await _write_so_far(frame, _started(frame, f"{count}[0]", {}), with_draft=True)

    async def run(position: int, graph: InnerGraph, value: Any) -> Any:
        earlier = frame.scope.children.get(frame.scope.child_path(f"{count}[{position}]"))
        if keep_going and earlier and earlier.status == "failed":  # Before a pause or a restart.
            return Failed(**earlier.ending)
        inner, value = await _open(frame, graph, f"{count}[{position}]", {"part": _number(frame, graph)}, value)
        inner.in_branch, inner.state = True, BranchState(frame.state)
        try:
            return await inner.state.watch(_run_inner(frame, inner, graph, new_context, value))
        except Exception as error:
            is_its_own_limit = (
                isinstance(error, LimitExceededError) and error.raised_by is inner.limits is not frame.limits
            )
            if not keep_going or (isinstance(error, RUN_STOPPERS) and not is_its_own_limit):
                raise
            failed = Failed(position, type(error).__name__, without_secrets(str(error)))
            frame.log.warning("a branch failed, and the others go on", position=position, error=failed.error)
            await inner.journal.write_now(EventType.BRANCH_FAILED, dataclasses.asdict(failed))
            return failed

    return await together((run(position, *branch) for position, branch in enumerate(branches)), concurrency)


async def _run_sub_agent(
    frame: Frame, new_context: NewContext, graph: InnerGraph, task: Any, position: int, name: str
) -> Any:
    """Without limits of its own, it may take as many steps as its caller."""
    if graph.history != "fresh":
        raise ConfigurationError('A graph that a tool runs has a history of its own. Pass history="fresh".')
    opening = {"agent": name, "model": frame.plan.plan_of(graph).model.name, "task": digest(str(task))}
    inner, value = await _open(frame, graph, f"[{position}]", opening, task)
    limits = graph.limits if isinstance(graph, SubAgent) else Limits(frame.limits.limits.max_steps, None, None, None)
    inner.limits, inner.in_branch = frame.limits.for_sub_agent(limits, inner.scope), False
    inner.state = State(frame.session, inner.scope.path, callers := BranchState(frame.state))
    if isinstance(graph, SubAgent) and graph.deps is not None:
        inner.deps = graph.deps
    try:
        async with asyncio.timeout(inner.limits.seconds_left) as deadline:
            return await callers.watch(run_steps(inner, new_context(inner), value))
    except LimitExceededError as error:
        if inner.limits.is_callers(error):
            raise
        limit = error.limit
    except TimeoutError:
        if not deadline.expired():
            raise
        limit = "max_seconds"
    except (ModelError, NodeError, CompressionError) as error:
        if done := calls_finished_in(frame.session, [inner.scope]):
            raise ToolError(f"{type(error).__name__}: {without_secrets(str(error))}\n{done}") from error
        raise
    done = calls_finished_in(frame.session, [inner.scope])
    raise ToolError(f"{name} reached its {limit} without an answer. Give it a smaller task.\n{done}".strip())


def _has_only_its_own_prompt(graph: InnerGraph) -> bool:
    return isinstance(graph, AgentGraph) and not graph.inherits


def _count(frame: Frame) -> str:
    """What tells a step's second graph from its first, in a scope's path."""
    frame.graphs_run += 1
    return "" if frame.graphs_run == 1 else f"~{frame.graphs_run}"


def _number(frame: Frame, graph: InnerGraph) -> int:
    """Its place among those that the node's spec lists, or past them."""
    listed = frame.plan.steps[frame.scope.node].spec.graphs
    return next((number for number, each in enumerate(listed) if each is graph), len(listed))


def _started(frame: Frame, mark: str, about: Data) -> bool:
    """Whether an earlier attempt at this step began the same graph. Another text as its input makes it another."""
    earlier, task = frame.scope.children.get(path := frame.scope.child_path(mark)), about.get("task")
    return bool(earlier and earlier.opening.get("task", task) == task and VALUE_KEY in frame.session.scratch_at(path))


async def _write_so_far(frame: Frame, started: bool, with_draft: bool) -> None:
    """The inner steps commit by themselves, so what the node has added to the history must be in the log first."""
    journal = frame.journal
    if started:  # An earlier attempt has done so.
        journal.roll_back()
        return
    journal.revise_draft(journal.reply)
    if with_draft:
        journal.stage_draft()
    if (scratch := journal.keep_draft()) or journal.staged:
        await journal.commit(scratch)


async def _open(frame: Frame, graph: InnerGraph, mark: str, about: Data, value: Any) -> tuple[Frame, Any]:
    """The inner frame and the value to go on with, which for a scope that had started is where it stood."""
    session, plan, path = frame.session, frame.plan.plan_of(graph), frame.scope.child_path(mark)
    earlier = frame.scope.children.get(path)
    if earlier and _started(frame, mark, about):
        value = plan.codec.decode(session.scratch_at(path)[VALUE_KEY]["value"])
        if earlier.node not in (*plan.steps, FINISH):
            raise SessionError(
                f"The session stopped at {earlier.place_of(earlier.node)!r}. Use a strategy with that node."
            )
    elif session.is_dry_run and graph.history != "shared":
        raise EndOfDryRun
    else:
        started = frame.journal.event(EventType.SCOPE_STARTED, {"history": graph.history, **about})
        started.scope, started.step = path, 0
        scratch = session.clearing(earlier) if earlier else {}
        await session.write([started], scratch | {stored_key(path, VALUE_KEY): {"value": frame.encode(value)}})
    scope = frame.scope.children[path]
    inner = Frame(plan, Journal(session, scope, frame.journal.listener), frame.limits, frame.deps)
    inner.root, inner.outer, inner.in_branch = frame.root, frame, frame.in_branch
    inner.records_values = frame.records_values
    if "agent" not in about:
        frame.limits.under_way.discard(frame)  # The steps inside it count in its place.
    if scope.step == 0:  # These are written with its first step.
        if "agent" in about:
            inner.journal.stage(EventType.GRAPH, plan.described_under([each.node for each in frame.approvals]))
        inherits = graph.history == "shared" or (graph.system_prompt is None and "agent" not in about)
        inherits &= not _has_only_its_own_prompt(graph)
        inner.stage_prompt(frame.scope.conversation.instructions if inherits else {})
        inner.stage_tools()
    elif scope.node != FINISH and not any(child.opening["history"] == "shared" for child in scope.children.values()):
        inner.stage_prompt()
    return inner, value


def calls_finished_in(session: Session, scopes: Sequence[Scope]) -> str:
    """So that they are not made twice. Not their results: only its output may leave a history of its own."""
    unread, names = {scope.path for scope in scopes}, []
    for event in reversed(session.events):
        if not unread:
            break
        if event.type == EventType.SCOPE_STARTED:
            unread.discard(event.scope)
        elif event.type == EventType.TOOL_FINISHED and not event.data["is_error"]:
            names += [event.data["name"]] * event.scope.startswith(tuple(unread))
    counts = (name if count == 1 else f"{name} ({count} times)" for name, count in Counter(reversed(names)).items())
    return f"These calls had finished: {', '.join(counts)}." if names else ""
