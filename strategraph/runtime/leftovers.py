"""Giving up a run that stopped, without losing what the user said or a tool returned."""

import asyncio
import contextlib
import copy
from collections.abc import Callable

from strategraph.errors import ModelError
from strategraph.graph.approvals import reach
from strategraph.graph.edge import FINISH, START, Condition
from strategraph.graph.spec import ASKS_THE_MODEL, spec_of, with_role
from strategraph.graph.strategy import Strategy
from strategraph.llm.messages import Message
from strategraph.log.events import Data, Event, EventType, history_of
from strategraph.log.journal import Journal, said_in
from strategraph.log.records import message_record
from strategraph.log.scope import ENDED
from strategraph.log.session import DRAFT_KEY, VALUE_KEY, Session, check_name, claimed, must_exist
from strategraph.log.store import Scratch, Store
from strategraph.runtime.context import Context
from strategraph.runtime.frame import Frame
from strategraph.runtime.limits import Limits, LimitTracker
from strategraph.runtime.loop import run_steps
from strategraph.runtime.pauses import EndOfDryRun, Pause
from strategraph.runtime.plan import Plan, Step
from strategraph.runtime.subgraphs import calls_finished_in

_DRY_RUN_SECONDS = 10.0
_DRY_RUN_STEPS = 100


async def abandon(store: Store, name: str, new_frame: Callable[[Journal], Frame] | None = None) -> None:
    """Without an agent's frame to work out the leftovers, only those that the log holds are kept."""
    check_name(name)
    async with claimed(store, name):
        session = must_exist(await Session(name, store).refreshed())
        if session.run.status not in ENDED:
            await _abandon(Journal(session), new_frame)


async def _abandon(journal: Journal, new_frame: Callable[[Journal], Frame] | None) -> None:
    session = journal.session
    if new_frame:
        await stage_leftovers(new_frame(journal), own_nodes=False)
    else:
        journal.add_leftovers(_seen(session), min(session.conversation.meter.windows.values(), default=None))
    journal.close_open_calls()
    if session.run.status == "rolling back":
        warning = "[A rollback stopped halfway. Some of the calls above were undone; check before going on.]"
        journal.add_message(Message("user", warning, origin="node"))
    journal.stage(EventType.RUN_ENDED, {"status": "abandoned"})
    await journal.commit(session.clearing(session.run))


async def stage_leftovers(frame: Frame, own_nodes: bool) -> None:
    """Add what the session's last run left on its way to the history.

    What has yet to pass the user's nodes, which may redact it, is taken through them if `own_nodes`.
    """
    session, plan, records = frame.session, frame.plan, _seen(frame.session)
    try:
        if not records and session.run.about["graph"] == plan.fingerprint and _is_on_its_way(session, plan):
            records = await _dry_run(frame, own_nodes and (frame.deps is not None or not session.run.about.get("deps")))
        if records:
            with contextlib.suppress(ModelError):  # The new run will report it.
                await frame.learn_windows()
    finally:
        apart = [s for s in session.run.descendants() if s.opening["history"] != "shared" and s.path.count("]") == 1]
        if done := calls_finished_in(session, apart):
            records.append(message_record(Message("user", f"[The last run stopped early. {done}]", origin="repair")))
        frame.journal.add_leftovers(records, frame.window()[1])


def _seen(session: Session) -> list[Data]:
    """What a model or a person has seen, and the log does not have."""
    return list(session.conversation.unanswered) or [event.data for event in session.seen_draft()]


def _is_on_its_way(session: Session, plan: Plan) -> bool:
    """Whether the run stopped with a tool's result or the user's words between two nodes."""
    conversation = session.conversation
    if conversation.open_calls:
        progress = (conversation.call_progress.get(call.id) for call in conversation.open_calls)
        return any(last and last[0] == EventType.TOOL_FINISHED for last in progress)
    if conversation.run_input is None:
        return bool(plan.readers or conversation.first_input) and DRAFT_KEY not in session.scratch_at("")
    scopes = (scope for scope in (session.run, *session.run.descendants()) if scope.conversation is conversation)
    values = (session.scratch_at(scope.path).get(VALUE_KEY, {}).get("value") for scope in scopes)
    return any(isinstance(v, dict) and v.get("$") == "message" and v["value"]["origin"] == "user" for v in values)


async def _dry_run(frame: Frame, own_nodes: bool) -> list[Data]:
    """Go on with a copy of the run until a model would be sent the history, and give what was added by then."""
    session, plan, limits = frame.session, frame.plan, frame.limits.limits
    dry = _DrySession(session.name, session.store)
    dry.replay(session.events)
    dry.scratch = copy.deepcopy(session.scratch)
    tracker = _UntilDelivered(limits, dry, plan, own_nodes)
    try:
        # A node that fails or asks has not let the value through, and that must not keep the next run from starting.
        with contextlib.suppress(Exception, Pause):
            async with asyncio.timeout(min(_DRY_RUN_SECONDS, limits.max_seconds or _DRY_RUN_SECONDS)):
                trial = Frame(plan, Journal(dry), tracker, frame.deps)
                await run_steps(trial, Context(trial), plan.codec.decode(dry.scratch_at("")[VALUE_KEY]["value"]))
    finally:
        events = dry.events[len(session.events) :]
        for event in events:
            if event.type == EventType.MODEL_CALL:  # A node's call on the side, which was paid for.
                frame.journal.stage(event.type, event.data)
        if tracker.own_nodes_run:
            frame.journal.stage(EventType.MOVED_ON, {"through": tracker.own_nodes_run})
    return [*said_in(event for event in events if not history_of(event.scope)), *dry.conversation.unanswered]


class _DrySession(Session):
    is_dry_run = True

    async def append(self, last: int, events: list[Event], scratch: Scratch | None) -> None:
        pass


class _UntilDelivered(LimitTracker):
    def __init__(self, limits: Limits, session: Session, plan: Plan, own_nodes: bool) -> None:
        super().__init__(Limits(_DRY_RUN_STEPS, limits.max_tokens, limits.max_cost, None), session.run)
        self._session, self._plan, self._own_nodes = session, plan, own_nodes
        self.own_nodes_run: list[str] = []

    def begin_step(self, frame: Frame) -> None:
        super().begin_step(frame)
        if history_of(frame.scope.path) or not _is_on_its_way(self._session, self._plan):
            raise EndOfDryRun
        if _may_do_anything(frame.plan.steps[frame.scope.node], frame.scope.node):
            # A filter stands where every value passes. A node that only some reach may act on the request.
            if not (self._own_nodes and _every_value_passes(frame.plan.graph, frame.scope.node)):
                raise EndOfDryRun
            self.own_nodes_run.append(frame.place)


def _may_do_anything(step: Step, name: str) -> bool:
    """Whether the node has no role of its own saying, or one of its edges has a function of the user's."""
    inherits_role = "spec" not in vars(type(step.node))
    unknown = name != START and (inherits_role or step.spec.role in ("custom", "guard"))
    return unknown or any(r.transform or not isinstance(r.edge.when, Condition | None) for r in step.routes)


def _every_value_passes(graph: Strategy, node: str) -> bool:
    """Whether it is on every way from the start, or from a node that runs tools, to a model or the finish."""
    asking, running = with_role(graph, *ASKS_THE_MODEL), with_role(graph, "tools")
    inner = [name for name, each in graph.nodes.items() if spec_of(each).graphs]
    if node in (START, *asking, *running, *inner):
        return True
    ends, edges = {*asking, *inner, FINISH}, [edge for edge in graph.edges if not edge.on_error]
    return any(ends.isdisjoint(reach(edges, source, {*ends, node})) for source in (START, *running))
