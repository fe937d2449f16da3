"""A user's files: reading their bytes as text, writing them whole or not at all, and the folder for cached ones."""

import contextlib
import errno
import os
import re
import secrets
import stat
import sys
from pathlib import Path

import platformdirs
from chardet import EncodingEra, detect_all

from strategraph._text import plain_line_ends, well_formed
from strategraph.errors import ConfigurationError

_UNICODE = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_TELLING_LINE = re.compile(rb"(?m)\A.*\n?.*\n?|^.*[\x80-\xff].*\n?")  # The first two may declare an encoding.
_OTHER_SCRIPT = re.compile(rb"([\xa1-\xff])(?!\1)[\xa1-\xff]{3}|(?:[\x81-\x83][@-\xfc]){2}")
_SUPERSETS = {"ascii": "utf-8", "iso8859-1": "cp1252"}
_LEAST_LEAD = 0.05  # In confidence, over Windows-1252. By less, chardet takes an Italian "è" for Cyrillic.


class NotTextError(ValueError):
    """Its message gives the cause, and follows the file's name."""


def encoding_of(data: bytes) -> str:
    """The codec that reads and writes `data`. It keeps a byte-order mark as a character."""
    if marked := [name for name in _UNICODE if data.startswith("\ufeff".encode(name))]:
        return marked[0]
    head, text = data[:4096], data.decode(errors="replace")
    has_nuls = 0 in head and len(_CONTROL.findall(head)) > max(len(head) / 100, 1)
    damaged, intact = text.count("\ufffd") - data.count("\ufffd".encode()), len(data) - len(text)
    if intact and damaged <= max(intact / 4, 1) and not has_nuls:  # To chardet, one damaged byte rules UTF-8 out.
        return "utf-8"
    # Code would outweigh its comments, and an ISO encoding that is not declared is mostly a wrong guess.
    sample = head if has_nuls else b"".join(_TELLING_LINE.findall(data if damaged else head)).replace(b"\0", b"")
    era = EncodingEra.MODERN_WEB | (EncodingEra.LEGACY_ISO if re.search(rb"(?i)coding.+8859", sample) else 0)
    found, *others = detect_all(sample, ignore_threshold=True, encoding_era=era, compat_names=False)
    western = max((each["confidence"] for each in others if each["encoding"] == "cp1252"), default=0)
    if found["encoding"] and found["confidence"] - western >= _LEAST_LEAD:
        return _SUPERSETS.get(found["encoding"], found["encoding"])
    if has_nuls:
        raise NotTextError("is binary data, not text")
    if _OTHER_SCRIPT.search(sample):
        raise NotTextError("is not UTF-8, and its encoding cannot be told. Save it as UTF-8")
    return "cp1252" if damaged else "utf-8"  # A few accents tell no language.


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
