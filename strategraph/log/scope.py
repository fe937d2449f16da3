"""One walk through a graph, as its events tell it: the main one, a subgraph, a branch or a sub-agent."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from strategraph.graph.edge import FINISH, START
from strategraph.llm.messages import Message
from strategraph.llm.request import ToolSchema, Usage
from strategraph.log.events import Data, Event
from strategraph.log.history import Conversation, Meter
from strategraph.log.records import call_record, from_json, message_record, read_call, read_message, to_json

ENDED = ("finished", "abandoned", "cut")
"""The statuses of a run that has nothing left to go on with."""


@dataclass(eq=False)
class Scope:
    """Where a graph's run stands, and the history that it works on."""

    path: str = ""
    parent: "Scope | None" = None
    opening: Data = field(default_factory=dict)
    """The data of its `scope_started` event."""
    opened_at: float = 0.0
    children: dict[str, "Scope"] = field(default_factory=dict)
    """Those that its current step has opened."""
    conversation: Conversation = field(default_factory=Conversation)
    graph: Data = field(default_factory=dict)
    tools: list[ToolSchema] = field(default_factory=list)
    offered: list[str] = field(default_factory=list)

    id: str = ""
    first_seq: int = 1
    about: Data = field(default_factory=dict)
    """The graph and the model with which it was last started or resumed."""
    status: str = "finished"
    ending: Data = field(default_factory=dict)
    question: Data = field(default_factory=dict)
    question_id: int = 0
    answers: list[tuple[Data, Data]] = field(default_factory=list)
    """The current step's questions, each with the data of its `answer` event."""

    node: str = START
    step: int = 0
    last_step: Data = field(default_factory=dict)
    visited: list[str] = field(default_factory=list)
    visits: dict[str, int] = field(default_factory=dict)
    started_calls: set[int] = field(default_factory=set)
    """The positions of the calls that the current step has started."""
    asker: str | None = None
    """The node that last sent the history to a model."""
    usage: Usage = field(default_factory=Usage)
    overflows_in_a_row: int = 0
    incomplete_in_a_row: int = 0
    overflowed_window: int | None = None

    def open(self, path: str, opening: Data, time: float = 0.0) -> "Scope":
        """A new scope inside the current step."""
        conversation = self.conversation if opening["history"] != "fresh" else Conversation()
        if opening["history"] == "copy":
            conversation = conversation.copy()
            conversation.run_input = None  # So that the branch's own input is kept through compression.
            conversation.unanswered = ()
        inner = self.children[path] = Scope(path, self, opening, time, {}, conversation, {}, self.tools, self.offered)
        inner.id, inner.status, inner.answers = self.id, "running", self.answers
        return inner

    def start_run(self, event: Event) -> None:
        """Only the history and the settings outlast a run."""
        kept = Scope(conversation=self.conversation, graph=self.graph, tools=self.tools, offered=self.offered)
        vars(self).update(vars(kept), id=event.run, first_seq=event.seq, about=event.data, status="running")

    def finish_step(self, event: Event) -> None:
        if self.node != START:
            self.visited.append(self.node)
            self.visits[self.node] = self.visits.get(self.node, 0) + 1
            if self.parent and self.agent is not self:
                self.agent.visited.append(self.place_of(self.node).removeprefix(self.agent.place_of("")))
        if self.answers:  # An answer holds for one visit, or a later call would be approved unasked.
            place = self.place_of(self.node)
            inside = (f"{place}/", f"{place}[", f"{place}~")
            others = (pair for pair in self.answers if not f"{pair[0]['node']}/".startswith(inside))
            self.answers[:] = others if self.path else ()
        self.node, self.step, self.last_step = event.data["next"], event.step + 1, event.data
        if (self.started_calls or self.children) and not is_retry(event.data):
            self.started_calls.clear()
            self.children.clear()
        if self.parent and self.node == FINISH and self.conversation is not self.parent.conversation:
            self.conversation = Conversation()  # A long Map would otherwise hold every branch's history.

    @property
    def agent(self) -> "Scope":
        """The scope whose path, step limit and state this one counts toward."""
        return self if self.parent is None or "agent" in self.opening else self.parent.agent

    def place_of(self, node: str) -> str:
        """A node's full name, such as "outer/inner"."""
        return f"{self.path.replace('[]', '')}/{node}" if self.path else node

    def child_path(self, mark: str) -> str:
        """The path of a scope that its current step opens. `mark` is "", "[]" or a position such as "[2]"."""
        return f"{self.path}/{self.node}{mark}".removeprefix("/")

    def descendants(self) -> Iterator["Scope"]:
        for child in self.children.values():
            yield child
            yield from child.descendants()

    def lineage(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent


def is_retry(step: Data) -> bool:
    """Whether an error edge led the step back to its own node, with the same input."""
    return "error" in step and step["next"] == step["node"] and "transformed" not in step


# The keys of a snapshot are the format: add to them, never rename one.
_PLAIN_IN_CONVERSATION = (
    *("last_id", "result_cap", "run_input", "first_input", "before_run"),
    *("compressed", "compressed_through", "shortened"),
)
_PLAIN_IN_RUN = (
    *("id", "first_seq", "about", "status", "node", "step", "last_step", "ending", "asker"),
    *("overflows_in_a_row", "overflowed_window", "question", "question_id"),
)


def snapshot_of(scope: Scope) -> Data:
    """All that the events so far have done to a scope and to those open inside it."""
    run = {key: getattr(scope, key) for key in _PLAIN_IN_RUN}
    run |= {"path": list(scope.visited), "visits": dict(scope.visits), "started_calls": sorted(scope.started_calls)}
    run |= {"answers": list(map(list, scope.answers)), "usage": to_json(Usage, scope.usage)}
    inner = {path: {"opening": child.opening, **snapshot_of(child)} for path, child in scope.children.items()}
    record = {"run": run, "graph": scope.graph, "tools": scope.tools, "offered": scope.offered, "scopes": inner}
    if scope.opening.get("history") == "shared":
        return record
    conversation, originals = scope.conversation, scope.conversation.originals
    # Of the originals, only those in view are kept. The handles of the rest expire.
    kept = {scope.ending.get("output_message"), *(m.id for m in (*conversation.messages, *conversation.held))}
    record["conversation"] = {
        "originals": [_timed(message) for message in originals.values() if message.id in kept],
        "view": [m.id if originals.get(m.id) == m else _timed(m) for m in conversation.messages],
        "held": [message.id for message in conversation.held],
        "open_calls": [call_record(call) for call in conversation.open_calls],
        **{key: getattr(conversation, key) for key in _PLAIN_IN_CONVERSATION},
    }
    calls = {call: list(progress) for call, progress in conversation.call_progress.items()}
    return record | {"meter": to_json(Meter, conversation.meter), "calls": calls}


def restore(scope: Scope, record: Data) -> None:
    run = record["run"]
    vars(scope).update({key: run[key] for key in _PLAIN_IN_RUN if key in run})
    scope.visited, scope.visits, scope.started_calls = list(run["path"]), dict(run["visits"]), set(run["started_calls"])
    scope.usage = from_json(Usage, run["usage"])
    scope.graph, scope.tools, scope.offered = record["graph"], record["tools"], record["offered"]
    if not scope.parent:
        scope.answers = [(question, answer) for question, answer in run["answers"]]
    if saved := record.get("conversation"):
        conversation = scope.conversation = Conversation()
        originals = conversation.originals = {m["id"]: read_message(m, m["time"]) for m in saved["originals"]}
        conversation.messages = [
            originals[m] if isinstance(m, int) else read_message(m, m["time"]) for m in saved["view"]
        ]
        conversation.held = tuple(originals[number] for number in saved["held"])
        conversation.open_calls = tuple(map(read_call, saved["open_calls"]))
        conversation.call_progress = {call: (kind, note) for call, (kind, note) in record["calls"].items()}
        conversation.meter = from_json(Meter, record["meter"])
        vars(conversation).update({key: saved[key] for key in _PLAIN_IN_CONVERSATION if key in saved})
    for path, inner in record["scopes"].items():
        restore(scope.open(path, inner["opening"]), inner)


def _timed(message: Message) -> Data:
    return {**message_record(message), "time": message.time}
