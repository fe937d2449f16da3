"""The tool that searches a folder. It skips what git ignores, which it works out without running git."""

from __future__ import annotations

import contextlib
import fnmatch
import itertools
import math
import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import regex  # type: ignore[import-untyped, unused-ignore]
from pathspec import GitIgnoreSpec

from strategraph._files import NotTextError, text_of
from strategraph._text import first_few
from strategraph.errors import ToolError
from strategraph.toolkits.secret_files import Listings, WithheldError, has_secret_name
from strategraph.toolkits.workspace import Workspace, is_store_file, is_tools_folder, lines_of, repository_top
from strategraph.tools.tool import tool

_WITHHELD = "withheld as secrets"
_MAX_MATCHES = 100
_MAX_NAMED = 8
_LONGEST_LINE = 240
_MAX_REPEATS = 100_000
_SECONDS = 10.0
_BATCH = 200
# What could run on past a line's end, or mean something else there: negated classes, text anchors, look-arounds.
_NEEDS_SINGLE_LINES = re.compile(r"\[\^|\\[ADGWZz]|\(\?(?!i\)|:)|\(\*|[*+?}]\+")


def search_tool(workspace: Workspace) -> Callable[..., Any]:
    @tool(idempotent=True)
    def search_files(pattern: str, path: str = ".", glob: str = "*", literal: bool = False) -> str:
        """Find the lines that match a pattern. What is skipped, such as files that git ignores, is named.

        Args:
            pattern: A regular expression. Start it with (?i) to ignore case.
            path: The folder or file to search.
            glob: Only files whose name or path matches this, such as "*.py".
            literal: Take the pattern as plain text.
        """
        compiled = _compile(re.escape(pattern) if literal else pattern)
        return _Search(workspace, glob).run(compiled, path)

    return search_files


class _Search:
    """One call: what it found, and what it passed over."""

    def __init__(self, workspace: Workspace, glob: str) -> None:
        self._workspace, self._glob = workspace, glob
        self._deadline = time.monotonic() + _SECONDS
        self._found: list[str] = []
        self._skipped: dict[str, list[str]] = {}
        self._seen: Listings = {}

    def run(self, pattern: Any, path: str) -> str:
        file = start = self._workspace.locate(path)
        if start.is_file():
            self._workspace.secrets.check_name(start, path)
        try:
            for file in self._files_under(start) if start.is_dir() else [start]:
                self._look_in(file, pattern)
                if len(self._found) > _MAX_MATCHES:
                    self._found[_MAX_MATCHES:] = ["[There are more. Narrow the pattern, path or glob.]"]
                    break
        except TimeoutError:
            self._found.append(
                f"[Stopped after {_SECONDS:g} seconds, at {self._name(file)}. "
                "Simplify the pattern, or narrow the path or glob.]"
            )
        notes = [f"[Not searched, {why}: {_nearest(names)}]" for why, names in sorted(self._skipped.items())]
        return "\n".join([*(self._found or ["No line matches."]), *notes])

    def _look_in(self, file: Path, pattern: Any) -> None:
        name, secrets, earlier = self._name(file), self._workspace.secrets, len(self._found)
        try:
            if is_store_file(file) or not file.is_file():
                return self._skip(file, "not text")
            secrets.check_name(file, name, self._seen)
            for number, line, at in self._matches(lines_of(file, name, secrets), pattern):
                self._found.append(f"{name}:{number}: {_around(line, at)}")
                if len(self._found) > _MAX_MATCHES:
                    return
        except WithheldError:
            del self._found[earlier:]
            self._skip(file, _WITHHELD)
        except NotTextError:
            self._skip(file, "binary or in an unknown encoding")
        except TimeoutError:  # It is an OSError.
            raise
        except OSError:
            self._skip(file, "unreadable")

    def _matches(self, lines: Iterator[str], pattern: Any) -> Iterator[tuple[int, str, int]]:
        """Starting a timed search costs more than one line does, so many lines are ruled out at once."""
        singly, first = _NEEDS_SINGLE_LINES.search(pattern.pattern), 1
        while batch := list(itertools.islice(lines, _BATCH)):
            if singly or pattern.search("".join(batch), timeout=_seconds_until(self._deadline)):
                for number, line in enumerate((line.removesuffix("\n") for line in batch), first):
                    if match := pattern.search(line, timeout=_seconds_until(self._deadline)):
                        yield number, line, match.start()
            first += len(batch)

    def _files_under(self, start: Path) -> Iterator[Path]:
        """Links are not followed: what they lead to is either outside, or found under its own name."""
        inherited = {start: _IgnoreRules.above(start, self._workspace.root)}
        for parent, folders, names in os.walk(start, onerror=lambda e: self._skip(Path(e.filename), "unreadable")):
            here = Path(parent)
            rules = inherited.pop(here).entering(here)
            folders[:] = [name for name in sorted(folders) if self._admits(here / name, rules, is_folder=True)]
            inherited |= {here / name: rules for name in folders}
            for file in (here / name for name in sorted(names)):
                if _is_chosen(self._name(file), self._glob) and self._admits(file, rules, is_folder=False):
                    yield file

    def _admits(self, entry: Path, rules: _IgnoreRules, is_folder: bool) -> bool:
        _seconds_until(self._deadline)
        # os.walk would follow a Windows junction.
        if os.path.islink(entry) or (is_folder and Path(os.path.realpath(entry)) != entry):
            self._skip(entry, "links")
        elif is_folder and is_tools_folder(entry):
            self._skip(entry, "tools' folders")
        elif rules.ignores(entry, is_folder) and (is_folder or not self._workspace.secrets.is_allowed(entry)):
            is_secret = not is_folder and has_secret_name(entry)
            self._skip(entry, _WITHHELD if is_secret else "ignored by git (give one as the path to search it)")
        else:
            return True
        return False

    def _skip(self, entry: Path, why: str) -> None:
        self._skipped.setdefault(why, []).append(self._name(entry) + "/" * os.path.isdir(entry))

    def _name(self, entry: Path) -> str:
        return entry.relative_to(self._workspace.root).as_posix()


def _nearest(names: list[str]) -> str:
    return first_few(sorted(names, key=lambda name: (name.rstrip("/").count("/"), name)), _MAX_NAMED)


def _compile(pattern: str) -> Any:
    """With `regex`, which unlike `re` can give up on a pattern that backtracks for ever."""
    # It unrolls counted repeats, and that has no time-out.
    if math.prod(int(count[:9]) or 1 for count in re.findall(r"\{0*(\d+)", pattern)) > _MAX_REPEATS:
        raise ToolError("The pattern's repeat counts are too large. Use + or * in their place.")
    try:
        return regex.compile(pattern, regex.MULTILINE)
    except (regex.error, RecursionError) as error:
        raise ToolError(f"The pattern is no regular expression ({error}). For plain text, set literal.") from None


def _seconds_until(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return left


def _is_chosen(name: str, glob: str) -> bool:
    glob = glob.removeprefix("./") or "*"
    if braces := re.search(r"\{([^{}]*)\}", glob):
        globs = [glob.replace(braces[0], choice, 1) for choice in braces[1].split(",")]
    else:
        globs = [glob]
    # A star spans folders here, so "**/" adds only the case of no folder at all.
    return any(fnmatch.fnmatch(f"/{name}", f"*/{form}") for g in globs for form in (g, g.replace("**/", "")))


def _around(line: str, at: int) -> str:
    if len(line) <= _LONGEST_LINE:
        return line
    start = max(at - _LONGEST_LINE // 3, 0)
    return "…" * (start > 0) + line[start : start + _LONGEST_LINE] + "…" * (start + _LONGEST_LINE < len(line))


@dataclass(frozen=True)
class _Rule:
    folder: str
    pattern: re.Pattern[str]
    ignores: bool
    only_folders: bool


@dataclass(frozen=True)
class _IgnoreRules:
    """The rules in force in one folder, the strongest last."""

    rules: tuple[_Rule, ...] = ()

    @classmethod
    def above(cls, start: Path, root: Path) -> _IgnoreRules:
        """Those of the folders above `start`, up to its repository's top, or else to `root`."""
        top = repository_top(start) or root
        rules = cls()
        for folder in reversed(start.parents):
            if folder.is_relative_to(top):
                rules = rules.entering(folder)
                # Whoever names an ignored folder wants it searched.
                if rules.ignores(folder / start.relative_to(folder).parts[0], is_folder=True):
                    rules = cls()
        return rules

    def entering(self, folder: Path) -> _IgnoreRules:
        inherited, files = self.rules, [folder / ".gitignore"]
        if os.path.exists(folder / ".git"):
            settings = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))
            inherited, files = (), [settings / "git" / "ignore", folder / ".git" / "info" / "exclude", *files]
        return _IgnoreRules((*inherited, *(rule for file in files for rule in _read_rules(file, folder))))

    def ignores(self, path: Path, is_folder: bool) -> bool:
        name = path.as_posix()
        for rule in reversed(self.rules):
            match = (is_folder or not rule.only_folders) and rule.pattern.search(name.removeprefix(rule.folder))
            # pathspec marks with a group a match on a folder above, which would let "!src/" bring back all in it.
            if match and not match.lastgroup:
                return rule.ignores
        return False


def _read_rules(file: Path, folder: Path) -> Iterator[_Rule]:
    try:
        lines = text_of(file.read_bytes()).split("\n") if file.is_file() else []
    except (OSError, ValueError):
        return
    for line in lines:
        only_folders = line.rstrip().endswith("/")
        with contextlib.suppress(ValueError, re.error):  # Git passes over a line that is no pattern.
            for each in GitIgnoreSpec.from_lines([line.rstrip()[:-1] if only_folders else line]).patterns:
                if each.include is not None and each.regex:
                    yield _Rule(folder.as_posix().rstrip("/") + "/", each.regex, each.include, only_folders)
