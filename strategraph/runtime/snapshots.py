"""The stored form of a session's state. These keys are the format: add to them, never rename one."""

from strategraph.llm.messages import Message
from strategraph.llm.usage import Usage
from strategraph.runtime.conversation import Conversation
from strategraph.runtime.events import Data
from strategraph.runtime.meter import Meter
from strategraph.runtime.records import call_record, message_record, read_call, read_message, usage_record
from strategraph.runtime.run_state import Run
from strategraph.runtime.scope import Scope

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
