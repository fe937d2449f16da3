"""Showing a run's events on standard error as they happen."""

import sys

from strategraph._text import counted, one_line
from strategraph.cli.consent import was_denied_unasked
from strategraph.cli.terminal import say
from strategraph.log.events import Event, EventType
from strategraph.runtime.result import RunResult
from strategraph.runtime.stream import RunStream


class Progress:
    def __init__(self, token_style: str = "dim") -> None:
        self.session = ""
        self.has_progressed = False
        self.last_text = ""
        """The latest reply, if it was shown as it streamed."""
        self._token_style = token_style
        self._mid_line = False

    async def follow(self, stream: RunStream) -> RunResult:
        async with stream:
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
            case EventType.COMPRESSION:
                sizes = f"{data['before']['tokens']:,} to {data['after']['tokens']:,}"
                self.line(f"~ compressed the history from {sizes} tokens", "magenta")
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
