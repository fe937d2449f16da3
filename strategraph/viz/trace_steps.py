"""A log as the steps of a trace. `Session` does the replaying, so the page cannot disagree with the runtime."""

from collections.abc import Iterator, Sequence

from strategraph.graph.edge import FINISH
from strategraph.runtime.events import Data, Event, EventType
from strategraph.runtime.session import Session
from strategraph.runtime.stores.memory import MemoryStore
from strategraph.viz.page import Pool
from strategraph.viz.trace_views import Views

_NO_GRAPH: Data = {"name": "", "nodes": [], "edges": []}
_BEGINNINGS = (EventType.RUN_STARTED, EventType.RUN_RESUMED)
_CUTS = ("forked", "rolled_back")


def trace_data(events: Sequence[Event], first: int = 0) -> Data:
    """What the page's scripts draw. The events before the position `first` only set the scene."""
    reader = _Reader(events[0].session)
    first = max(first, events[0].type == EventType.SNAPSHOT)
    for event in events[:first]:
        reader.replay(event)
    if first < len(events) and events[first].type != EventType.RUN_STARTED:
        reader.join_run(events[first])
    for group in _by_step(events[first:]):
        reader.read_step(group)
    return {
        "session": events[0].session,
        "runs": reader.runs,
        "steps": reader.steps,
        "graphs": reader.graphs.values,
        "schemas": reader.schemas.values,
        "offers": reader.offers.values,
        "texts": reader.views.texts.values,
        "messages": reader.views.messages.values,
        "views": reader.views.differences,
    }


def _by_step(events: Sequence[Event]) -> Iterator[list[Event]]:
    """Each group ends with a step, an ending or a cut, unless the process died in it or it follows the last run."""
    group: list[Event] = []
    running = False
    for event in events:
        if event.type in _BEGINNINGS:
            if group and running:
                yield group
                group = []
            running = True
        group.append(event)
        if event.type in (EventType.STEP, EventType.RUN_ENDED, *_CUTS):
            yield group
            group, running = [], event.type == EventType.STEP
    # A log that stops between two steps gets an empty one, which shows where the run stands.
    if group or running:
        yield group


class _Reader:
    def __init__(self, name: str) -> None:
        self.session = Session(name, MemoryStore())
        self.views = Views()
        self.graphs, self.schemas, self.offers = Pool(), Pool(), Pool()
        self.runs: list[Data] = []
        self.steps: list[Data] = []
        self._graph: int | None = None
        self._offer_numbers: dict[tuple[str, ...], int] = {}
        self._items: list[Data] = []
        self._unplaced_calls: list[Data] = []
        self._unanswered: dict[str, list[Data]] = {}
        """By call id, the tool runs whose result is not in the history yet."""
        self._early_tools: dict[int, dict[str, list[Data]]] = {}
        """By reply, those logged ahead of it, as when one node both calls the model and runs the tools."""

    def replay(self, event: Event) -> None:
        self.session.replay([event])
        if event.type == EventType.TOOLS:
            self._offer_numbers = {}
        elif event.type == EventType.GRAPH:
            self._graph = None

    def join_run(self, event: Event) -> None:
        """Begin in the middle of a run, whose start was trimmed away."""
        self.runs.append({"id": event.run, "time": event.time, "strategy": self.session.graph.get("name"), "model": ""})
        step = {"run": 0, "graph": self.graphs.index(dict(self.session.graph or _NO_GRAPH)), "node": "trimmed"}
        self.steps.append({**step, "status": "trimmed", "items": [{"type": "history", "view": self._view()}]})

    def read_step(self, group: list[Event]) -> None:
        self._items = []
        node = self.session.run.node
        in_a_run = self.session.run.status == "running" or any(event.type in _BEGINNINGS for event in group)
        for event in group:
            if event.type == EventType.RUN_STARTED:
                self._start_run(event)
                node = self.session.run.node
            else:
                self._read(event, group)
        if self._graph is None:
            self._graph = self.graphs.index(dict(self.session.graph or _NO_GRAPH))
        step: Data = {"run": len(self.runs) - 1, "graph": self._graph, "node": node, "items": self._items}
        last = group[-1] if group else None
        if last and last.type == EventType.STEP:
            step |= {key: last.data[key] for key in ("node", "next", "seconds", "error", "too_big") if key in last.data}
            step["link"] = None if last.scope else self._link(last.data)
        elif last and last.type == EventType.RUN_ENDED:
            step |= self._ending(last.data)
        elif last and last.type in _CUTS:
            step["status"] = last.type.replace("_", " ")
            self._items.append({"type": "history", "view": self._view(), "cut": True})
        elif not in_a_run:
            self.steps[-1]["items"] += self._items  # Written after the run's end, so not a step.
            return
        else:
            step["status"] = "unfinished"
        if not in_a_run and step["status"] != "abandoned":
            step["node"] = "between runs"
        if last and last.scope:
            step["scope"] = last.scope
        self.runs[-1]["status"] = step.get("status", "unfinished")
        self.steps.append(step)

    def _start_run(self, event: Event) -> None:
        if not self.runs and self.session.conversation.messages:
            self._items.append({"type": "history", "view": self._view()})
        self.replay(event)
        self.runs.append({"id": event.run, "time": event.time, **{k: event.data[k] for k in ("strategy", "model")}})

    def _read(self, event: Event, group: list[Event]) -> None:
        data = event.data
        if event.type == EventType.MESSAGE:
            self._place_calls(before_message=data["id"])
        before = self._view() if event.type == EventType.COMPRESSION else None
        self.replay(event)
        match event.type:
            case EventType.MESSAGE:
                self._read_message(data)
            case EventType.MODEL_CALL:
                self._read_call(data, group)
            case EventType.TOOL_STARTED | EventType.TOOL_FINISHED:
                self._read_tool(data, finished=event.type == EventType.TOOL_FINISHED)
            case EventType.COMPRESSION:
                facts = {key: value for key, value in data.items() if key != "view"}
                self._items.append({**facts, "type": "compression", "views": [before, self._view()]})
            case EventType.STEP | EventType.RUN_ENDED | EventType.GRAPH | EventType.TOOLS:
                pass
            case _:
                self._items.append({"type": "event", "name": event.type, "data": data})

    def _read_message(self, data: Data) -> None:
        conversation = self.session.conversation
        item: Data = {"type": "message", "message": self.views.message(conversation.originals[data["id"]])}
        if "shown" in data:
            item["shown"] = data["shown"]
        self._items.append(item)
        for tool in self._unanswered.pop(data.get("tool_call_id", ""), ()):
            tool["result"] = {key: item[key] for key in ("message", "shown") if key in item}
        for call in data.get("tool_calls", ()):
            self._unanswered[call["id"]] = self._early_tools.get(data["id"], {}).pop(call["id"], [])
            for tool in self._unanswered[call["id"]]:
                tool.setdefault("arguments", call["arguments"])

    def _read_tool(self, data: Data, finished: bool) -> None:
        early = bool(self._unplaced_calls)
        waiting = self._unanswered
        if early:
            waiting = self._early_tools.setdefault(self._unplaced_calls[-1]["last_message"] + 1, {})
        runs = waiting.setdefault(data["call_id"], [])
        if finished and runs:
            runs[-1].update(is_error=data["is_error"], seconds=data["seconds"])
            return
        tool: Data = {"type": "tool", **{key: data[key] for key in ("name", "arguments") if key in data}}
        for call in self.session.conversation.open_calls:
            if call.id == data["call_id"] and not early:
                tool.setdefault("arguments", call.arguments_json)
        runs.append(tool)
        self._items.append(tool)

    def _read_call(self, data: Data, group: list[Event]) -> None:
        call = {**data, "type": "call"}
        if "estimate" not in data:
            self._items.append(call)
            return
        call["tools"] = self._offer(tuple(data.get("tools", self.session.offered)))
        # The call is logged before its step's messages. If they were taken back, their ids may be used again.
        replied = "error" not in group[-1].data and any(
            event.data["role"] == "assistant" and event.data["id"] > data["last_message"]
            for event in group
            if event.type == EventType.MESSAGE
        )
        if replied:
            self._unplaced_calls.append(call)
        else:
            missing = max(data["last_message"] - self.session.conversation.last_id, 0)
            self._items.append(call | {"view": self._view(), "missing": missing})

    def _place_calls(self, before_message: int) -> None:
        """A request is the view just before its reply, the first message past `last_message`."""
        for call in self._unplaced_calls:
            if call["last_message"] < before_message:
                call["view"] = self._view()
                self._items.append(call)
        self._unplaced_calls = [call for call in self._unplaced_calls if "view" not in call]

    def _view(self) -> int:
        return self.views.view(self.session.conversation.messages)

    def _offer(self, names: tuple[str, ...]) -> int:
        if names not in self._offer_numbers:
            schemas = {schema["name"]: schema for schema in self.session.tools}
            offer = [self.schemas.index(schemas.get(name, {"name": name})) for name in names]
            self._offer_numbers[names] = self.offers.index(offer)
        return self._offer_numbers[names]

    def _link(self, step: Data) -> int | None:
        edges = self.session.graph.get("edges", ())
        leaving = [number for number, edge in enumerate(edges) if edge["source"] == step["node"]]
        return leaving[step["edge"]] if step.get("edge") in range(len(leaving)) else None

    def _ending(self, data: Data) -> Data:
        ending: Data = {key: data[key] for key in ("status", "error", "output") if key in data}
        if "output_message" in data:
            ending["output_message"] = self.views.message(self.session.conversation.originals[data["output_message"]])
        if rest := {key: value for key, value in data.items() if key not in ending}:
            self._items.append({"type": "event", "name": data["status"], "data": rest})
        return ending | ({"node": FINISH} if data["status"] == "finished" else {})
