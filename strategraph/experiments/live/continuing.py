"""Going on from a turn of a recorded run, and scoring the step that the model takes there."""

import dataclasses
import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from strategraph.errors import ConfigurationError, LimitExceededError
from strategraph.experiments.measures import values_of
from strategraph.experiments.recording import Recording, tool_name
from strategraph.experiments.replay import SESSION, replay_until
from strategraph.graph.prompts import parts_of
from strategraph.llm.messages import ToolCall
from strategraph.llm.request import Reply, ToolSchema, Usage
from strategraph.log.events import EventType
from strategraph.log.records import read_message, read_usage
from strategraph.runtime.plan import Plan
from strategraph.runtime.result import RunResult
from strategraph.runtime.runner import Runner
from strategraph.tools.tool import Tool
from strategraph.transcripts.transcript import Turn

_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", dict: "object"}


class _NextAction(LimitExceededError):
    """A limit, so that it is not made into a result for the model."""


class _AbsentTool(Tool[..., Any]):
    """A recorded tool that the agent does not have. It is offered, and a call to it ends the trial."""

    def __init__(self, schema: ToolSchema, recording: Recording) -> None:
        super().__init__(self._stop, schema["name"])
        calls = (call for turn in recording.turns for call in turn.reply.tool_calls if call.name == self.name)
        used = {name: _JSON_TYPES.get(type(value)) for call in calls for name, value in call.arguments.items()}
        guessed = {name: {"type": kind} if kind else {} for name, kind in used.items()}
        self.schema = {**schema, "parameters": {"properties": guessed, **schema.get("parameters", {})}}

    def bind(self, call: ToolCall, ctx: object) -> tuple[list[Any], dict[str, Any]]:
        return [], {}

    async def _stop(self) -> None:
        raise _NextAction("")


async def continue_from(turn: Turn, runner: Runner) -> RunResult:
    """Replay what came before through the agent's graph, so that it compresses as it would have. Then run it live."""
    recording, own = Recording(turn.run), runner.plan
    await replay_until(turn.number, recording, runner)
    replayed = len(await runner.store.read(SESSION))
    has = {tool.name for tool in own.all_tools()}
    tools = [own.toolbox.tools[name] for name in own.toolbox.default.names]
    tools += [_AbsentTool(schema, recording) for name, schema in recording.schemas.items() if name not in has]
    prompt = own.prompt if own.prompt != parts_of(own.graph.instructions) else recording.system_prompt
    live = Runner(
        Plan(own.graph, own.model, tools, prompt, tools_for=own.tools_for),
        runner.store,
        runner.limits,
        runner.observers,
        runner.deps,
    )
    try:
        result = await live.resume(SESSION, allow_changed_graph=True)
    except _NextAction as stop:
        assert stop.result
        said = next(message for message in reversed(stop.result.messages) if message.role == "assistant")
        result = dataclasses.replace(stop.result, output=Reply(said.content, said.tool_calls, "tool_calls"))
        result = dataclasses.replace(result, status="finished")
    events = list(result.session_events[replayed:])
    used = (read_usage(event.data) for event in events if event.type == EventType.MODEL_CALL)
    return dataclasses.replace(result, events=events, usage=sum(used, Usage()))


def next_action_agreement(turn: Turn, result: RunResult) -> dict[str, float]:
    """A scorer for tasks from `Transcript.cut`: how near the model's first action is to the recorded one.

    "similarity" is the overlap of the words in the arguments, or in the text where neither made a call. "same_tool"
    and, where a call was recorded, "same_call" are 1 or 0. Reading back with `recall` is not an action.
    """
    if not isinstance(turn, Turn):
        raise ConfigurationError("next_action_agreement scores only tasks that come from Transcript.cut(turn).")
    said = (read_message(event.data) for event in result.events if event.type == EventType.MESSAGE)
    replies = (m for m in said if m.role == "assistant" and {c.name for c in m.tool_calls} != {"recall"})
    if (reply := next(replies, None)) is None:
        return dict.fromkeys(("similarity", "same_tool", "same_call"), 0.0)
    ours = [call for call in reply.tool_calls if call.name != "recall"]
    theirs = [dataclasses.replace(call, name=tool_name(call.name)) for call in turn.reply.tool_calls]
    same_tool = {call.name for call in ours} == {call.name for call in theirs}
    texts = ["\n".join(value for c in calls for value in values_of(c.arguments)) for calls in (ours, theirs)]
    return {
        "similarity": same_tool * _overlap(*(texts if ours else (reply.content, turn.reply.content))),
        "same_tool": float(same_tool),
    } | ({"same_call": float(_as_made(ours) == _as_made(theirs))} if theirs else {})


def _as_made(calls: Sequence[ToolCall]) -> list[tuple[str, str]]:
    return sorted((call.name, json.dumps(call.arguments, sort_keys=True)) for call in calls)


def _overlap(one: str, other: str) -> float:
    """The F1 of their words."""
    ours, theirs = (Counter(re.findall(r"\w+", text.casefold())) for text in (one, other))
    return 2 * (ours & theirs).total() / (ours.total() + theirs.total()) if ours or theirs else 1.0
