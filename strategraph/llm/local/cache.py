"""The folder of finished models. An entry appears whole or not at all."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from strategraph._cache import cache_dir
from strategraph.errors import ModelError
from strategraph.llm.local.progress import say


def cached(name: str, build: Callable[[Path, Path], None], *, identity: str) -> Path:
    """Return the GGUF file cached for `identity`, calling `build(target, scratch)` if there is none.

    `build` writes GGUF files into the empty folder `target`. What it puts in `scratch` survives a
    failure, so that an interrupted conversion does not repeat a finished download.
    """
    readable = re.sub(r"[^\w.-]+", "--", name, flags=re.ASCII)[:80]
    entry = cache_dir() / "models" / f"{readable}-{hashlib.sha256(os.fsencode(identity)).hexdigest()[:10]}"
    try:
        if not _files(entry):
            _fill(entry, name, build)
        return _files(entry)[0]
    except OSError as error:
        raise ModelError(
            f"Cannot store {name} in {cache_dir()} ({error.strerror or error}): free some disk space, "
            "or set STRATEGRAPH_CACHE to a folder that you can write to."
        ) from error


def _files(entry: Path) -> list[Path]:
    # Sorted, so that the first part of a split model comes first.
    return sorted(entry.glob("*.[gG][gG][uU][fF]"))


def _fill(entry: Path, name: str, build: Callable[[Path, Path], None]) -> None:
    from filelock import FileLock, Timeout

    entry.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{entry}.lock")
    try:
        lock.acquire(timeout=1)
    except Timeout:
        say(f"Waiting for another run to finish preparing {name}")
        lock.acquire()
    try:
        if not _files(entry):
            _build(entry, build)
    finally:
        lock.release()


def _build(entry: Path, build: Callable[[Path, Path], None]) -> None:
    target, scratch = Path(f"{entry}.partial"), Path(f"{entry}.download")
    # A killed process leaves its target behind, and a user may have emptied the entry.
    for leftover in (target, entry):
        shutil.rmtree(leftover, ignore_errors=True)
    target.mkdir()
    try:
        build(target, scratch)
        for file in _files(target):
            # Without this, a power cut could keep the rename and lose the contents.
            with file.open("rb+") as written:
                os.fsync(written.fileno())
        target.rename(entry)
    finally:
        shutil.rmtree(target, ignore_errors=True)
    shutil.rmtree(scratch, ignore_errors=True)
