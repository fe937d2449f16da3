"""The symbols and imports of one Python file, and the files that those imports lead to."""

import ast
import functools
import posixpath
import re
import threading
import warnings
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

# The warning filters that parsing has to change belong to the whole process.
_PARSING = threading.Lock()


@dataclass
class Symbol:
    """A name's definitions in a file: several for overloads, property setters and the branches of an `if`."""

    path: str
    name: str
    kind: str
    source: str
    spans: list[tuple[int, int]]
    trivial: bool
    """Whether unrelated symbols are likely to have the same body, as with `pass` or `= 1`."""
    added_at: int = 0
    removed_at: int = 0
    """The refreshes that first saw it and first missed it."""
    original: "Symbol | None" = None
    """Its first version, which shows where it came from even after it was edited."""

    @property
    def id(self) -> str:
        return f"{self.path}::{self.name}"

    @property
    def bare_name(self) -> str:
        return self.name.rpartition(".")[2]

    @functools.cached_property
    def body(self) -> int:
        """A hash of the source that ignores the symbol's own name and white space."""
        return hash(tuple(word for word in re.findall(r"\w+|\S", self.source) if word != self.bare_name))


@dataclass(frozen=True)
class Import:
    """`name` is what a `from` import takes, and `level` counts its leading dots."""

    module: str
    name: str = ""
    level: int = 0


@dataclass
class Parsed:
    symbols: dict[str, Symbol] = field(default_factory=dict)
    imports: list[Import] = field(default_factory=list)


def parse(path: str, text: str) -> Parsed:
    """Raises SyntaxError for any text that this Python cannot parse."""
    try:
        with _PARSING, warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
        parsed = Parsed(imports=list(_imports(tree)))
        definitions = list(_definitions(tree, ""))
    except (RecursionError, MemoryError):
        raise SyntaxError("it is nested too deeply") from None
    except ValueError as error:
        raise SyntaxError(str(error)) from None
    lines = text.split("\n")  # splitlines would also break at a form feed, which Python does not count.
    for name, kind, node in definitions:
        first, last = node.lineno, node.end_lineno or node.lineno
        if decorators := getattr(node, "decorator_list", None):
            first = decorators[0].lineno
            while first > 1 and not lines[first - 1].lstrip().startswith("@"):
                first -= 1
        indent = lines[first - 1][: -len(lines[first - 1].lstrip(" \t"))]
        source = "\n".join(line.removeprefix(indent) for line in lines[first - 1 : last])
        if (known := parsed.symbols.get(name)) is None:
            parsed.symbols[name] = Symbol(path, name, kind, source, [(first, last)], _is_trivial(node))
        elif (first, last) != known.spans[-1]:
            known.source += f"\n\n{source}"
            known.spans.append((first, last))
    return parsed


def _statements(parent: ast.AST) -> Iterator[ast.AST]:
    return (
        node for node in ast.iter_child_nodes(parent) if isinstance(node, ast.stmt | ast.ExceptHandler | ast.match_case)
    )


def _imports(parent: ast.AST) -> Iterator[Import]:
    for node in _statements(parent):
        if isinstance(node, ast.Import):
            yield from (Import(alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (Import(node.module or "", alias.name, node.level) for alias in node.names)
        else:
            yield from _imports(node)


def _definitions(parent: ast.AST, prefix: str) -> Iterator[tuple[str, str, ast.stmt]]:
    for node in _statements(parent):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield prefix + node.name, "method" if prefix else "function", node
        elif isinstance(node, ast.ClassDef):
            yield prefix + node.name, "class", node
            yield from _definitions(node, f"{prefix}{node.name}.")
        elif not prefix and isinstance(node, ast.stmt) and (names := list(_names(_targets(node)))):
            yield from ((name, "constant", node) for name in names)
        elif not (isinstance(node, ast.If) and _is_main_guard(node.test)):
            yield from _definitions(node, prefix)
        else:
            # A script's variables are not constants.
            yield from (found for found in _definitions(node, prefix) if found[1] != "constant")


def _is_main_guard(test: ast.expr) -> bool:
    return isinstance(test, ast.Compare) and isinstance(test.left, ast.Name) and test.left.id == "__name__"


def _targets(node: ast.stmt) -> list[ast.expr]:
    if isinstance(node, ast.Assign):
        return node.targets
    if isinstance(node, ast.AnnAssign | ast.AugAssign):
        return [node.target]
    return [vars(node)["name"]] if type(node).__name__ == "TypeAlias" else []  # New in Python 3.12.


def _names(targets: Iterable[ast.expr]) -> Iterator[str]:
    for target in targets:
        if isinstance(target, ast.Name):
            yield target.id
        elif isinstance(target, ast.Tuple | ast.List):
            yield from _names(target.elts)


def _is_trivial(node: ast.AST) -> bool:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return len(node.body) == 1 and _is_trivial(node.body[0])
    value = getattr(node, "value", None)
    if isinstance(value, ast.Constant):
        return not isinstance(value.value, str) or len(value.value) < 12
    return value is None and isinstance(node, ast.Pass | ast.Return | ast.Raise | ast.AnnAssign)


class ImportResolver:
    """Finds the file of a project that an import leads to."""

    def __init__(self, paths: Collection[str], root_name: str) -> None:
        self._paths = paths
        self._root_package = root_name if "__init__.py" in paths else None
        homes = {self._home(path) for path in paths if path.endswith("/__init__.py")}
        self._search_path = ["", "src", *sorted(homes - {"", "src"})]

    def resolve(self, importer: str, imported: Import) -> str | None:
        """The imported file, or None if it is not in the project."""
        parts = imported.module.split(".") if imported.module else []
        if imported.level:
            folders = importer.split("/")
            bases = ["/".join(folders[: -imported.level])] if imported.level <= len(folders) else []
        elif parts[0] == self._root_package:
            bases, parts = [""], parts[1:]
        else:
            bases = [self._home(importer), *self._search_path]
        for base in bases:
            # `from package import name` may take a module.
            for module in ([*parts, imported.name], parts) if imported.name else (parts,):
                stem = posixpath.join(base, *module)
                for path in (posixpath.join(stem, "__init__.py"), f"{stem}.py"):
                    if path in self._paths:
                        return path
        return None

    def _home(self, path: str) -> str:
        """The folder that holds the file's outermost package, or the file itself if it is a script."""
        folder = posixpath.dirname(path)
        while folder and f"{folder}/__init__.py" in self._paths:
            folder = posixpath.dirname(folder)
        return folder
