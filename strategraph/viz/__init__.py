"""Pictures and pages."""

from strategraph.viz.drawing import Picture, diff, draw

__all__ = ["Picture", "diff", "draw"]
