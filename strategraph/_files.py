"""A user's files: reading their bytes as text, writing them whole or not at all, and the folder for cached ones."""

import contextlib
import errno
import io
import os
import re
import secrets
import stat
import sys
import tokenize
from pathlib import Path

import platformdirs
from charset_normalizer import from_bytes

from strategraph._text import plain_line_ends, well_formed
from strategraph.errors import ConfigurationError

_WIDE = ["utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"]
_LEGACY = ["cp1252", "cp1251", "gbk", "cp950", "cp932", "euc_jp", "euc_kr"]
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_NON_LATIN_WORD = re.compile(rb"(?:[\x80-\xff]{2}|[\x81-\x9f][@-~]){2,}")
_WESTERN_PUNCTUATION = frozenset("…‘’“”•–—«»\xa0".encode("cp1252"))
_SYMBOL = re.compile(rb"(?<=\0)[\x1b!-@\[-`{-~](?=\0)")
_NON_ASCII = re.compile(rb"(?:[\x80-\xff][@-~]?)+")


class NotTextError(ValueError):
    """Its message gives the cause, and follows the file's name."""


def encoding_of(data: bytes) -> str:
    """The codec that reads and writes `data`. It keeps a byte-order mark as a character."""
    if marked := [name for name in (*_WIDE, "utf-8") if data.startswith("\ufeff".encode(name))]:
        return marked[0]
    head = data[:4096]
    if 0 in head and len(_CONTROL.findall(head)) > max(len(head) / 100, 1):
        # The library takes the many symbols of code or JSON for noise.
        return _guess(_SYMBOL.sub(b" ", head[: len(head) // 2 * 2]), _WIDE, "is binary data, not text")
    # The library is not asked about what it misreads: UTF-8 with a damaged byte, and a few accents among ASCII.
    text = data.decode(errors="replace")
    damaged, intact = text.count("\ufffd") - data.count("\ufffd".encode()), len(data) - len(text)
    if intact and damaged <= max(intact / 4, 1):
        return "utf-8"
    if declared := _declared(head):
        return declared
    if not (damaged and any(len(set(word[0]) - _WESTERN_PUNCTUATION) > 2 for word in _NON_LATIN_WORD.finditer(data))):
        return "cp1252" if damaged > intact else "utf-8"
    # The code around a comment would outweigh it.
    words = b" ".join(word[0] for word, _ in zip(_NON_ASCII.finditer(data), range(500), strict=False))
    return _guess(words + b" ", _LEGACY, "is not UTF-8, and its encoding cannot be told. Save it as UTF-8")


def _guess(sample: bytes, candidates: list[str], otherwise: str) -> str:
    sample *= 1 + 256 // len(sample)  # It tells no language from a few letters.
    best, second, *_ = *from_bytes(sample, cp_isolation=candidates, preemptive_behaviour=False), None, None
    if not best or (second and best.coherence - second.coherence < 0.05 and second.chaos - best.chaos < 0.05):
        raise NotTextError(otherwise)
    return best.encoding.replace("_", "-")


def _declared(head: bytes) -> str | None:
    """What a comment such as `# coding: koi8-r` names, if that is not UTF-8."""
    with contextlib.suppress(SyntaxError, LookupError, ValueError):
        name, _ = tokenize.detect_encoding(io.BytesIO(head.decode("ascii", "ignore").encode()).readline)
        if name != "utf-8" and "# a\n".encode(name) == b"# a\n":
            return "cp1252" if name in ("iso-8859-1", "ascii") else name
    return None


def text_of(data: bytes, encoding: str | None = None) -> str:
    """With plain line ends and no byte-order mark. A damaged byte becomes U+FFFD."""
    return plain_line_ends(data.decode(encoding or encoding_of(data), "replace").removeprefix("\ufeff"))


def write_file(path: str | os.PathLike[str], content: str | bytes, encoding: str = "utf-8") -> None:
    try:
        write_bytes(path, content if isinstance(content, bytes) else well_formed(content).encode(encoding))
    except OSError as error:
        remedy = "Make room on the disk" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Check the folder"
        raise ConfigurationError(f"Cannot write {path}: {error.strerror}. {remedy}.") from error


def write_bytes(path: str | os.PathLike[str], data: bytes) -> None:
    """If it fails, an earlier file stays whole. Links are kept, and a pipe or device is simply written to."""
    file = Path(os.path.realpath(path))
    is_descriptor = re.match(r"/dev/(std|fd/)|/proc/", os.path.abspath(path))  # Even if redirected to a file.
    if is_descriptor or (os.path.exists(path) and not file.is_file()):
        with open(path, "ab") as stream:
            stream.write(data)
    elif not file.exists():
        replace_file(file, data)
    elif file.stat().st_nlink > 1 or not os.access(file, os.W_OK):  # A rename would ignore both.
        _overwrite(file, data)
    else:
        try:
            replace_file(file, data)
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY):
                raise
            _overwrite(file, data)  # Its folder is read-only, or it is mounted by itself.


def replace_file(file: Path, data: bytes) -> None:
    """Whatever happens meanwhile, the file holds all of its old content or all of the new."""
    old = file.stat() if file.exists() else None
    draft = file.with_name(f".strategraph-{secrets.token_hex(6)}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if old else 0o666)) as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        if old:
            if hasattr(os, "chown"):
                with contextlib.suppress(OSError):  # Only root may give a file away.
                    os.chown(draft, old.st_uid, old.st_gid)
            draft.chmod(stat.S_IMODE(old.st_mode))
        os.replace(draft, file)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _overwrite(file: Path, data: bytes) -> None:
    """In place. The old bytes fit where they were, so they can be put back."""
    old = file.read_bytes()

    def put(content: bytes) -> None:
        with file.open("r+b") as stream:
            stream.write(content)
            stream.truncate()
            os.fsync(stream.fileno())

    try:
        put(data)
    except BaseException:
        with contextlib.suppress(OSError):
            put(old)
        raise


def cache_dir() -> Path:
    """Where downloads and cached replies are kept."""
    if chosen := os.environ.get("STRATEGRAPH_CACHE"):
        return Path(os.path.expanduser(chosen)).absolute()
    if sys.platform == "darwin":  # platformdirs would follow XDG_CACHE_HOME, away from the downloaded models.
        return Path.home() / "Library" / "Caches" / "strategraph"
    return platformdirs.user_cache_path("strategraph", appauthor=False, opinion=False)
