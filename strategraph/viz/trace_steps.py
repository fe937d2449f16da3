"""A log as the steps of a trace. `Session` does the replaying, so the page cannot disagree with the runtime."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from strategraph.graph.edge import FINISH, START
from strategraph.log.events import Data, Event, EventType, history_of
from strategraph.log.scope import Scope
from strategraph.log.session import Session
from strategraph.stores.memory import MemoryStore
from strategraph.viz.page import Pool
from strategraph.viz.trace_views import Latest, Views

_BEGINNINGS = (EventType.RUN_STARTED, EventType.RUN_RESUMED)
_OF_NO_RUN = (EventType.REQUESTED, EventType.REQUEST_DROPPED)
_CUTS = ("forked", "rolled_back")
_NO_GRAPH: Data = {"name": "", "nodes": [], "edges": []}


def trace_data(events: Sequence[Event], first: int = 0) -> Data:
    """What the page's scripts draw. The events before the position `first` only set the scene."""
    reader = _Reader(events[0].session)
    first = max(first, events[0].type == EventType.SNAPSHOT)
    for event in events[:first]:
        reader.session.replay([event])
    shown = [event for event in events[first:] if event.type not in _OF_NO_RUN]
    if shown and shown[0].type != EventType.RUN_STARTED:
        reader.join_run(shown[0])
    for group in _by_step(_with_replies_in_place(shown)):
        reader.read_step(group)
    return {
        "session": events[0].session,
        "runs": reader.runs,
        "steps": list(_flattened(reader.steps)),
        "graphs": reader.graphs.values,
        "schemas": reader.schemas.values,
        "offers": reader.offers.values,
        "texts": reader.views.texts.values,
        "messages": reader.views.messages.values,
        "views": reader.views.differences,
        "bases": reader.views.bases,
    }


def _with_replies_in_place(events: Sequence[Event]) -> list[Event]:
    """A reply that later nodes could change is logged after them. It is shown at the step that asked for it."""
    placed: list[Event] = []
    made_at: dict[tuple[str, int], Event] = {}
    for event in events:
        history = history_of(event.scope)
        if event.type == EventType.STEP and "draft" in event.data:
            made_at.setdefault((history, event.data["draft"]), event)
        elif event.type == EventType.RUN_STARTED:
            made_at.clear()
        if event.type == EventType.MESSAGE and (step := made_at.pop((history, event.data["id"]), None)):
            position = next(n for n in reversed(range(len(placed))) if placed[n] is step)
            placed.insert(position, dataclasses.replace(event, scope=step.scope, step=step.step))
        else:
            placed.append(event)
    return placed


def _by_step(events: Sequence[Event]) -> Iterator[list[Event]]:
    """Each group ends with an outermost step, an ending or a cut, unless the process died in it or no run follows."""
    group: list[Event] = []
    running = False
    for event in events:
        if event.type in _BEGINNINGS:
            if group and running:
                yield group
                group = []
            running = True
        group.append(event)
        if event.type in (EventType.RUN_ENDED, *_CUTS) or (event.type == EventType.STEP and not event.scope):
            yield group
            group, running = [], event.type == EventType.STEP
    # A log that stops between two steps gets an empty one, which shows where the run stands.
    if group or running:
        yield group


@dataclass
class _History:
    """What is kept for each history, since the ids of messages and of calls repeat from one to another."""

    number: int
    latest: Latest = field(default_factory=Latest)
    unplaced_calls: list[Data] = field(default_factory=list)
    unanswered: dict[str, list[Data]] = field(default_factory=dict)
    """By call id, the tool runs whose result is not in the history yet."""
    early_tools: dict[int, dict[str, list[Data]]] = field(default_factory=dict)
    """By reply, those logged ahead of it, as when one node both calls the model and runs the tools."""


class _Reader:
    def __init__(self, name: str) -> None:
        self.session = Session(name, MemoryStore())
        self.views = Views()
        self.graphs, self.schemas, self.offers = Pool(), Pool(), Pool()
        self.runs: list[Data] = []
        self.steps: list[Data] = []
        # These two go by identity. The session's events keep the addresses from being used again.
        self._graph_numbers: dict[int, int] = {}
        self._offer_numbers: dict[tuple[int, tuple[str, ...]], int] = {}
        self._histories: dict[Scope, _History] = {self.session.run: _History(0)}
        self._open: dict[Scope, Data] = {}
        """The step that each scope is in."""
        self._replied: set[int] = set()

    def join_run(self, event: Event) -> None:
        """Begin in the middle of a run, whose start was trimmed away."""
        session = self.session
        about = {"strategy": session.run.graph.get("name", ""), "model": session.run.about.get("model", "")}
        self.runs.append({"id": event.run, "time": event.time, **about})
        step = {"run": 0, "graph": self._graph(session.run), "node": "trimmed", "status": "trimmed"}
        self.steps.append({**step, "items": [{"type": "history", "view": self._view(session.run), "cut": True}]})

    def read_step(self, group: list[Event]) -> None:
        session = self.session
        self._open, self._replied = {}, _replied_calls(group)
        step = self._step(session.run)
        in_a_run = session.run.status == "running" or any(event.type in _BEGINNINGS for event in group)
        for event in group:
            if event.type == EventType.RUN_STARTED:
                self._start_run(event)
                step["node"] = session.run.node
            else:
                self._read(event)
        step |= {"run": len(self.runs) - 1, "graph": self._graph(session.run)}
        last = group[-1] if group else None
        if last and last.type == EventType.STEP and not last.scope:
            step |= self._outcome(session.run, last.data)
        elif last and last.type == EventType.RUN_ENDED:
            step |= self._ending(last.data)
        elif last and last.type in _CUTS:
            step["status"] = last.type.replace("_", " ")
            step["items"].append({"type": "history", "view": self._view(session.run), "cut": True})
        elif not in_a_run:
            self.steps[-1]["items"] += step["items"]  # Written after the run's end, so not a step.
            return
        else:
            step["status"] = "unfinished"
        if in_a_run and "status" in step:
            self._stop_inside(session.run)
            if times := [event.time for event in group if event.scope]:
                step["seconds"] = times[-1] - times[0]  # The steps inside may overlap, so theirs cannot be summed.
        if not in_a_run and step.get("status") != "abandoned":
            step["node"] = "between runs"
        self.runs[-1]["status"] = step.get("status", "unfinished")
        self.steps.append(step)

    def _step(self, scope: Scope) -> Data:
        if scope not in self._open:
            self._open[scope] = {"node": scope.node, "items": []}
        return self._open[scope]

    def _close(self, scope: Scope, outcome: Data) -> None:
        """End a nested step, and file it under the step that ran it."""
        assert scope.parent
        step, outer, place = self._step(scope) | outcome, self._step(scope.parent), _place_of(scope)
        del self._open[scope]
        siblings = outer.setdefault("inside", {}).setdefault(scope.path, [])
        if step["node"] == START and "next" in step and not step["items"] and scope.agent is not scope:
            # It has nothing to show but the link that it took.
            outer.setdefault("entries", {})[f"{place.within}e{step['link']}"] = True
            return
        step |= {"run": len(self.runs) - 1, "graph": self._graph(scope.agent), "scope": scope.path}
        step |= {"place": place.name, "within": place.within, "history": self._history(scope).number}
        siblings.append(step | ({"agent": scope.agent.opening["agent"]} if scope.agent.parent else {}))

    def _stop_inside(self, scope: Scope) -> None:
        """Close the steps that were under way inside one that is over."""
        run = self.session.run
        for child in scope.children.values():
            if child.node != FINISH:
                self._stop_inside(child)
                asked = run.status == "paused" and run.question.get("node") == child.place_of(child.node)
                if asked:
                    self._step(child)["items"].append({"type": "event", "name": "question", "data": run.question})
                self._close(child, {"status": "paused" if asked else "stopped"})

    def _start_run(self, event: Event) -> None:
        if not self.runs and self.session.conversation.messages:
            self._step(self.session.run)["items"].append({"type": "history", "view": self._view(self.session.run)})
        self.session.replay([event])
        self.runs.append({"id": event.run, "time": event.time, **{k: event.data[k] for k in ("strategy", "model")}})

    def _read(self, event: Event) -> None:
        if event.type == EventType.SCOPE_STARTED:
            self._start_scope(event)
            return
        data, scope = event.data, self.session.scope_at(event.scope) or self.session.run
        items = self._step(scope)["items"]
        if event.type == EventType.MESSAGE:
            self._place_calls(scope, before_message=data["id"])
        elif event.type == EventType.STEP:
            self._stop_inside(scope)
        before = self._view(scope) if event.type == EventType.COMPRESSION else None
        self.session.replay([event])
        match event.type:
            case EventType.MESSAGE:
                self._read_message(scope, data)
            case EventType.MODEL_CALL:
                self._read_call(scope, data, event.seq in self._replied)
            case EventType.TOOL_STARTED | EventType.TOOL_FINISHED:
                self._read_tool(scope, data, finished=event.type == EventType.TOOL_FINISHED)
            case EventType.COMPRESSION:
                facts = {key: value for key, value in data.items() if key != "view"}
                items.append({**facts, "type": "compression", "views": [before, self._view(scope)]})
            case EventType.STEP if scope.parent:
                self._close(scope, self._outcome(scope, data))
            case EventType.STEP | EventType.RUN_ENDED | EventType.GRAPH | EventType.TOOLS | EventType.MODEL_FAILED:
                pass
            case _:
                items.append({"type": "event", "name": event.type, "data": data})

    def _start_scope(self, event: Event) -> None:
        self.session.replay([event])
        scope = self.session.scope_at(event.scope)
        if scope and scope.parent:
            self._step(scope.parent).setdefault("inside", {})[scope.path] = []
            if event.data["history"] == "copy":  # Or each branch would list the whole history again.
                number, outer = self._view(scope.parent), self._history(scope.parent)
                self._history(scope).latest = Latest(number, None, list(outer.latest.indexes))

    def _read_message(self, scope: Scope, data: Data) -> None:
        history = self._history(scope)
        item: Data = {"type": "message", "message": self.views.message(scope.conversation.originals[data["id"]])}
        if "shown" in data:
            item["shown"] = data["shown"]
        self._step(scope)["items"].append(item)
        for tool in history.unanswered.pop(data.get("tool_call_id", ""), ()):
            tool["result"] = {key: item[key] for key in ("message", "shown") if key in item}
        for call in data.get("tool_calls", ()):
            history.unanswered[call["id"]] = history.early_tools.get(data["id"], {}).pop(call["id"], [])
            for tool in history.unanswered[call["id"]]:
                tool.setdefault("arguments", call["arguments"])

    def _read_tool(self, scope: Scope, data: Data, finished: bool) -> None:
        history = self._history(scope)
        early = bool(history.unplaced_calls)
        waiting = history.unanswered
        if early:
            waiting = history.early_tools.setdefault(history.unplaced_calls[-1]["last_message"] + 1, {})
        runs = waiting.setdefault(data["call_id"], [])
        if finished and runs:
            runs[-1].update(is_error=data["is_error"], seconds=data["seconds"])
            return
        tool: Data = {"type": "tool", **{key: data[key] for key in ("name", "arguments") if key in data}}
        for call in scope.conversation.open_calls:
            if call.id == data["call_id"] and not early:
                tool.setdefault("arguments", call.arguments_json)
        runs.append(tool)
        self._step(scope)["items"].append(tool)

    def _read_call(self, scope: Scope, data: Data, replied: bool) -> None:
        call, items = {**data, "type": "call"}, self._step(scope)["items"]
        if "estimate" not in data:
            items.append(call)
            return
        call["tools"] = self._offer(scope, tuple(data.get("tools", scope.offered)))
        if replied:
            self._history(scope).unplaced_calls.append(call)
        else:
            missing = max(data["last_message"] - scope.conversation.last_id, 0)
            items.append(call | {"view": self._view(scope), "missing": missing})

    def _place_calls(self, scope: Scope, before_message: int) -> None:
        """A request is the view just before its reply, the first message past `last_message`."""
        history = self._history(scope)
        for call in history.unplaced_calls:
            if call["last_message"] < before_message:
                call["view"] = self._view(scope)
                self._step(scope)["items"].append(call)
        history.unplaced_calls = [call for call in history.unplaced_calls if "view" not in call]

    def _history(self, scope: Scope) -> _History:
        while scope.parent and scope.opening["history"] == "shared":
            scope = scope.parent
        if scope not in self._histories:
            self._histories[scope] = _History(len(self._histories))
        return self._histories[scope]

    def _view(self, scope: Scope) -> int:
        return self.views.view(scope.conversation.messages, self._history(scope).latest)

    def _graph(self, agent: Scope) -> int:
        graph = agent.graph or _NO_GRAPH
        if id(graph) not in self._graph_numbers:
            self._graph_numbers[id(graph)] = self.graphs.index(dict(graph))
        return self._graph_numbers[id(graph)]

    def _offer(self, scope: Scope, names: tuple[str, ...]) -> int:
        key = id(scope.tools), names
        if key not in self._offer_numbers:
            schemas = {schema["name"]: schema for schema in scope.tools}
            offer = [self.schemas.index(schemas.get(name, {"name": name})) for name in names]
            self._offer_numbers[key] = self.offers.index(offer)
        return self._offer_numbers[key]

    def _outcome(self, scope: Scope, step: Data) -> Data:
        leaving = [n for n, edge in enumerate(_place_of(scope).graph["edges"]) if edge["source"] == step["node"]]
        link = leaving[step["edge"]] if step.get("edge") in range(len(leaving)) else None
        kept = {key: step[key] for key in ("node", "next", "seconds", "error", "too_big") if key in step}
        return kept | {"link": link}

    def _ending(self, data: Data) -> Data:
        ending: Data = {key: data[key] for key in ("status", "error", "output") if key in data}
        if "output_message" in data:
            ending["output_message"] = self.views.message(self.session.conversation.originals[data["output_message"]])
        if rest := {key: value for key, value in data.items() if key not in ending}:
            self._step(self.session.run)["items"].append({"type": "event", "name": data["status"], "data": rest})
        return ending | ({"node": FINISH} if data["status"] == "finished" else {})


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


def _flattened(steps: Iterable[Data]) -> Iterator[Data]:
    """Each step, then those that it ran, one scope after another although their events interleave."""
    for step in steps:
        inside = step.pop("inside", {})
        yield step
        for of_one_scope in inside.values():
            yield from _flattened(of_one_scope)


def _replied_calls(group: Sequence[Event]) -> set[int]:
    """The `seq` of each model call in one outermost step whose reply is in the log.

    A call is logged at once, and its step's messages only later. Ids that were taken back may be used again.
    """
    replied = set()
    last_reply: dict[str, int] = {}
    """By scope, of the attempt at a step that is being read. Events are read from the end."""
    failed: set[str] = set()
    for event in reversed(group):
        scope, data = event.scope, event.data
        if event.type in (EventType.STEP, EventType.NODE_RETRIED, EventType.SCOPE_STARTED):
            inside = f"{scope}/" if scope else ""
            last_reply = {path: id for path, id in last_reply.items() if path != scope and not path.startswith(inside)}
            (failed.add if "error" in data else failed.discard)(scope)
        elif event.type == EventType.MESSAGE and data["role"] == "assistant" and scope not in failed:
            last_reply.setdefault(scope, data["id"])
        elif event.type == EventType.MODEL_CALL and last_reply.get(scope, 0) > data.get("last_message", 0):
            replied.add(event.seq)
    return replied
