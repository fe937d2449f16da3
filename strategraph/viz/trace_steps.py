"""A log as the data of a trace. `Session` does the replaying, so the page cannot disagree with the runtime."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from strategraph.compression.outcomes import exit_code
from strategraph.graph.edge import FINISH, START
from strategraph.llm.messages import ToolCall
from strategraph.llm.tokens import schema_tokens
from strategraph.log.events import Data, Event, EventType
from strategraph.log.records import read_call
from strategraph.log.scope import Scope
from strategraph.log.session import Session
from strategraph.stores.memory import MemoryStore
from strategraph.tools.references import command_of
from strategraph.viz import graphviz, terminal
from strategraph.viz.diagram import Diagram
from strategraph.viz.graph_view import view_data
from strategraph.viz.page import Pool, finite
from strategraph.viz.trace_views import Latest, Views

_NOT_SHOWN = (EventType.REQUESTED, EventType.REQUEST_DROPPED, EventType.SNAPSHOT)
_NO_GRAPH: Data = {"name": "", "nodes": [], "edges": []}


class _Table:
    """Rows that may change after they were sent. Each has its position as its `id`."""

    def __init__(self) -> None:
        self.rows: list[Data] = []
        self._changed: set[int] = set()

    def add(self, **fields: Any) -> Data:
        self.rows.append({"id": len(self.rows)})
        return self.change(self.rows[-1], **fields)

    def change(self, row: Data, **fields: Any) -> Data:
        """None removes a field."""
        row.update(fields)
        for name in (name for name, value in fields.items() if value is None):
            del row[name]
        self._changed.add(row["id"])
        return row

    def take_changed(self) -> Data:
        changed, self._changed = self._changed, set()
        return {str(number): self.rows[number] for number in sorted(changed)}


@dataclass
class _Call:
    """A call with the history. It is logged at once, and the messages of its request only when its step ends."""

    item: Data
    scope: Scope
    as_logged: Data
    """What to show if they never are."""
    request: Data | None = None
    """The view just before the first message that followed it."""


@dataclass
class _History:
    """What is kept for each history, since the ids of messages and of calls repeat from one to another."""

    number: int
    latest: Latest = field(default_factory=Latest)
    calls: list[_Call] = field(default_factory=list)
    """Those that wait for a reply."""
    drafts: dict[int, tuple[Data, list[_Call]]] = field(default_factory=dict)
    """By id, the step and the calls that made a reply which later nodes may change, and which is logged after them."""
    unanswered: dict[str, list[Data]] = field(default_factory=dict)
    """By call id, the tool runs whose result is not in the history yet."""
    early_tools: dict[int, dict[str, list[Data]]] = field(default_factory=dict)
    """By reply, those logged ahead of it, as when one node both calls the model and runs the tools."""


class TraceBuilder:
    """Turns a session's events, as they come, into updates for the trace on a page.

    An update has `session`, and for each table its new and changed rows by number. Laid over one another, the updates
    are the same however the events were divided. A step holds no items; each item names its step.

    Args:
        since: The `seq` of the first event to show. Those before it only set the scene.
    """

    def __init__(self, since: int = 1) -> None:
        self._since, self._seq = since, 0
        self._session = Session("", MemoryStore())
        self._views = Views()
        self._graphs, self._schemas, self._offers, self._values = Pool(), Pool(), Pool(), Pool()
        self._runs, self._steps, self._items = _Table(), _Table(), _Table()
        self._sent: dict[str, int] = {}
        # These two go by identity. The session's events keep the addresses from being used again.
        self._graph_numbers: dict[int, int] = {}
        self._offer_numbers: dict[tuple[int, tuple[str, ...]], Data] = {}
        self._histories: dict[Scope, _History] = {self._session.run: _History(0)}
        self._lanes: dict[Scope, int] = {}
        """The order in which scopes began. The page lists them one after another, although their events interleave."""
        self._open: dict[Scope, Data] = {}
        """The step that each scope is in."""
        self._answered: dict[Scope, list[_Call]] = {}
        """The calls of those steps that have a reply. An error edge takes it back."""
        self._last_outermost: int | None = None
        self._between_runs: list[Data] = []
        """Items that stay with the last step until another begins."""
        self._nested_times: list[float] = []
        self._after_pause = False

    def feed(self, events: Iterable[Event]) -> None:
        """Take the next events. Those that were fed before, and those that are only streamed, are passed over."""
        for event in events:
            if event.seq <= self._seq:
                continue
            if event.seq != self._seq + 1 and event.type != EventType.SNAPSHOT:
                raise ValueError(f"The event {event.seq} cannot follow {self._seq}. Feed every event, in order.")
            self._seq, self._session.name = event.seq, event.session
            if event.seq < self._since or event.type in _NOT_SHOWN:
                self._session.replay([event])
                continue
            if not self._runs.rows and event.type != EventType.RUN_STARTED and self._session.run.id:
                self._join_run(event)
            self._read(event)

    def update(self) -> Data:
        """As JSON, what is new or changed since the last update."""
        tables = {"runs": self._runs, "steps": self._steps, "items": self._items}
        update = {name: table.take_changed() for name, table in tables.items()}
        for name, rows in {
            "graphs": self._graphs.values,
            "schemas": self._schemas.values,
            "offers": self._offers.values,
            "values": self._values.values,
            "texts": self._views.texts.values,
            "messages": self._views.messages.values,
            "views": self._views.differences,
        }.items():
            update[name] = {str(number): rows[number] for number in range(self._sent.get(name, 0), len(rows))}
            self._sent[name] = len(rows)
        update["graphs"] = {number: graph | _picture(graph) for number, graph in update["graphs"].items()}
        return {"session": self._session.name} | {name: finite(rows) for name, rows in update.items() if rows}

    def _read(self, event: Event) -> None:
        data, run = event.data, self._session.run
        scope = self._session.scope_at(event.scope) or run
        if event.scope:
            self._nested_times[1:] = [event.time]
        match event.type:
            case EventType.RUN_STARTED | EventType.RUN_RESUMED:
                return self._begin(event)
            case EventType.RUN_ENDED | EventType.FORKED | EventType.ROLLED_BACK:
                return self._end(event)
            case EventType.STEP:
                return self._read_step(scope, event)
            case EventType.MESSAGE:
                return self._read_message(scope, event)
        before = self._view(scope) if event.type == EventType.COMPRESSION else None
        self._session.replay([event])
        match event.type:
            case EventType.SCOPE_STARTED:
                self._start_scope(event)
            case EventType.MODEL_CALL:
                self._read_call(scope, data)
            case EventType.TOOL_STARTED | EventType.TOOL_FINISHED:
                self._read_tool(scope, data, finished=event.type == EventType.TOOL_FINISHED)
            case EventType.COMPRESSION:
                facts = {key: value for key, value in data.items() if key != "view"}
                self._add(scope, "compression", **facts, views=[before, self._view(scope)])
            case EventType.BRANCH_FAILED if scope.parent:
                self._stop_inside(scope)
                self._close(scope, status="branch failed", error={"type": data["error"], "message": data["message"]})
            case EventType.GRAPH if scope in self._open:
                self._steps.change(self._open[scope], graph=self._graph(scope.agent))
            case EventType.TURN_STARTED:
                self._steps.change(self._step(run), node=START)
                self._add(run, "event", name=event.type, data=data)
            case EventType.NODE_RETRIED:
                self._forget_calls(scope)
                self._add(scope, "event", name=event.type, data=data)
            case EventType.GRAPH | EventType.TOOLS:
                pass
            case _:
                self._add(scope, "event", name=event.type, data=data)

    # Runs

    def _join_run(self, event: Event) -> None:
        """Begin in the middle of a run, whose start was trimmed away."""
        run = self._session.run
        about = {"strategy": run.graph.get("name", ""), "model": run.about.get("model", "")}
        self._runs.add(name=event.run, time=event.time, status="unfinished", **about)
        self._step(run)
        self._add(run, "history", view=self._view(run), cut=True)
        self._close(run, node="trimmed", status="trimmed")

    def _begin(self, event: Event) -> None:
        run, data = self._session.run, event.data
        if run in self._open:  # The process died in this step.
            self._stop_inside(run)
            self._close(run, status="unfinished")
        is_first, self._after_pause = not self._runs.rows, run.status == "paused"
        self._session.replay([event])
        if event.type == EventType.RUN_RESUMED:
            self._runs.change(self._runs.rows[-1], status="unfinished")
            self._add(run, "event", name=event.type, data=data)
            return
        self._runs.add(
            name=event.run, time=event.time, status="unfinished", strategy=data["strategy"], model=data["model"]
        )
        self._step(run)
        self._history(run).drafts.clear()
        if is_first and run.conversation.messages:
            self._add(run, "history", view=self._view(run))

    def _end(self, event: Event) -> None:
        run, data = self._session.run, event.data
        in_a_run, step = run.status == "running", self._step(run)
        self._session.replay([event])
        if event.type == EventType.RUN_ENDED:
            ending: Data = {key: data[key] for key in ("status", "error") if key in data}
            if "output" in data:
                ending["output"] = self._values.index(data["output"])
            if "output_message" in data:
                ending["output_message"] = self._views.message(run.conversation.originals[data["output_message"]])
            if rest := {key: value for key, value in data.items() if key not in ending}:
                self._add(run, "event", step, name=data["status"], data=rest)
        else:
            ending = {"status": event.type.replace("_", " ")}
            self._add(run, "event", step, name=event.type, data=data)
            self._add(run, "history", step, view=self._view(run), cut=True)
        if in_a_run:
            self._stop_inside(run)
            if times := self._nested_times:  # The steps inside may overlap, so theirs cannot be summed.
                ending["seconds"] = times[-1] - times[0]
        if ending["status"] == "finished":
            ending["node"] = FINISH
        elif not in_a_run and ending["status"] != "abandoned":
            ending["node"] = "between runs"
        self._close(run, **ending)
        self._runs.change(self._runs.rows[-1], status=ending["status"])

    # Steps

    def _step(self, scope: Scope) -> Data:
        """The step that this scope is in, which is listed from now on."""
        if scope in self._open:
            return self._open[scope]
        fields: Data = {"node": scope.node, "run": len(self._runs.rows) - 1}
        if scope.node != START:  # A run's graph is logged during its first step.
            fields["graph"] = self._graph(scope.agent)
        if scope.parent:
            place, lane = _place_of(scope), self._lanes.setdefault(scope, len(self._lanes))
            fields |= {"parent": self._step(scope.parent)["id"], "lane": lane, "scope": scope.path}
            fields |= {"place": place.name, "within": place.within, "history": self._history(scope).number}
            fields["agent"] = scope.agent.opening.get("agent")
        step = self._open[scope] = self._steps.add(**fields, seq=self._seq, status="unfinished")
        if not scope.parent:
            while self._between_runs:
                self._items.change(self._between_runs.pop(), step=step["id"])
            self._last_outermost, self._nested_times = step["id"], []
        return step

    def _add(self, scope: Scope, kind: str, step: Data | None = None, /, **fields: Any) -> Data:
        """An item of the step that this scope is in. The page puts a step's items in the order of their `seq`."""
        fields |= {"type": kind, "seq": self._seq}
        if step or scope.parent or scope in self._open or scope.status == "running":
            return self._items.add(**fields, step=(step or self._step(scope))["id"])
        self._between_runs.append(self._items.add(**fields, step=self._last_outermost))
        return self._between_runs[-1]

    def _close(self, scope: Scope, **outcome: Any) -> None:
        self._steps.change(self._step(scope), **outcome, graph=self._graph(scope.agent))
        del self._open[scope]
        self._forget_calls(scope)

    def _forget_calls(self, scope: Scope) -> None:
        """The attempt is over, and the ids of what it did not log may be used again."""
        history = self._history(scope)
        history.calls = [call for call in history.calls if call.scope is not scope]
        self._answered.pop(scope, None)

    def _read_step(self, scope: Scope, event: Event) -> None:
        data, history, place = event.data, self._history(scope), _place_of(scope)
        leaving = [n for n, edge in enumerate(place.graph["edges"]) if edge["source"] == data["node"]]
        link = leaving[data["edge"]] if data.get("edge") in range(len(leaving)) else None
        self._stop_inside(scope)
        if scope.parent and scope not in self._open and data["node"] == START and scope.agent is not scope:
            # It has nothing to show but the link that it took.
            outer, entry = self._step(scope.parent), f"{place.within}e{link}"
            if entry not in outer.get("entries", ()):
                self._steps.change(outer, entries=[*outer.get("entries", ()), entry])
        else:
            step = self._step(scope)
            for call in self._answered.get(scope, ()) if "error" in data else ():
                self._items.change(call.item, **call.as_logged, reply=None)
            if "draft" in data and data["draft"] not in history.drafts:
                history.drafts[data["draft"]] = step, self._place_calls(scope, data["draft"], is_reply=True)
            kept = {key: data[key] for key in ("node", "next", "seconds", "error", "too_big") if key in data}
            self._close(scope, **kept, link=link, status=None, values=self._recorded(data.get("values")))
        self._session.replay([event])
        if not scope.parent or scope.node != FINISH:
            following = self._step(scope)
            if (values := data.get("values")) and scope.node != FINISH:  # One that fails or pauses logs none itself.
                given = next(values[key] for key in ("transformed", "output", "input") if key in values)
                self._steps.change(following, values=self._recorded({"input": given, "state": values["state"]}))

    def _recorded(self, values: Data | None) -> Data | None:
        """By number, since one step's output is the next one's input, and the state seldom changes."""
        if values is None:
            return None
        state = {name: self._values.index(value) for name, value in values.get("state", {}).items()}
        return {key: self._values.index(values[key]) for key in ("input", "output") if key in values} | {"state": state}

    def _stop_inside(self, scope: Scope) -> None:
        """Close the steps that were under way inside one that is over."""
        run = self._session.run
        for child in scope.children.values():
            if child.node != FINISH and (child.status != "failed" or child in self._open):
                self._stop_inside(child)
                asked = run.status == "paused" and run.question.get("node") == child.place_of(child.node)
                if asked:
                    self._add(child, "event", name="question", data=run.question)
                self._close(child, status="paused" if asked else "stopped")

    def _start_scope(self, event: Event) -> None:
        scope = self._session.scope_at(event.scope)
        if scope and scope.parent:
            self._lanes[scope] = len(self._lanes)
            if event.data["history"] == "copy":  # Or each branch would list the whole history again.
                number, outer = self._view(scope.parent), self._history(scope.parent)
                self._history(scope).latest = Latest(number, None, list(outer.latest.indexes))

    # What happens in a step

    def _read_message(self, scope: Scope, event: Event) -> None:
        data, history = event.data, self._history(scope)
        answered = self._place_calls(scope, data["id"], is_reply=data["role"] == "assistant")
        step, answered = history.drafts.pop(data["id"], (None, answered))
        asked = next((call for call in scope.conversation.open_calls if call.id == data.get("tool_call_id")), None)
        self._session.replay([event])
        message = scope.conversation.originals[data["id"]]
        entered = {"message": self._views.message(message)} | ({"shown": data["shown"]} if "shown" in data else {})
        for call in answered[-1:]:  # Any before it got an empty reply, and asked again.
            self._items.change(call.item, reply=entered["message"])
        if asked:
            # One that was denied, or whose arguments were wrong, has a result without having run.
            runs = history.unanswered.pop(asked.id, None) or [self._add(scope, "tool", name=asked.name, ran=False)]
            code = exit_code(message.content) if command_of(asked) else None
            for tool in runs:
                self._give_arguments(tool, asked)
                self._items.change(tool, result=entered, is_error=tool.get("is_error", message.is_error), exit=code)
        self._add(scope, "message", step, **entered)
        for record in data.get("tool_calls", ()):
            history.unanswered[record["id"]] = history.early_tools.get(data["id"], {}).pop(record["id"], [])
            for tool in history.unanswered[record["id"]]:
                self._give_arguments(tool, read_call(record))
                self._items.change(tool, seq=self._seq)

    def _give_arguments(self, tool: Data, call: ToolCall) -> None:
        """Unless a node changed them, they are in the reply."""
        self._items.change(tool, call_id=call.id, arguments=tool.get("arguments", call.arguments_json))

    def _read_tool(self, scope: Scope, data: Data, finished: bool) -> None:
        history = self._history(scope)
        waiting = history.unanswered
        if history.calls:
            waiting = history.early_tools.setdefault(history.calls[-1].item["last_message"] + 1, {})
        runs = waiting.setdefault(data["call_id"], [])
        if finished and runs:
            self._items.change(runs[-1], is_error=data["is_error"], seconds=data["seconds"])
            return
        if self._after_pause and runs and "seconds" not in runs[-1]:  # The call that paused goes on.
            self._items.change(runs[-1], step=self._step(scope)["id"], seq=self._seq)
            return
        runs.append(self._add(scope, "tool", **{key: data.get(key) for key in ("name", "arguments", "note")}))
        for call in scope.conversation.open_calls:
            if call.id == data["call_id"] and not history.calls:
                self._give_arguments(runs[-1], call)

    def _read_call(self, scope: Scope, data: Data) -> None:
        if "estimate" not in data:
            self._add(scope, "call", **data)
            return
        as_logged = {"view": self._view(scope), "missing": max(data["last_message"] - scope.conversation.last_id, 0)}
        offer = self._offer(scope, tuple(data.get("tools", scope.offered)))
        item = self._add(scope, "call", **data | as_logged | offer)
        self._history(scope).calls.append(_Call(item, scope, as_logged))

    def _place_calls(self, scope: Scope, message: int, is_reply: bool) -> list[_Call]:
        """A request is the view just before the first message past `last_message`. Gives the calls now answered."""
        history = self._history(scope)
        earlier = [call for call in history.calls if call.item["last_message"] < message]
        for call in earlier:
            call.request = call.request or {"view": self._view(scope), "seq": self._seq}
        if not is_reply:
            return []
        for call in earlier:
            self._items.change(call.item, **call.request or {}, missing=None)
            self._answered.setdefault(call.scope, []).append(call)
        history.calls = [call for call in history.calls if call.item["last_message"] >= message]
        return earlier

    # What is numbered once

    def _history(self, scope: Scope) -> _History:
        while scope.parent and scope.opening["history"] == "shared":
            scope = scope.parent
        if scope not in self._histories:
            self._histories[scope] = _History(len(self._histories))
        return self._histories[scope]

    def _view(self, scope: Scope) -> int:
        return self._views.view(scope.conversation.messages, self._history(scope).latest)

    def _graph(self, agent: Scope) -> int:
        graph = agent.graph or _NO_GRAPH
        if id(graph) not in self._graph_numbers:
            self._graph_numbers[id(graph)] = self._graphs.index(graph)
        return self._graph_numbers[id(graph)]

    def _offer(self, scope: Scope, names: tuple[str, ...]) -> Data:
        key = id(scope.tools), names
        if key not in self._offer_numbers:
            schemas = {schema["name"]: schema for schema in scope.tools}
            offered = [schemas.get(name, {"name": name}) for name in names]
            number = self._offers.index([*map(self._schemas.index, offered)])
            self._offer_numbers[key] = {"tools": number, "schema_tokens": schema_tokens(offered)}
        return self._offer_numbers[key]


@dataclass
class _Place:
    graph: Data
    """The description of the graph that the scope walks."""
    within: str = ""
    """What the ids of that graph's boxes begin with, in the picture of its agent."""
    name: str = ""
    """Its path, the same for every item of a Map and every call of one sub-agent."""


def _place_of(scope: Scope) -> _Place:
    if scope.parent is None:
        return _Place(scope.graph or _NO_GRAPH)
    outer = _place_of(scope.parent)
    node = scope.parent.node
    name = f"{outer.name}/{node}" if outer.name else node
    if scope.agent is scope:
        return _Place(scope.graph or _NO_GRAPH, "", f"{name}[{scope.opening['agent']}]")
    number = scope.opening["part"]
    for position, described in enumerate(outer.graph["nodes"]):
        if described["name"] == node and number < len(parts := described.get("parts", ())):
            return _Place(parts[number], f"{outer.within}n{position}p{number}", name + f"[{number}]" * (len(parts) > 1))
    return _Place(_NO_GRAPH, "?", name)  # The run was resumed with a graph that lacks it.


def _picture(graph: Data) -> Data:
    """Without Graphviz, it is a drawing in text."""
    if graph["nodes"] and graphviz.is_installed():
        return {"picture": view_data(Diagram.of(graph))}
    return {"text": terminal.to_text(Diagram.of(graph)) if graph["nodes"] else ""}
