"""Taking a value through the user's nodes on a copy of the session, to learn what they would let a model see."""

import asyncio
import contextlib
import copy
from collections.abc import Callable
from typing import Any

from strategraph.graph.approvals import reach
from strategraph.graph.edge import FINISH, START
from strategraph.graph.spec import ASKS_THE_MODEL, spec_of, with_role
from strategraph.graph.strategy import Strategy
from strategraph.log.events import Data, Event, EventType, history_of
from strategraph.log.journal import Journal, said_in
from strategraph.log.session import INBOX, Session
from strategraph.log.store import Scratch
from strategraph.runtime.frame import Frame
from strategraph.runtime.limits import Limits, LimitTracker, totals_of
from strategraph.runtime.loop import run_steps
from strategraph.runtime.pauses import EndOfDryRun, Pause
from strategraph.runtime.plan import may_do_anything

_SECONDS = 10.0
_STEPS = 100


class _DrySession(Session):
    is_dry_run = True

    async def append(self, last: int, events: list[Event], scratch: Scratch | None) -> None:
        pass


class DryRun(LimitTracker):
    """It stops before a model is sent the history or a tool starts, and before a node that only some values reach."""

    def __init__(
        self, frame: Frame, new_context: Callable[[Frame], Any], own_nodes: bool, goes_on: Callable[[Session], bool]
    ) -> None:
        real, limits = frame.session, frame.root.limits.limits
        self.session = _DrySession(real.name, real.store)
        self.session.replay(real.events)
        self.session.scratch = copy.deepcopy({path: each for path, each in real.scratch.items() if path != INBOX})
        super().__init__(Limits(_STEPS, limits.max_tokens, limits.max_cost, None), self.session.run)
        self._frame, self._new_context, self._own_nodes, self._goes_on = frame, new_context, own_nodes, goes_on
        self._seconds = min(_SECONDS, limits.max_seconds or _SECONDS)
        self.own_nodes_run: list[str] = []
        self.last_scope = ""
        """Where its last step began."""

    async def go_on(self, value: Any) -> list[Data]:
        """The records of the messages that were added."""
        session, root, before = self.session, self._frame.root, len(self.session.events)
        self._start = totals_of(session.run)
        try:
            # A node that fails or asks has not let the value through, and that must not stop the real run.
            with contextlib.suppress(Exception, Pause):
                async with asyncio.timeout(self._seconds):
                    trial = Frame(root.plan, Journal(session), self, root.deps)
                    await run_steps(trial, self._new_context(trial), value)
        finally:
            events = session.events[before:]
            for event in events:
                if event.type == EventType.MODEL_CALL:  # A node's call on the side, which was paid for.
                    self._frame.journal.stage(event.type, event.data)
        return [*said_in(event for event in events if not history_of(event.scope)), *session.conversation.unanswered]

    def begin_step(self, frame: Frame) -> None:
        super().begin_step(frame)
        if history_of(frame.scope.path) or not self._goes_on(self.session):
            raise EndOfDryRun
        if may_do_anything(frame.plan.steps[frame.scope.node], frame.scope.node):
            # A filter stands where every value passes. A node that only some reach may act on the request.
            if not (self._own_nodes and _every_value_passes(frame.plan.graph, frame.scope.node)):
                raise EndOfDryRun
            self.own_nodes_run.append(frame.place)
        self.last_scope = frame.scope.path


def _every_value_passes(graph: Strategy, node: str) -> bool:
    """Whether it is on every way from the start, or from a node that runs tools, to a model or the finish."""
    asking, running = with_role(graph, *ASKS_THE_MODEL), with_role(graph, "tools")
    inner = [name for name, each in graph.nodes.items() if spec_of(each).graphs]
    if node in (START, *asking, *running, *inner):
        return True
    ends, edges = {*asking, *inner, FINISH}, [edge for edge in graph.edges if not edge.on_error]
    return any(ends.isdisjoint(reach(edges, source, {*ends, node})) for source in (START, *running))
