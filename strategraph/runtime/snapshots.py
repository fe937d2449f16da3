"""The stored form of a session's state. These keys are the format: add to them, never rename one."""

from collections import Counter

from strategraph.llm.messages import Message
from strategraph.llm.usage import Usage
from strategraph.runtime.conversation import Conversation
from strategraph.runtime.events import Data
from strategraph.runtime.meter import Meter
from strategraph.runtime.records import call_record, message_record, read_call, read_message, usage_record
from strategraph.runtime.run_state import Run

_PLAIN_IN_CONVERSATION = ("last_id", "result_cap", "run_input", "first_input", "compressed")
_PLAIN_IN_RUN = (
    *("id", "first_seq", "about", "status", "node", "step", "last_step", "ending"),
    *("overflows_in_a_row", "overflowed_window", "question", "question_id"),
)


def conversation_record(conversation: Conversation, also_keep: int | None) -> Data:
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


def read_conversation(record: Data) -> Conversation:
    conversation = Conversation()
    originals = conversation.originals = {each["id"]: read_message(each, each["time"]) for each in record["originals"]}
    conversation.messages = [originals[e] if isinstance(e, int) else read_message(e, e["time"]) for e in record["view"]]
    conversation.held = tuple(originals[number] for number in record["held"])
    conversation.open_calls = tuple(map(read_call, record["open_calls"]))
    vars(conversation).update({key: record[key] for key in _PLAIN_IN_CONVERSATION})
    return conversation


def run_record(run: Run) -> Data:
    return {
        "path": list(run.path),
        "visits": dict(run.visits),
        "started_calls": sorted(run.started_calls),
        "answers": [list(pair) for pair in run.answers],
        "usage": {**usage_record(run.usage), "calls": run.usage.calls},
        **{key: getattr(run, key) for key in _PLAIN_IN_RUN},
    }


def read_run(record: Data) -> Run:
    return Run(
        path=list(record["path"]),
        visits=Counter(record["visits"]),
        started_calls=set(record["started_calls"]),
        answers=[(question, answer) for question, answer in record["answers"]],
        _usage=Usage(**record["usage"]),
        **{key: record[key] for key in _PLAIN_IN_RUN},
    )


def meter_record(meter: Meter) -> Data:
    windows, accepted = dict(meter.windows), dict(meter.largest_accepted)
    return {"scale": meter.scale, "anchor": list(meter.anchor), "windows": windows, "largest_accepted": accepted}


def read_meter(record: Data) -> Meter:
    reported, estimated = record["anchor"]
    return Meter(record["scale"], (reported, estimated), dict(record["windows"]), dict(record["largest_accepted"]))


def _timed(message: Message) -> Data:
    return {**message_record(message), "time": message.time}
