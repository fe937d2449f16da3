"""Experiment: which trials to run, in what order, and how many at once."""

import asyncio
import dataclasses
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from strategraph._callables import AnyCallable, accepts
from strategraph._checks import check_count, check_positive
from strategraph._threads import gather, run_blocking
from strategraph.agent import Agent
from strategraph.distributed import Client
from strategraph.errors import ConfigurationError
from strategraph.experiments.fingerprints import fingerprint
from strategraph.experiments.live.record import Cap, Record, Task, read_tasks
from strategraph.experiments.live.results import ExperimentResults, Trial, summarize
from strategraph.experiments.live.trial import Scorer, Variant, read_variants, run_trial
from strategraph.experiments.progress import progress_bar
from strategraph.transcripts.transcript import Turn

_Slot = tuple[Task, str, int]


class Experiment:
    """Runs every variant on every task, scores the runs, and compares the variants.

    Trials start in the order repeat, task, variant, so an experiment that is cut short has sampled the variants evenly,
    apart from the trials in flight, which tend to be the longer ones. A trial that the cap stops starts again in the
    next run. An agent's own limits apply to each trial, and reaching one is an error. Its store is not used.

    Args:
        tasks: The runs' inputs: a list, or a dict of name to input. One from `Transcript.cut` goes on from that turn.
        variants: By name, an `Agent`, or a function of `()` or `(task)` that makes one for each trial.
            With `agent=`, a `Strategy` or a compressor instead of the function. A `Client` has its
            workers run the trials. Their output reaches the scorer as JSON values, and `seconds` includes the queue.
        score: A function of `(task, result)`, sync or async, that returns a bool, a number from 0 to 1, or a dict
            of those by name. A sync one runs in a thread. It sees any `ContextVar` set while making the trial's agent.
        agent: The agent whose strategy or compressor the variants replace, or a function that makes it.
        repeats: How often each variant runs each task.
        concurrency: The most trials at once.
        max_cost: No model is called once this many US dollars have been spent, in earlier runs too.
        max_tokens: The same in tokens, in and out, which also holds for a model with no known price.
        record: A file that keeps finished trials and spending, so that another process can continue. Without it,
            this object remembers them. A changed variant's trials stay there, and count again if it is changed back.
            A half-written last line is dropped. Other damage, or a newer version, raises `StoreError` and leaves the
            file alone. So does a file that another experiment is using.
    """

    def __init__(
        self,
        tasks: Iterable[Any] | Mapping[str, Any],
        variants: Mapping[str, Variant],
        score: Scorer,
        *,
        agent: Agent | AnyCallable | None = None,
        repeats: int = 1,
        concurrency: int = 4,
        max_cost: float | None = None,
        max_tokens: int | None = None,
        record: str | os.PathLike[str] | None = None,
    ) -> None:
        check_count(1, repeats=repeats, concurrency=concurrency)
        check_positive(max_cost=max_cost, max_tokens=max_tokens)
        if not callable(score) or not accepts(score, 2):
            raise ConfigurationError(f"score takes a function of (task, result), not {score!r:.80}.")
        if not isinstance(record, str | os.PathLike | None):
            raise ConfigurationError(f"record= takes the path of a file, not {record!r:.80}.")
        self._factories = read_variants(variants, agent)
        self._score = score
        self._fingerprints = {
            name: fingerprint((variant, None if isinstance(variant, Agent | Client) else agent, score))
            for name, variant in variants.items()
            if record is not None
        }
        self._concurrency = concurrency
        self._caps = max_cost, max_tokens
        # Absolute, because a tool may change the working directory.
        self._record = Record(None if record is None else Path(os.path.expanduser(record)).absolute())
        self._running = threading.Lock()
        # Variants change fastest, so that wherever this is cut short they have met the same tasks.
        read = read_tasks(tasks)
        if any(isinstance(task.input, Turn) for task in read) and any(isinstance(v, Client) for v in variants.values()):
            raise ConfigurationError("Workers cannot go on from a recorded turn. Give each variant as an Agent.")
        self._slots = [(task, name, n) for n in range(1, repeats + 1) for task in read for name in self._factories]

    async def run(self, *, retry_errors: bool = False) -> ExperimentResults:
        """Run the trials that are not finished yet; with `retry_errors`, also those that ended in an error."""
        if not self._running.acquire(blocking=False):
            raise ConfigurationError("This experiment is already running. Wait for that run to end.")
        try:
            with self._record.opened() as warnings:
                return await self._run(retry_errors, warnings)
        finally:
            self._running.release()

    def run_sync(self, *, retry_errors: bool = False) -> ExperimentResults:
        """`run` for code that is not async. It also works in a notebook."""
        return run_blocking(self.run(retry_errors=retry_errors))

    async def _run(self, retry_errors: bool, warnings: list[str]) -> ExperimentResults:
        cap = Cap(self._record, *self._caps)
        warnings += [each for variant in self._fingerprints.items() for each in self._record.declare(*variant)]
        due = [slot for slot in self._slots if not (trial := self._finished(slot)) or (retry_errors and trial.error)]
        queue = iter(due)
        with progress_bar("Trials", len(self._slots), len(self._slots) - len(due)) as advance:
            ran = sum(await gather(self._work(queue, cap, advance) for _ in range(min(self._concurrency, len(due)))))
        cap.check_counted()
        trials = [
            dataclasses.replace(trial, task=slot[0].name) for slot in self._slots if (trial := self._finished(slot))
        ]
        return ExperimentResults(
            variants={name: summarize([t for t in trials if t.variant == name]) for name in self._factories},
            trials=trials,
            spent=self._record.spent,
            reused=len(trials) - ran,
            remaining=len(due) - ran,
            stopped_by=cap.reached() if ran < len(due) else None,
            warnings=[*warnings, *cap.warnings()],
        )

    async def _work(self, queue: Iterator[_Slot], cap: Cap, advance: Callable[[], None]) -> int:
        finished = 0
        for task, variant, repeat in queue:
            await asyncio.sleep(0)  # Or trials that fail at once could never be cancelled.
            if cap.reached():
                break
            if trial := await run_trial(task, variant, repeat, self._factories[variant], self._score, cap):
                self._record.add_trial(task.id, trial)
                finished += 1
                advance()
        return finished

    def _finished(self, slot: _Slot) -> Trial | None:
        task, variant, repeat = slot
        return self._record.trials_of(variant).get((task.id, repeat))
