"""One walk through a graph, as its events tell it: the main one, a subgraph, a branch or a sub-agent."""

import copy
from collections.abc import Iterator

from strategraph.graph.edge import FINISH, START
from strategraph.llm.request import INCOMPLETE, ToolSchema
from strategraph.runtime.conversation import Conversation
from strategraph.runtime.events import Data, Event, EventType
from strategraph.runtime.meter import Meter
from strategraph.runtime.records import read_message
from strategraph.runtime.run_state import Run, is_retry
from strategraph.runtime.scratch import VALUE_KEY, state_path, stored_key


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
