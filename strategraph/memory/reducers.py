"""A session's seven stores: pure functions, each from a store and what has happened to that store's next state."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from strategraph.llm.messages import ToolCall
from strategraph.log.events import Data, Event, EventType, history_of, standing
from strategraph.log.records import call_record, read_call
from strategraph.runtime.context import Context
from strategraph.tools.references import argument_text, files_touched, names_in


@dataclass(frozen=True)
class Asked:
    time: float
    text: str


@dataclass(frozen=True)
class RequirementChanged:
    time: float


@dataclass(frozen=True)
class Said:
    time: float
    text: str


@dataclass(frozen=True)
class ToolCalled:
    time: float
    call: ToolCall
    output: str


@dataclass(frozen=True)
class FileEdited:
    time: float
    path: str
    tool: str


@dataclass(frozen=True)
class PlanUpdated:
    time: float
    tasks: list[Data]


@dataclass(frozen=True)
class Remembered:
    time: float
    entries: dict[str, Data | None]
    """By id; None for one that was forgotten."""


@dataclass(frozen=True)
class Tidied:
    time: float
    expired: list[str]
    finished: list[str]


Happening = Asked | RequirementChanged | Said | ToolCalled | FileEdited | PlanUpdated | Remembered | Tidied


class Translator:
    """Holds each history's latest calls, since a result's event does not say what was called."""

    def __init__(self, record: Data | None = None) -> None:
        self._calls = {scope: [read_call(call) for call in calls] for scope, calls in (record or {}).items()}

    def record(self) -> Data:
        return {scope: [call_record(call) for call in calls] for scope, calls in self._calls.items()}

    def happenings(self, event: Event) -> Iterator[Happening]:
        time, data = event.time, event.data
        match event.type:
            case EventType.MESSAGE:
                yield from self._of_message(time, history_of(event.scope), data)
            case EventType.REQUIREMENT_CHANGED if not history_of(event.scope):
                yield RequirementChanged(time)
            case EventType.PLAN_UPDATED if not history_of(event.scope):
                yield PlanUpdated(time, data["tasks"])
            case EventType.MEMORY_CHANGED:
                yield Remembered(time, data["entries"])
            case EventType.MEMORY_TIDIED:
                yield Tidied(time, data["expired"], data["finished"])

    def _of_message(self, time: float, history: str, data: Data) -> Iterator[Happening]:
        if data["origin"] == "user" and not history:
            yield Asked(time, data["content"])
        elif data["role"] == "assistant":
            self._calls.pop(history, None)
            if "tool_calls" in data:
                self._calls[history] = [read_call(call) for call in data["tool_calls"]]
            yield Said(time, data["content"])
        elif data["origin"] == "tool":
            for call in self._calls.get(history, ()):
                if call.id == data["tool_call_id"]:
                    yield ToolCalled(time, call, data["content"])
                    for path in () if data.get("is_error") else files_touched(call)[1]:
                        yield FileEdited(time, path.removeprefix("./"), call.name)


_NAMES_IN_CONTEXT = 300
_NAMES_FROM_OUTPUT = 40  # Or one long listing would push out all that the agent has used.
_SCANNED = 20_000


@dataclass(frozen=True)
class Stores:
    """What a session's log says, as plain data. Each `time` is in Unix seconds.

    Attributes:
        requirements: The user's requests: `text`, `follow_ups`, `time`, and whether a later one `superseded` it.
        tasks: The plan: `title`, and a `status` of "pending", "in_progress" or "done".
        working_context: The latest 300 paths and symbols, the oldest first, each with when it was last seen.
        facts: By id, the facts, errors and solutions written to memory: `type`, `key`, `content`, `files`, `solves`.
        decisions: The same, for decisions.
        file_changes: By path, the number of `edits`, and the `tool` and `time` of the last.
        completed_work: The `title` and `time` of each finished task that `Memory.gc` took out of the plan.
    """

    requirements: list[dict[str, Any]] = field(default_factory=list)
    tasks: list[dict[str, Any]] = field(default_factory=list)
    working_context: dict[str, float] = field(default_factory=dict)
    facts: dict[str, dict[str, Any]] = field(default_factory=dict)
    decisions: dict[str, dict[str, Any]] = field(default_factory=dict)
    file_changes: dict[str, dict[str, Any]] = field(default_factory=dict)
    completed_work: list[dict[str, Any]] = field(default_factory=list)


def requirements(state: list[Data], event: Happening) -> list[Data]:
    if isinstance(event, RequirementChanged) and state:
        return [*state[:-1], {**state[-1], "superseded": True}]
    if not isinstance(event, Asked):
        return state
    if not state or state[-1]["superseded"]:
        return [*state, {"text": event.text, "follow_ups": [], "time": event.time, "superseded": False}]
    return [*state[:-1], {**state[-1], "follow_ups": [*state[-1]["follow_ups"], event.text]}]


def tasks(state: list[Data], event: Happening) -> list[Data]:
    if isinstance(event, PlanUpdated):
        titles = {task["title"] for task in event.tasks}
        return [*(task for task in state if task["status"] == "done" and task["title"] not in titles), *event.tasks]
    if isinstance(event, Tidied):
        return [task for task in state if not (task["status"] == "done" and task["title"] in event.finished)]
    return state


def working_context(state: dict[str, float], event: Happening) -> dict[str, float]:
    if isinstance(event, Tidied):
        return {name: time for name, time in state.items() if name not in event.expired}
    if isinstance(event, ToolCalled):
        names = [
            *names_in(event.output[:_SCANNED])[:_NAMES_FROM_OUTPUT],
            *names_in(argument_text(event.call)[:_SCANNED]),
        ]
    else:
        names = names_in(event.text[:_SCANNED]) if isinstance(event, Said) else []
    if not names:
        return state
    seen = dict.fromkeys(names, event.time)
    return dict([*(pair for pair in state.items() if pair[0] not in seen), *seen.items()][-_NAMES_IN_CONTEXT:])


def facts(state: dict[str, Data], event: Happening) -> dict[str, Data]:
    return _remembered(state, event, ("fact", "error", "solution"))


def decisions(state: dict[str, Data], event: Happening) -> dict[str, Data]:
    return _remembered(state, event, ("decision",))


def file_changes(state: dict[str, Data], event: Happening) -> dict[str, Data]:
    if not isinstance(event, FileEdited):
        return state
    edits = state.get(event.path, {}).get("edits", 0) + 1
    return {**state, event.path: {"edits": edits, "tool": event.tool, "time": event.time}}


def completed_work(state: list[Data], event: Happening) -> list[Data]:
    if not isinstance(event, Tidied):
        return state
    filed = {work["title"] for work in state}
    return [*state, *({"title": title, "time": event.time} for title in event.finished if title not in filed)]


_REDUCERS: tuple[Callable[[Any, Happening], Any], ...] = (
    *(requirements, tasks, working_context, facts, decisions, file_changes, completed_work),
)


def reduce(stores: Stores, event: Happening) -> Stores:
    return Stores(**{reducer.__name__: reducer(getattr(stores, reducer.__name__), event) for reducer in _REDUCERS})


def _remembered(state: dict[str, Data], event: Happening, types: tuple[str, ...]) -> dict[str, Data]:
    if not isinstance(event, Remembered):
        return state
    return {key: entry for key, entry in {**state, **event.entries}.items() if entry and entry["type"] in types}


class Projection:
    """Keeps the stores up to date with a log."""

    def __init__(self) -> None:
        self.stores = Stores()
        self._seen = 0
        self._translator = Translator()

    def read(self, log: Sequence[Event]) -> Stores:
        """Only the events since the last call are read."""
        new = log[self._seen :]
        if any(event.type in (EventType.ROLLED_BACK, EventType.FORGOTTEN) for event in new):
            self.stores, self._translator, new = Stores(), Translator(), _as_rewritten(standing(log))
        for event in new:
            if event.type == EventType.SNAPSHOT:
                self.stores = Stores(**event.data["memory"]["stores"])
                self._translator = Translator(event.data["memory"]["calls"])
            for happening in self._translator.happenings(event):
                self.stores = reduce(self.stores, happening)
        self._seen = len(log)
        return self.stores

    def record(self) -> Data:
        return {"stores": dict(vars(self.stores)), "calls": self._translator.record()}


def _as_rewritten(events: list[Event]) -> list[Event]:
    forgettings = (event for event in events if event.type == EventType.FORGOTTEN)
    records = {(history_of(e.scope), record["id"]): record for e in forgettings for record in e.data["originals"]}
    return [
        dataclasses.replace(e, data=records.get((history_of(e.scope), e.data["id"]), e.data))
        if e.type == EventType.MESSAGE
        else e
        for e in events
    ]


def stores_in(ctx: Context) -> Stores:
    projection: Projection = ctx.cache.setdefault(Projection, Projection())
    return projection.read(ctx.events)
