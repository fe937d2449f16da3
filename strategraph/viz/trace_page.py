"""A run, or a whole session, as one HTML page."""

import html
import os
from collections.abc import Iterable
from typing import Any

from strategraph._files import write_file
from strategraph.errors import ConfigurationError
from strategraph.log.events import Event, EventType
from strategraph.runtime.result import RunResult
from strategraph.viz.diagram import shown
from strategraph.viz.page import Component, render_page
from strategraph.viz.trace_steps import TraceBuilder

_PARTS = "data story search messages context chart detail graph list totals"
TRACE_ASSETS = (
    "graph.css",
    "graph-view.js",
    Component("mountTrace", ("trace.css", *(f"trace-{part}.js" for part in _PARTS.split()), "trace.js")),
)
"""What a page needs in order to call `mountTrace`."""


class _Page(str):
    """HTML that a notebook shows, in a frame that keeps its styles and scripts apart from the notebook's."""

    __slots__ = ()

    def _repr_html_(self) -> str:
        frame = 'title="Trace" sandbox="allow-scripts" allow="clipboard-write" style="width:100%;height:720px;border:0"'
        return f'<div><iframe {frame} srcdoc="{html.escape(self)}"></iframe></div>'

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(f"<A trace: {len(self):,} characters of HTML>")  # Or the notebook would hold it twice.


def trace(run: RunResult | Iterable[Event], path: str | os.PathLike[str] | None = None) -> str:
    """The HTML of a page that steps through a run. It needs no network, and holds the whole conversation.

    A notebook shows it as that page.

    Args:
        run: A result, such as `error.result`, for that run; or a session's events, for all of its runs.
        path: Where to save the page, if anywhere.
    """
    events = list(run.session_events) if isinstance(run, RunResult) else _whole_log(run)
    builder = TraceBuilder(since=events[-1].seq - len(run.events) + 1 if isinstance(run, RunResult) else 1)
    builder.feed(events)
    data = builder.update()
    title = f"Trace of {shown(list(data['runs'].values())[-1]['strategy'])}"
    page = _Page(render_page(title, data, ("address.js", *TRACE_ASSETS, "trace-page.css", "trace-page.js")))
    if path is not None:
        write_file(path, page)
    return page


def _whole_log(given: Iterable[Event]) -> list[Event]:
    events = list(given) if isinstance(given, Iterable) else None
    if events is None or not all(isinstance(event, Event) for event in events):
        raise ConfigurationError(f"trace takes a RunResult or a session's events, not {given!r:.80}.")
    events = [event for event in events if event.seq]  # A stream also has events that are never stored.
    if not any(event.type in (EventType.RUN_STARTED, EventType.SNAPSHOT) for event in events):
        raise ConfigurationError("These events hold no run to trace. Check the session's name and store.")
    first = events[0].seq if events[0].type == EventType.SNAPSHOT else 1
    if any((event.session, event.seq) != (events[0].session, seq) for seq, event in enumerate(events, first)):
        raise ConfigurationError(
            "A trace needs one session's events from the first on, with none left out. "
            "Pass the RunResult itself, or all that the store has of the session."
        )
    return events
