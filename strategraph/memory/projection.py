"""Keeping a session's seven stores up to date with its log."""

import dataclasses

from strategraph.log.events import Data, Event, EventType, history_of, standing
from strategraph.log.session import Session
from strategraph.memory.happenings import Translator
from strategraph.memory.reducers import Stores, reduce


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
    if any(event.type in (EventType.ROLLED_BACK, EventType.FORGOTTEN) for event in new):
        projection, new = Projection(), _as_rewritten(standing(session.events))
    for event in new:
        projection.apply(event)
    projection.seen = len(session.events)
    session.derived["memory"] = projection
    return projection


def _as_rewritten(events: list[Event]) -> list[Event]:
    forgettings = (event for event in events if event.type == EventType.FORGOTTEN)
    records = {(history_of(e.scope), record["id"]): record for e in forgettings for record in e.data["originals"]}
    return [
        dataclasses.replace(e, data=records.get((history_of(e.scope), e.data["id"]), e.data))
        if e.type == EventType.MESSAGE
        else e
        for e in events
    ]


def stores_of(session: Session) -> Stores:
    return projection_of(session).stores
