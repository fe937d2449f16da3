"""The events of a session's log. docs/log.md gives the data of each type."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

FORMAT_VERSION = 1
Data = dict[str, Any]


class EventType:
    """The types that the library writes. A log may hold others, and readers keep them.

    Plain strings and not an enum, whose members are slow to look up in the loop over a long log.
    """

    RUN_STARTED = "run_started"
    RUN_RESUMED = "run_resumed"
    RUN_ENDED = "run_ended"
    STEP = "step"
    MESSAGE = "message"
    GRAPH = "graph"
    TOOLS = "tools"
    MODEL_CALL = "model_call"
    MODEL_FAILED = "model_failed"
    OVERFLOW = "overflow"
    TOOL_STARTED = "tool_started"
    TOOL_FINISHED = "tool_finished"
    COMPRESSION = "compression"
    QUESTION = "question"
    ANSWER = "answer"
    FORKED = "forked"
    UNDO_STARTED = "undo_started"
    UNDO_FINISHED = "undo_finished"
    ROLLED_BACK = "rolled_back"
    MOVED_ON = "moved_on"
    REPAIR = "repair"
    SCOPE_STARTED = "scope_started"
    NODE_RETRIED = "node_retried"
    SNAPSHOT = "snapshot"
    MEMORY_OPENED = "memory_opened"
    MEMORY_CHANGED = "memory_changed"
    FORGOTTEN = "forgotten"
    MEMORY_TIDIED = "memory_tidied"
    PLAN_UPDATED = "plan_updated"
    REQUIREMENT_CHANGED = "requirement_changed"
    REQUESTED = "requested"
    REQUEST_DROPPED = "request_dropped"
    STATE = "state"
    SENT = "sent"
    TURN_STARTED = "turn_started"
    BRANCH_FAILED = "branch_failed"
    CUSTOM = "custom"
    """The prefix of the types that `Context.emit` writes."""
    TOKEN = "token"
    """Only in a stream; never stored."""
    RETRY = "retry"
    """Only in a stream; never stored."""
    TOOL_PROGRESS = "tool_progress"
    """Only in a stream; never stored."""
    TOOL_RESULT = "tool_result"
    """Only in a stream; never stored."""


@dataclass(slots=True)
class Event:
    """One entry of a session's log. `seq` counts from 1, and is 0 for an event that is only streamed."""

    session: str
    seq: int
    run: str
    scope: str
    step: int
    type: str
    time: float
    data: Data
    version: int = FORMAT_VERSION


@dataclass(frozen=True)
class Question:
    """What a paused run is waiting to be told. `data` is whatever JSON the node gave with it."""

    text: str
    data: Any = None
    node: str = ""
    id: int = field(default=0, compare=False)
    """Pass it to `resume` with the answer, and that answer can go to no other question."""


def seconds_since(began: float) -> float:
    """From a reading of `time.perf_counter`, as events give it."""
    return int((time.perf_counter() - began) * 1e5) / 1e5


def sent_the_history(call: Data) -> bool:
    """For the data of a `model_call`: whether it is a turn, and not a call on the side."""
    return "estimate" in call


def history_of(scope: str) -> str:
    """The scope whose history this one works on: "" for the session's own. One with its own ends in "]"."""
    return scope[: scope.rfind("]") + 1]


def standing(events: Sequence[Event]) -> list[Event]:
    """The log without what rollbacks have taken back."""
    kept: list[Event] = []
    for event in events:
        if event.type == EventType.ROLLED_BACK:
            kept = [earlier for earlier in kept if earlier.seq <= event.data["to_seq"]]
        kept.append(event)
    return kept
