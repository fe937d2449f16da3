"""Every run in a folder, and an account of the files that gave none."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from strategraph._text import counted, first_few, one_line
from strategraph.stores.opening import is_database
from strategraph.transcripts import reading
from strategraph.transcripts.files import load_file, with_warnings
from strategraph.transcripts.formats import KNOWN
from strategraph.transcripts.parsing import EmptyFile, NoReply, Problem, UnknownFormat, described
from strategraph.transcripts.transcript import Transcript

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj")
_NEVER_A_LOG = re.compile(r"^(readme|licen[cs]e|copying|notice|changelog)\b|\.(png|jpe?g|gif|webp)$", re.IGNORECASE)
_REASONS: dict[type[Problem], str] = {
    EmptyFile: "with no content",
    NoReply: "with no reply from the model",
    UnknownFormat: "in an unknown format",
}
_NOT_JSON = "with no JSON messages"
_NAMES_SHOWN = 3


def load_folder(folder: Path) -> list[Transcript]:
    found: list[Transcript] = []
    passed_over: dict[str, list[str]] = {}

    def pass_over(path: Path, problem: Problem | None) -> None:
        name = str(path.relative_to(folder))
        reason = _REASONS.get(type(problem)) if problem else _NOT_JSON
        if problem and not reason:
            name += f" ({one_line(': '.join(filter(None, [', '.join(problem.places), problem.cause])), 160)})"
        passed_over.setdefault(reason or "that could not be read", []).append(name)

    for path in _files(folder, pass_over):
        try:
            # Opening a store's files in the usual way would drop the locks that this process has on them.
            if path.name.endswith(("-shm", "-wal")) or is_database(path):
                pass_over(path, Problem("a database in a folder is not read. Name a store as a source"))
            elif path.suffix.lower() in _JSON_SUFFIXES or reading.starts_as_json(path):
                found += load_file(path, in_folder=True)
            elif not _NEVER_A_LOG.search(path.name):
                pass_over(path, None)
        except Problem as problem:
            pass_over(path, problem)
    accounts = [_account(reason, names) for reason, names in passed_over.items()]
    if not found:
        remedy = [KNOWN] if passed_over.keys() & {_REASONS[UnknownFormat], _NOT_JSON} else []
        raise Problem(". ".join(["the folder has no transcripts", *(f"It has {a}" for a in accounts), *remedy]))
    return with_warnings(found, [described(Problem(f"passed over {account}"), str(folder)) for account in accounts])


def _account(reason: str, names: list[str]) -> str:
    return f"{counted(len(names), 'file')} {reason}: {first_few(names, _NAMES_SHOWN)}"


def _files(folder: Path, pass_over: Callable[[Path, Problem], None]) -> Iterator[Path]:
    def on_error(error: OSError) -> None:
        pass_over(Path(error.filename), Problem(f"the folder cannot be read: {error.strerror}"))

    for parent, folders, names in os.walk(folder, onerror=on_error):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        for link in filter(os.path.islink, (Path(parent, name) for name in folders)):
            pass_over(link, Problem("a link to a folder is not followed. Name it as a source"))
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if os.path.isfile(path):
                yield path
            else:
                pass_over(path, Problem("it is a broken link, or not a regular file"))
