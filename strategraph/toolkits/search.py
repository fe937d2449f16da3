"""The tool that searches a folder."""

import fnmatch
import math
import os
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from strategraph._files import NotTextError, text_of
from strategraph.errors import ToolError
from strategraph.runtime.tools import tool
from strategraph.toolkits.workspace import Workspace, bytes_of, is_store_file

_SKIPPED = frozenset(
    {".git", ".hg", ".svn", ".strategraph", ".venv", ".tox", "node_modules", "__pycache__"}
    | {".mypy_cache", ".pytest_cache", ".ruff_cache"}
)
_MOST_MATCHES = 100
_LONGEST_LINE = 240
_MOST_REPEATS = 100_000
_SECONDS = 10.0


def search_tool(workspace: Workspace) -> Callable[..., Any]:
    @tool(idempotent=True)
    def search_files(pattern: str, path: str = ".", glob: str = "*", literal: bool = False) -> str:
        """Find the lines that match a pattern. Binary files, .git and installed packages are skipped.

        Args:
            pattern: A regular expression. Start it with (?i) to ignore case.
            path: The folder or file to search.
            glob: Only files whose name or path matches this, such as "*.py".
            literal: Take the pattern as plain text.
        """
        compiled = _compile(re.escape(pattern) if literal else pattern)
        start, deadline = workspace.locate(path), time.monotonic() + _SECONDS
        found: list[str] = []
        try:
            for file in _files_under(start) if start.is_dir() else [start]:
                name = file.relative_to(workspace.root).as_posix()
                _seconds_until(deadline)
                for number, line in enumerate(_lines_of(file) if _is_chosen(name, glob) else (), 1):
                    if match := compiled.search(line, timeout=_seconds_until(deadline)):
                        if len(found) == _MOST_MATCHES:
                            return "\n".join([*found, "[There are more. Narrow the pattern, path or glob.]"])
                        found.append(f"{name}:{number}: {_around(line, match.start())}")
        except TimeoutError:
            found.append(f"[Stopped after {_SECONDS:g} seconds. Simplify the pattern, or narrow the path or glob.]")
        return "\n".join(found) or "No line matches."

    return search_files


def _compile(pattern: str) -> Any:
    # Unlike `re`, it can give up on a pattern that backtracks for ever.
    import regex  # type: ignore[import-untyped, unused-ignore]

    # It unrolls counted repeats, and that has no time-out.
    if math.prod(int(count[:9]) or 1 for count in re.findall(r"\{0*(\d+)", pattern)) > _MOST_REPEATS:
        raise ToolError("The pattern's repeat counts are too large. Use + or * in their place.")
    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise ToolError(f"The pattern is no regular expression ({error}). For plain text, set literal.") from None


def _seconds_until(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return left


def _files_under(start: Path) -> Iterator[Path]:
    """Links are not followed: what they lead to is either outside, or found under its own name."""
    for folder, folders, names in os.walk(start):
        folders[:] = sorted(name for name in folders if not _is_skipped(Path(folder, name)))
        yield from (file for name in sorted(names) if not os.path.islink(file := Path(folder, name)))


def _is_skipped(folder: Path) -> bool:
    is_environment = any(os.path.exists(folder / sign) for sign in ("pyvenv.cfg", "conda-meta"))
    # os.walk would follow a Windows junction.
    return folder.name in _SKIPPED or is_environment or Path(os.path.realpath(folder)) != folder


def _is_chosen(name: str, glob: str) -> bool:
    glob = glob.removeprefix("./") or "*"
    if braces := re.search(r"\{([^{}]*)\}", glob):
        globs = [glob.replace(braces[0], choice, 1) for choice in braces[1].split(",")]
    else:
        globs = [glob]
    # A star spans folders here, so "**/" adds only the case of no folder at all.
    return any(fnmatch.fnmatch(f"/{name}", f"*/{form}") for g in globs for form in (g, g.replace("**/", "")))


def _lines_of(file: Path) -> list[str]:
    try:
        text = None if is_store_file(file) else text_of(bytes_of(file, file.name))
    except (ToolError, NotTextError, OSError):
        return []
    return text.removesuffix("\n").split("\n") if text else []


def _around(line: str, at: int) -> str:
    if len(line) <= _LONGEST_LINE:
        return line
    start = max(at - _LONGEST_LINE // 3, 0)
    return "…" * (start > 0) + line[start : start + _LONGEST_LINE] + "…" * (start + _LONGEST_LINE < len(line))
