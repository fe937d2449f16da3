"""From what follows "local/" in a model's name to a GGUF file on disk. A cached one appears whole or not at all."""

import hashlib
import os
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout

from strategraph._files import cache_dir
from strategraph.errors import ModelError

_HUB_NAME = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:/(?P<file>.+\.gguf))?", re.ASCII | re.IGNORECASE)


def model_file(source: str) -> Path:
    """Return the GGUF file for `source`, downloading and converting it first if need be.

    A model on disk wins over a repository of the same name.
    """
    path = Path(os.path.expanduser(source))
    hub_name = _HUB_NAME.fullmatch(source)
    try:
        if path.is_file():
            return path.resolve()
        if source and path.is_dir() and (not hub_name or (path / "config.json").exists()):
            return _from_folder(path.resolve())
        # In "a/b/x.gguf" or "a/x.gguf", a file that is missing from a folder is not a name on the hub.
        if hub_name and not (path.parent.is_dir() if hub_name["file"] else path.suffix.lower() == ".gguf"):
            return _from_hub(hub_name["repo"], hub_name["file"])
    except OSError as error:
        raise ModelError(f"Cannot read {path} ({error.strerror}): check the path and its permissions.") from error
    raise ModelError(
        f"There is no model at {source!r}: after local/, give the path of a .gguf file or of a folder of "
        "safetensors, or a hub repository as owner/repo or owner/repo/file.gguf."
    )


def _from_folder(folder: Path) -> Path:
    def build(target: Path, _scratch: Path) -> None:
        from strategraph.llm.local.convert import convert

        convert(folder, target / "model.gguf", str(folder))

    if not any(folder.glob("*.safetensors")):
        raise ModelError(f"{folder} holds no .safetensors file: name a folder that does, or a .gguf file.")
    inputs = sorted(file for file in folder.iterdir() if file.suffix in {".json", ".jinja", ".safetensors"})
    # Changed weights must not be served from an old conversion.
    version = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in inputs]
    return _cached(folder.name, build, identity=f"{folder}{version}")


def _from_hub(repo: str, file: str | None) -> Path:
    def build(target: Path, scratch: Path) -> None:
        from strategraph.llm.local.hub import fetch

        fetch(repo, file, target, scratch)

    name = f"{repo}/{file}" if file else repo
    return _cached(name, build, identity=name)


def _cached(name: str, build: Callable[[Path, Path], None], *, identity: str) -> Path:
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
    entry.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{entry}.lock")
    try:
        lock.acquire(timeout=1)
    except Timeout:
        print(f"Waiting for another run to finish preparing {name}", file=sys.stderr)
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
