"""strategraph diff"""

from typing import Annotated

import typer

from strategraph.cli import options
from strategraph.cli.targets import load_graph
from strategraph.cli.terminal import say


def diff(
    old: Annotated[str, typer.Argument(metavar="A", help="A prebuilt's name, file.py:name or module:name.")],
    new: Annotated[str, typer.Argument(metavar="B", help="Another.")],
    output: options.PictureFile = None,
) -> None:
    """Show the nodes and edges that were added, removed and replaced from A to B."""
    from strategraph import viz

    picture = viz.diff(load_graph(old), load_graph(new), output)
    print("No differences." if not picture.changes else "\n".join(picture.changes) if output else picture)
    if output:
        say(f"Wrote {output}")
