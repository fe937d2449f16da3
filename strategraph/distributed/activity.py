"""The activity: an attempt, with heartbeats, and with nothing of the session's content in what Temporal is told."""

import asyncio
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from strategraph._logging import get_logger
from strategraph.agent import Agent
from strategraph.distributed.attempt import Attempt
from strategraph.distributed.held_session import HeldSession
from strategraph.distributed.workflow import ACTIVITY
from strategraph.errors import SessionError, StoreError
from strategraph.log.store import Store


def seconds_between_beats(timeout: float) -> float:
    """A cancellation arrives with a heartbeat's reply, so they are never far apart."""
    return min(timeout / 5, 3.0)


class Advance:
    def __init__(self, agent: Agent[Any], store: Store, stop: asyncio.Event) -> None:
        self._agent = agent
        self._store = store
        self._stop = stop

    @activity.defn(name=ACTIVITY)
    async def advance(self, name: str, cancelled_request: int) -> str:
        info = activity.info()
        session = HeldSession(name, self._store, lambda: self._stop.is_set() or activity.is_worker_shutdown())
        attempt = Attempt(self._agent, session, info.task_queue, info.started_time.timestamp())
        beating = asyncio.create_task(_beat(info.heartbeat_timeout.total_seconds() if info.heartbeat_timeout else 30))
        try:
            return await attempt.advance(cancelled_request)
        except (Exception, SystemExit) as error:
            kind = type(error).__name__
            # Only these are sure to quote nothing of a task or a reply.
            detail = {"detail": str(error)} if isinstance(error, SessionError | StoreError) else {}
            get_logger(session=name).warning("left the session to another attempt", error=kind, **detail)
        finally:
            beating.cancel()
        # Outside the handler, or Temporal would record the error's text as the cause.
        raise ApplicationError("See the worker's log.", type=kind, category=ApplicationErrorCategory.BENIGN)


async def _beat(timeout: float) -> None:
    while True:
        await asyncio.sleep(seconds_between_beats(timeout))
        activity.heartbeat()
