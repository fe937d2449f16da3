"""OpenTelemetry: hands each event to the spans of its run."""

import asyncio
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from strategraph._checks import needs_extra
from strategraph.errors import ConfigurationError
from strategraph.log.events import Event, EventType

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

_Key = tuple[str, str]


class OpenTelemetry:
    """Turns events into spans in the GenAI conventions: `Agent(..., on_event=OpenTelemetry())`.

    One instance serves any number of agents and concurrent runs. A run's span is a child of the caller's current one.
    A pause ends all open spans without an error. Node retries and overflows are span events. A model call that fails
    has a span without usage, and one that is cancelled has none.

    A finish reason is "stop", "tool_call", "length", "content_filter" or "refusal". The input tokens include those
    read from the cache and written to it, whose own attributes are left out when zero.

    Args:
        tracer_provider: By default, the global one.
        content: Whether spans hold messages, tools' arguments and results, and the texts of errors. Calls outside
            the history, such as a summariser's, have no content. Arguments that the model gave before a resume are
            missing, unless a node changed them.
    """

    def __init__(self, tracer_provider: "TracerProvider | None" = None, *, content: bool = False) -> None:
        try:
            from opentelemetry import trace
        except ImportError as error:
            raise ConfigurationError(needs_extra("Telemetry needs", "otel")) from error
        from strategraph.telemetry.spans import RunSpans

        if tracer_provider is not None and not hasattr(tracer_provider, "get_tracer"):
            raise ConfigurationError(
                f"OpenTelemetry takes a TracerProvider, not {type(tracer_provider).__name__}. "
                "For the global one, write on_event=OpenTelemetry()."
            )
        self._begin = functools.partial(RunSpans, trace.get_tracer("strategraph", None, tracer_provider), content)
        self._runs: dict[_Key, tuple[RunSpans, Callable[[], object]]] = {}

    def __call__(self, event: Event) -> None:
        key = event.session, event.run
        if event.type in (EventType.RUN_STARTED, EventType.RUN_RESUMED):
            self._end(key, None)
            self._runs[key] = self._begin(event), self._watch_task(key)
        elif event.type == EventType.RUN_ENDED:
            self._end(key, event)
        elif key in self._runs:
            self._runs[key][0].add(event)

    def _end(self, key: _Key, event: Event | None) -> None:
        if key in self._runs:
            spans, stop_watching = self._runs.pop(key)
            stop_watching()
            if event:
                spans.end(event)
            else:
                spans.abandon()

    def _watch_task(self, key: _Key) -> Callable[[], object]:
        """If the store fails, no event says that the run ended. The end of its task does."""
        try:
            task = asyncio.current_task()
        except RuntimeError:  # A stored log is being fed in.
            task = None
        if task is None:
            return lambda: None

        def ended(_: object) -> None:
            self._end(key, None)

        task.add_done_callback(ended)
        return functools.partial(task.remove_done_callback, ended)
