"""Showing a run's events on standard error as they happen."""

import sys

from strategraph._text import counted, one_line
from strategraph.cli.terminal import say
from strategraph.runtime.events import Event, EventType
from strategraph.runtime.result import RunResult


class Progress:
    def __init__(self) -> None:
        self._mid_line = False

    def show(self, event: Event) -> None:
        data = event.data
        match event.type:
            case EventType.TOKEN if sys.stderr.isatty():  # In a log file it would only repeat the answer.
                say(data["text"], "dim", end="")
                self._mid_line = True
            case EventType.MESSAGE:
                for call in data.get("tool_calls", ()):
                    self.line(f"> {one_line(call['name'], 60)} {one_line(call['arguments'], 120)}", "cyan")
            case EventType.TOOL_FINISHED if data["is_error"]:
                self.line(f"  {data['name']} failed, and the model is told why", "yellow")
            case EventType.COMPRESSION:
                sizes = f"{data['before']['tokens']:,} to {data['after']['tokens']:,}"
                self.line(f"~ compressed the history from {sizes} tokens", "magenta")
            case EventType.RETRY:
                self.line(f"! {data['error']}; trying {data['model']} in {data['wait']:.1f} s", "yellow")
            case EventType.RUN_ENDED:
                self._end_line()

    def summarise(self, result: RunResult) -> None:
        usage = result.usage
        cost = "" if usage.cost is None else f", ${usage.cost:.4f}"
        self.line(f"{counted(usage.calls, 'model call')}, {counted(usage.total_tokens, 'token')}{cost}", "dim")

    def line(self, text: str, style: str = "") -> None:
        self._end_line()
        say(text, style)

    def _end_line(self) -> None:
        if self._mid_line:
            say("")
        self._mid_line = False
