"""Approve."""

import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from strategraph import ConfigurationError, Context, Reply, Spec, Tool, ToolCall, ToolError, tool

Decision = dict[str, Any]
_WORDS = {"y": "allow", "yes": "allow", "allow": "allow", "n": "deny", "no": "deny", "deny": "deny"}


class Approve:
    """Pauses for a person to allow, edit or deny each call. Insert it before `ExecuteTool`.

    It also covers the subgraphs, branches and sub-agents inside its graph; and the tools that it names, anywhere.
    There, the node that runs a call asks first, unless a person has already decided on it.

    Answer with `Approve.allow()`, `Approve.edit(arguments)` or `Approve.deny(reason)`, or just True or False.

    Args:
        tools: The tools that need approval, as names or functions. By default, all but `recall`.
        when: A further test, of `(call)` or `(ctx, call)`, with the arguments as the tool would get them: converted,
            and with defaults. A call that fails it runs unasked.
    """

    def __init__(
        self,
        tools: Iterable[str | Callable[..., Any]] | None = None,
        *,
        when: Callable[[ToolCall], object] | Callable[[Context, ToolCall], object] | None = None,
    ) -> None:
        if when is not None and not (_is_test(when, 1) or _is_test(when, 2)):
            raise ConfigurationError(
                f"when= takes a function of (call) or (ctx, call) that is not async, not {when!r}."
            )
        self.guards = Spec(guards=tools).guards  # type: ignore[arg-type]
        """The tools that were named, or None for all."""
        self.when: Any = when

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

    def spec(self) -> Spec:
        """Marks it as an approval, so that it is also asked about calls that do not pass through it."""
        names = (each if isinstance(each, str) else tool(each).name for each in self.guards or ())
        which = f"asks about {'all tools but recall' if self.guards is None else ', '.join(names) or 'no tool'}"
        return Spec("approval", [which, ("when", self.when)] if self.when else [which], guards=self.guards)

    def __call__(self, ctx: Context, value: Reply) -> Reply:
        calls = list(value.tool_calls)
        for position, call in enumerate(calls):
            if value.why_not_to_run(call) is not None or call.problem or call.name not in ctx.tools:
                continue
            shown = ctx.tools[call.name].repaired(call).arguments
            question = f"Run {call.name} with {json.dumps(shown, ensure_ascii=False)}?"
            about = {"approve": call.name, "arguments": shown, "call_id": call.id}
            # A decision that was made stands, even if the call would no longer be asked about.
            answer = ctx.ask(question, about, _decision, pause=False)
            if answer is None and not self.needs_approval(ctx, value, call, ctx.tools[call.name]):
                continue
            answer = answer or ctx.ask(question, about, _decision)
            reason = f" They said: {answer['reason']}" if answer["reason"] else ""
            note = f"[A person allowed this call.{reason}]" if reason else ""
            if answer["decision"] == "deny":
                value.deny(call, f"a person denied it.{reason}")
                continue
            if answer["decision"] == "edit":
                calls[position] = call.with_arguments(answer["arguments"])
                note = f"[A person changed the arguments to {calls[position].arguments_json}.{reason}]"
            value.allowed[call.id] = f"{value.allowed.get(call.id, '')} {note}".strip()
        value.tool_calls = tuple(calls)
        return value

    def needs_approval(self, ctx: Context, reply: Reply, call: ToolCall, called: Tool[..., Any]) -> bool:
        """Whether to ask about this call to the tool `called`. It denies one whose arguments `when` cannot judge."""
        functions = [tool(each).function for each in self.guards or () if not isinstance(each, str)]
        names = [each if isinstance(each, str) else tool(each).name for each in self.guards or ()]
        listed = not called.reads_history if self.guards is None else call.name in names or called.function in functions
        if not listed or self.when is None:
            return listed
        try:  # `when` must judge what the tool would get: "true" arrives there as True.
            as_run = called.checked(call)
        except ToolError as error:
            reply.deny(call, str(error))
            return False
        return bool(self.when(as_run) if _is_test(self.when, 1) else self.when(ctx, as_run))


def _is_test(when: Any, arguments: int) -> bool:
    try:
        inspect.signature(when).bind(*[None] * arguments)
    except TypeError:
        return False
    except ValueError:  # A built-in such as `bool` has no signature.
        return True
    return not (inspect.iscoroutinefunction(when) or inspect.iscoroutinefunction(type(when).__call__))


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
