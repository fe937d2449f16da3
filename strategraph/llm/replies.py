"""Reading what litellm gives, a response or a stream, as a message with all that its provider wants back."""

import json
import re
import uuid
from collections.abc import Callable
from typing import Any

from strategraph.llm.library import litellm
from strategraph.llm.messages import Message, ToolCall
from strategraph.llm.request import REFUSED, Usage

_OWN_FIELDS = ("thinking_blocks", "reasoning_content", "reasoning_items")
_NESTED_FIELDS = ("reasoning", "reasoning_details", "extra_content")
"""litellm files these under `provider_specific_fields`, and providers want them back on the message itself."""
_INVOCATIONS = "server_side_tool_invocations"
"""Gemini's calls to its own tools, with their results and signatures."""
_FOR_LITELLM = ("thought_signatures", "compaction_blocks", "phase", "openai_responses_replay", _INVOCATIONS)
_BROKEN_OFF = re.compile(r"(?i)error|abort|insufficient")  # litellm reports these ends as "stop".


def read_message(response: Any, provider: str) -> tuple[Message, str | None]:
    """With the reason that the provider gave for its end."""
    if not response.choices:
        raise ConnectionError("the reply was empty")
    choice, reply = response.choices[0], response.choices[0].message
    ending = str(_extras(choice).get("native_finish_reason"))
    if _BROKEN_OFF.search(ending):
        raise ConnectionError(f"the reply broke off with the reason {ending!r}")
    calls: dict[str, ToolCall] = {}
    for call in reply.tool_calls or ():
        fields = _extras(call) | ({"extra_content": extra} if (extra := getattr(call, "extra_content", None)) else {})
        # litellm adds Gemini's signature, thousands of characters, to the id as well.
        given = call.id.partition("__thought__")[0] if "thought_signature" in fields else call.id
        call_id = given if given and given not in calls else new_call_id()
        calls[call_id] = ToolCall(call_id, call.function.name or "", call.function.arguments or "", fields or None)
    extras, present = _extras(reply), {name for name in _OWN_FIELDS if getattr(reply, name, None)}
    kept = reply.model_dump(include=present, warnings=False) if present else {}
    kept |= {name: extras[name] for name in _NESTED_FIELDS if extras.get(name)}
    if "reasoning" in kept:
        kept.pop("reasoning_content", None)
    if for_litellm := {name: extras[name] for name in _FOR_LITELLM if extras.get(name)}:
        kept["provider_specific_fields"] = for_litellm
    refusal = getattr(reply, "refusal", None) or extras.get("refusal") or ""
    message = Message(
        "assistant",
        reply.content or refusal,
        tuple(calls.values()),
        provider=provider if kept or any(call.provider_fields for call in calls.values()) else None,
        provider_fields=kept or None,
    )
    return message, "refusal" if refusal or ending == "refusal" else choice.finish_reason


async def read_stream(stream: Any, messages: list[Any], on_piece: Callable[[str, str], None]) -> Any:
    """The whole response, or None if nothing came, as from a server that ignores `stream`."""
    chunks, dropped = [], _note_what_is_dropped(stream)
    try:
        async for chunk in stream:
            chunks.append(chunk)
            delta = chunk.choices[0].delta if chunk.choices else None
            on_piece("reasoning", getattr(delta, "reasoning_content", None) or "")
            on_piece("text", getattr(delta, "content", None) or "")
    finally:
        await stream.aclose()
    deltas = [chunk.choices[0].delta for chunk in chunks if chunk.choices]
    extra_content = _number_the_calls([call for delta in deltas for call in delta.tool_calls or ()])
    response = litellm.stream_chunk_builder(chunks, messages) if chunks else None
    # The chunks do not tell: litellm ends every stream with a reason, its own if need be.
    ending = stream.received_finish_reason or stream.intermittent_finish_reason or stream.received_finish_reasons.get(0)
    if not ending and not any(delta.content or delta.tool_calls for delta in deltas):
        return None
    if not response or not ending or _BROKEN_OFF.search(ending):
        raise ConnectionError(f"the stream broke off with the reason {ending!r}")
    reply = response.choices[0].message
    for position, call in enumerate(reply.tool_calls or ()):
        call.extra_content = extra_content.get(position)
    reply.provider_specific_fields = _extras(reply) | {
        "refusal": "".join(dropped["refusal"]),
        "reasoning": "".join(dropped["reasoning"]),
        "reasoning_details": _joined([part for delta in deltas for part in _field(delta, "reasoning_details") or ()]),
        "extra_content": next(filter(None, (_field(delta, "extra_content") for delta in deltas)), None),
        _INVOCATIONS: _whole_invocations([each for delta in deltas for each in _extras(delta).get(_INVOCATIONS) or ()]),
    }
    return response


def note_events(stream: Any) -> list[dict[str, Any]]:
    """A list that fills with the provider's own events as the stream is read, where litellm translates them."""
    events: list[dict[str, Any]] = []
    source = stream.completion_stream
    if parse := _field(source, "chunk_parser"):

        def noting(chunk: Any) -> Any:
            event = chunk.model_dump(warnings=False) if hasattr(chunk, "model_dump") else chunk
            if isinstance(event, dict):
                events.append(event)
            return parse(chunk)

        source.chunk_parser = noting
    return events


def read_usage(response: Any, arguments: dict[str, Any], provider: str, free: bool) -> Usage:
    usage = getattr(response, "usage", None)
    if usage is None:
        return Usage(calls=1)
    cached = getattr(usage.prompt_tokens_details, "cached_tokens", None) or 0
    prices = {name: arguments[name] for name in arguments if name.endswith(("_per_token", "_token_cost"))}
    hidden = response._hidden_params  # noqa: SLF001, RUF100 (litellm documents no other way to its cost.)
    cost = None if prices else hidden.get("response_cost") or getattr(usage, "cost", None)
    if not cost and (prices or not free):
        try:
            cost = litellm.completion_cost(
                response, arguments["model"], custom_llm_provider=provider, custom_cost_per_token=prices or None
            )
        except Exception:  # It raises a bare Exception for a model with no known price.
            cost = None
    return Usage(usage.prompt_tokens or 0, usage.completion_tokens or 0, cached, cost or None, calls=1)


def refused_call(body: dict[str, Any]) -> Message:
    """Groq checks a call itself, and refuses a bad one with its text. It is never run, and its result says why."""
    try:
        call = json.loads(body["failed_generation"])
        arguments = call["arguments"] if isinstance(call["arguments"], str) else json.dumps(call["arguments"])
        why = {REFUSED: str(body.get("message"))}
        return Message("assistant", "", (ToolCall(new_call_id(), str(call["name"]), arguments, why),))
    except (KeyError, TypeError, ValueError):
        return Message("assistant", str(body.get("failed_generation") or ""))


def new_call_id() -> str:
    return f"call_{uuid.uuid4().hex[:12]}"


def _field(thing: Any, name: str) -> Any:
    return getattr(thing, name, None)


def _extras(thing: Any) -> dict[str, Any]:
    return dict(_field(thing, "provider_specific_fields") or {})


def _note_what_is_dropped(stream: Any) -> dict[str, list[str]]:
    """Lists that fill as the stream is read. litellm drops a refusal, and hides the name that reasoning came under."""
    pieces: dict[str, list[str]] = {"refusal": [], "reasoning": []}
    convert = stream.chunk_creator

    def noting(chunk: Any) -> Any:
        for choice in _field(chunk, "choices") or ():
            for name, found in pieces.items():
                found.append(_field(_field(choice, "delta"), name) or "")
        return convert(chunk)

    stream.chunk_creator = noting
    return pieces


def _number_the_calls(parts: list[Any]) -> dict[int, Any]:
    """Some servers give every call the index 0, and litellm would join them. Gives each call's `extra_content`."""
    latest: dict[int, int] = {}
    calls: list[tuple[str | None, list[str]]] = []
    extra_content = {}
    for part in parts:
        name, position = _field(part.function, "name"), latest.get(part.index)
        if position is not None and name:
            known_id, arguments = calls[position]
            is_another = part.id != known_id if part.id and known_id else _is_whole("".join(arguments))
            position = None if is_another else position
        if position is None:
            position = latest[part.index] = len(calls)
            calls.append((part.id, []))
            part.id = part.id or new_call_id()  # litellm drops a call that has none.
        calls[position][1].append(_field(part.function, "arguments") or "")
        if extra := _field(part, "extra_content"):
            extra_content[position] = extra
        part.index = position
    return extra_content


def _whole_invocations(pieces: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A call and its result come in different chunks, and litellm keeps only the last chunk's."""
    whole: dict[Any, dict[str, Any]] = {}
    for piece in pieces:
        whole[piece.get("id")] = piece | whole.get(piece.get("id"), {})
    return list(whole.values())


def _is_whole(arguments: str) -> bool:
    return bool(arguments.strip()) and not ToolCall("", "", arguments).problem


def _joined(details: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """OpenRouter streams each block of reasoning in pieces, and wants it back whole."""
    blocks: list[dict[str, Any]] = []
    for piece in details:
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type", ""))
        if key and blocks and all(blocks[-1].get(same) == piece.get(same) for same in ("type", "index")):
            text = (blocks[-1].get(key) or "") + (piece.get(key) or "")
            blocks[-1] |= {name: value for name, value in piece.items() if value} | {key: text}
        else:
            blocks.append(dict(piece))
    return blocks
