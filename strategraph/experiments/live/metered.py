"""One run of an agent, charged to the experiment's cap and stopped by it."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from strategraph.agent import Agent, runner_of
from strategraph.errors import LimitExceededError
from strategraph.experiments.live.continuing import continue_from
from strategraph.experiments.live.record import Cap
from strategraph.experiments.replay import PLAYER
from strategraph.log.events import Event, EventType
from strategraph.log.store import Scratch
from strategraph.runtime.result import RunResult
from strategraph.runtime.runner import Runner
from strategraph.stores.memory import MemoryStore
from strategraph.transcripts.transcript import Turn


class MeteredRun(MemoryStore):
    """The store of one trial, which counts what is written to it and goes when the trial ends.

    A stream would show the same events, but too late to stop the next call, and it makes the model stream.
    """

    def __init__(self, cap: Cap) -> None:
        super().__init__()
        self._cap = cap
        self._replays = False
        self.tokens = self.compressions = self.fallbacks = 0
        self.cost: float | None = None
        self.stopped = False
        """The cap refused a call. Whatever the run made of that, it is not a fair trial."""

    async def run(self, agent: Agent, task: Any) -> RunResult:
        own = runner_of(agent)
        limits = dataclasses.replace(own.limits, before_model_call=self.check_cap)
        runner = Runner(own.plan, self, limits, own.observers, own.deps)
        self._replays = isinstance(task, Turn)
        return await (continue_from(task, runner) if self._replays else runner.start(task, None))

    async def append(
        self, session: str, expected_seq: int, events: Sequence[Event], scratch: Scratch | None = None
    ) -> None:
        await super().append(session, expected_seq, events, scratch)
        for event in events:
            self.count(event)

    def count(self, event: Event) -> None:
        if event.type == EventType.MODEL_CALL and not (self._replays and event.data["model"] == PLAYER):
            self.tokens += event.data["input_tokens"] + event.data["output_tokens"]
            if event.data.get("cost") is not None:
                self.cost = (self.cost or 0.0) + event.data["cost"]
            self._cap.charge(event.data)
        elif event.type == EventType.COMPRESSION:
            self.compressions += 1
            self.fallbacks += event.data["fell_back"]

    def check_cap(self) -> None:
        if limit := self._cap.reached():
            self.stopped = True
            raise LimitExceededError(f"The experiment reached its {limit}, so this trial will run again later.", limit)
