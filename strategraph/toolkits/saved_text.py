"""Changing a file's text while keeping the way it was saved."""

import contextlib
import difflib
import re

from strategraph._files import NotTextError, encoding_of, text_of
from strategraph._text import plain_line_ends
from strategraph.errors import ToolError

_LINE_END = re.compile(r"\r\n|\r|\n")
_UNDECODED = re.compile("[\ud800-\udfff]")
_LONGEST_DIFF = 5_000


class SavedText:
    """`text` has plain line ends and no byte-order mark. Bytes that do not decode are lone surrogates in it."""

    def __init__(self, data: bytes, path: str) -> None:
        try:
            self._encoding = encoding_of(data)
        except NotTextError as error:
            raise ToolError(f"{path} {error}.") from None
        self._path, self._data = path, data
        self._errors = "surrogatepass" if self._encoding.endswith(("-le", "-be")) else "surrogateescape"
        try:
            self._saved = data.decode(self._encoding, self._errors)
        except UnicodeDecodeError:
            raise self._damaged() from None
        self._mark = "\ufeff" if self._saved.startswith("\ufeff") else ""
        self._ends: list[str] = _LINE_END.findall(self._saved)
        self.text = plain_line_ends(self._saved.removeprefix(self._mark))
        self.has_undecoded_bytes = bool(_UNDECODED.search(self._saved))

    def check_storable(self, addition: str) -> None:
        for character in dict.fromkeys(addition):
            # Some codecs put a look-alike in the place of a character that they lack.
            if character.encode(self._encoding, "ignore").decode(self._encoding, "ignore") != character:
                raise ToolError(
                    f"{self._path} is saved as {self._encoding}, which has no {character!a}. "
                    "Write it as an escape, or use another character."
                )

    def encoded(self, text: str) -> bytes:
        """`text`, saved as this file was."""
        data = self._bytes(self._mark + _with_ends(text.removeprefix(self._mark), self.text, self._ends))
        return self._checked(data, text)

    def edited(self, old: str, new: str) -> bytes:
        """The file with `new` in the place of `old`. The bytes on either side are copied, not encoded again."""
        at = self.text.index(old)
        first = self.text.count("\n", 0, at)
        own_ends = self._ends[first : first + old.count("\n")]
        start = len(self._mark) + at + self._ends[:first].count("\r\n")
        before, after = self._saved[:start], self._saved[start + len(old) + own_ends.count("\r\n") :]
        new = _with_ends(new, old, own_ends or self._ends[: first + 1][-1:])
        head, tail = len(self._bytes(before)), len(self._data) - len(self._bytes(after))
        data = self._data[:head] + self._bytes(new) + self._data[tail:]
        if data.decode(self._encoding, self._errors) != before + new + after:
            raise self._damaged()
        return self._checked(data, new)

    def _checked(self, data: bytes, addition: str) -> bytes:
        """An encoding other than Unicode is a guess. If the result speaks against it, the addition may not match."""
        if addition.isascii() or self._encoding.startswith("utf"):
            return data
        with contextlib.suppress(NotTextError):
            if text_of(data) == text_of(data, self._encoding):
                return data
        raise ToolError(
            f"{self._path} seems to be saved as {self._encoding}, but that is too unsure to add this text. "
            "Add only ASCII, or ask the user to save the file as UTF-8."
        )

    def _bytes(self, text: str) -> bytes:
        return text.encode(self._encoding, self._errors)

    def _damaged(self) -> ToolError:
        return ToolError(f"{self._path} is damaged {self._encoding}, and changing it could lose bytes. Repair it.")


def _with_ends(new: str, old: str, ends: list[str]) -> str:
    """`new` with the line ends that `old` had."""
    if len(set(ends)) < 2:
        return plain_line_ends(new).replace("\n", ends[0]) if ends else new
    lines = plain_line_ends(new).split("\n")
    return "".join(map(str.__add__, lines, [*_mixed_ends(lines[:-1], old.split("\n")[:-1], ends), ""]))


def _mixed_ends(new: list[str], old: list[str], ends: list[str]) -> list[str]:
    """A line keeps its own end, and a new line gets its neighbour's."""
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    before, after = old[head : len(old) - tail], new[head : len(new) - tail]
    blocks: list[tuple[int, int, int]] = [(0, len(before), len(after))]
    if len(before) + len(after) <= _LONGEST_DIFF:  # Matching takes quadratic time.
        blocks = [(a, b, d - c) for _, a, b, c, d in difflib.SequenceMatcher(None, before, after).get_opcodes()]
    middle = [ends[max(head + min(a + n, b - 1), 0)] for a, b, count in blocks for n in range(count)]
    return [*ends[:head], *middle, *ends[len(old) - tail :]]


def _shared_start(a: list[str], b: list[str]) -> int:
    return next((n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
