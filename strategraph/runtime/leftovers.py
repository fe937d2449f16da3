"""Giving up a run that stopped, without losing what the user said or a tool returned."""

import asyncio
import contextlib
import copy
from collections import Counter
from collections.abc import Sequence
from typing import Any

from strategraph.errors import ModelError
from strategraph.graph.approvals import reach, with_role
from strategraph.graph.edge import FINISH, START
from strategraph.graph.parts import Graph, parts_of
from strategraph.llm.messages import Message
from strategraph.log.events import Data, Event, EventType, history_of
from strategraph.log.records import message_record
from strategraph.log.scope import VALUE_KEY, Scope
from strategraph.log.session import Session
from strategraph.log.store import Scratch
from strategraph.runtime.context import Context
from strategraph.runtime.journal import Journal, said_in
from strategraph.runtime.limits import Allowance, Limits
from strategraph.runtime.model_calls import ModelCalls
from strategraph.runtime.nesting import walk
from strategraph.runtime.plan import Plan
from strategraph.runtime.questions import EndOfDryRun, Pause

_DRY_RUN_SECONDS = 10.0
_DRY_RUN_STEPS = 100


def ending(session: Session, status: str, **about: Any) -> Data:
    """The data of `run_ended` for a run that may be resumed, or given up."""
    return {"status": status, **about, **({"unanswered": list(session.unanswered)} if session.unanswered else {})}


async def stage_leftovers(journal: Journal, plan: Plan, limits: Limits, deps: Any, own_nodes: bool) -> None:
    """Add what the session's last run left on its way to the history.

    What has yet to pass the user's nodes, which may redact it, is taken through them if `own_nodes`.
    """
    session, records = journal.session, list(journal.session.unanswered)
    models = ModelCalls(plan, journal, Allowance(limits, session.run))
    try:
        if not records and session.run.about["graph"] == plan.fingerprint and _is_on_its_way(session, plan):
            may_run = own_nodes and (deps is not None or not session.run.about.get("deps"))
            records = await _dry_run(journal, plan, limits, deps, may_run)
        if records:
            with contextlib.suppress(ModelError):  # The new run will report it.
                await models.prepare()
    finally:
        apart = [s for s in session.descendants() if s.opening["history"] != "shared" and s.path.count("]") == 1]
        if done := calls_finished_in(session, apart):
            records.append(message_record(Message("user", f"[The last run stopped early. {done}]", origin="repair")))
        journal.add_leftovers(records, models.window()[1])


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


def _is_on_its_way(session: Session, plan: Plan) -> bool:
    """Whether the run stopped with a tool's result or the user's words between two nodes."""
    conversation = session.conversation
    if conversation.open_calls:
        progress = (session.call_progress.get(call.id) for call in conversation.open_calls)
        return any(last and last[0] == EventType.TOOL_FINISHED for last in progress)
    if conversation.run_input is None:
        return plan.converses or bool(conversation.first_input)
    scopes = (scope for scope in (session, *session.descendants()) if scope.conversation is conversation)
    values = (session.scratch.at(scope.path).get(VALUE_KEY, {}).get("value") for scope in scopes)
    return any(isinstance(v, dict) and v.get("$") == "message" and v["value"]["origin"] == "user" for v in values)


async def _dry_run(journal: Journal, plan: Plan, limits: Limits, deps: Any, own_nodes: bool) -> list[Data]:
    """Go on with a copy of the run until a model would be sent the history, and give what was added by then."""
    session = journal.session
    dry = _DrySession(session.name, session.store)
    dry.replay(session.events)
    dry.scratch = copy.deepcopy(session.scratch)
    allowance = _UntilDelivered(limits, dry, plan, own_nodes)
    try:
        # A node that fails or asks has not let the value through, and that must not keep the next run from starting.
        with contextlib.suppress(Exception, Pause):
            async with asyncio.timeout(min(_DRY_RUN_SECONDS, limits.max_seconds or _DRY_RUN_SECONDS)):
                value = plan.codec.decode(dry.scratch.at("")[VALUE_KEY]["value"])
                await walk(Context(plan, Journal.continuing(dry), allowance, deps), value)
    finally:
        events = dry.events[len(session.events) :]
        for event in events:
            if event.type == EventType.MODEL_CALL:  # A node's call on the side, which was paid for.
                journal.stage(event.type, event.data)
        if allowance.own_nodes_run:
            journal.stage(EventType.MOVED_ON, {"through": allowance.own_nodes_run})
    return [*said_in(event for event in events if not history_of(event.scope)), *dry.unanswered]


class _DrySession(Session):
    is_dry_run = True

    async def _append(self, last: int, events: list[Event], scratch: Scratch | None) -> None:
        pass


class _UntilDelivered(Allowance):
    def __init__(self, limits: Limits, session: Session, plan: Plan, own_nodes: bool) -> None:
        super().__init__(Limits(_DRY_RUN_STEPS, limits.max_tokens, limits.max_cost, None), session.run)
        self._session, self._plan, self._own_nodes = session, plan, own_nodes
        self.own_nodes_run: list[str] = []

    def begin_step(self, ctx: Any) -> None:
        super().begin_step(ctx)
        if history_of(ctx._scope.path) or not _is_on_its_way(self._session, self._plan):
            raise EndOfDryRun
        if ctx._plan.stops[ctx.node].runs_own_code:
            # A filter stands where every value passes. A node that only some reach may act on the request.
            if not (self._own_nodes and _every_value_passes(ctx._plan.graph, ctx.node)):
                raise EndOfDryRun
            self.own_nodes_run.append(ctx._place)


def _every_value_passes(graph: Graph, node: str) -> bool:
    """Whether it is on every way from the start, or from a node that runs tools, to a model or the finish."""
    asking, running = with_role(graph, "asks the model"), with_role(graph, "runs tools")
    inner = [name for name, each in graph.nodes.items() if parts_of(each)]
    if node in (START, *asking, *running, *inner):
        return True
    ends = {*asking, *inner, FINISH}
    return any(ends.isdisjoint(reach(graph, source, {*ends, node}, errors=False)) for source in (START, *running))
