"""Running a node that has a time-out or retries."""

import asyncio
import copy
import inspect
from typing import Any

from strategraph._callables import is_async
from strategraph._threads import in_thread
from strategraph.errors import RUN_STOPPERS, ContextOverflowError
from strategraph.log.events import EventType
from strategraph.runtime.context import Context
from strategraph.runtime.plan import Stop

_LONGEST_WAIT = 60.0


async def attempts(ctx: Context, stop: Stop, value: Any) -> Any:
    import tenacity

    policy = stop.policy
    assert policy

    def worth_retrying(error: BaseException) -> bool:
        # The same request would overflow again.
        return isinstance(error, policy.on) and not isinstance(error, (*RUN_STOPPERS, ContextOverflowError))

    async def start_afresh(state: tenacity.RetryCallState) -> None:
        ctx._take_back()
        error = type(state.outcome and state.outcome.exception()).__name__
        about = {"node": ctx.node, "attempt": state.attempt_number, "error": error, "wait": state.upcoming_sleep}
        await ctx._journal.write_now(EventType.NODE_RETRIED, about)

    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(worth_retrying),
        stop=tenacity.stop_after_attempt(policy.retries + 1),
        wait=tenacity.wait_exponential(multiplier=policy.wait, max=max(_LONGEST_WAIT, policy.wait)),
        before_sleep=start_afresh,
        reraise=True,
    )
    return await retrying(_once, ctx, stop, value, policy.seconds)


async def _once(ctx: Context, stop: Stop, value: Any, seconds: float | None) -> Any:
    deadline = asyncio.timeout(seconds)
    try:
        async with deadline:
            inline = seconds is None or is_async(stop.node)
            output = stop.node(ctx, value) if inline else await _in_a_thread(ctx, stop, value)
            return await output if inspect.isawaitable(output) else output
    except TimeoutError:
        if deadline.expired():
            raise TimeoutError(f"it took more than {seconds:g} seconds") from None
        raise


async def _in_a_thread(ctx: Context, stop: Stop, value: Any) -> Any:
    """A thread cannot be stopped, so one that is given up loses the means to change the run."""
    lent = copy.copy(ctx)
    try:
        return await in_thread(lambda: stop.node(lent, value))
    except asyncio.CancelledError:
        del lent._journal, lent._state
        raise
