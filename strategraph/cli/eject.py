"""strategraph eject"""

import ast
import importlib
import inspect
import re
import sys
from typing import Annotated

import typer

from strategraph import strategies
from strategraph._text import did_you_mean
from strategraph.errors import ConfigurationError

_PUBLIC_MODULES = (
    "strategraph",
    *(f"strategraph.{name}" for name in ("compression", "memory", "nodes", "strategies", "toolkits")),
)
_FOOTER = """if __name__ == "__main__":
    # To use it: Agent(model, tools, strategy={name}()), or
    # strategraph run TASK --strategy this_file.py:{name}
    print(draw({name}()))"""


def eject(name: Annotated[str, typer.Argument(metavar="NAME", help="A prebuilt's name.")]) -> None:
    """Print a prebuilt's source, ready to save, edit and run."""
    if name not in strategies.__all__:
        raise ConfigurationError(f"There is no prebuilt {name!r}. {did_you_mean(name, strategies.__all__)}")
    source = inspect.getsource(sys.modules[getattr(strategies, name).__module__])
    imports = [node for node in ast.parse(source).body if isinstance(node, ast.ImportFrom)]
    standard = [ast.unparse(node) for node in imports if not str(node.module).startswith("strategraph")]
    ours = {alias.name for node in imports if str(node.module).startswith("strategraph") for alias in node.names}
    public = [line for module in _PUBLIC_MODULES if (line := _import_from(module, ours))]
    body = "\n".join(source.splitlines()[imports[-1].end_lineno :]).strip()
    # The prebuilt quotes its annotations so that the function alone can be pasted. A whole file has no need.
    body = re.sub(r'(?m)^(    \w+): "(.+?)"( = .*,)$', r"\1: \2\3", body)
    header = "\n".join([*standard, *[""] * bool(standard), *public, "from strategraph.viz import draw"])
    print("\n\n\n".join([header, body, _FOOTER.format(name=name)]))


def _import_from(module: str, wanted: set[str]) -> str:
    names = [name for name in importlib.import_module(module).__all__ if name in wanted]
    line = f"from {module} import {', '.join(names)}" if names else ""
    return line if len(line) <= 100 else f"from {module} import (\n    " + ",\n    ".join(names) + ",\n)"
