"""One trial: make the agent, run it, score it."""

import copy
import inspect
import time
from collections.abc import Callable
from typing import Any

from strategraph._text import one_line
from strategraph._threads import in_thread
from strategraph.distributed import Client
from strategraph.errors import ConfigurationError
from strategraph.experiments.live.cap import Cap
from strategraph.experiments.live.makers import Maker
from strategraph.experiments.live.metered import MeteredRun
from strategraph.experiments.live.on_workers import run_on_workers
from strategraph.experiments.live.results import Trial
from strategraph.experiments.live.tasks import Task
from strategraph.runtime.result import RunResult

Scorer = Callable[[Any, RunResult], Any]
_OUTPUT_KEPT = 2_000


async def run_trial(task: Task, variant: str, repeat: int, make: Maker, scorer: Scorer, cap: Cap) -> Trial | None:
    """None if the cap stopped it."""
    run = MeteredRun(cap)
    score, seconds, output, error = 0.0, 0.0, None, None
    stage = "Making the agent raised "
    try:
        agent = await make(task.input)
        stage, began = "", time.perf_counter()
        try:
            # A copy, or a node that changes its input would change it for the other variants.
            given = copy.deepcopy(task.input)
            result = await (
                run_on_workers(agent, given, run, cap) if isinstance(agent, Client) else run.run(agent, given)
            )
        finally:
            seconds = round(time.perf_counter() - began, 3)
        output, stage = str(result.output)[:_OUTPUT_KEPT], "The scorer raised "
        if not run.stopped:
            score = await _score(scorer, task.input, result)
    except (Exception, SystemExit) as caught:  # A scorer may well call some program's main().
        error = one_line(f"{stage}{type(caught).__name__}: {caught}", 600)
    if run.stopped:
        return None
    return Trial(
        task.name, variant, repeat, score, output, error, run.tokens, run.cost, run.compressions, run.fallbacks, seconds
    )


async def _score(scorer: Scorer, task: Any, result: RunResult) -> float:
    # In a thread, because a sync scorer may run a test suite, or a judge through run_sync.
    score = await in_thread(lambda: scorer(task, result))
    score = await score if inspect.isawaitable(score) else score
    if not hasattr(score, "__float__") or not 0 <= float(score) <= 1:
        raise ConfigurationError(f"score must return a bool or a number from 0 to 1, not {score!r:.80}.")
    return float(score)
