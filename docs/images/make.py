"""Draws the pictures in the README: python docs/images/make.py"""

from pathlib import Path

from strategraph.compression import WholeHistory
from strategraph.nodes import Compress
from strategraph.strategies import single_run_with_history_compression
from strategraph.viz import Picture, diff, draw


def redact(ctx: object, results: object) -> object:
    return results


def pictures() -> dict[str, Picture]:
    strategy = single_run_with_history_compression()
    strategy.replace("compress", Compress(WholeHistory()))
    strategy.insert(redact, after="execute_tool")
    return {
        "graph.svg": draw(single_run_with_history_compression),
        "diff.svg": diff(single_run_with_history_compression, strategy),
    }


if __name__ == "__main__":
    for name, picture in pictures().items():
        picture.save(Path(__file__).with_name(name))
