"""strategraph check"""

from strategraph._text import counted
from strategraph.cli import options
from strategraph.cli.targets import load_strategy
from strategraph.cli.terminal import answer


def check(target: options.Target) -> None:
    """Validate a strategy. The exit code is 1 if it has any problem."""
    strategy = load_strategy(target)
    strategy.validate()
    answer(f"{strategy.name} is valid: {counted(len(strategy.nodes), 'node')}, {counted(len(strategy.edges), 'edge')}.")
