"""Giving up a run that stopped, without losing what the user said or a tool returned."""

import contextlib
from collections.abc import Callable

from strategraph.errors import ModelError
from strategraph.llm.messages import Message
from strategraph.log.events import Data, EventType
from strategraph.log.journal import Journal
from strategraph.log.records import message_record
from strategraph.log.scope import ENDED
from strategraph.log.session import DRAFT_KEY, VALUE_KEY, Session, check_name, claimed, must_exist
from strategraph.log.store import Store
from strategraph.runtime.context import Context
from strategraph.runtime.dry_run import DryRun
from strategraph.runtime.frame import Frame
from strategraph.runtime.plan import Plan
from strategraph.runtime.subgraphs import calls_finished_in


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
    dry = DryRun(frame, Context, own_nodes, lambda session: _is_on_its_way(session, frame.plan))
    try:
        return await dry.go_on(frame.plan.codec.decode(frame.session.scratch_at("")[VALUE_KEY]["value"]))
    finally:
        if dry.own_nodes_run:
            frame.journal.stage(EventType.MOVED_ON, {"through": dry.own_nodes_run})
