"""strategraph eject"""

import inspect
import re
from typing import Annotated

import typer

from strategraph import nodes, strategies
from strategraph._text import did_you_mean
from strategraph.errors import ConfigurationError

_FOOTER = """

if __name__ == "__main__":
    from strategraph.viz import draw

    # To use it: Agent(model, tools, strategy={name}()), or
    # strategraph run TASK --strategy this_file.py:{name}
    print(draw({name}()))
"""
_SPECIALISTS = """

if __name__ == "__main__":
    from strategraph import Agent
    from strategraph.viz import draw

    anyone = Agent("openai/gpt-4.1-mini")
    print(draw(handoffs(triage=anyone, billing=anyone)))
"""


def eject(name: Annotated[str, typer.Argument(metavar="NAME", help="A built-in node or a prebuilt.")]) -> None:
    """Print the source of a built-in node or a prebuilt, ready to save and edit."""
    known = {each: getattr(strategies, each) for each in strategies.__all__}
    known |= {each: node for each in nodes.__all__ if inspect.isclass(node := getattr(nodes, each))}
    if name not in known:
        raise ConfigurationError(f"There is no node or prebuilt {name!r}. {did_you_mean(name, known)}")
    source = inspect.getsource(inspect.getmodule(known[name]))  # type: ignore[arg-type]
    if name in strategies.__all__:
        source = re.sub(r"(?m)^from strategraph\.strategies\.\w+ ", "from strategraph.strategies ", source)
        # A prebuilt quotes its annotations so that the function alone can be pasted. A whole file has no need.
        source = re.sub(r'(?m)^(    \w+): "(.+?)"( = .*,)$', r"\1: \2\3", source)
        source += _SPECIALISTS if name == "handoffs" else _FOOTER.format(name=name)
    print(source, end="")
