"""What git ignores, worked out without running it."""

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from strategraph._files import text_of


@dataclass(frozen=True)
class _Rule:
    folder: str
    pattern: re.Pattern[str]
    ignores: bool
    only_folders: bool


@dataclass(frozen=True)
class IgnoreRules:
    """The rules in force in one folder, the strongest last."""

    rules: tuple[_Rule, ...] = ()

    @classmethod
    def above(cls, start: Path, root: Path) -> "IgnoreRules":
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

    def entering(self, folder: Path) -> "IgnoreRules":
        inherited, files = self.rules, [folder / ".gitignore"]
        if os.path.exists(folder / ".git"):
            settings = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))
            inherited, files = (), [settings / "git" / "ignore", folder / ".git" / "info" / "exclude", *files]
        return IgnoreRules((*inherited, *(rule for file in files for rule in _read(file, folder))))

    def ignores(self, path: Path, is_folder: bool) -> bool:
        name = path.as_posix()
        for rule in reversed(self.rules):
            match = (is_folder or not rule.only_folders) and rule.pattern.search(name.removeprefix(rule.folder))
            # pathspec marks with a group a match on a folder above, which would let "!src/" bring back all in it.
            if match and not match.lastgroup:
                return rule.ignores
        return False


def repository_top(start: Path) -> Path | None:
    return next((folder for folder in (start, *start.parents) if os.path.exists(folder / ".git")), None)


def _read(file: Path, folder: Path) -> Iterator[_Rule]:
    try:
        lines = text_of(file.read_bytes()).split("\n") if file.is_file() else []
    except (OSError, ValueError):
        return
    from pathspec import GitIgnoreSpec  # Only a search needs it, and it slows the package's import.

    for line in lines:
        only_folders = line.rstrip().endswith("/")
        with contextlib.suppress(ValueError, re.error):  # Git passes over a line that is no pattern.
            for each in GitIgnoreSpec.from_lines([line.rstrip()[:-1] if only_folders else line]).patterns:
                if each.include is not None and each.regex:
                    yield _Rule(folder.as_posix().rstrip("/") + "/", each.regex, each.include, only_folders)
