"""strategraph draw"""

from pathlib import Path
from typing import Annotated

import typer

from strategraph.cli.targets import load_graph
from strategraph.cli.terminal import say

Target = Annotated[str, typer.Argument(metavar="TARGET", help="A prebuilt's name, file.py:name or module:name.")]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write .mmd, .dot, .svg, .png, .html or .txt.")
]


def draw(target: Target, output: Output = None) -> None:
    """Draw a strategy, in the terminal or into a file."""
    from strategraph import viz

    picture = viz.draw(load_graph(target), output)
    if output:
        say(f"Wrote {output}")
    else:
        print(picture)
