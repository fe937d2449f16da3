"""The spans of one run, from its start or resume to its end or pause.

Their attributes follow the GenAI conventions (open-telemetry/semantic-conventions-genai).
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from typing import Any

from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer

from strategraph.graph.edge import FINISH, START
from strategraph.log.events import Data, Event, EventType, history_of

_CUT_SHORT = {"type": "interrupted"}
_FINISH_REASONS = {"tool_calls": "tool_call", "empty": "stop"}
"""Ours, where the conventions have another."""
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "bedrock": "aws.bedrock",
    "cohere_chat": "cohere",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "moonshot": "moonshot_ai",
    "vertex_ai": "gcp.vertex_ai",
    "watsonx": "ibm.watsonx.ai",
    "xai": "x_ai",
}
"""litellm's names, where the conventions have another."""
_UNPREFIXED = {"gpt": "openai", "o1": "openai", "o3": "openai", "o4": "openai", "claude": "anthropic"}


@dataclass
class _Scope:
    """The open span of one running graph."""

    span: Span
    since: int
    """When its step in progress began, at the earliest."""
    tools: dict[int, tuple[Span, Data]] = field(default_factory=dict)
    """The calls in progress, by position."""
    step: Data = field(default_factory=dict)
    """Attributes for the span of the step in progress."""


class RunSpans:
    """Opens and ends a run's spans as its events are added."""

    def __init__(self, tracer: Tracer, content: bool, event: Event) -> None:
        self._tracer, self._with_content, self._session = tracer, content, event.session
        self._contents: dict[str, _Content] = {}
        self._now = _nanoseconds(event.time)
        attributes = _model_attributes(event.data["model"])
        attributes |= {"strategraph.run": event.run, "strategraph.resumed": event.type == EventType.RUN_RESUMED}
        if name := event.data.get("strategy", ""):
            attributes["gen_ai.agent.name"] = name
        self._scopes = {"": _Scope(self._start("invoke_agent", name, None, self._now, attributes), self._now)}

    def add(self, event: Event) -> None:
        data, self._now = event.data, _nanoseconds(event.time)
        match event.type:
            case EventType.SCOPE_STARTED:
                self._close(event.scope, _CUT_SHORT)
                span = self._open(event.scope, self._now, data.get("agent")).span
                if "model" in data:
                    span.set_attributes(_model_attributes(data["model"]))
            case EventType.MODEL_CALL:
                self._chat(event)
            case EventType.MODEL_FAILED:
                span = self._start_chat(event, _model_attributes(data["model"]))
                self._mark(span, {"type": data["error"]})
                span.end(self._now)
            case EventType.TOOL_STARTED:
                scope = self._scope(event.scope)
                self._cut_tool(event.scope, data["position"], _CUT_SHORT)
                scope.tools[data["position"]] = self._start_tool(scope, data, self._now), data | {"start": self._now}
            case EventType.TOOL_FINISHED:
                self._tool_finished(event)
            case EventType.MESSAGE if self._with_content:
                self._content(event.scope).add(data)
            case EventType.COMPRESSION:
                self._scope(event.scope).step |= _compression_attributes(data)
            case EventType.NODE_RETRIED | EventType.OVERFLOW:
                about: Data = {key: data[key] for key in ("node", "attempt", "model", "tokens") if key in data}
                self._scope(event.scope).span.add_event(event.type, about, self._now)
            case EventType.STEP:
                self._step(event)

    def end(self, event: Event) -> None:
        self._now = _nanoseconds(event.time)
        self._scopes[""].span.set_attribute("strategraph.status", event.data["status"])
        self._close("", event.data.get("error"))

    def abandon(self) -> None:
        self._close("", _CUT_SHORT)

    def _chat(self, event: Event) -> None:
        call = event.data
        span = self._start_chat(event, _chat_attributes(call))
        if self._with_content and "last_message" in call:
            self._content(event.scope).hold_chat(span, self._now, call["last_message"], _finish_reason(call))
        else:
            span.end(self._now)

    def _start_chat(self, event: Event, attributes: Data) -> Span:
        scope = self._scope(event.scope)
        return self._start(
            "chat", attributes["gen_ai.request.model"], scope.span, self._began(event, scope), attributes
        )

    def _start_tool(self, scope: _Scope, call: Data, start: int) -> Span:
        return self._start("execute_tool", call["name"], scope.span, start, _tool_attributes(call))

    def _tool_finished(self, event: Event) -> None:
        scope, data = self._scope(event.scope), event.data
        error = {"type": "tool_error"} if data["is_error"] else None
        self._close_inside(event.scope, error, data["position"])
        started = scope.tools.pop(data["position"], None)
        span, call = started or (self._start_tool(scope, data, self._began(event, scope)), data)
        self._mark(span, error)
        if self._with_content:
            self._content(event.scope).hold_tool(span, self._now, call)
        else:
            span.end(self._now)

    def _cut_tool(self, path: str, position: int, error: Data | None) -> None:
        if started := self._scopes[path].tools.pop(position, None):
            self._close_inside(path, error, position)
            self._mark(started[0], error)
            started[0].end(self._now)

    def _step(self, event: Event) -> None:
        scope, data = self._scope(event.scope), event.data
        self._end_work(event.scope, data.get("error", _CUT_SHORT))
        if data["node"] != START:
            attributes = {"strategraph.node": data["node"], "strategraph.next": data["next"], **scope.step}
            span = self._start("step", data["node"], scope.span, self._began(event, scope), attributes)
            self._mark(span, data.get("error"))
            span.end(self._now)
        scope.since, scope.step = self._now, {}
        if event.scope and data["next"] == FINISH:
            self._close(event.scope, None)

    def _scope(self, path: str) -> _Scope:
        """One that was open before a resume does not announce itself again."""
        return self._scopes.get(path) or self._open(path, None, None)

    def _open(self, path: str, start: int | None, agent: str | None) -> _Scope:
        outer, _, name = path.rpartition("/")
        parent, position = self._scope(outer), _position(path)
        tool = None if position is None else parent.tools.get(position)
        agent = agent or (tool[1]["name"] if tool else None)
        above, attributes = tool[0] if tool else parent.span, {"strategraph.scope": path}
        start = start or (tool[1]["start"] if tool else parent.since)
        if agent:
            span = self._start("invoke_agent", agent, above, start, attributes | {"gen_ai.agent.name": agent})
        else:
            span = self._start("scope", name, above, start, attributes)
        self._scopes[path] = _Scope(span, start)
        return self._scopes[path]

    def _close(self, path: str, error: Data | None) -> None:
        if path not in self._scopes:
            return
        self._end_work(path, error)
        if content := self._contents.pop(path, None):
            content.close()
        span = self._scopes.pop(path).span
        self._mark(span, error)
        span.end(self._now)

    def _end_work(self, path: str, error: Data | None) -> None:
        """Whatever a scope's step began and left open."""
        self._close_inside(path, error)
        for position in list(self._scopes[path].tools):
            self._cut_tool(path, position, error)

    def _close_inside(self, path: str, error: Data | None, position: int | None = None) -> None:
        for inner in list(self._scopes):
            if inner and inner.rpartition("/")[0] == path and position in (None, _position(inner)):
                self._close(inner, error)

    def _content(self, path: str) -> _Content:
        self._scope(path)
        return self._contents.setdefault(history_of(path), _Content())

    def _began(self, event: Event, scope: _Scope) -> int:
        """`seconds` is rounded, and from another clock, so it could reach back past the parent's start."""
        return min(self._now, max(scope.since, self._now - _nanoseconds(event.data["seconds"])))

    def _start(self, operation: str, subject: str, parent: Span | None, start: int, attributes: Data) -> Span:
        attributes = {"gen_ai.conversation.id": self._session, **attributes}
        if operation not in ("step", "scope"):
            attributes["gen_ai.operation.name"] = operation
        context = None if parent is None else trace.set_span_in_context(parent)
        kind = SpanKind.CLIENT if operation == "chat" else SpanKind.INTERNAL
        return self._tracer.start_span(f"{operation} {subject}".strip(), context, kind, attributes, start_time=start)

    def _mark(self, span: Span, error: Data | None) -> None:
        if error:
            span.set_attribute("error.type", error["type"])
            span.set_status(StatusCode.ERROR, error.get("message") if self._with_content else None)


def _position(path: str) -> int | None:
    found = re.search(r"\[(\d+)\]$", path)
    return int(found[1]) if found else None


def _nanoseconds(seconds: float) -> int:
    return int(seconds * 1e9)


class _Content:
    """Puts one history's messages on spans.

    A call is logged at once, but its messages only when a step commits, after the user's nodes have had their
    chance to redact them. So a span waits here for its messages, and then ends at the time that its call did.
    """

    def __init__(self) -> None:
        self._unsent: list[Data] = []
        self._arguments: dict[str, str] = {}
        self._chats: dict[int, tuple[Span, int, str]] = {}
        """Each with its finish reason, by the id of the last message that was sent."""
        self._tools: dict[str, tuple[Span, int]] = {}

    def hold_chat(self, span: Span, end: int, last_message: int, reason: str) -> None:
        _end(self._chats.pop(last_message, None))  # A node was tried again.
        self._chats[last_message] = span, end, reason

    def hold_tool(self, span: Span, end: int, call: Data) -> None:
        _end(self._tools.pop(call["call_id"], None))
        if arguments := call.get("arguments", self._arguments.get(call["call_id"])):
            span.set_attribute("gen_ai.tool.call.arguments", arguments)
        self._tools[call["call_id"]] = span, end

    def add(self, message: Data) -> None:
        if message["origin"] == "model":
            self._arguments = {call["id"]: call["arguments"] for call in message.get("tool_calls", ())}
            if asked := [last for last in self._chats if last < message["id"]]:
                chat = self._chats.pop(max(asked))
                chat[0].set_attribute("gen_ai.input.messages", _input_messages(self._unsent))
                chat[0].set_attribute("gen_ai.output.messages", _output_messages(message, chat[2]))
                _end(chat)
                self._unsent = []
                return
        if tool := self._tools.pop(message.get("tool_call_id", ""), None):
            tool[0].set_attribute("gen_ai.tool.call.result", message["content"])
            _end(tool)
        self._unsent.append(message)

    def close(self) -> None:
        for chat in self._chats.values():
            _end(chat)
        for tool in self._tools.values():
            _end(tool)


def _end(held: tuple[Span, int] | tuple[Span, int, str] | None) -> None:
    if held:
        held[0].end(held[1])


def _model_attributes(name: str) -> Data:
    provider, model = _provider_and_model(name)
    return {"gen_ai.provider.name": provider, "gen_ai.request.model": model}


def _chat_attributes(call: Data) -> Data:
    provider, model = _provider_and_model(call["model"])
    attributes = {
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": _provider_and_model(call.get("asked") or call["model"])[1],
        "gen_ai.response.model": model,
        "gen_ai.response.finish_reasons": [reason] if (reason := _finish_reason(call)) else None,
        "gen_ai.usage.input_tokens": call["input_tokens"],
        "gen_ai.usage.output_tokens": call["output_tokens"],
        "gen_ai.usage.cache_read.input_tokens": call["cached_tokens"] or None,
        "gen_ai.usage.cache_write.input_tokens": call.get("cache_write_tokens"),
        "strategraph.usage.estimated": call.get("estimated_usage"),
        "strategraph.usage.cost": call["cost"],
    }
    return {key: value for key, value in attributes.items() if value is not None}


def _finish_reason(call: Data) -> str:
    """Empty for a call that was logged without one."""
    reason: str = call.get("finish_reason", "")
    return _FINISH_REASONS.get(reason, reason)


def _tool_attributes(call: Data) -> Data:
    return {"gen_ai.tool.name": call["name"], "gen_ai.tool.call.id": call["call_id"], "gen_ai.tool.type": "function"}


def _compression_attributes(compression: Data) -> Data:
    return {
        "strategraph.compression.reason": compression["reason"],
        "strategraph.compression.fell_back": compression["fell_back"],
        "strategraph.compression.tokens_before": compression["before"]["tokens"],
        "strategraph.compression.tokens_after": compression["after"]["tokens"],
    }


def _input_messages(messages: list[Data]) -> str:
    return _json([{"role": message["role"], "parts": _parts(message)} for message in messages])


def _output_messages(message: Data, reason: str) -> str:
    """The conventions have deprecated the reason here, but readers of their earlier versions require it."""
    reason = reason or ("tool_call" if message.get("tool_calls") else "stop")
    return _json([{"role": "assistant", "parts": _parts(message), "finish_reason": reason}])


def _parts(message: Data) -> list[Data]:
    if message["role"] == "tool":
        return [{"type": "tool_call_response", "id": message["tool_call_id"], "response": message["content"]}]
    parts: list[Data] = [{"type": "text", "content": message["content"]}] if message["content"] else []
    for call in message.get("tool_calls", ()):
        try:
            arguments = json.loads(call["arguments"])
        except (ValueError, RecursionError):
            arguments = call["arguments"]
        parts.append({"type": "tool_call", "id": call["id"], "name": call["name"], "arguments": arguments})
    return parts


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _provider_and_model(name: str) -> tuple[str, str]:
    """From a model's name alone, since importing litellm takes seconds."""
    provider, slash, model = name.partition("/")
    if slash and provider:
        return _PROVIDERS.get(provider, provider), model
    return _UNPREFIXED.get(name.partition("-")[0], "unknown"), name
