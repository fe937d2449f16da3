"""The record on disk: JSON Lines under a header, added to one whole line at a time."""

import contextlib
import json
import os
import re
from collections.abc import Callable
from pathlib import Path

from strategraph._files import NotTextError, encoding_of
from strategraph.errors import StoreError
from strategraph.log.events import Data
from strategraph.stores.file_lock import FileLock

_FORMAT, _VERSION = "strategraph.experiment", 1
_HEADER = {"format": _FORMAT, "version": _VERSION}
_LINE = re.compile(r"[^\s\ufeff][^\r\n]*")


class RecordFile:
    def __init__(self, path: Path) -> None:
        self._name = repr(str(path))
        self._encoding = "utf-8"
        real = Path(os.path.realpath(path))
        self._lock = FileLock(str(real.parent / f".{real.name}.lock"))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # Unbuffered, so that a line that was written outlives a killed process.
            self._file = open(path, "a+b", 0, opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
        except OSError as error:
            raise self._unusable(error) from error

    def close(self) -> None:
        self._file.close()
        self._lock.release()

    def load(self, take: Callable[[Data], None]) -> list[str]:
        """Hand each entry to `take`, make the file ready for more, and return warnings."""
        try:
            self._claim()
            self._file.seek(0)
            return self._read(self._decode(self._file.readall()), take)
        except OSError as error:
            raise self._unusable(error) from error

    def append(self, entry: Data) -> None:
        self._write(json.dumps(entry) + "\n")

    def _claim(self) -> None:
        with contextlib.suppress(OSError):  # Some network file systems have no locks.
            if not self._lock.acquire():
                raise StoreError(
                    f"Another experiment is using the record {self._name}. Wait for it, or give record= another path."
                )

    def _decode(self, data: bytes) -> str:
        """With the byte-order mark and the line ends kept, so that a position maps back to bytes."""
        try:
            self._encoding = encoding_of(data)
        except NotTextError as error:
            raise self._foreign(f" It {error}.") from None
        return data.decode(self._encoding, self._errors)

    @property
    def _errors(self) -> str:
        return "replace" if self._encoding.endswith(("-le", "-be")) else "surrogateescape"

    def _read(self, text: str, take: Callable[[Data], None]) -> list[str]:
        lines = list(_LINE.finditer(text))
        if not lines or (len(lines) == 1 and json.dumps(_HEADER)[:-1].startswith(lines[0][0])):
            self._cut(text, lines[0].start() if lines else len(text))
            self.append(_HEADER)
            return []
        self._check_header(_parse(lines[0][0]))
        for line in lines[1:]:
            entry = _parse(line[0])
            if entry is None and line is lines[-1]:
                self._cut(text, line.start())
                return [f"The last line of the record {self._name} was half-written, and was dropped."]
            try:
                if entry is None:
                    raise ValueError("it is not a JSON object")
                take(entry)
            except ValueError as error:
                number = len(re.findall(r"\r\n?|\n", text[: line.start()])) + 1
                raise StoreError(
                    f"Line {number} of the record {self._name} is damaged: {error}. Mend or delete that line."
                ) from None
        if not text.endswith(("\n", "\r")):
            self._write("\n")
        return []

    def _check_header(self, header: Data | None) -> None:
        if header is None or header.get("format") != _FORMAT or type(header.get("version")) is not int:
            raise self._foreign()
        if header["version"] > _VERSION:
            raise StoreError(
                f"The record {self._name} has format version {header['version']}, and this strategraph reads up to "
                f"{_VERSION}. Upgrade strategraph, or give record= another path."
            )

    def _cut(self, text: str, position: int) -> None:
        self._file.truncate(len(text[:position].encode(self._encoding, self._errors)))

    def _write(self, text: str) -> None:
        data = text.encode(self._encoding)
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            raise self._unusable(error) from error

    def _foreign(self, cause: str = "") -> StoreError:
        return StoreError(
            f"{self._name} is not an experiment's record, and was left alone.{cause} Give record= another path."
        )

    def _unusable(self, error: OSError) -> StoreError:
        return StoreError(
            f"Cannot use the record {self._name}: {error.strerror}. Check that it is a file that you may write, "
            "and that the disk has room."
        )


def _parse(line: str) -> Data | None:
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return entry if isinstance(entry, dict) else None
