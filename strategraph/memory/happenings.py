"""The typed events that the reducers take, and how a log's events become them."""

from collections.abc import Iterator
from dataclasses import dataclass

from strategraph.llm.messages import ToolCall
from strategraph.log.events import Data, Event, EventType, history_of
from strategraph.log.records import call_record, read_call
from strategraph.tools.references import files_touched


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
