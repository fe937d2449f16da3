"""A project's folder: whose memory it is, and how its files stand."""

import contextlib
import hashlib
import json
import os
from pathlib import Path

from strategraph._text import well_formed
from strategraph.errors import ConfigurationError
from strategraph.log.store import Store
from strategraph.toolkits.workspace import is_store_file

_LARGEST_HASHED = 50_000_000


class Project:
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
