"""A graph of a Python project's files, symbols and imports, with a tool that looks things up in it."""

import difflib
import os
import re
import threading
from collections.abc import Iterable
from pathlib import Path

import networkx

from strategraph._text import one_line
from strategraph.errors import ToolError
from strategraph.memory.code_index import CodeIndex, SourceFile
from strategraph.memory.python_source import Symbol
from strategraph.toolkits.secret_files import Allowed
from strategraph.toolkits.workspace import Workspace
from strategraph.tools.results import Items
from strategraph.tools.tool import tool

_MAX_SHOWN = 5
_LONGEST_SOURCE = 8_000
_LONGEST_LIST = 4_000
_FORMS = "Give a name, Class.method, path.py::name or the path of a Python file."


class CodeGraph:
    """The Python code under `root`. Each use parses the files that changed since the last, and runs none.

    A file that holds a private key is withheld, unless `allow_secrets` has its path or a glob for it.
    Hidden files and folders, virtual environments, node_modules, site-packages, links and the contents of files over
    1 MB are skipped. It does not read .gitignore. A file that does not parse keeps its last good symbols.

    A lookup shows up to five matches, each cut at 8,000 characters, and lists the rest in up to 4,000.

    A symbol has moved if a newer one has the same body, or if its name appeared in another file as or after it went.
    One that is renamed and edited between two lookups reads as deleted. Moves are remembered while this object lives.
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
            return _look_up(self._index, name)

    def to_networkx(self) -> "networkx.DiGraph[str]":
        """A snapshot, in which every node and edge has a `kind`.

        Nodes are a "file", "class", "function", "method", "constant" or, from outside the project, "module".
        Edges are "defines" or "imports".
        """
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


def _look_up(index: CodeIndex, query: str) -> Items:
    query = query.strip().strip("`'\"").removesuffix("()")
    if not query.strip(":") or "\0" in query or len(query) > 1_000:
        raise ToolError(f"That is not a name. {_FORMS}")
    path, _, name = query.partition("::")
    if not name and not re.search(r"\.py$|[/\\]", path):
        path, name = "", path
    path, name = path and _relative(index, path), name.replace("::", ".")
    items = _symbols(index, path, name) if name else _files(index, path)
    if not items and not path:
        items = _files(index, *(name.replace(".", "/") + ending for ending in (".py", "/__init__.py")))
    if not items:
        raise ToolError(_unknown(index, query, path, name))
    return items


def _relative(index: CodeIndex, path: str) -> str:
    real = Path(os.path.realpath(index.root / path.replace("\\", "/")))
    if not real.is_relative_to(index.root):
        raise ToolError(f"{path} is outside the project. Use a path relative to its root.")
    return real.relative_to(index.root).as_posix()


def _matching_paths(paths: Iterable[str], wanted: str) -> list[str]:
    matches = [path for path in paths if f"/{path}".endswith(f"/{wanted}")]
    return [wanted] if wanted in matches else matches


def _named(symbols: Iterable[Symbol], name: str) -> list[Symbol]:
    """Those whose dotted name, with the module's before it, ends in `name`. Exact names come first."""
    bare_name = name.rpartition(".")[2]

    def dotted(symbol: Symbol) -> str:
        return f".{symbol.path.removesuffix('.py').removesuffix('/__init__').replace('/', '.')}.{symbol.name}"

    found = [symbol for symbol in symbols if symbol.bare_name == bare_name and dotted(symbol).endswith(f".{name}")]
    return sorted(found, key=lambda symbol: symbol.name != name)


def _symbols(index: CodeIndex, path: str, name: str) -> Items:
    present = _named(index.symbols(), name)
    found = present + _named(index.gone_symbols.values(), name)
    items = Items()
    if path:
        paths = _matching_paths([*index.files, *index.gone_files], path)
        found = [symbol for symbol in found if symbol.path in paths]
        found = [symbol for symbol in found if symbol.name == name] or found
        if not found and present:
            file = index.files.get(path)
            state = f"{path} {file.problem}" if file and file.problem else f"{name} is not in {path}"
            items[f"{path}::{name}"] = f"{state}. That name is now at:\n{_listed(s.id for s in present)}"
            found = present
    shown: dict[str, Symbol] = {}
    for symbol in found[:_MAX_SHOWN]:
        now = index.destination(symbol)
        if now is not symbol:
            items[symbol.id] = _moved_or_deleted(index, symbol, now, present)
        if now is not None:
            items[now.id] = _source(index, now)
            shown[now.id] = now
    # Kept apart from the source, which then stays the same when lines above it shift.
    notes = [f"{s.id}: lines {', '.join(f'{first}-{last}' for first, last in s.spans[:10])}" for s in shown.values()]
    for file in {symbol.path: index.files[symbol.path] for symbol in shown.values()}.values():
        if file.problem:
            notes.append(f"{file.path} {file.problem}. This is from its last version that parsed.")
    if rest := [s.id + " (gone)" * bool(s.removed_at) for s in found[_MAX_SHOWN:] if s.id not in shown]:
        notes.append(f"Other matches, to look up by id:\n{_listed(rest)}")
    if notes:
        items[f"locations of {f'{path}::' if path else ''}{name}"] = "\n".join(notes)
    return items


def _moved_or_deleted(index: CodeIndex, gone: Symbol, now: Symbol | None, same_name: list[Symbol]) -> str:
    if now is not None:
        return f"{gone.name} moved to {now.id}."
    for file in index.files.values():
        if gone.bare_name in file.words:
            return f"{gone.name} is no longer in {gone.path}. It may be in {file.path}, which {file.problem}."
    others = f" Other symbols have that name:\n{_listed(symbol.id for symbol in same_name)}" if same_name else ""
    return f"{gone.name} was deleted from {gone.path}.{others}"


def _source(index: CodeIndex, symbol: Symbol) -> str:
    if len(symbol.source) <= _LONGEST_SOURCE:
        return symbol.source
    start = symbol.source[:_LONGEST_SOURCE].rsplit("\n", 1)[0]
    neighbours = index.files[symbol.path].parsed.symbols
    members = _listed(name for name in neighbours if name.startswith(f"{symbol.name}."))
    remedy = f"Look up its members:\n{members}" if members else "Read the file for them."
    return f"{start}\n[{len(symbol.source) - len(start):,} more characters. {remedy}]"


def _files(index: CodeIndex, *wanted: str) -> Items:
    paths = [path for one in wanted for path in _matching_paths([*index.files, *index.gone_files], one)]
    imports = sorted(set(index.imports())) if paths else []
    items = Items()
    for path in paths[:_MAX_SHOWN]:
        file = index.files.get(path)
        if file is None:
            file = index.file_destination(index.gone_files[path])
            items[path] = f"{path} moved to {file.path}." if file else _deleted(index, index.gone_files[path])
        if file is not None:
            items[file.path] = _outline(file, imports)
    if rest := paths[_MAX_SHOWN:]:
        items[f"other files named {wanted[0]}"] = _listed(rest)
    return items


def _deleted(index: CodeIndex, file: SourceFile) -> str:
    moves = ((name, index.destination(symbol)) for name, symbol in file.parsed.symbols.items() if "." not in name)
    return f"{file.path} was deleted.\n{_listed(f'{name} moved to {now.id}.' for name, now in moves if now)}".strip()


def _outline(file: SourceFile, imports: list[tuple[str, str, bool]]) -> str:
    sections = {
        "Symbols": _listed(f"{symbol.kind} {symbol.name}" for symbol in file.parsed.symbols.values()),
        "Imports": _listed(target for importer, target, _ in imports if importer == file.path),
        "Imported by": _listed(importer for importer, target, inside in imports if inside and target == file.path),
    }
    parts = [f"{title}:\n{text}" for title, text in sections.items() if text]
    if file.problem:
        older = " Its symbols are from its last version that parsed." if file.parsed.symbols else ""
        parts.insert(0, f"{file.path} {file.problem}.{older}")
    return "\n".join(parts) or "No symbols, imports or importers."


def _unknown(index: CodeIndex, query: str, path: str, name: str) -> str:
    bare_name = name.rpartition(".")[2]
    options: dict[str, list[str]] = {}
    if name:
        for symbol in index.symbols():
            options.setdefault(symbol.bare_name.lower(), []).append(symbol.id)
    else:
        for known in index.files:
            options.setdefault(Path(known).stem.lower(), []).append(known)
    wanted = (bare_name or Path(path).stem).lower()
    close = difflib.get_close_matches(wanted, options, n=_MAX_SHOWN) + [key for key in options if wanted in key]
    near = list(dict.fromkeys(match for key in close for match in options[key]))[:_MAX_SHOWN]
    advice = f"Near matches: {', '.join(near)}." if near else _FORMS
    unread = [f for f in index.files.values() if f.problem and (f.path == path or bare_name in f.words)]
    caveats = "".join(f" It may be in {file.path}, which {file.problem}." for file in unread[:_MAX_SHOWN])
    left_out = [f"{f.path}, which {f.problem}" for f in index.files.values() if f.problem and not f.words]
    if left_out := left_out + sorted(index.passed_over):
        more = f"; and {len(left_out) - _MAX_SHOWN:,} more" if len(left_out) > _MAX_SHOWN else ""
        advice += f" Not searched: {'; '.join(left_out[:_MAX_SHOWN])}{more}."
    return f"Found no {'symbol' if name else 'Python file'} {one_line(query, 200)!r}.{caveats} {advice}"


def _listed(entries: Iterable[str]) -> str:
    lines = [f"  {entry}" for entry in entries]
    size = 0
    for count, line in enumerate(lines):
        size += len(line) + 1
        if size > _LONGEST_LIST:
            return "\n".join([*lines[:count], f"  (and {len(lines) - count:,} more)"])
    return "\n".join(lines)
