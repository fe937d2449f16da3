"""draw and diff: a strategy, or the change between two, in any format."""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from strategraph._files import write_file
from strategraph._text import did_you_mean
from strategraph.agent import Agent
from strategraph.errors import ConfigurationError
from strategraph.graph.description import describe
from strategraph.graph.prompts import Prompt
from strategraph.graph.spec import spec_of
from strategraph.graph.strategy import Strategy
from strategraph.graph.validation import find_problems
from strategraph.viz import graphviz
from strategraph.viz.changes import merged
from strategraph.viz.diagram import Diagram
from strategraph.viz.graph_view import to_html, view_data
from strategraph.viz.mermaid import to_mermaid
from strategraph.viz.terminal import to_text

Drawable = Strategy | Agent | Callable[[], Strategy | Agent]
_STILL_FORMATS: dict[str, Callable[[Diagram], str]] = {
    "txt": to_text,
    "mmd": to_mermaid,
    "dot": graphviz.to_dot,
    "svg": graphviz.to_svg,
}
_TEXT_FORMATS = (*_STILL_FORMATS, "html")


@dataclasses.dataclass(frozen=True, repr=False)
class Picture:
    """A drawing. Print it for the terminal, leave it last in a notebook cell, or save it.

    From `diff`, `changes` has a line for each difference, and is empty if there is none.
    """

    _diagram: Diagram
    changes: tuple[str, ...] = ()
    _depth: int | None = None

    def __post_init__(self) -> None:
        if self._depth is not None and (type(self._depth) is not int or self._depth < 0):
            raise ConfigurationError(
                f"depth is how many levels of subgraphs to show, a whole number from 0, not {self._depth!r}. "
                "Leave it out to show all."
            )

    @property
    def _folded(self) -> Diagram:
        return self._diagram.showing(self._diagram.down_to(self._depth))

    def __str__(self) -> str:
        return "\n".join([to_text(self._folded), *([""] if self.changes else []), *self.changes])

    __repr__ = __str__

    def render(self, format: str) -> str:
        """As "txt", "mmd", "dot", "svg" or "html"."""
        if format not in _TEXT_FORMATS:
            raise ConfigurationError(f"There is no text format {format!r}. {did_you_mean(format, _TEXT_FORMATS)}")
        return to_html(self._diagram, self._depth) if format == "html" else _STILL_FORMATS[format](self._folded)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it in the format of the extension: .txt, .mmd, .dot, .svg, .png or .html."""
        extension = Path(path).suffix.lower().removeprefix(".")
        if extension not in (*_TEXT_FORMATS, "png"):
            raise ConfigurationError(
                f"Cannot tell a format from {path}. End it in .txt, .mmd, .dot, .svg, .png or .html."
            )
        write_file(path, graphviz.to_png(self._folded) if extension == "png" else self.render(extension) + "\n")

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        picture = {"image/svg+xml": self.render("svg")} if graphviz.is_installed() else {}
        return {"text/plain": str(self), **picture}


def draw(target: Drawable, path: str | os.PathLike[str] | None = None, *, depth: int | None = None) -> Picture:
    """Draw a strategy or an agent, and save it if given a path. An invalid graph has its problems marked.

    `depth` is how many levels of subgraphs to show, if not all. Deeper ones are folded, so 0 folds every one.
    """
    return _saved(Picture(_diagram(*_resolve(target)), _depth=depth), path)


def diff(
    old: Drawable, new: Drawable, path: str | os.PathLike[str] | None = None, *, depth: int | None = None
) -> Picture:
    """Draw both strategies as one, marking what was added, removed and replaced. `depth` is as in `draw`."""
    (before, model_before, *_), (after, model_after, *_) = _resolve(old), _resolve(new)
    if not (model_before and model_after):  # A bare strategy has no model to differ in.
        model_before = model_after = None
    diagrams = _diagram(before, model_before, marked=False), _diagram(after, model_after, marked=False)
    diagram, changes = merged(*diagrams)
    return _saved(Picture(diagram, tuple(changes), depth), path)


def view_of(picture: Picture) -> dict[str, Any]:
    """For a page of ours that shows it with `graphView`."""
    return view_data(picture._diagram, picture._depth)  # noqa: SLF001


def _saved(picture: Picture, path: str | os.PathLike[str] | None) -> Picture:
    if path is not None:
        picture.save(path)
    return picture


def _resolve(target: Drawable) -> tuple[Strategy, str | None, Any, Prompt]:
    found = target() if callable(target) else target
    if not isinstance(found, Strategy | Agent):
        raise ConfigurationError(f"Draw a Strategy, an Agent, or a function that returns one, not {found!r}.")
    if isinstance(found, Strategy):
        return found, None, (), ""
    return found.strategy, found.model.name, found.tools, found.system_prompt or ""


def _diagram(
    strategy: Strategy, model: str | None, tools: Any = (), prompt: Prompt = "", marked: bool = True
) -> Diagram:
    diagram = Diagram.of(describe(strategy, model, tools, prompt=prompt))
    diagram.notes = _examine(diagram, strategy, marked)
    return diagram


def _examine(diagram: Diagram, strategy: Strategy, marked: bool) -> list[str]:
    """Tie each box to its node and each link to its edge, and list the problems at any depth."""
    notes = []
    for link, edge in zip(diagram.links, strategy.edges, strict=True):
        link.edge = edge
    for problem in find_problems(strategy):
        notes.append(problem.text)
        boxes = [box for box in diagram.boxes if box.name in problem.nodes]
        links = [link for link in diagram.links if link.edge is problem.edge]
        for culprit in (*boxes, *links) if marked else ():
            culprit.mark = "problem"  # type: ignore[attr-defined]
    for box in diagram.boxes:
        box.node = strategy.nodes.get(box.name)
        for inner, part in zip(box.parts, spec_of(box.node).graphs, strict=True):
            notes += [f"In {box.name!r}: {note}" for note in _examine(inner, part.strategy, marked)]
            box.mark = box.mark or inner.boxes[0].mark  # In a cluster, it stands for the part's start.
    return notes
