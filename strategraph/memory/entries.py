"""Entries: what one session leaves for the next, and the project whose files they are about."""

import contextlib
import hashlib
import json
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from strategraph._text import digest, well_formed
from strategraph.errors import ConfigurationError
from strategraph.log.events import Data
from strategraph.log.store import Store
from strategraph.memory.error_keys import error_key, errors_in
from strategraph.memory.words import content_words
from strategraph.toolkits.workspace import is_store_file

_LARGEST_HASHED = 50_000_000


class Project:
    """The folder whose files entries are about, and its name in a store."""

    def __init__(self, root: str | os.PathLike[str], name: str | None) -> None:
        self.root = Path(root).expanduser().resolve()
        if not self.root.is_dir():
            raise ConfigurationError(f"The project {os.fsdecode(root)} is not a folder. Give the project's root.")
        check_label(project_name=name)
        self._name = name

    def owner(self, store: Store, user: str | None) -> str:
        check_label(user=user)
        return json.dumps([self._name or self._place(store), user])

    def relative(self, path: str) -> str:
        """With "/" between its parts. Raises ValueError for a path that leads outside."""
        full = self.root / path
        full = full if os.path.lexists(full) else self.root / path.replace("\\", "/")
        return Path(os.path.realpath(full)).relative_to(self.root).as_posix()

    def fingerprint(self, relative: str) -> str | None:
        """None for a file that has gone. Line ends do not count, since a checkout may change them."""
        file = self.root / relative
        try:
            size = file.stat().st_size
            if not file.is_file() or is_store_file(file):
                return ""
            if size > _LARGEST_HASHED:
                return f"{size} bytes"
            return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:20]
        except PermissionError:
            return ""
        except OSError:
            return None

    def _place(self, store: Store) -> str:
        """A store inside the project moves with it, so the folder's first path is kept as its name."""
        home, place = self.root / ".strategraph", well_formed(str(self.root))
        if Path(getattr(store, "path", "/")).resolve().parent == home:
            with contextlib.suppress(OSError), open(home / "project", "x", encoding="utf-8") as file:
                file.write(place)
            with contextlib.suppress(OSError, UnicodeError):
                return (home / "project").read_text(encoding="utf-8-sig").strip() or place
        return place


def check_label(**labels: object) -> None:
    for setting, label in labels.items():
        if label is not None and (not isinstance(label, str) or not label.strip()):
            raise ConfigurationError(f"{setting} must be text that is not empty, or None; got {label!r:.80}.")


EntryType = Literal["fact", "decision", "error", "solution"]
_LONGEST = 4_000
_MOST_FILES = 50


@dataclass(frozen=True)
class Entry:
    """One thing remembered.

    Attributes:
        id: Short, and the same whenever the same thing is written.
        type: "fact", "decision", "error" or "solution".
        key: Its category, such as "error:TypeError:..."; for a solution, "solution:" and the rest of its error's.
        content: The text.
        files: The files that it is about, relative to the project.
        solves: For a solution, the key of its error.
        changed: Those of its files that have changed since it was written.
        missing: Those that were deleted or renamed.
        time: When it was written, in Unix seconds.
    """

    id: str
    type: EntryType
    key: str
    content: str
    files: tuple[str, ...]
    solves: str | None
    changed: tuple[str, ...]
    missing: tuple[str, ...]
    time: float

    @property
    def stale(self) -> bool:
        """Whether a file of its has gone. A stale entry is never shown to a model."""
        return bool(self.missing)


def read_entries(records: Mapping[str, Data], project: Project) -> list[Entry]:
    """It reads their files, so call it off the event loop."""
    now = {path: project.fingerprint(path) for path in {path for r in records.values() for path in r["files"]}}
    return [
        Entry(
            key,
            *(record["type"], record["key"], record["content"], tuple(record["files"]), record["solves"]),
            changed=tuple(path for path, then in record["files"].items() if now[path] not in (then, None)),
            missing=tuple(path for path in record["files"] if now[path] is None),
            time=record["time"],
        )
        for key, record in records.items()
    ]


def new_record(
    project: Project, type: str, content: str, files: Iterable[str], solves: str | None, session: str
) -> tuple[str, Data]:
    """An entry's id and stored form. It reads the files, so call it off the event loop."""
    if type not in get_args(EntryType):
        raise ConfigurationError(f"An entry's type is fact, decision, error or solution, not {type!r}.")
    if not isinstance(content, str) or not content.strip():
        raise ConfigurationError("An entry needs content. Say what should be remembered.")
    if len(content) > _LONGEST:
        raise ConfigurationError(f"An entry holds up to {_LONGEST:,} characters, not {len(content):,}. Shorten it.")
    content, hashes = well_formed(content.strip()), _hashes(project, [files] if isinstance(files, str) else [*files])
    name = digest(json.dumps([type, content, sorted(hashes)]))[:8]
    key = error_key(content) if type == "error" else f"solution:{solves.partition(':')[2]}" if solves else type
    about = {"type": type, "key": key, "content": content, "files": hashes, "solves": solves}
    return name, {**about, "session": session, "time": time.time()}


def error_solved(content: str, records: Mapping[str, Data], session: str, seen: Sequence[str] = ()) -> str | None:
    """The error that a solution is for: one that the session wrote down, else one it quotes, else the last `seen`."""
    written = [r for r in records.values() if r["type"] == "error" and r["session"] == session]
    solved, words = {r["solves"] for r in records.values()}, content_words(content)
    quoted = errors_in(content)
    if quoted:
        written = [r for r in written if r["key"].split(":")[1] == quoted[0].split(":")[1]]
    if not quoted and seen and all(r["key"] in solved for r in written):
        return seen[-1]

    def likeness(record: Data) -> tuple[bool, int, float]:
        return record["key"] not in solved, len(words & content_words(record["content"])), record["time"]

    return max(written, key=likeness)["key"] if written else next(iter(quoted), None)


def _hashes(project: Project, files: list[str]) -> dict[str, str]:
    if len(files) > _MOST_FILES:
        raise ConfigurationError(f"An entry can name up to {_MOST_FILES} files. Name their folder instead.")
    hashes = {}
    for given in files:
        try:
            path = project.relative(str(given).strip())
        except ValueError:
            raise ConfigurationError(f"{given} is outside the project. Name only files inside it.") from None
        if (fingerprint := project.fingerprint(path)) is None:
            raise ConfigurationError(f"{given} does not exist. Give its path from the project's root, or leave it out.")
        if path != ".":
            hashes[path] = fingerprint
    return hashes
