"""Built-in nodes as a user gets them from `strategraph eject`."""

import contextlib
import importlib.util
import inspect
import io
import sys

from strategraph import nodes
from strategraph.cli.eject import eject

NODES = [name for name in nodes.__all__ if inspect.isclass(getattr(nodes, name))]


def source_of(name):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        eject(name)
    return printed.getvalue()


def ejected(name, folder):
    """The class, from a module of its own outside the package."""
    path = folder / f"my_{name.lower()}.py"
    path.write_text(source_of(name), encoding="utf-8")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, name)


def replace_every_node(folder):
    """From now on the package, its prebuilts and its command line know only the ejected copies."""
    copies = {getattr(nodes, name): ejected(name, folder) for name in NODES}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "strategraph":
            vars(module).update({k: copies[v] for k, v in vars(module).items() if inspect.isclass(v) and v in copies})
