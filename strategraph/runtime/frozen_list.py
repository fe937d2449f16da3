"""A view of a growing list that stays as it was when taken."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Generic, TypeVar, overload

T = TypeVar("T")


class FrozenList(Sequence[T], Generic[T]):
    """A list that is only ever appended to, as it is now, plus `more`. Taking one copies nothing."""

    __slots__ = ("_items", "_length", "_more")

    def __init__(self, items: list[T], more: Sequence[T] = ()) -> None:
        self._items = items
        self._length = len(items)
        self._more = more

    def __len__(self) -> int:
        return self._length + len(self._more)

    def __iter__(self) -> Iterator[T]:
        return itertools.chain(itertools.islice(self._items, self._length), self._more)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        position = range(len(self))[index]
        return self._items[position] if position < self._length else self._more[position - self._length]

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, FrozenList | list | tuple) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))
