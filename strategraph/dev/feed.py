"""What an open page is told. It is read from the store, so the runs of other processes show too."""

import asyncio
import dataclasses
import json
import time
from collections.abc import AsyncIterator, Sequence

from strategraph._text import one_line
from strategraph.agent import Agent, runner_of
from strategraph.dev.branches import COMPRESSORS, Variant, is_branching
from strategraph.dev.chat import Chat, call_lines, is_approval, result_line
from strategraph.dev.workbench import Attempt, Workbench
from strategraph.errors import StrategraphError
from strategraph.log.events import Data, EventType, history_of
from strategraph.log.scope import ENDED, Scope
from strategraph.log.session import DRAFT_KEY, Session
from strategraph.runtime.result import question_of
from strategraph.viz.trace_steps import TraceBuilder

_BETWEEN_UPDATES = 0.04
_BETWEEN_LOOKS = 0.5
"""At the store, for what other processes have written."""
_STILL_GOING = 5.0
"""Another process's run counts as under way for this many seconds after its last event."""
_EVENTS_TO_A_TASK = 30


async def news(bench: Workbench, names: Sequence[str], closing: asyncio.Event) -> AsyncIterator[Data]:
    """Each has the `agent` if that has changed, and what is new in these `sessions`. The first has everything."""
    feeds = [_Feed(bench, name) for name in names]
    agent, version, looked = None, -1, 0.0
    while not closing.is_set():
        update: Data = {}
        if agent is not bench.source.shown:
            agent, version = bench.source.shown, -1
            update["agent"] = agent | {"compressors": COMPRESSORS}
        if version != bench.version or time.monotonic() - looked > _BETWEEN_LOOKS:
            version, looked = bench.version, time.monotonic()
            if sessions := [each for feed in feeds if (each := await feed.update())]:
                update["sessions"] = sessions
        if update:
            yield update
        await asyncio.sleep(_BETWEEN_UPDATES)


async def listing(bench: Workbench, search: str, count: int) -> Data:
    """The store's most recent sessions whose name or first message has this text."""
    store, found = bench.store, list[Data]()
    for last in await bench.on_the_store(store.last_events()):
        opening = await bench.on_the_store(store.read(last.session, limit=_EVENTS_TO_A_TASK))
        task = next((entry["text"] for entry in Chat().feed(opening) if entry["kind"] == "user"), "")
        if search.casefold() not in f"{last.session} {task}".casefold():
            continue
        if len(found) == count:
            return {"sessions": found, "more": True}
        status = "forked" if last.type == EventType.FORKED or is_branching(last) else "unfinished"
        status = last.data["status"] if last.type == EventType.RUN_ENDED else status
        status = "running" if (attempt := bench.attempts.get(last.session)) and attempt.running else status
        found.append({"name": last.session, "time": last.time, "status": status, "task": one_line(task, 200)})
    return {"sessions": found, "more": False}


class _Feed:
    """One session, for one page."""

    def __init__(self, bench: Workbench, name: str) -> None:
        self._bench, self._name = bench, name
        self._begin(Session(name, bench.store))

    def _begin(self, session: Session) -> None:
        self._session, self._read, self._variant = session, 0, Variant()
        self._trace, self._chat = TraceBuilder(), Chat()
        self._state: Data = {}

    async def update(self) -> Data:
        # Taken before the log is read, so a run that counts as ended has its end in what is read.
        attempt = (latest := self._bench.attempts.get(self._name)) and dataclasses.replace(latest)
        try:
            session = await self._bench.on_the_store(self._session.refreshed())
        except StrategraphError as error:
            self._begin(Session(self._name, self._bench.store))
            return {"name": self._name, "state": {"status": "unreadable", "why": str(error)}}
        if session is not self._session:  # It was trimmed or deleted.
            self._begin(session)
        update: Data = {} if self._state else {"fresh": True}
        if events := session.events[self._read :]:
            self._read = len(session.events)
            self._trace.feed(events)
            self._variant = Variant.of(events) if any(map(is_branching, events)) else self._variant
            update |= {"trace": self._trace.update(), "chat": self._chat.feed(events)}
        if (state := self._state_of(attempt)) != self._state:
            update["state"] = self._state = state
        return update and {"name": self._name, **update}

    def _state_of(self, attempt: Attempt | None) -> Data:
        session, run = self._session, self._session.run
        if not session.events:
            return {"status": "missing"}
        status = {"running": "unfinished", "cut": "forked"}.get(run.status, run.status)
        if attempt and attempt.running:
            status = "running"
        elif status == "unfinished" and time.time() - session.events[-1].time < _STILL_GOING:
            status = "elsewhere"
        last = session.conversation.messages[-1:]
        state: Data = {
            "status": status,
            "node": run.node,
            "variant": vars(self._variant),
            "drafts": _drafts(session, attempt),
            "waiting": [message.content for message in session.waiting_messages().values()],
            "unanswered": status == "forked" and bool(last) and last[0].role != "assistant",
        }
        if attempt:
            state["results"] = {call: result_line(data) for call, data in attempt.results.items()}
            state["raised"] = {call: list(map(vars, problem.lines)) for call, problem in attempt.raised.items()}
        if status == "running":
            return state
        if attempt and attempt.problem and run.status != "finished":
            state["problem"] = dataclasses.asdict(attempt.problem)
        if question := question_of(session):
            state["question"] = {"id": question.id, "text": question.text, "node": question.node}
            if is_approval(question.data):
                arguments = json.dumps(question.data["arguments"], indent=2, ensure_ascii=False)
                state["question"] |= {"tool": question.data["approve"], "arguments": arguments}
        if run.status not in ENDED:
            state |= _ways_on(run, self._bench.source.agent, attempt.agent if attempt else None)
        return state


def _drafts(session: Session, attempt: Attempt | None) -> list[Data]:
    """Replies that the log lacks: being written, on their way through the nodes, or cut off by a stop."""
    kept = [entry["message"]] if (entry := session.scratch_at("").get(DRAFT_KEY)) else []
    kept = kept or [each for each in session.conversation.unanswered if each["role"] == "assistant"]
    asked = session.run.question["text"] if session.run.status == "paused" else None
    kept = [] if session.run.status == "running" and not entry else kept
    known = max([session.conversation.last_id, *(each["id"] for each in kept)])
    return [
        *({"text": each["content"], "calls": call_lines(each)} for each in kept if each["content"] != asked),
        *(
            draft | {"by": history_of(scope)}
            for (scope, number), draft in (attempt.drafts.items() if attempt else ())
            if history_of(scope) or number > known
        ),
    ]


def _ways_on(run: Scope, new: Agent, old: Agent | None) -> Data:
    """If the edges have changed since the run stopped, the `graphs` on which it can go on."""
    plan = runner_of(new).plan
    if run.about["graph"] == plan.fingerprint:
        return {}
    has_old = old is not None and runner_of(old).plan.fingerprint == run.about["graph"]
    return {"graphs": ["new"] * (run.node in plan.steps) + ["old"] * has_old}
