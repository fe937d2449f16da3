"""Making a recorded history valid: a user speaks first, and every call has one result straight after its reply."""

from collections import Counter, deque
from dataclasses import dataclass, field, replace

from strategraph.llm.messages import Message
from strategraph.transcripts.parsing import NoReply, joined

NO_RESULT = "(no result was recorded)"
NO_TASK = "(no task was recorded)"


@dataclass
class _Reply:
    parts: list[Message] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    results: dict[int, Message] = field(default_factory=dict)
    """By the position of the call."""


def repaired(messages: list[Message], repairs: Counter[str], needs_reply: bool = True) -> tuple[Message, ...]:
    """The valid history. Each change is counted in `repairs`."""
    if needs_reply and not any(message.role == "assistant" for message in messages):
        raise NoReply
    valid: list[Message] = []
    for turn in _paired(messages, repairs):
        valid += [turn] if isinstance(turn, Message) else _completed(turn, len(valid), repairs)
    first = next((position for position, message in enumerate(valid) if message.role != "system"), None)
    if first is not None and valid[first].role != "user":
        valid.insert(first, Message("user", NO_TASK, origin="repair"))
        repairs["missing task added"] += 1
    return tuple(valid)


def _paired(messages: list[Message], repairs: Counter[str]) -> list[Message | _Reply]:
    turns: list[Message | _Reply] = []
    latest = _Reply()
    # An id that a later reply uses again means that reply's call from then on.
    waiting: dict[str, tuple[_Reply, deque[int]]] = {}
    for message in messages:
        if message.role == "assistant":
            if turns and turns[-1] is latest and not latest.results:
                repairs["replies merged"] += 1
            else:
                turns.append(latest := _Reply())
            latest.parts.append(message)
            for call in message.tool_calls:
                if call.id not in waiting or waiting[call.id][0] is not latest:
                    waiting[call.id] = latest, deque()
                waiting[call.id][1].append(len(latest.ids))
                latest.ids.append(call.id)
        elif message.role == "tool":
            call_id = message.tool_call_id or _first_unanswered(latest)
            reply, positions = waiting.get(call_id) or (latest, deque())
            if not positions and "" in waiting and waiting[""][0] is latest and waiting[""][1]:
                reply, positions = waiting[""]
            if positions:
                reply.results[positions.popleft()] = message
                if turns[-1] is not reply:
                    repairs["late result moved"] += 1
            else:
                repairs["duplicate result dropped" if call_id in waiting else "orphan result dropped"] += 1
        else:
            turns.append(message)
    return turns


def _first_unanswered(reply: _Reply) -> str:
    return next((call_id for position, call_id in enumerate(reply.ids) if position not in reply.results), "")


def _completed(reply: _Reply, offset: int, repairs: Counter[str]) -> list[Message]:
    message = joined(reply.parts)
    calls, results = [], []
    recorded, used = set(reply.ids), {""}
    for position, call in enumerate(message.tool_calls):
        if call.id in used:
            repairs["repeated call id renamed" if call.id else "missing call id added"] += 1
            fresh = f"{call.id or 'call'}_{offset}_{position}"
            while fresh in recorded:
                fresh += "_"
            recorded.add(fresh)
            call = replace(call, id=fresh)
        used.add(call.id)
        calls.append(call)
        if position in reply.results:
            results.append(replace(reply.results[position], tool_call_id=call.id))
        else:
            results.append(Message("tool", NO_RESULT, (), call.id, True, origin="repair"))
            repairs["missing result added"] += 1
    return [replace(message, tool_calls=tuple(calls)), *results]
