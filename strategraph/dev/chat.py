"""A session's log as the entries of a chat. The trace beside it has everything in full."""

import contextlib
import json
from collections.abc import Iterable

from strategraph._text import one_line
from strategraph.dev.branches import is_branching
from strategraph.graph.edge import START
from strategraph.log.events import Data, Event, EventType, history_of

_LINE = 200
_CUT_WHEN_RECORDED = 4_000


class Chat:
    """An entry has a `kind`, a `text` and its position as `id`. One that can be forked at has `before`."""

    def __init__(self) -> None:
        self._count = 0
        self._changed: dict[int, Data] = {}
        self._last: str | None = None
        """The handle of the latest message."""
        self._calls: dict[str, tuple[Data, Data]] = {}
        """Those with no result yet, each with its reply."""
        self._task: Data | None = None
        self._early: dict[tuple[str, str], Data] = {}
        """Questions and answers, which may enter the history later as messages. So may the task."""
        self._is_approval = False
        self._answer: str | None = None
        """The text of this run's latest reply."""

    def feed(self, events: Iterable[Event]) -> list[Data]:
        """Gives the entries that are new or changed."""
        for event in events:
            if not history_of(event.scope):
                self._read(event, event.data)
        changed, self._changed = self._changed, {}
        return list(changed.values())

    def _read(self, event: Event, data: Data) -> None:
        match event.type:
            case EventType.SNAPSHOT:
                self._add("mark", "What came before was trimmed from the log")
                for message in data["conversation"]["originals"]:
                    self._read_message(message)
            case EventType.MESSAGE:
                self._read_message(data)
            case EventType.RUN_STARTED:
                self._task, self._early, self._answer = None, {}, None
            case EventType.STEP if data["node"] == START and not event.scope:
                # The task is logged only with the first reply, and in some graphs never.
                if isinstance(task := data.get("values", {}).get("input"), str):
                    self._task = self._add("user", task, before=self._last, is_task=True)
            case EventType.QUESTION:
                self._is_approval = is_approval(data["data"])
                if not self._is_approval:
                    self._early["reply", data["text"]] = self._add("reply", data["text"], by=data["node"])
            case EventType.ANSWER if not self._is_approval:
                text = _text(data["value"])
                self._early["user", text] = self._add("user", text)
            case EventType.COMPRESSION:
                sizes = f"{data['before']['tokens']:,} → {data['after']['tokens']:,} tokens"
                self._add("compression", f"Compressed {sizes}", seq=event.seq)
            case EventType.RUN_ENDED:
                self._read_ending(event, data)
            case EventType.ROLLED_BACK:
                self._last = f"m{data['to']}"
                self._add("mark", f"Rolled back to {self._last}")
            case _ if is_branching(event):
                self._add("mark", f"Forked from {data['from']}")

    def _read_message(self, data: Data) -> None:
        if data["origin"] == "prompt":
            return
        text, about = data["content"], {"handle": f"m{data['id']}", "before": self._last}
        self._last = about["handle"]
        if data["role"] == "tool":
            if data["tool_call_id"] in self._calls:
                call, reply = self._calls.pop(data["tool_call_id"])
                call |= result_line(data)
                self._change(reply)
        elif data["role"] == "assistant":
            calls, self._answer = call_lines(data), text
            reply = self._change(self._entry("reply", text), **about, calls=calls)
            self._calls = {call["id"]: (call, reply) for call in calls}
        elif data["origin"] == "user" and self._task:
            # It stays as it was typed, since an edited copy will pass through the nodes again.
            typed = self._task["text"]
            self._change(self._task, handle=self._last, text=text if len(typed) > _CUT_WHEN_RECORDED else typed)
            self._task = None
        elif data["origin"] == "user" or ("user", text) in self._early:
            self._change(self._entry("user", text), **about)
        elif data["origin"] == "node":
            self._add("note", one_line(text, _LINE), handle=self._last)

    def _read_ending(self, event: Event, data: Data) -> None:
        if data["status"] in ("failed", "limit"):
            self._add("error", data.get("error", {}).get("message", "The run failed."), seq=event.seq)
        elif data["status"] in ("cancelled", "abandoned"):
            self._add("mark", "Stopped" if data["status"] == "cancelled" else "Abandoned")
        elif data.get("output") not in (None, self._answer):
            self._add("reply", _text(data["output"]), by="output")

    def _entry(self, kind: str, text: str) -> Data:
        return self._early.pop((kind, text)) if (kind, text) in self._early else self._add(kind, text)

    def _add(self, kind: str, text: str, **more: object) -> Data:
        self._count += 1
        return self._change({"id": self._count - 1, "kind": kind, "text": text}, **more)

    def _change(self, entry: Data, **fields: object) -> Data:
        entry |= fields
        self._changed[entry["id"]] = entry
        return entry


def is_approval(data: object) -> bool:
    return isinstance(data, dict) and "approve" in data and "arguments" in data


def call_lines(reply: Data) -> list[Data]:
    return [
        {"id": call["id"], "name": call["name"], "arguments": _arguments(call["arguments"])}
        for call in reply.get("tool_calls", ())
    ]


def result_line(data: Data) -> Data:
    """From a tool's message, or from the event of its progress or its result."""
    text = str(data.get("content", data.get("text", "")))
    return {"result": one_line(text[: _LINE * 10], _LINE), "failed": bool(data.get("is_error"))}


def _arguments(written: str) -> str:
    with contextlib.suppress(ValueError, AttributeError, RecursionError):  # Models do write broken JSON.
        written = " ".join(f"{name}={_text(value)}" for name, value in json.loads(written).items())
    return one_line(written[: _LINE * 10], _LINE)


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
