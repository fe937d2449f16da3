"""What can be told of a PDF without a library to read it."""

import re
import zlib

_PAGE = re.compile(rb"/Type\s*/Page(?![A-Za-z])")
_PACKED_OBJECTS = re.compile(rb"/Type\s*/ObjStm\b.{0,500}?stream\r?\n", re.DOTALL)
_MOST_UNPACKED = 20_000_000
_BYTES_A_PAGE = 50_000


def is_pdf(data: bytes) -> bool:
    return data[:1_024].lstrip(b"\xef\xbb\xbf\0\t\r\n ").startswith(b"%PDF-")


def count_pages(data: bytes) -> int:
    """A guess from its size if the pages cannot be found, as in an encrypted file."""
    pages, room = len(_PAGE.findall(data)), _MOST_UNPACKED
    for start in _PACKED_OBJECTS.finditer(data):
        try:
            objects = zlib.decompressobj().decompress(data[start.end() : start.end() + 1_000_000], room)
        except zlib.error:
            continue
        pages, room = pages + len(_PAGE.findall(objects)), room - len(objects)
        if room <= 0:
            break
    return pages or len(data) // _BYTES_A_PAGE + 1
