"""SWE-agent's .traj: chat under `history`, with its own keys for commands and call ids."""

from dataclasses import replace
from typing import Any

from strategraph.experiments.transcripts import fenced, openai_chat
from strategraph.experiments.transcripts.fields import Entry, Json, expect, optional
from strategraph.experiments.transcripts.problems import at
from strategraph.experiments.transcripts.raw_run import RawRun


def is_entry(value: Any) -> bool:
    return openai_chat.is_message(value) and ("tool_call_ids" in value or ("agent" in value and "action" in value))


def read(entries: list[Entry], holder: Json) -> RawRun:
    run = openai_chat.start("swe-agent", holder)
    commanded = None
    for place, value in entries:
        with at(place):
            record = expect(value, dict, "a message")
            if record.get("is_demo"):
                # It was in the prompt, but none of its commands ran.
                record = {"role": "user", "content": record.get("content")}
            if ids := optional(record, "tool_call_ids", list):
                record = {**record, "tool_call_id": ids[0]}
            message = openai_chat.read_message(record, run.repairs)
            if commanded and message.role == "user":
                message = fenced.as_result(message, commanded)
            commanded = None
            action = optional(record, "action", str).strip()
            if message.role == "assistant" and action and not message.tool_calls:
                message = replace(message, content=fenced.without_command(message.content, action))
                message = commanded = fenced.as_call(message, action, len(run.messages))
            run.messages.append(message)
    return run
