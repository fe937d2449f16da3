"""Approve."""

import dataclasses
import json
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from strategraph._callables import is_predicate, readable_name
from strategraph._text import did_you_mean
from strategraph.errors import ConfigurationError, ToolError
from strategraph.llm.messages import ToolCall
from strategraph.runtime.context import Context
from strategraph.runtime.toolbox import as_choice, names_of
from strategraph.tools.results import Reply
from strategraph.tools.tool import Tool, as_tool

Decision = dict[str, Any]
_WORDS = {"y": "allow", "yes": "allow", "allow": "allow", "n": "deny", "no": "deny", "deny": "deny"}


class Approve:
    """Pauses for a person to allow, edit or deny each call. Insert it before `ExecuteTool`.

    It also covers the subgraphs, branches and sub-agents inside its graph; and the tools that it names, anywhere.

    Answer with `Approve.allow()`, `Approve.edit(arguments)` or `Approve.deny(reason)`, or just True or False.

    Args:
        tools: The tools that need approval, as names or functions. By default, all but `recall`.
        when: A further test of each `ToolCall`, with its arguments as the tool would get them. A call
            that fails it runs unasked.
    """

    _role = "approves"

    def __init__(
        self,
        tools: Iterable[str | Callable[..., Any]] | None = None,
        *,
        when: Callable[[ToolCall], object] | None = None,
    ) -> None:
        if when is not None and not is_predicate(when):
            raise ConfigurationError(f"when= takes a function of one ToolCall that is not async, not {when!r}.")
        chosen = as_choice(tools)
        self._guarded = None if chosen is None else names_of(chosen)
        self._functions = [as_tool(each).function for each in chosen or () if not isinstance(each, str)]
        self._when = when

    @staticmethod
    def allow(reason: str = "") -> Decision:
        """Run the call. The model sees any reason with the result."""
        return {"decision": "allow", "reason": reason}

    @staticmethod
    def edit(arguments: Mapping[str, Any], reason: str = "") -> Decision:
        """Run the call with these arguments in place of the model's, and tell the model so."""
        return {"decision": "edit", "arguments": dict(arguments), "reason": reason}

    @staticmethod
    def deny(reason: str = "") -> Decision:
        """Do not run the call. The model gets the reason as its result."""
        return {"decision": "deny", "reason": reason}

    def _describe(self, agent_model: str | None) -> tuple[str, list[str]]:
        which = "every call" if self._guarded is None else ", ".join(self._guarded)
        return "guard", [f"asks about {which}", *([f"when {readable_name(self._when)}"] if self._when else [])]

    def _check_tools(self, tools: Collection[str]) -> None:
        for name in self._guarded or ():
            if name not in tools:  # A mistyped name would let the real tool run unasked.
                raise ConfigurationError(f"Approve guards {name!r}, which is no tool. {did_you_mean(name, tools)}")

    def __call__(self, ctx: Context, value: Reply) -> Reply:
        return self._decide(ctx, value)

    def _decide(self, ctx: Context, value: Reply, passing_over: Collection[str] = ()) -> Reply:
        tools, calls = ctx._plan.toolbox.tools, list(value.tool_calls)
        for position, call in enumerate(calls):
            will_not_run = value._why_not_to_run(call) is not None or call.problem or call.name not in tools
            if will_not_run or call.id in passing_over:
                continue
            shown = tools[call.name]._understood(call)
            about = {"approve": call.name, "arguments": shown}
            # A decision that was made stands, even if the call would no longer be asked about.
            decided = any((asked["node"], asked["data"]) == (ctx._place, about) for asked, _ in ctx._run.answers)
            if not (decided or self._guards(value, call, tools[call.name])):
                continue
            answer = ctx.ask(f"Run {call.name} with {json.dumps(shown, ensure_ascii=False)}?", about, _decision)
            value._decided.add(call.id)
            reason = f" They said: {answer['reason']}" if answer["reason"] else ""
            if answer["decision"] == "deny":
                value.deny(call, f"a person denied it.{reason}")
            elif answer["decision"] == "edit":
                arguments = json.dumps(answer["arguments"], ensure_ascii=False)
                calls[position] = dataclasses.replace(call, arguments_json=arguments)
                _tell(value, call, f"[A person changed the arguments to {arguments}.{reason}]")
            elif reason:
                _tell(value, call, f"[A person allowed this call.{reason}]")
        value.tool_calls = tuple(calls)
        return value

    def _guards(self, reply: Reply, call: ToolCall, tool: Tool[..., Any]) -> bool:
        named = call.name in (self._guarded or ()) or tool.function in self._functions
        listed = not tool._reads_removed if self._guarded is None else named
        if not listed or self._when is None:
            return listed
        try:  # `when` must judge what the tool would get: "true" arrives there as True.
            as_run = dataclasses.replace(call, arguments_json=tool._arguments.normalised(call.arguments_json))
        except ToolError as error:
            reply.deny(call, str(error))
            return False
        return bool(self._when(as_run))


def _tell(reply: Reply, call: ToolCall, note: str) -> None:
    reply._notes[call.id] = f"{reply._notes.get(call.id, '')} {note}".strip()


def _decision(answer: Any) -> Decision:
    """Anything unclear is refused, and never taken for a yes."""
    if isinstance(answer, bool):
        answer = {"decision": "allow" if answer else "deny"}
    elif isinstance(answer, str):
        word, _, reason = answer.partition(":")
        answer = {"decision": _WORDS.get(word.strip().lower()), "reason": reason.strip()}
    decision = answer.get("decision") if isinstance(answer, dict) else None
    if decision not in ("allow", "edit", "deny") or (decision == "edit") != isinstance(answer.get("arguments"), dict):
        raise ValueError('answer "yes", "no" or "no: the reason", or use Approve.allow, edit or deny')
    json.dumps(answer.get("arguments"), allow_nan=False)
    return {"reason": "", **answer}
