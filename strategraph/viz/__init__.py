"""Pictures and pages."""

from strategraph.viz.drawing import Picture, diff, draw
from strategraph.viz.trace_page import trace

__all__ = ["Picture", "diff", "draw", "trace"]
