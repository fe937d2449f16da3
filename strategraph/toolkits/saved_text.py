"""Changing a file's text while keeping the way it was saved."""

import codecs
import difflib
import re
from collections import Counter

from strategraph._decoding import detect_encoding
from strategraph.errors import ToolError

_LINE_END = re.compile(r"\r\n|\r|\n")
_UNDECODED = re.compile("[\ud800-\udfff]")
_LONGEST_DIFF = 5_000


def plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


class SavedText:
    """`text` has plain line ends and no byte-order mark. Bytes that do not decode are lone surrogates in it."""

    def __init__(self, data: bytes, path: str) -> None:
        encoding = detect_encoding(data)
        if encoding is None:
            raise ToolError(f"{path} is a binary file, not text.")
        if encoding in ("utf-16", "utf-32"):  # Python would write them back in this machine's byte order.
            encoding += "-le" if data.startswith(codecs.BOM_UTF16_LE) else "-be"
        self._path = path
        self._encoding = encoding.removesuffix("-sig")
        self._errors = "surrogatepass" if encoding.endswith(("-le", "-be")) else "surrogateescape"
        try:
            decoded = data.decode(self._encoding, self._errors)
        except UnicodeDecodeError:
            raise ToolError(f"{path} is damaged {encoding}, and changing it could lose bytes. Repair it.") from None
        self._mark = "\ufeff" if decoded.startswith("\ufeff") else ""
        self._ends: list[str] = _LINE_END.findall(decoded)
        self.text = plain_line_ends(decoded.removeprefix(self._mark))
        self.has_undecoded_bytes = bool(_UNDECODED.search(decoded))

    def check_storable(self, addition: str) -> None:
        try:
            addition.encode(self._encoding)
        except UnicodeEncodeError as error:
            raise ToolError(
                f"{self._path} is saved as {self._encoding}, which has no {addition[error.start]!a}. "
                "Write it as an escape, or use another character."
            ) from None

    def encoded(self, text: str) -> bytes:
        """`text`, saved as this file was."""
        if self._ends:
            lines = plain_line_ends(text).split("\n")
            text = "".join(map(str.__add__, lines, [*self._ends_for(lines[:-1]), ""]))
        return (self._mark + text.removeprefix(self._mark)).encode(self._encoding, self._errors)

    def _ends_for(self, new: list[str]) -> list[str]:
        """A line keeps its own end, and a new line gets its neighbour's."""
        old, ends = self.text.split("\n")[:-1], self._ends
        counts = Counter(ends)
        usual = counts.most_common(1)[0][0]
        if len(counts) == 1:
            return [usual] * len(new)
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
