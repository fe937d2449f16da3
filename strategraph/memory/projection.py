"""Keeping a session's seven stores up to date with its log."""

from strategraph.memory.happenings import Translator
from strategraph.memory.reducers import Stores, reduce
from strategraph.runtime.events import Data, Event, EventType, standing
from strategraph.runtime.session import Session


class Projection:
    def __init__(self) -> None:
        self.stores = Stores()
        self.seen = 0
        self._translator = Translator()

    def apply(self, event: Event) -> None:
        if event.type == EventType.SNAPSHOT:
            self.stores = Stores(**event.data["memory"]["stores"])
            self._translator = Translator(event.data["memory"]["calls"])
        for happening in self._translator.happenings(event):
            self.stores = reduce(self.stores, happening)

    def record(self) -> Data:
        return {"stores": dict(vars(self.stores)), "calls": self._translator.record()}


def projection_of(session: Session) -> Projection:
    """Only the events since the last call are read, so a session that never asks pays nothing."""
    projection: Projection = session.derived.get("memory") or Projection()
    new = session.events[projection.seen :]
    if any(event.type == EventType.ROLLED_BACK for event in new):
        projection, new = Projection(), standing(session.events)
    for event in new:
        projection.apply(event)
    projection.seen = len(session.events)
    session.derived["memory"] = projection
    return projection


def stores_of(session: Session) -> Stores:
    return projection_of(session).stores
