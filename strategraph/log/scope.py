"""One walk through a graph, as its events tell it: the main one, a subgraph, a branch or a sub-agent."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType

from strategraph.graph.edge import FINISH, START
from strategraph.llm.messages import Message
from strategraph.llm.request import INCOMPLETE, ToolSchema, Usage
from strategraph.log.events import Data, Event, EventType
from strategraph.log.history import Conversation, Meter
from strategraph.log.records import call_record, message_record, read_call, read_message, read_usage, usage_record
from strategraph.log.store import Scratch

VALUE_KEY = "value"
"""The entry that holds a scope's value in flight."""
REQUEST_KEY = "request"
"""The one with a task or an answer that waits for a worker. No node has seen it, so it is not in the log."""
_EMPTY: Mapping[str, Data] = MappingProxyType({})


def stored_key(path: str, key: str) -> str:
    return f"{path}|{key}" if path else key


def state_path(path: str) -> str:
    """Where the state of the agent at `path` is. No node's name holds a "/", so no scope is there."""
    return f"{path}//state"


class ScratchArea:
    def __init__(self, stored: Scratch | None = None) -> None:
        self._by_path: dict[str, dict[str, Data]] = {"": {}}
        self.change(stored or {})

    def at(self, path: str) -> Mapping[str, Data]:
        return self._by_path.get(path, _EMPTY)

    def change(self, changes: Scratch) -> None:
        for stored, entry in changes.items():
            path, _, key = stored.rpartition("|")
            if entry is not None:
                self._by_path.setdefault(path, {})[key] = entry
            elif entries := self._by_path.get(path):
                entries.pop(key, None)
                if path and not entries:
                    del self._by_path[path]

    def clearing(self, paths: Iterable[str] | None = None) -> dict[str, Data | None]:
        """The changes that delete the entries at these paths; by default, all."""
        chosen = self._by_path if paths is None else paths
        return {stored_key(path, key): None for path in chosen for key in self.at(path)}


ENDED = ("finished", "abandoned", "cut")
"""The statuses of a run that has nothing left to go on with."""


@dataclass(slots=True)
class Run:
    """The position of a session's latest run, or of one scope inside it."""

    id: str = ""
    first_seq: int = 1
    about: Data = field(default_factory=dict)
    """The graph and the model with which it was last started or resumed."""
    status: str = "finished"
    node: str = START
    step: int = 0
    path: list[str] = field(default_factory=list)
    visits: dict[str, int] = field(default_factory=dict)
    last_step: Data = field(default_factory=dict)
    ending: Data = field(default_factory=dict)
    overflows_in_a_row: int = 0
    incomplete_in_a_row: int = 0
    overflowed_window: int | None = None
    started_calls: set[int] = field(default_factory=set)
    """The positions of the calls that the current step has started."""
    question: Data = field(default_factory=dict)
    question_id: int = 0
    answers: list[tuple[Data, Data]] = field(default_factory=list)
    """The current step's questions, each with the data of its `answer` event."""

    _usage: Usage = field(default_factory=Usage)
    _unsummed: list[Data] = field(default_factory=list)

    @property
    def usage(self) -> Usage:
        """Summed when asked for, and then in one go, which a long log's replay gains by."""
        if calls := self._unsummed:
            self._usage += read_usage(calls)
            self._unsummed = []
        return self._usage


def is_retry(step: Data) -> bool:
    """Whether an error edge led the step back to its own node, with the same input."""
    return "error" in step and step["next"] == step["node"] and "transformed" not in step


class Scope:
    def __init__(self, path: str = "", parent: "Scope | None" = None, opening: Data | None = None) -> None:
        """`opening` is the data of its `scope_started` event."""
        self.path = path
        self.value_key = stored_key(path, VALUE_KEY)
        self.parent = parent
        self.opening = opening or {}
        self.children: dict[str, Scope] = {}
        """Those that its current step has opened."""
        self.conversation, self.meter, self.run = Conversation(), Meter(), Run()
        self.graph: Data = {}
        self.tools: list[ToolSchema] = []
        self.offered: list[str] = []
        self.call_progress: dict[str, tuple[str, str]] = {}
        """For the latest reply's calls, by id, the type of the last tool event and any approver's note."""
        self.unanswered: list[Data] = []
        """The messages that a step sent to a model, or streamed from one, before it failed."""
        self.opened_at = 0.0
        if parent:
            self._inherit(parent, self.opening["history"])

    def _inherit(self, parent: "Scope", history: str) -> None:
        self.run = Run(parent.run.id, status="running", answers=parent.run.answers)
        self.tools, self.offered = parent.tools, parent.offered
        if history == "shared":
            self.conversation, self.meter, self.call_progress = parent.conversation, parent.meter, parent.call_progress
            self.unanswered = parent.unanswered
        elif history == "copy":
            self.conversation, self.meter = parent.conversation.copy(), copy.deepcopy(parent.meter)
            self.conversation.run_input = None  # So that the branch's own input is kept through compression.

    @property
    def agent(self) -> "Scope":
        """The scope whose path, step limit and state this one counts toward."""
        return self if self.parent is None or "agent" in self.opening else self.parent.agent

    def place_of(self, node: str) -> str:
        """A node's full name, such as "outer/inner"."""
        return f"{self.path.replace('[]', '')}/{node}" if self.path else node

    def child_path(self, mark: str) -> str:
        """The path of a scope that its current step opens. `mark` is "", "[]" or a position such as "[2]"."""
        return f"{self.path}/{self.run.node}{mark}".removeprefix("/")

    def scratch_paths(self) -> list[str]:
        """Where this scope and those inside it keep what they need to resume."""
        return [path for scope in (self, *self.descendants()) for path in (scope.path, state_path(scope.path))]

    def descendants(self) -> Iterator["Scope"]:
        for child in self.children.values():
            yield child
            yield from child.descendants()

    def _lineage(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def change_view(self, event: Event) -> None:
        data, conversation = event.data, self.conversation
        if event.type == EventType.MESSAGE:
            conversation.add(read_message(data, event.time), data.get("shown"))
        elif event.type == EventType.RUN_STARTED:
            conversation.run_input = None
            self.meter.forget_unproven_windows()
        elif event.type == EventType.FORGOTTEN:
            conversation.rewrite(*([read_message(record) for record in data[key]] for key in ("originals", "view")))
            self.meter.drop_anchor()
        elif event.type == EventType.COMPRESSION:
            before = {message.id: message for message in conversation.messages}
            view = []
            for entry in data["view"]:
                if isinstance(entry, int):
                    view.append(before[entry])
                else:
                    original = conversation.originals.get(entry["id"])
                    view.append(read_message(entry, original.time if original else event.time))
                    conversation.keep(view[-1])
            conversation.show(view)
            conversation.result_cap, conversation.compressed = data.get("result_cap"), True
            self.meter.drop_anchor()

    def advance(self, event: Event) -> None:
        data, run = event.data, self.run
        match event.type:
            case EventType.STEP:
                self._finish_step(event)
            case EventType.MESSAGE:
                if data["role"] == "assistant":
                    self.call_progress.clear()
                if self.unanswered and data["origin"] in ("user", "model", "tool"):
                    self.unanswered.clear()
            case EventType.MODEL_CALL:
                if "context_tokens" in data and "estimate" in data:  # The provider compacted, so this shows no scale.
                    self.meter.anchor = data["context_tokens"], data["estimate"]
                elif "estimate" in data:
                    self.meter.observe(data.get("asked") or data["model"], data["input_tokens"], data["estimate"])
                for scope in self._lineage() if self.parent else (self,):
                    scope.run._unsummed.append(data)
                    if "estimate" in data and scope.meter is self.meter:
                        scope.run.overflows_in_a_row = 0
                        incomplete = data.get("finish_reason") in INCOMPLETE
                        scope.run.incomplete_in_a_row = scope.run.incomplete_in_a_row + 1 if incomplete else 0
            case EventType.TOOL_STARTED | EventType.TOOL_FINISHED:
                run.started_calls.add(data["position"])
                self.call_progress[data["call_id"]] = event.type, data.get("note", "")
            case EventType.OVERFLOW:
                self.meter.learn_window(data["model"], data["window"])
                for scope in self._lineage():
                    if scope.meter is self.meter:
                        scope.run.overflows_in_a_row += 1
                        scope.run.overflowed_window = data["window"]
            case EventType.GRAPH:
                self.graph = data
            case EventType.TOOLS:
                self.tools, self.offered = data["tools"], data["offered"]

    def _finish_step(self, event: Event) -> None:
        data, run = event.data, self.run
        if run.node != START:
            run.path.append(run.node)
            run.visits[run.node] = run.visits.get(run.node, 0) + 1
            if self.parent and self.agent is not self:
                self.agent.run.path.append(self.place_of(run.node).removeprefix(self.agent.place_of("")))
        if run.answers:  # An answer holds for one visit, or a later call would be approved unasked.
            place = self.place_of(run.node)
            run.answers[:] = [pair for pair in run.answers if self.path and not _within(pair[0]["node"], place)]
        run.node, run.step, run.last_step = data["next"], event.step + 1, data
        if (run.started_calls or self.children) and not is_retry(data):
            run.started_calls.clear()
            self.children.clear()
        if self.parent and run.node == FINISH and self.conversation is not self.parent.conversation:
            self.conversation = Conversation()  # A long Map would otherwise hold every branch's history.


def _within(asker: str, place: str) -> bool:
    return asker == place or asker.startswith((f"{place}/", f"{place}["))


_PLAIN_IN_CONVERSATION = ("last_id", "result_cap", "run_input", "first_input", "compressed")
_PLAIN_IN_RUN = (
    *("id", "first_seq", "about", "status", "node", "step", "last_step", "ending"),
    *("overflows_in_a_row", "overflowed_window", "question", "question_id"),
)


def scope_record(scope: Scope) -> Data:
    """All that the events so far have done to a scope and to those open inside it."""
    record = {
        "run": _run_record(scope.run),
        "graph": scope.graph,
        "tools": scope.tools,
        "offered": scope.offered,
        "scopes": {path: {"opening": child.opening, **scope_record(child)} for path, child in scope.children.items()},
    }
    if scope.opening.get("history") != "shared":
        record["conversation"] = _conversation_record(scope.conversation, scope.run.ending.get("output_message"))
        record["meter"] = _meter_record(scope.meter)
        record["calls"] = {call: list(progress) for call, progress in scope.call_progress.items()}
    return record


def restore(scope: Scope, record: Data) -> None:
    scope.run, scope.graph = _read_run(record["run"]), record["graph"]
    scope.tools, scope.offered = record["tools"], record["offered"]
    if scope.parent:
        scope.run.answers = scope.parent.run.answers
    if "conversation" in record:
        scope.conversation, scope.meter = _read_conversation(record["conversation"]), _read_meter(record["meter"])
        scope.call_progress = {call: (kind, note) for call, (kind, note) in record["calls"].items()}
    for path, inner in record["scopes"].items():
        scope.children[path] = Scope(path, scope, inner["opening"])
        restore(scope.children[path], inner)


def _conversation_record(conversation: Conversation, also_keep: int | None) -> Data:
    """Of the originals, only those in view are kept. The handles of the rest expire."""
    originals = conversation.originals
    kept = {also_keep, *(message.id for message in (*conversation.messages, *conversation.held))}
    return {
        "originals": [_timed(message) for message in originals.values() if message.id in kept],
        "view": [m.id if originals.get(m.id) == m else _timed(m) for m in conversation.messages],
        "held": [message.id for message in conversation.held],
        "open_calls": [call_record(call) for call in conversation.open_calls],
        **{key: getattr(conversation, key) for key in _PLAIN_IN_CONVERSATION},
    }


def _read_conversation(record: Data) -> Conversation:
    conversation = Conversation()
    originals = conversation.originals = {each["id"]: read_message(each, each["time"]) for each in record["originals"]}
    conversation.messages = [originals[e] if isinstance(e, int) else read_message(e, e["time"]) for e in record["view"]]
    conversation.held = tuple(originals[number] for number in record["held"])
    conversation.open_calls = tuple(map(read_call, record["open_calls"]))
    vars(conversation).update({key: record[key] for key in _PLAIN_IN_CONVERSATION})
    return conversation


def _run_record(run: Run) -> Data:
    return {
        "path": list(run.path),
        "visits": dict(run.visits),
        "started_calls": sorted(run.started_calls),
        "answers": [list(pair) for pair in run.answers],
        "usage": {**usage_record(run.usage), "calls": run.usage.calls},
        **{key: getattr(run, key) for key in _PLAIN_IN_RUN},
    }


def _read_run(record: Data) -> Run:
    return Run(
        path=list(record["path"]),
        visits=dict(record["visits"]),
        started_calls=set(record["started_calls"]),
        answers=[(question, answer) for question, answer in record["answers"]],
        _usage=Usage(**record["usage"]),
        **{key: record[key] for key in _PLAIN_IN_RUN},
    )


def _meter_record(meter: Meter) -> Data:
    windows, accepted = dict(meter.windows), dict(meter.largest_accepted)
    return {"scale": meter.scale, "anchor": list(meter.anchor), "windows": windows, "largest_accepted": accepted}


def _read_meter(record: Data) -> Meter:
    reported, estimated = record["anchor"]
    return Meter(record["scale"], (reported, estimated), dict(record["windows"]), dict(record["largest_accepted"]))


def _timed(message: Message) -> Data:
    return {**message_record(message), "time": message.time}
