"""A project's Python files as they are now, and what became of those that are gone."""

import os
import re
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from strategraph._files import NotTextError, text_of
from strategraph._text import well_formed
from strategraph.memory.python_source import ImportResolver, Parsed, Symbol, parse
from strategraph.toolkits.secret_files import Listings, WithheldError
from strategraph.toolkits.workspace import ENVIRONMENT_MARKS, Workspace

_LARGEST_FILE = 1_000_000
_SKIPPED_FOLDERS = frozenset({"node_modules", "__pycache__", "site-packages"})
_WITHHELD = "holds secrets, so it is withheld"
_CLOCK_GRAIN_NS = 2_000_000_000


@dataclass
class SourceFile:
    """One Python file, as the last refresh found it."""

    path: str
    added_at: int
    parsed: Parsed = field(default_factory=Parsed)
    """From the last version that parsed."""
    problem: str = ""
    words: frozenset[str] = frozenset()
    """The names in a version that does not parse."""
    stamp: tuple[int, ...] | None = None
    digest: int | None = None


class CodeIndex:
    """Not thread-safe."""

    def __init__(self, workspace: Workspace) -> None:
        self.root, self._secrets = workspace.root, workspace.secrets
        self.passed_over: list[str] = []
        """Links, and folders that are hidden or cannot be read."""
        self.files: dict[str, SourceFile] = {}
        self.gone_files: dict[str, SourceFile] = {}
        self.gone_symbols: dict[str, Symbol] = {}
        self._refreshes = 0

    def refresh(self) -> None:
        self._refreshes += 1
        before, self.files = self.files, {}
        self.passed_over = []
        seen: Listings = {}
        for path, real, status in sorted(_python_files(self.root, self.passed_over)):
            file = self.files[path] = before.pop(path) if path in before else SourceFile(path, self._refreshes)
            self.gone_files.pop(path, None)
            self._update(file, real, status, seen)
        for file in before.values():
            self.gone_files[file.path] = file
            self._note_changes(file.parsed, Parsed())

    def symbols(self) -> Iterator[Symbol]:
        for file in self.files.values():
            yield from file.parsed.symbols.values()

    def imports(self) -> Iterator[tuple[str, str, bool]]:
        """Each importer, what it imports, and whether that is a file of the project and not a module's name."""
        resolver = ImportResolver(self.files, self.root.name)
        for path, file in self.files.items():
            for imported in file.parsed.imports:
                target = resolver.resolve(path, imported)
                if target != path:
                    yield path, target or "." * imported.level + imported.module, target is not None

    def destination(self, gone: Symbol) -> Symbol | None:
        """The present symbol that this one became, through any number of moves."""
        symbol: Symbol | None = gone
        while symbol is not None and symbol.removed_at:
            symbol = self._successor(symbol)
        return symbol

    def file_destination(self, gone: SourceFile) -> SourceFile | None:
        """The newer file that has this one's content, or most of its symbols."""
        newer = {path: file for path, file in self.files.items() if file.added_at > gone.added_at}
        if gone.digest not in (None, hash(b"")):
            for file in newer.values():
                if file.digest == gone.digest:
                    return file
        outermost = [symbol for symbol in gone.parsed.symbols.values() if "." not in symbol.name]
        homes = Counter(found.path for found in map(self.destination, outermost) if found and found.path in newer)
        return next((newer[path] for path, count in homes.items() if count * 2 > len(outermost)), None)

    def _successor(self, gone: Symbol) -> Symbol | None:
        # A symbol that was there all along is a namesake, not a destination.
        newer = [symbol for symbol in (*self.symbols(), *self.gone_symbols.values()) if symbol.added_at > gone.added_at]
        newer = [symbol for symbol in newer if not symbol.removed_at or symbol.removed_at > gone.removed_at]
        owner = self.gone_symbols.get(f"{gone.path}::{gone.name.rpartition('.')[0]}")
        new_owner = self._successor(owner) if owner else None
        with_owner = f"{new_owner.id}.{gone.bare_name}" if new_owner else None

        def evidence(symbol: Symbol) -> tuple[bool, ...]:
            same_name = symbol.name == gone.name
            same_body = gone.body in (symbol.body, (symbol.original or symbol).body)
            replaces = symbol.added_at >= gone.removed_at
            # Unrelated classes often have a method in common, such as an __init__ that stores its argument.
            stranger = symbol.kind == gone.kind == "method" and symbol.bare_name.startswith("__")
            renamed = same_body and not gone.trivial and not stranger
            return symbol.id == with_owner, same_name and same_body, renamed, same_name and replaces

        best = max(newer, key=evidence, default=None)
        return best if best and any(evidence(best)) else None

    def _update(self, file: SourceFile, real: str, status: os.stat_result, seen: Listings) -> None:
        stamp = (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino)
        if stamp == file.stamp:
            return
        # A file written just now can be written again without its times changing.
        file.stamp = stamp if time.time_ns() - status.st_mtime_ns > _CLOCK_GRAIN_NS else None
        if status.st_size > _LARGEST_FILE:
            file.problem, file.digest = "is larger than 1 MB, so it is not indexed", None
            return
        try:
            self._secrets.check_name(Path(real), file.path, seen)
            data = Path(real).read_bytes()
        except WithheldError:
            file.problem, file.digest = _WITHHELD, None
            return
        except OSError as error:
            file.problem, file.digest, file.stamp = f"cannot be read ({error.strerror})", None, None
            return
        if hash(data) == file.digest:
            return
        file.digest = hash(data)
        try:
            text = text_of(data)
            self._secrets.check_text(Path(real), file.path, text)
            parsed = parse(file.path, text)
        except WithheldError:
            file.problem = _WITHHELD
            return
        except NotTextError as error:
            file.problem = str(error)
            return
        except SyntaxError as error:
            where = f"line {error.lineno}: " if error.lineno else ""
            file.problem = f"does not parse ({where}{error.msg})"
            file.words = frozenset(re.findall(r"\w+", text))
            return
        self._note_changes(file.parsed, parsed)
        file.parsed, file.problem, file.words = parsed, "", frozenset()

    def _note_changes(self, old: Parsed, new: Parsed) -> None:
        for name, symbol in new.symbols.items():
            if earlier := old.symbols.get(name):
                symbol.added_at, symbol.original = earlier.added_at, earlier.original or earlier
            else:
                symbol.added_at = self._refreshes
            self.gone_symbols.pop(symbol.id, None)
        for name, symbol in old.symbols.items():
            if name not in new.symbols:
                symbol.removed_at = self._refreshes
                self.gone_symbols[symbol.id] = symbol


def _python_files(root: Path, passed_over: list[str]) -> Iterator[tuple[str, str, os.stat_result]]:
    """Links are not followed: what they lead to is outside the project, or is found under its own name."""
    pending = [(str(root), "")]
    while pending:
        folder, prefix = pending.pop()
        try:
            entries = list(os.scandir(folder))
        except OSError:
            passed_over.append(f"{prefix} (unreadable)")
            continue
        if prefix and any(entry.name in ENVIRONMENT_MARKS for entry in entries):
            continue
        for entry in entries:
            if entry.name in _SKIPPED_FOLDERS:
                continue
            path = prefix + well_formed(entry.name)
            try:
                if entry.name.startswith(".") or entry.is_symlink():
                    if entry.name.endswith(".py") or entry.is_dir():
                        passed_over.append(f"{path} ({'a link' if entry.is_symlink() else 'hidden'})")
                elif entry.is_dir(follow_symlinks=False):
                    pending.append((entry.path, f"{path}/"))
                elif entry.name.endswith(".py") and entry.is_file(follow_symlinks=False):
                    yield path, entry.path, entry.stat()
            except OSError:
                continue
