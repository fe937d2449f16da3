"""Pictures and documents. Both travel in a message's `images`."""

import base64
import codecs
import mimetypes
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote

from strategraph._text import counted, one_line, well_formed
from strategraph.errors import ConfigurationError
from strategraph.llm import pdf
from strategraph.llm.tokens import IMAGE_TOKENS, PAGE_TOKENS

PDF = "application/pdf"
_PDF_DATA, _TEXT_DATA = f"data:{PDF};base64,", "data:text/plain;base64,"
_STORED_DOCUMENT = "document:"
_MOST_BYTES = 50_000_000
_PAGES_AT_A_URL = 5  # They cannot be counted. The provider's count corrects this after the first reply.


@dataclass(frozen=True, slots=True)
class Image:
    """A picture for a model to see: an https URL or a data URL. A tool may return one."""

    url: str

    @classmethod
    def from_bytes(cls, data: bytes, media_type: str = "image/png") -> "Image":
        """An image held in memory."""
        return cls(f"data:{media_type};base64,{base64.b64encode(data).decode()}")

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> "Image":
        """An image file, with its type taken from the extension."""
        media_type = mimetypes.guess_type(path)[0] or ""
        if not media_type.startswith("image/"):
            raise ConfigurationError(
                f"{path} has no image extension. Use Image.from_bytes(data, media_type), or Document for a PDF or text."
            )
        try:
            return cls.from_bytes(Path(path).read_bytes(), media_type)
        except OSError as error:
            raise ConfigurationError(f"Cannot read the image {path}: {error.strerror}.") from error


@dataclass(frozen=True, slots=True)
class Document(Image):
    """A PDF or a text file for a model to read. It goes wherever an `Image` does.

    A PDF stays among a message's `images`. A text file becomes part of the message's `content`.

    A PDF is stored in the log. It is estimated at 1,500 tokens a page, and at five pages if it is given by URL. A
    summariser sees only its name, and `recall` brings it back.

    Attributes:
        url: The https URL of a PDF, or the data URL that `from_file` and `from_bytes` make.
        name: The file name that the model is told. By default, the end of the URL.
    """

    name: str = ""
    _pages: int = field(default=0, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        url, name = self.url, self.name
        if not isinstance(url, str) or not url.startswith(("https://", "http://", _PDF_DATA, _TEXT_DATA)):
            raise ConfigurationError(
                f"Document takes the URL of a PDF, not {one_line(repr(url), 80)}. "
                "Use Document.from_file(path) or Document.from_bytes(data, name)."
            )
        if not url.startswith("data:"):
            name = name or unquote(url.partition("#")[0].partition("?")[0].rpartition("/")[2])
            if mimetypes.guess_type(name)[0] not in (None, PDF):
                raise ConfigurationError(
                    f"Only a PDF can be given by URL, and {name} is not named like one. "
                    "Download it and use Document.from_bytes(data, name), or give a name= that ends in .pdf."
                )
        usual = "document.txt" if url.startswith(_TEXT_DATA) else "document.pdf"
        object.__setattr__(self, "name", one_line(well_formed(name), 200) or usual)

    def __repr__(self) -> str:
        return f"Document({one_line(self.url, 60)!r}, name={self.name!r})"

    @classmethod
    def from_bytes(cls, data: bytes, name: str = "") -> "Document":
        """A PDF or text held in memory. Its content tells which."""
        if not isinstance(data, bytes | bytearray):
            raise ConfigurationError(f"Document.from_bytes takes bytes, not {type(data).__name__}. Encode text first.")
        what = f"The document {name}".strip()
        if len(data) > _MOST_BYTES:
            raise ConfigurationError(
                f"{what} is larger than {_MOST_BYTES // 10**6} MB. Split it, or send only the part that is needed."
            )
        if pdf.is_pdf(data):
            return cls(_PDF_DATA + base64.b64encode(data).decode(), name)
        if name.lower().endswith(".pdf"):
            raise ConfigurationError(f"{what} does not begin as a PDF does. Check that it was saved or fetched whole.")
        if (text := _decoded(data)) is None:
            raise ConfigurationError(
                f"{what} is neither a PDF nor UTF-8 text. Convert it to one of these, or use Image for a picture."
            )
        return cls(_TEXT_DATA + base64.b64encode(text.encode()).decode(), name)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> "Document":
        """A PDF or a text file of any kind, such as Markdown, CSV or source code."""
        try:
            with Path(path).open("rb") as file:
                return cls.from_bytes(file.read(_MOST_BYTES + 1), Path(path).name)
        except OSError as error:
            raise ConfigurationError(f"Cannot read the document {path}: {error.strerror}. Check the path.") from error


def _decoded(data: bytes) -> str | None:
    try:
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError:
        return None
    return None if "\0" in text else text


def _data(image: Image) -> bytes:
    try:
        return base64.b64decode(image.url.partition(",")[2])
    except ValueError:  # A data URL that was written by hand. The provider refuses it.
        return b""


def is_text(image: Image) -> bool:
    return isinstance(image, Document) and image.url.startswith(_TEXT_DATA)


def with_texts_inline(content: str, images: Sequence[Image]) -> tuple[str, tuple[Image, ...]]:
    """As text, a file suits every model, and can be searched, cut and summarised."""
    texts = [
        f'<document name="{each.name}">\n{_data(each).decode(errors="replace")}\n</document>'
        for each in images
        if isinstance(each, Document) and is_text(each)
    ]
    return "\n\n".join(filter(None, [content, *texts])), tuple(each for each in images if not is_text(each))


def tokens_of(image: Image) -> int:
    if not isinstance(image, Document):
        return IMAGE_TOKENS
    if not image._pages:  # noqa: SLF001 (It is this file's own, and kept because counting reads the whole PDF.)
        pages = pdf.count_pages(_data(image)) if image.url.startswith("data:") else _PAGES_AT_A_URL
        object.__setattr__(image, "_pages", pages)
    return PAGE_TOKENS * image._pages  # noqa: SLF001


def mention(image: Image) -> str:
    """What stands for it in plain text."""
    return f"(a document: {image.name})" if isinstance(image, Document) else "(a picture)"


def listed(images: Iterable[Image]) -> str:
    """Such as "2 pictures and the document a.pdf"."""
    names = [f"the document {each.name}" if isinstance(each, Document) else "" for each in images]
    pictures = counted(names.count(""), "picture") if "" in names else ""
    return " and ".join(filter(None, [pictures, *names]))


def stored(image: Image) -> str:
    """Its form in a log. A picture's is its URL."""
    return f"{_STORED_DOCUMENT}{quote(image.name, safe='')}:{image.url}" if isinstance(image, Document) else image.url


def restored(text: str) -> Image:
    if not text.startswith(_STORED_DOCUMENT):
        return Image(text)
    name, _, url = text.removeprefix(_STORED_DOCUMENT).partition(":")
    return Document(url, unquote(name))


def chat_part(image: Image) -> dict[str, object]:
    """In the OpenAI chat form, where litellm takes a URL as a file's id."""
    if not isinstance(image, Document):
        return {"type": "image_url", "image_url": {"url": image.url}}
    source = "file_data" if image.url.startswith("data:") else "file_id"
    return {"type": "file", "file": {source: image.url, "filename": image.name}}
