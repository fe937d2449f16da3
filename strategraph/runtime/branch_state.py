"""Branches share the run's state, so each notes its own changes, to take them back if its step does not finish."""

import contextlib
import types
from collections.abc import Callable, Coroutine, Generator
from typing import Any, TypeVar

from strategraph.errors import NodeError
from strategraph.log.events import Data
from strategraph.runtime.state import State, from_json, to_json

T = TypeVar("T")

_ABSENT: Any = object()


class BranchState:
    def __init__(self, outer: "State | BranchState") -> None:
        self._shared: State = outer if isinstance(outer, State) else outer._shared
        self.objects = self._shared.objects
        self._asked_for: set[type] = set()
        self._unsaved: list[tuple[type, Any, Any]] = []
        """Its changes since its last save, each with the JSON before and after."""

    def get(self, kind: type[T]) -> T:
        found = self._shared.get(kind)
        if kind not in self._shared.last_seen:
            self._shared.last_seen[kind] = to_json(kind, found)
        self._asked_for.add(kind)
        return found

    def changes(self) -> dict[str, Data | None]:
        self._note_changes(self)
        self._unsaved.clear()
        return self._shared.changes()

    def without_changes(self, kind: type, value: Any) -> Any:
        for changed, before, after in reversed(self._unsaved):
            value = _undone(value, before, after) if changed is kind else value
        return value

    def take_back(self) -> None:
        self._note_changes(self)
        for kind in {kind for kind, _, _ in self._unsaved}:
            with contextlib.suppress(NodeError, ValueError):  # What cannot be stored fails the next step that saves.
                live = self.objects[kind]
                _become(live, from_json(kind, self.without_changes(kind, to_json(kind, live))))
                self._shared.last_seen[kind] = to_json(kind, live)
        self._unsaved.clear()

    @types.coroutine
    def watch(self, branch: Coroutine[Any, Any, T]) -> Generator[Any, Any, T]:
        """Await the branch. No other runs between two of its waits, so what changes then is its doing."""
        self._shared.branches.append(self)
        wake: Callable[[Any], Any] = branch.send
        value = None
        try:
            while True:
                self._note_changes(None)
                awaited = wake(value)
                self._note_changes(self)
                try:
                    wake, value = branch.send, (yield awaited)
                except BaseException as error:
                    wake, value = branch.throw, error
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]
        except BaseException:
            self.take_back()
            raise
        finally:
            self._shared.branches.remove(self)
            if not self._shared.branches:
                self._shared.last_seen.clear()

    def _note_changes(self, author: "BranchState | None") -> None:
        """With no author, a thread or a task made them: if only one branch uses the object, they count as its own."""
        for kind, before in list(self._shared.last_seen.items()):
            with contextlib.suppress(NodeError):
                if (after := to_json(kind, self.objects[kind])) != before:
                    self._shared.last_seen[kind] = after
                    users = [author] if author else [b for b in self._shared.branches if kind in b._asked_for]
                    if len(users) == 1:
                        users[0]._unsaved.append((kind, before, after))


def _undone(now: Any, before: Any, after: Any) -> Any:
    """`now` without the change from `before` to `after`, but with what others have changed since."""
    if before == after:
        return now
    kinds = {type(now), type(after), *([] if before is _ABSENT else [type(before)])}
    if now == after or len(kinds - {int}) > 1:
        return before if now == after else now
    if before is _ABSENT:
        before = type(after)()
    if kinds <= {int, float}:
        return now - (after - before)
    if kinds == {dict}:
        keys = dict.fromkeys([*now, *before])
        undone = {key: _undone(*(each.get(key, _ABSENT) for each in (now, before, after))) for key in keys}
        return {key: value for key, value in undone.items() if value is not _ABSENT}
    if kinds == {list}:
        if len(before) == len(after) == len(now):
            return list(map(_undone, now, before, after))
        return [*_without(before, after), *_without(now, _without(after, before))]
    if kinds == {str} and after.startswith(before) and now.startswith(after):
        return before + now.removeprefix(after)
    return now


def _without(items: list[Any], others: list[Any]) -> list[Any]:
    left = list(items)
    for item in others:
        with contextlib.suppress(ValueError):
            left.remove(item)
    return left


def _become(live: Any, wanted: Any) -> None:
    """In place, since other branches may be holding the object or a container in it."""
    for name in getattr(live, "__dict__", None) or live.__slots__:
        old, new = getattr(live, name), getattr(wanted, name, _ABSENT)
        if new is _ABSENT or old == new:
            continue
        if isinstance(old, list) and isinstance(new, list):
            old[:] = new
        elif isinstance(old, dict | set) and isinstance(new, dict | set):
            old.clear()
            old.update(new)
        else:
            object.__setattr__(live, name, new)
