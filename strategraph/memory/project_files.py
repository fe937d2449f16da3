"""The instruction files of a project and of its user, gathered for the system prompt."""

import os
import re
import stat
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from strategraph._files import NotTextError, text_of
from strategraph.toolkits.secret_files import SecretFiles, WithheldError

_FOLDERS = (".strategraph", ".krnl")
_NAMES = ("AGENTS.md", "KRNL.md", "CLAUDE.md")
_LONG_CHARACTERS = 40_000
_MAX_BYTES = 1_000_000


@dataclass(frozen=True)
class Instructions:
    """`text` is ready for the system prompt, and `files` names the files in it, in order."""

    text: str = ""
    files: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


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
    """Read the user's file, then those in the root, `.strategraph/` and `.krnl/`. Problems become warnings."""
    root = Path(os.path.realpath(root))
    sections: dict[str, str] = {}
    files: list[str] = []
    warnings: list[str] = []
    visited: set[str] = set()
    for label, path, confined in _candidates(root, user_file):
        target = os.path.realpath(path)
        if target in visited:
            continue
        visited.add(target)
        try:
            if confined:
                _check_target(Path(target), path, root)
            text = _read(target)
            if confined and Path(target) != path:
                secrets = SecretFiles(root)
                secrets.check_name(Path(target), label)
                secrets.check_text(Path(target), label, text)
        except WithheldError:
            warnings.append(f"Skipped {label}: it is a link to a file of secrets. Link to a Markdown file instead.")
            continue
        except _SkippedError as reason:
            warnings.append(f"Skipped {label}: {reason}")
            continue
        key = unicodedata.normalize("NFC", text)
        if not text or key in sections:
            continue
        sections[key] = f"## Instructions from {label}\n\n{text}"
        files.append(label)
        if len(text) > _LONG_CHARACTERS:
            warnings.append(
                f"Loaded all of {label}, but its {len(text):,} characters go into every request. "
                f"Shorten it to {_LONG_CHARACTERS:,} or fewer."
            )
    return Instructions("\n\n".join(sections.values()), files, warnings)


def _candidates(root: Path, user_file: Path | None) -> Iterator[tuple[str, Path, bool]]:
    """Each file's label and path, and whether it must stay inside the project."""
    if user_file is not None:
        for path in _spellings(Path(os.path.expanduser(user_file))):
            yield f"the user's {path.name}", path, False
    for folder in (root, *(found for name in _FOLDERS for found in _spellings(root / name))):
        for name in _NAMES:
            for path in _spellings(folder / name):
                yield path.relative_to(root).as_posix(), path, True


def _spellings(path: Path) -> list[Path]:
    """The entries that have this name in any letter case, the exact one first."""
    try:
        names = [name for name in os.listdir(path.parent) if name.lower() == path.name.lower()]
    except OSError:
        return [path] if os.path.lexists(path) else []
    return [path.with_name(name) for name in sorted(names, key=lambda name: (name != path.name, name))]


def _check_target(target: Path, path: Path, root: Path) -> None:
    """A cloned repository chooses its links, so they must not reach the user's secrets."""
    if not target.is_relative_to(root):
        raise _SkippedError("it is a link that leads outside the project. Copy the text into the project to use it.")
    # Secrets inside the project, as in .env and .git/config, are hidden and are not Markdown.
    hidden = any(part.startswith(".") for part in target.relative_to(root).parts)
    if target != path and hidden and not re.search(r"\.(mdc?|markdown)$|rules$", target.name, re.IGNORECASE):
        raise _SkippedError("it is a link to a hidden file that may hold secrets. Link to a Markdown file instead.")


def _read(path: str) -> str:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise _SkippedError("it is not a regular file. Replace it with a text file, or rename it.")
        with open(path, "rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except FileNotFoundError:
        raise _SkippedError("it is a link to a file that does not exist. Repair or remove the link.") from None
    except OSError as error:
        raise _SkippedError(f"it cannot be read ({error.strerror}). Make it readable, or remove it.") from None
    if len(data) > _MAX_BYTES:
        raise _SkippedError("it is larger than 1 MB. Keep the instructions in it and move the rest to other files.")
    try:
        text = text_of(data)
    except NotTextError as error:
        raise _SkippedError(f"it {error}.") from None
    return text.replace("\x00", "").strip().strip("\ufeff\x1a").strip()
