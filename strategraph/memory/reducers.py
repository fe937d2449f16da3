"""Seven pure functions, each from a store and an event to the next state of that store."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from strategraph.log.events import Data
from strategraph.memory import happenings as h
from strategraph.tools.references import argument_text, names_in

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


def requirements(state: list[Data], event: h.Happening) -> list[Data]:
    if isinstance(event, h.RequirementChanged) and state:
        return [*state[:-1], {**state[-1], "superseded": True}]
    if not isinstance(event, h.Asked):
        return state
    if not state or state[-1]["superseded"]:
        return [*state, {"text": event.text, "follow_ups": [], "time": event.time, "superseded": False}]
    return [*state[:-1], {**state[-1], "follow_ups": [*state[-1]["follow_ups"], event.text]}]


def tasks(state: list[Data], event: h.Happening) -> list[Data]:
    if isinstance(event, h.PlanUpdated):
        titles = {task["title"] for task in event.tasks}
        return [*(task for task in state if task["status"] == "done" and task["title"] not in titles), *event.tasks]
    if isinstance(event, h.Tidied):
        return [task for task in state if not (task["status"] == "done" and task["title"] in event.finished)]
    return state


def working_context(state: dict[str, float], event: h.Happening) -> dict[str, float]:
    if isinstance(event, h.Tidied):
        return {name: time for name, time in state.items() if name not in event.expired}
    if isinstance(event, h.ToolCalled):
        names = [
            *names_in(event.output[:_SCANNED])[:_NAMES_FROM_OUTPUT],
            *names_in(argument_text(event.call)[:_SCANNED]),
        ]
    else:
        names = names_in(event.text[:_SCANNED]) if isinstance(event, h.Said) else []
    if not names:
        return state
    seen = dict.fromkeys(names, event.time)
    return dict([*(pair for pair in state.items() if pair[0] not in seen), *seen.items()][-_NAMES_IN_CONTEXT:])


def facts(state: dict[str, Data], event: h.Happening) -> dict[str, Data]:
    return _remembered(state, event, ("fact", "error", "solution"))


def decisions(state: dict[str, Data], event: h.Happening) -> dict[str, Data]:
    return _remembered(state, event, ("decision",))


def file_changes(state: dict[str, Data], event: h.Happening) -> dict[str, Data]:
    if not isinstance(event, h.FileEdited):
        return state
    edits = state.get(event.path, {}).get("edits", 0) + 1
    return {**state, event.path: {"edits": edits, "tool": event.tool, "time": event.time}}


def completed_work(state: list[Data], event: h.Happening) -> list[Data]:
    if not isinstance(event, h.Tidied):
        return state
    filed = {work["title"] for work in state}
    return [*state, *({"title": title, "time": event.time} for title in event.finished if title not in filed)]


_REDUCERS: tuple[Callable[[Any, h.Happening], Any], ...] = (
    *(requirements, tasks, working_context, facts, decisions, file_changes, completed_work),
)


def reduce(stores: Stores, event: h.Happening) -> Stores:
    return Stores(**{reducer.__name__: reducer(getattr(stores, reducer.__name__), event) for reducer in _REDUCERS})


def _remembered(state: dict[str, Data], event: h.Happening, types: tuple[str, ...]) -> dict[str, Data]:
    if not isinstance(event, h.Remembered):
        return state
    return {key: entry for key, entry in {**state, **event.entries}.items() if entry and entry["type"] in types}
