"""A run, or a whole session, as one HTML page."""

import os
from collections.abc import Iterable

from strategraph._files import write_file
from strategraph.errors import ConfigurationError
from strategraph.log.events import Data, Event, EventType
from strategraph.runtime.result import RunResult
from strategraph.viz import graphviz, terminal
from strategraph.viz.diagram import Diagram, shown
from strategraph.viz.graph_view import view_data
from strategraph.viz.page import render_page
from strategraph.viz.trace_steps import trace_data

_ASSETS = (
    "graph.css",
    "graph-view.js",
    "trace.css",
    "trace-data.js",
    "trace-messages.js",
    "trace-detail.js",
    "trace-graph.js",
    "trace-list.js",
    "trace-totals.js",
    "trace.js",
)


def trace(run: RunResult | Iterable[Event], path: str | os.PathLike[str] | None = None) -> str:
    """The HTML of a page that steps through a run. It needs no network, and holds the whole conversation.

    Args:
        run: A result, such as `error.result`, for that run; or a session's events, for all of its runs.
        path: Where to save the page, if anywhere.
    """
    if isinstance(run, RunResult):
        events = list(run.session_events)
        data = trace_data(events, first=len(events) - len(run.events))
    else:
        data = trace_data(_whole_log(run))
    for graph in data["graphs"]:
        graph.update(_picture(graph))
    title = f"Trace of {shown(data['runs'][-1]['strategy'])}"
    page = render_page(title, data, _ASSETS)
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


def _picture(graph: Data) -> Data:
    """Without Graphviz, it is a drawing in text."""
    if graph["nodes"] and graphviz.is_installed():
        return {"picture": view_data(Diagram.of(graph))}
    return {"text": terminal.to_text(Diagram.of(graph)) if graph["nodes"] else ""}
