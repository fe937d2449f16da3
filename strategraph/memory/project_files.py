"""The instruction files of a project and of its user, gathered for the system prompt."""

import contextlib
import os
import re
import stat
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

from strategraph._files import NotTextError, text_of
from strategraph.toolkits.secret_files import SecretFiles, WithheldError
from strategraph.toolkits.workspace import is_store_file, repository_top

_FOLDERS = (".strategraph", ".krnl")
_NAMES = ("AGENTS.md", "KRNL.md", "CLAUDE.md")
_LONG_CHARACTERS = 40_000
_MAX_BYTES = 1_000_000
_DEEPEST_IMPORT = 5
_MARKDOWN = re.compile(r"\.(mdc?|markdown)$|rules$", re.IGNORECASE)
# An address has a word before its @, and a decorator's call has a bracket after its name.
_IMPORT = re.compile(r"""(?<![^\s(\["'“*])@((?:\\ |[^\s@()\[\]<>"'“”*,;#、。，（）])++)(?![(@])""")


@dataclass(frozen=True)
class Instructions:
    """`text` is ready for the system prompt."""

    text: str
    warnings: list[str]


class _SkippedError(Exception):
    """Why a file was not read, and the remedy."""


def default_user_file() -> Path:
    """Where the user-wide AGENTS.md is, or would be."""
    configured = Path(os.environ.get("XDG_CONFIG_HOME", ""))
    # The XDG specification says to ignore a relative path, which would let a project supply the user's file.
    base = configured if configured.is_absolute() else Path(os.path.expanduser("~/.config"))
    path = base / "strategraph" / "AGENTS.md"
    return next(iter(_spellings(path)), path)


def read_instructions(root: Path, user_file: Path | None) -> Instructions:
    """Read the user's file, then those from the repository's top down to `root`. Problems become warnings."""
    reader = _Reader(Path(os.path.realpath(root)))
    for path in _spellings(Path(os.path.expanduser(user_file))) if user_file else ():
        reader.load(path, f"the user's {path.name}", confined=False)
    for path in reader.candidates():
        reader.load(path, reader.label(path))
    return Instructions("\n\n".join(reader.sections.values()), reader.warnings)


class _Reader:
    """One reading: what it has loaded, and what it has passed over."""

    def __init__(self, root: Path) -> None:
        self.sections: dict[str, str] = {}
        self.warnings: list[str] = []
        self._root = root
        self._top = repository_top(root) or root
        self._visited: set[Path] = set()

    def candidates(self) -> Iterator[Path]:
        for level in (each for each in (*reversed(self._root.parents), self._root) if each.is_relative_to(self._top)):
            for folder in (level, *(found for name in _FOLDERS for found in _spellings(level / name))):
                for name in _NAMES:
                    yield from _spellings(folder / name)

    def label(self, path: Path) -> str:
        return Path(os.path.relpath(path, self._root)).as_posix()

    def load(self, path: Path, label: str, confined: bool = True, depth: int = 0) -> None:
        """The file, and after it those that it imports."""
        target = Path(os.path.realpath(path))
        if target in self._visited:
            return
        try:
            if depth > _DEEPEST_IMPORT:
                raise _SkippedError(f"imports go only {_DEEPEST_IMPORT} deep. Import it from a file higher up.")
            self._visited.add(target)
            text = self._read_chosen(target, path) if confined and (depth or target != path) else _read(target)
        except _SkippedError as reason:
            self.warnings.append(f"Skipped {label}: {reason}")
            return
        self._add(text, label)
        for name in _imports_in(text) if confined else ():
            imported = target.parent / os.path.expanduser(name)
            # Any other word after an @ is a decorator, a package or a person.
            if os.path.isfile(imported) or name.lower().endswith(".md"):
                inside = Path(os.path.normpath(imported)).is_relative_to(self._top)
                with contextlib.suppress(UnicodeError):  # The locale cannot spell that name.
                    self.load(imported, self.label(imported) if inside else name, depth=depth + 1)

    def _read_chosen(self, target: Path, path: Path) -> str:
        """A cloned repository chooses its links and imports, so they must not reach the user's secrets."""
        if not target.is_relative_to(self._top):
            raise _SkippedError("it leads outside the project. Copy the text into the project to use it.")
        # Secrets inside the project, as in .env and .git/config, are hidden and are not Markdown.
        hidden = any(part.startswith(".") for part in target.relative_to(self._top).parts)
        if hidden and not _MARKDOWN.search(target.name):
            raise _SkippedError("it leads to a hidden file that may hold secrets. Use a Markdown file instead.")
        if is_store_file(target):
            raise _SkippedError("it leads to an open database. Use a Markdown file instead.")
        secrets = SecretFiles(self._top)
        try:
            if os.path.exists(target):
                secrets.check_name(target, str(path))
            secrets.check_text(target, str(path), text := _read(target))
        except WithheldError:
            raise _SkippedError("it leads to a file of secrets. Use a Markdown file instead.") from None
        return text

    def _add(self, text: str, label: str) -> None:
        key = unicodedata.normalize("NFC", text)
        if not text or key in self.sections:
            return
        self.sections[key] = f"## Instructions from {label}\n\n{text}"
        if len(text) > _LONG_CHARACTERS:
            self.warnings.append(
                f"Loaded all of {label}, but its {len(text):,} characters go into every request. "
                f"Shorten it to {_LONG_CHARACTERS:,} or fewer."
            )


def _spellings(path: Path) -> list[Path]:
    """The entries that have this name in any letter case, the exact one first."""
    try:
        names = [name for name in os.listdir(path.parent) if name.lower() == path.name.lower()]
    except OSError:
        return [path] if os.path.lexists(path) else []
    return [path.with_name(name) for name in sorted(names, key=lambda name: (name != path.name, name))]


def _read(path: Path) -> str:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise _SkippedError("it is not a regular file. Replace it with a text file, or rename it.")
        with open(path, "rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except FileNotFoundError:
        raise _SkippedError("it leads to a file that does not exist. Repair or remove the link or import.") from None
    except OSError as error:
        raise _SkippedError(f"it cannot be read ({error.strerror}). Make it readable, or remove it.") from None
    if len(data) > _MAX_BYTES:
        raise _SkippedError("it is larger than 1 MB. Keep the instructions in it and move the rest to other files.")
    try:
        text = text_of(data)
    except NotTextError as error:
        raise _SkippedError(f"it {error}.") from None
    return text.replace("\x00", "").strip().strip("\ufeff\x1a").strip()


def _imports_in(text: str) -> Iterator[str]:
    """The paths that a Markdown text may name as `@file`, in order. Code and HTML comments name none."""
    if "@" not in text:
        return
    # These two rules would take the underscores and backslashes out of a path.
    for block in MarkdownIt().disable(["emphasis", "escape"]).parse(text):
        for token in block.children or ():
            for path in _IMPORT.findall(token.content) if token.type == "text" else ():
                yield path.replace("\\ ", " ").replace("\\", "/").rstrip(".:!?")
