"""Reading text files as people save them."""

import codecs
import re

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def detect_encoding(data: bytes) -> str | None:
    """By the byte-order mark, else UTF-16, UTF-8 or Windows-1252 by the look of it. None for binary data."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    sample = data[:4096]
    if 0 in sample:
        even, odd = sample[::2].count(0), sample[1::2].count(0)
        if max(even, odd) > len(sample) / 4 and min(even, odd) < len(sample) / 40:
            return "utf-16-be" if even > odd else "utf-16-le"
        # A log may hold a stray NUL. Binary data holds many, among other control bytes.
        if len(re.findall(rb"[\x00-\x08\x0e-\x1a]", sample)) > max(len(sample) / 100, 1):
            return None
    text = data.decode(errors="replace")
    damaged = text.count("\ufffd") - data.count("\ufffd".encode())
    # A few bad bytes among real multi-byte characters are damage to UTF-8, not another encoding.
    intact = len(data) - len(text)
    return "cp1252" if damaged > intact else "utf-8"


def decode_text(data: bytes) -> str | None:
    """The text with plain line ends, or None for binary data."""
    encoding = detect_encoding(data)
    if encoding is None:
        return None
    return data.decode(encoding, errors="replace").replace("\r\n", "\n").replace("\r", "\n")
