"""A session's workflow. Its names and its order of commands are in users' histories: change them only with a patch."""

import contextlib
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

WORKFLOW = "strategraph.session"
ACTIVITY = "strategraph.advance"
_ROUNDS_A_HISTORY = 20
_RETRIES = RetryPolicy(initial_interval=timedelta(seconds=0.5), maximum_interval=timedelta(seconds=15))

heartbeat_timeouts: dict[str, timedelta] = {}
"""By task queue, as this process's workers were told. Replay does not compare time-outs, so workers may differ."""


@workflow.defn(name=WORKFLOW, sandboxed=False)
class SessionWorkflow:
    def __init__(self) -> None:
        self._woken = False
        self._cancelled_request = 0

    @workflow.signal
    def wake(self) -> None:
        """There is something new in the log."""
        self._woken = True

    @workflow.signal
    def cancel(self, request: int) -> None:
        """With the request's sequence number, so that a late signal cannot end the next run."""
        self._cancelled_request = max(request, self._cancelled_request)

    @workflow.run
    async def run(self, session: str, cancelled_request: int) -> str:
        self.cancel(cancelled_request)
        for _ in range(_ROUNDS_A_HISTORY):
            status = await self._advance(session)
            if status == "paused":
                await workflow.wait_condition(self._has_news)
            elif status != "running" and not self._has_news():
                return status
            if workflow.info().is_continue_as_new_suggested():
                break
        workflow.continue_as_new(args=[session, self._cancelled_request])

    def _has_news(self) -> bool:
        return self._woken or bool(self._cancelled_request)

    async def _advance(self, session: str) -> str:
        cancelled, self._woken, self._cancelled_request = self._cancelled_request, False, 0
        attempt = workflow.start_activity(
            ACTIVITY,
            args=[session, cancelled],
            result_type=str,
            start_to_close_timeout=timedelta(days=365),
            heartbeat_timeout=heartbeat_timeouts.get(workflow.info().task_queue, timedelta(seconds=30)),
            retry_policy=_RETRIES,
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )
        await workflow.wait_condition(lambda: attempt.done() or self._cancelled_request > cancelled)
        attempt.cancel()
        with contextlib.suppress(ActivityError):
            return str(await attempt)
        self.cancel(cancelled)
        return "running"
