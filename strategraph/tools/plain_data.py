"""The data in arrays, tensors and tables, whose text leaves most of it out. None of their libraries is imported."""

import dataclasses
import enum
import inspect
import json
import re
from collections import UserString
from collections.abc import Iterable, Iterator, Mapping, MappingView, Sequence, Set
from typing import Any

import pydantic_core
from pydantic import PlainSerializer, WrapSerializer

from strategraph._secrets import is_secret, without_secrets
from strategraph._text import one_line, well_formed
from strategraph.llm.attachments import Document, is_text, with_texts_inline

_DEEPEST = 200
_MOST_FROM_ITERATORS = 20_000_000  # Characters, roughly. An iterator may never end.
_CHARACTERS_A_VALUE = 16
_RECORD_KEYS = ("key", "keys", "primary_key", "foreign_key", "sort_key")
_ELLIPSIS = re.compile(r"(?<![\w.])(\.\.\.|…)(?![\w.])")


def json_text(value: Any, *, drains: bool = True) -> tuple[str, list[str]]:
    """The JSON, and a sentence for each part that is missing from it. Without `drains`, no iterator is used up."""
    converter = _Converter(drains)
    return _dumps(converter.convert(value, "$", 0)), converter.missing


def plain_data(value: Any) -> Any:
    """For the `default=` or `fallback=` of a JSON writer."""
    return _Converter().convert(value, "$", 0)


def bytes_text(data: bytes | bytearray) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return f"[Bytes that are not UTF-8, as a Python literal] {bytes(data)!r}"


class _Converter:
    """Makes one value into JSON data, and lists in `missing` what it had to leave out."""

    def __init__(self, drains: bool = True) -> None:
        self._drains = drains
        self.missing: list[str] = []
        self._open: dict[int, tuple[str, Any]] = {}
        """Where each enclosing value is. Holding the value keeps its id from being used again."""
        self._cycles = 0
        self._size = 0
        self._in_objects = 0
        """Nobody chose to send what is found in an object's attributes, so secrets there are withheld."""

    def convert(self, value: Any, where: str, depth: int) -> Any:
        self._size += _CHARACTERS_A_VALUE
        if value is None or type(value) in (int, float, bool):
            return value
        if isinstance(value, str | bytes | bytearray) and not isinstance(value, enum.Enum):
            self._size += len(value)
            return well_formed(value) if isinstance(value, str) else bytes_text(value)
        if id(value) in self._open:
            self._cycles += 1
            return f"[A cycle: the same {type(value).__name__} as at {self._open[id(value)][0]}]"
        if depth > _DEEPEST:
            return self._mark(where, f"what is nested over {_DEEPEST} deep")
        self._open[id(value)], cycles = (where, value), self._cycles
        try:
            return self._by_kind(value, where, depth + 1)
        except Exception as error:  # The value's own methods can raise anything.
            return self._mark(where, f"a value of type {type(value).__name__}, which raised {_error_text(error)}")
        finally:
            if cycles == self._cycles:  # Part of a cycle is given once, or a graph would be given by every path.
                del self._open[id(value)]

    def _by_kind(self, value: Any, where: str, depth: int) -> Any:
        if isinstance(value, Mapping):
            return self._mapping(value.items(), where, depth)
        if isinstance(value, list | tuple | Set | MappingView):
            return [self.convert(item, f"{where}[{n}]", depth) for n, item in enumerate(value)]  # type: ignore[arg-type]
        if isinstance(value, Document):
            if is_text(value):
                return with_texts_inline("", [value])[0]
            return self._mark(where, f"the document {value.name}, which a tool must return alone or in a flat list")
        if isinstance(value, enum.Enum):
            return self.convert(value.value, where, depth)
        if inspect.isclass(value) or inspect.isroutine(value) or inspect.ismodule(value):
            return str(value)
        if hasattr(type(value), "__pydantic_serializer__"):
            return self._model(value, where, depth)
        if dataclasses.is_dataclass(value):
            return self._mapping(((f.name, getattr(value, f.name)) for f in dataclasses.fields(value)), where, depth)
        if (data := array_data(value)) is not value:
            return self.convert(data, where, depth)
        if isinstance(value, Sequence) and hasattr(type(value), "keys"):  # A database's row.
            return self._mapping(zip(value.keys(), value, strict=True), where, depth)  # type: ignore[attr-defined]
        if isinstance(value, Iterator | Sequence) and not isinstance(value, UserString):
            return self._drained(value, where, depth)
        try:  # Dates, paths, UUIDs, decimals and so on.
            return pydantic_core.to_jsonable_python(value)
        except ValueError:
            return self._object(value, where, depth)

    def _mapping(self, items: Iterable[tuple[Any, Any]], where: str, depth: int) -> Any:
        pairs = []
        for key, item in items:
            key = self.convert(key, where, depth)
            named = self._in_objects and isinstance(key, str) and key.lower() not in _RECORD_KEYS
            if named and is_secret(key, item if isinstance(item, str) else ""):
                pairs.append((key, self._mark(f"{where}.{key}", "what is named like a secret")))
            else:
                pairs.append((key, self.convert(item, f"{where}.{key}", depth)))
        by_text = {_key_text(key): item for key, item in pairs}
        return by_text if len(by_text) == len(pairs) else pairs  # As text, 1 and "1" are one key.

    def _drained(self, values: Iterable[Any], where: str, depth: int) -> list[Any]:
        if not (self._drains or isinstance(values, Sequence)):
            return [self._mark(where, f"the items of a {type(values).__name__}, which reading might use up")]
        items: list[Any] = []
        try:
            for item in values:
                if self._size > _MOST_FROM_ITERATORS:
                    return [*items, self._mark(where, f"the items after the first {len(items):,}, which are too many")]
                items.append(self.convert(item, f"{where}[{len(items)}]", depth))
        except Exception as error:
            items.append(
                self._mark(where, f"the items after the first {len(items):,}, because of {_error_text(error)}")
            )
        return items

    def _model(self, value: Any, where: str, depth: int) -> Any:
        """Through its own serializers, which may rename or hide fields."""
        try:
            return json.loads(pydantic_core.to_json(value, fallback=lambda part: self.convert(part, where, depth)))
        except ValueError:  # Such as bytes that are not UTF-8, or a cycle.
            hidden = {name for name, field in type(value).__pydantic_fields__.items() if field.exclude}
            fields = {**vars(value), **(getattr(value, "model_extra", None) or {})}
            shown = {name: item for name, item in fields.items() if name not in hidden}
            for name in shown:
                if _has_serializer(type(value), name):
                    shown[name] = self._mark(f"{where}.{name}", "a field whose serializer could not be used")
            return self._mapping(shown.items(), where, depth)

    def _object(self, value: Any, where: str, depth: int) -> Any:
        kind: Any = type(value)
        text, attributes = well_formed(str(value)), _attributes(value)
        if _says_it_all(value, text, attributes):
            return text
        if hasattr(kind, "to_dict"):
            return self.convert(value.to_dict(), where, depth)
        items = self._drained(value, where, depth) if isinstance(value, Iterable) else None
        public = {name: item for name, item in attributes.items() if not name.startswith("_")}
        if not public:
            return self._mark(where, f"the data of {text}") if items is None else items
        has_own_repr = kind.__repr__ is not object.__repr__
        if has_own_repr and len(public) < len(attributes):
            # A working part, such as a client or a response, and no record. It chose what its text shows.
            mark = self._mark(where, f"the attributes of {text}")
            return mark if items is None else {"$items": items, "$missing": mark}
        for name, item in public.items():
            if has_own_repr and _is_hidden(item, text):
                public[name] = self._mark(f"{where}.{name}", f"what {one_line(text, 100)} leaves out")
        data: dict[str, Any] = {"$type": kind.__name__}
        self._in_objects += 1
        try:
            data |= self._mapping(public.items(), where, depth)
        finally:
            self._in_objects -= 1
        if items is not None:
            data["$items"] = items
        elif private := ", ".join(name for name in attributes if name not in public):
            data["$missing"] = self._mark(where, f"the private attributes {private}")
        return data

    def _mark(self, where: str, what: str) -> str:
        self.missing.append(f"At {one_line(where, 80)}, {one_line(what, 200)}.")
        return f"[Not shown: {what}]"


def _says_it_all(value: Any, text: str, attributes: dict[str, Any]) -> bool:
    """A `__str__` is taken at its word unless it abridges data. A `__repr__` must be seen to hold every attribute."""
    kind: Any = type(value)
    parts = value.args if isinstance(value, BaseException) else attributes.values()
    pieces = [piece for part in parts for piece in (part if isinstance(part, list | tuple) else [part])]
    if _ELLIPSIS.search(text) and not any(isinstance(piece, str) and _ELLIPSIS.search(piece) for piece in pieces):
        # The dots may be its author's, as in "Card ... 1234", and the attributes then have what was to be hidden.
        holds_data = isinstance(value, Iterable) or hasattr(kind, "to_dict")
        return _has_own_text(value) and not holds_data and not any(_ELLIPSIS.search(str(piece)) for piece in pieces)
    if _has_own_text(value):
        return True
    if kind.__repr__ is object.__repr__ or isinstance(value, Iterable):
        return False
    if not attributes:
        return not text.startswith("<")
    return all(_has_own_text(part) and str(part) in text for part in parts)


def _is_hidden(attribute: Any, text: str) -> bool:
    """A `__repr__` leaves out a collection to be short, but one value may be a secret, as in "Card(****1234)"."""
    is_collection = isinstance(attribute, Iterable) and not isinstance(attribute, str | bytes)
    return not (is_collection or str(attribute) in text or repr(attribute) in text)


def _has_serializer(model: Any, name: str) -> bool:
    decorators, field = model.__pydantic_decorators__, model.__pydantic_fields__.get(name)
    return (
        bool(decorators.model_serializers)
        or any({name, "*"} & {*each.info.fields} for each in decorators.field_serializers.values())
        or any(isinstance(each, PlainSerializer | WrapSerializer) for each in (field.metadata if field else ()))
    )


def _has_own_text(value: Any) -> bool:
    kind: Any = type(value)
    return isinstance(value, int | float | None) or kind.__str__ is not object.__str__


def _attributes(value: Any) -> dict[str, Any]:
    """Not properties, which can run anything."""
    members = (member for kind in type(value).__mro__ if "__slots__" in vars(kind) for member in vars(kind).items())
    slots = [name for name, member in members if inspect.ismemberdescriptor(member) and not name.startswith("__")]
    found = {name: getattr(value, name) for name in slots if hasattr(value, name)} | getattr(value, "__dict__", {})
    return {"args": value.args, **found} if isinstance(value, BaseException) else found


def _key_text(key: Any) -> str:
    if isinstance(key, list):
        return ",".join(map(_key_text, key))
    return str(key) if isinstance(key, str | None) else _dumps(key)


def _dumps(data: Any) -> str:
    return pydantic_core.to_json(data).decode()


def _error_text(error: Exception) -> str:
    return well_formed(f"{type(error).__name__}: {without_secrets(str(error))}")


_TO_LISTS = ("tolist", "to_dicts", "to_pylist", "to_list", "numpy")  # NumPy and PyTorch, Polars, Arrow, TensorFlow.


def array_data(value: Any) -> Any:
    """Lists and dicts, whose items may need the same again; or the value itself if it is of no such kind."""
    kind = type(value)
    if any(base.__module__.partition(".")[0] == "pandas" for base in kind.__mro__):
        return _from_pandas(value)
    if hasattr(kind, "tocoo"):  # A sparse matrix may be far too big to fill in.
        cells = value.tocoo()
        return {"shape": cells.shape, "rows": cells.row, "columns": cells.col, "values": cells.data}
    if hasattr(kind, "dtype") and hasattr(kind, "tolist"):
        names = getattr(value.dtype, "names", None)
        if names or getattr(value.dtype, "kind", "") in ("M", "m"):  # `tolist` drops field names and units of time.
            return list(value) if value.ndim else {name: value[name] for name in names} if names else str(value)
    for method in _TO_LISTS:
        if callable(getattr(kind, method, None)):
            data = getattr(value, method)()
            return str(value) if type(data) is kind else data  # Python has no number for a long double.
    return value


def _from_pandas(value: Any) -> Any:
    kind = type(value)
    if kind.__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(kind, "isoformat"):  # With its nanoseconds.
        return value.isoformat()
    if not hasattr(kind, "iloc"):
        return value.tolist() if hasattr(kind, "tolist") else value
    # Lists and not dicts, since labels can repeat.
    if hasattr(kind, "columns"):
        labels, data = {"columns": value.columns}, list(value.itertuples(index=False, name=None))
    else:
        labels, data = {"name": value.name}, value.tolist()
    if any(name is not None for name in value.index.names):
        labels["index_names"] = list(value.index.names)
    return {**labels, "index": value.index, "data": data}
