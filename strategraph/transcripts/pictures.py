"""Pictures that a transcript gives by path. The path is anyone's, so only a picture in the file's folder is read."""

import os
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

from strategraph.llm.messages import Image
from strategraph.transcripts.parsing import RawRun

MAX_BYTES = 20 * 2**20
_SIGNATURE = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF.{4}WEBP)", re.S
)
_URL = re.compile(r"https?://|data:", re.IGNORECASE)


def attach(run: RawRun, file: Path | None) -> None:
    """Put the pictures in place of their paths. A run that came from no file has no folder to look in."""
    folder = Path(os.path.realpath(file)).parent if file else None
    read = cache(_read)

    def found(image: Image) -> Image | None:
        if _URL.match(image.url):
            return image
        path = _inside(folder, image.url) if folder else None
        return read(path) if path else None

    for position, message in enumerate(run.messages):
        images = tuple(filter(None, map(found, message.images)))
        if lost := len(message.images) - len(images):
            run.repairs["missing picture replaced"] += lost
        text = "\n".join(filter(None, [message.content, *["[image]"] * lost]))
        run.messages[position] = replace(message, content=text, images=images)


def _inside(folder: Path, name: str) -> Path | None:
    try:
        path = Path(os.path.realpath(folder / name))
    except (OSError, ValueError):
        return None
    return path if path.is_relative_to(folder) else None


def _read(path: Path) -> Image | None:
    try:
        if not path.is_file() or path.stat().st_size > MAX_BYTES:
            return None
        with path.open("rb") as file:
            head = file.read(12)
            kind = _SIGNATURE.match(head)
            return Image.from_bytes(head + file.read(), f"image/{kind.lastgroup}") if kind else None
    except OSError:
        return None
