"""strategraph draw"""

from strategraph.cli import options
from strategraph.cli.targets import load_graph
from strategraph.cli.terminal import say


def draw(target: options.Target, output: options.PictureFile = None) -> None:
    """Draw a strategy, in the terminal or into a file."""
    from strategraph import viz

    picture = viz.draw(load_graph(target), output)
    if output:
        say(f"Wrote {output}")
    else:
        print(picture)
