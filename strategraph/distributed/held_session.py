"""A session in a worker's hands: its writes wait out an outage, and stop for good once it is lost."""

from collections.abc import Callable

from strategraph.distributed.shared import patiently
from strategraph.errors import SessionError
from strategraph.log.events import Event, EventType
from strategraph.log.session import REQUEST_KEY, Session
from strategraph.log.store import Scratch, Store, overtaken
from strategraph.runtime.pauses import Pause


class Draining(Pause):
    """The worker is draining. As with any pause, calls and branches that run alongside are waited for."""


class HeldSession(Session):
    def __init__(self, name: str, store: Store, draining: Callable[[], bool]) -> None:
        super().__init__(name, store)
        self.draining = draining
        self.lost = False
        self.taken = False
        """This worker has written the start or the resumption of the run."""

    async def write(self, events: list[Event], scratch: Scratch | None = None) -> None:
        types = {event.type for event in events}
        if EventType.TOOL_STARTED in types and self.draining():
            raise Draining
        takes = EventType.RUN_STARTED in types or EventType.RUN_RESUMED in types
        await super().write(events, {**(scratch or {}), REQUEST_KEY: None} if takes else scratch)
        self.taken |= takes

    async def append(self, last: int, events: list[Event], scratch: Scratch | None) -> None:
        if self.lost:
            raise overtaken(self.name)
        # Here and not by Temporal's retry, which would forget the result of a tool that has just run.
        async for attempt in patiently():
            with attempt:
                try:
                    await super().append(last, events, scratch)
                except SessionError:
                    # An earlier try may have been committed just before its connection broke.
                    if attempt.retry_state.attempt_number == 1 or not await self.landed(last, events):
                        self.lost = True
                        raise
