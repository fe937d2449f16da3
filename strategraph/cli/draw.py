"""strategraph draw | diff | check: looking at a graph without running it."""

from pathlib import Path
from typing import Annotated

import typer

from strategraph import viz
from strategraph._text import counted
from strategraph.cli.output import answer, say
from strategraph.cli.targets import load_graph, load_strategy

Target = Annotated[str, typer.Argument(metavar="TARGET", help="A prebuilt's name, file.py:name or module:name.")]
PictureFile = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write .mmd, .dot, .svg, .png, .html or .txt.")
]
Depth = Annotated[
    int | None, typer.Option(metavar="N", help="Show N levels of subgraphs, and fold the rest. 0 folds them all.")
]


def draw(target: Target, output: PictureFile = None, depth: Depth = None) -> None:
    """Draw a strategy, in the terminal or into a file."""
    picture = viz.draw(load_graph(target), output, depth=depth)
    if output:
        say(f"Wrote {output}")
    else:
        print(picture)


def diff(
    old: Annotated[str, typer.Argument(metavar="A", help="A prebuilt's name, file.py:name or module:name.")],
    new: Annotated[str, typer.Argument(metavar="B", help="Another.")],
    output: PictureFile = None,
    depth: Depth = None,
) -> None:
    """Show the nodes and edges that were added, removed and replaced from A to B."""
    picture = viz.diff(load_graph(old), load_graph(new), output, depth=depth)
    print("No differences." if not picture.changes else "\n".join(picture.changes) if output else picture)
    if output:
        say(f"Wrote {output}")


def check(target: Target) -> None:
    """Validate a strategy. The exit code is 1 if it has any problem."""
    strategy = load_strategy(target)
    strategy.validate()
    answer(f"{strategy.name} is valid: {counted(len(strategy.nodes), 'node')}, {counted(len(strategy.edges), 'edge')}.")
