"""Following a run from the terminal: showing its events, and putting its questions to whoever is there."""

import contextlib
import json
import sys
from collections.abc import Callable
from typing import Any

from strategraph._text import counted, one_line
from strategraph._threads import run_blocking
from strategraph.agent import Agent
from strategraph.cli.consent import was_denied_unasked
from strategraph.cli.output import prints_to_stderr, say
from strategraph.errors import ConfigurationError
from strategraph.log.events import Event, EventType, Question
from strategraph.nodes import Approve
from strategraph.runtime.result import RunResult, RunStream
from strategraph.tools.plain_data import json_text

PAUSED_EXIT_CODE = 3


class Progress:
    """Shows a run's events on standard error as they happen."""

    def __init__(self, token_style: str = "dim") -> None:
        self.session = ""
        self.has_progressed = False
        self.last_text = ""
        """The latest reply, if it was shown as it streamed."""
        self.listening: Callable[[], contextlib.AbstractAsyncContextManager[Any]] = contextlib.nullcontext
        """Entered while a run goes on."""
        self._token_style = token_style
        self._mid_line = False

    async def follow(self, stream: RunStream) -> RunResult:
        async with stream, self.listening():
            async for event in stream:
                self.show(event)
        return stream.result

    def show(self, event: Event) -> None:
        data, self.session = event.data, event.session
        self.has_progressed |= event.type in (EventType.MODEL_CALL, EventType.RUN_RESUMED)
        indent = "  " * event.scope.count("]")  # A sub-agent's or a branch's calls.
        match event.type:
            case EventType.TOKEN if sys.stderr.isatty():  # In a log file it would only repeat the answer.
                say(data["text"], self._token_style if data["kind"] == "text" else "dim", end="")
                self._mid_line = True
            case EventType.MESSAGE if data["role"] == "tool" and was_denied_unasked(data["content"]):
                self.line("  denied: there is no terminal to ask. Pass --yes to allow such calls.", "yellow")
            case EventType.MESSAGE:
                self.last_text = data["content"] if self._mid_line else ""
                for call in data.get("tool_calls", ()):
                    self.line(f"{indent}> {one_line(call['name'], 60)} {one_line(call['arguments'], 120)}", "cyan")
            case EventType.TOOL_FINISHED if data["is_error"]:
                self.line(f"  {data['name']} failed, and the model is told why", "yellow")
            case EventType.TOOL_PROGRESS if data["text"]:
                self.line(f"{indent}  {one_line(data['text'], 120)}", "dim")
            case EventType.COMPRESSION:
                sizes = f"{data['before']['tokens']:,} to {data['after']['tokens']:,}"
                used = "".join(f" with {one_line(step['compressor'], 60)}" for step in data["steps"][-1:])
                self.line(f"~ compressed the history from {sizes} tokens{used}", "magenta")
            case EventType.RETRY:
                self.line(f"! {data['error']}; trying {data['model']} in {data['wait']:.1f} s", "yellow")
            case EventType.RUN_ENDED:
                self._end_line()

    def summarise(self, result: RunResult, stored: bool) -> None:
        usage = result.usage
        where = f"; session {result.session}" if stored else ""
        cost = "" if usage.cost is None else f", ${usage.cost:.4f}"
        self.line(f"{counted(usage.calls, 'model call')}, {counted(usage.total_tokens, 'token')}{cost}{where}", "dim")

    def line(self, text: str, style: str = "") -> None:
        self._end_line()
        say(text, style)

    def _end_line(self) -> None:
        if self._mid_line:
            say("")
        self._mid_line = False


def drive(agent: Agent, stream: RunStream, progress: Progress, interactive: bool, yes: bool) -> RunResult:
    """To the end, or to a question that nobody is there to answer."""
    with prints_to_stderr():
        result = run_blocking(progress.follow(stream))
        while result.question:
            # Asked before --yes was given, or by a sub-agent, whose graph is out of reach.
            allowed = yes and _is_approval(result.question)
            if not (allowed or interactive):
                break
            say(result.question.text + " Allowed by --yes." * allowed, "bold")
            try:
                given = Approve.allow() if allowed else _typed_answer(result.question)
            except EOFError:
                break
            try:
                result = run_blocking(
                    progress.follow(agent.stream_resume(result.session, given, question=result.question))
                )
            except ConfigurationError as error:
                if allowed or not (error.result and error.result.question):
                    raise
                say(str(error), "yellow")
                result = error.result
    return result


def as_text(output: Any) -> str:
    return output if isinstance(output, str) else json_text(output)[0]


def parsed_answer(question: Question, text: str) -> Any:
    """Text as it is, except that `edit: {...}` edits a call that awaits approval."""
    if not (_is_approval(question) and is_edit(text)):
        return text
    rest = text.partition(":")[2].strip()
    try:
        arguments, end = json.JSONDecoder().raw_decode(rest)
        return Approve.edit(arguments, rest[end:].strip())
    except (ValueError, TypeError):
        raise ConfigurationError('To edit, write: edit: {"name": "value"} and then any reason.') from None


def is_edit(answer: str) -> bool:
    return answer.partition(":")[0].strip().lower() in ("e", "edit")


def _is_approval(question: Question) -> bool:
    return isinstance(question.data, dict) and "approve" in question.data


def _typed_answer(question: Question) -> Any:
    while True:
        say("yes | no: REASON | edit: {ARGUMENTS} REASON > " if _is_approval(question) else "> ", end="")
        if not (line := sys.stdin.readline()):
            raise EOFError
        try:
            return parsed_answer(question, line.strip())
        except ConfigurationError as error:
            say(str(error), "yellow")
