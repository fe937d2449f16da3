"""A graph of a Python project's files, symbols and imports, with a tool that looks things up in it."""

import os
import threading
from typing import TYPE_CHECKING

from strategraph.memory.code_index import CodeIndex
from strategraph.memory.code_lookup import look_up
from strategraph.toolkits.secret_files import Allowed
from strategraph.toolkits.workspace import Workspace
from strategraph.tools.results import Items
from strategraph.tools.tool import tool

if TYPE_CHECKING:
    import networkx


class CodeGraph:
    """The Python code under `root`. Each use parses the files that changed since the last, and runs none.

    A file that holds a private key is withheld, unless `allow_secrets` has its path or a glob for it.
    """

    def __init__(self, root: str | os.PathLike[str] = ".", *, allow_secrets: Allowed = ()) -> None:
        self._index = CodeIndex(Workspace(root, allow_secrets))
        self._lock = threading.Lock()

    @tool(idempotent=True)
    def lookup_symbol(self, name: str) -> Items:
        """Show the source of a Python class, function, method or constant, or say where it moved.

        Args:
            name: A name, Class.method, or an id such as pkg/mod.py::Class.method. The path of a file gives
                its outline, imports and importers.
        """
        with self._lock:
            self._index.refresh()
            return look_up(self._index, name)

    def to_networkx(self) -> "networkx.DiGraph[str]":
        """A snapshot, in which every node and edge has a `kind`.

        Nodes are a "file", "class", "function", "method", "constant" or, from outside the project, "module".
        Edges are "defines" or "imports".
        """
        import networkx

        graph: networkx.DiGraph[str] = networkx.DiGraph()
        with self._lock:
            self._index.refresh()
            for path, file in self._index.files.items():
                graph.add_node(path, kind="file", problem=file.problem or None)
            for symbol in self._index.symbols():
                owner = symbol.name.rpartition(".")[0]
                graph.add_node(symbol.id, kind=symbol.kind, path=symbol.path, line=symbol.spans[0][0])
                graph.add_edge(f"{symbol.path}::{owner}" if owner else symbol.path, symbol.id, kind="defines")
            for importer, target, _ in self._index.imports():
                if target not in graph:
                    graph.add_node(target, kind="module")
                graph.add_edge(importer, target, kind="imports")
        return graph
