"""A run's own objects, saved with each step and each finished tool."""

import contextlib
import types
from collections.abc import Callable, Coroutine, Generator
from typing import Any, TypeVar

import pydantic

from strategraph.errors import ConfigurationError, NodeError, SessionError
from strategraph.log.events import Data
from strategraph.log.records import adapter, from_json, to_json
from strategraph.log.session import Session, state_path, stored_key

T = TypeVar("T")


class State:
    """One agent's objects, by class."""

    def __init__(self, session: Session, path: str) -> None:
        self._session = session
        self._path = state_path(path)
        self.objects: dict[type, Any] = {}
        self.branches: list[Any] = []
        """The `BranchState` of each branch that is running."""
        self.last_seen: dict[type, Any] = {}
        """As JSON, the objects that those have asked for, as of the last change that one noted."""

    def get(self, kind: type[T]) -> T:
        if kind not in self.objects:
            if any(other.__qualname__ == kind.__qualname__ for other in self.objects):
                raise ConfigurationError(f"Two classes of state are named {kind.__qualname__}. Rename one.")
            self.objects.setdefault(kind, self._load(kind))  # Tools in two threads must get the same one.
        found: T = self.objects[kind]
        return found

    def take_back(self) -> None:
        self.objects.clear()

    def changes(self) -> dict[str, Data | None]:
        """What to save. It leaves out what branches have changed in steps that are still under way."""
        if not self.objects:
            return {}
        saved, changes = self._session.scratch_at(self._path), dict[str, Data | None]()
        for kind, each in list(self.objects.items()):
            value = _saved(kind, each)
            for branch in self.branches:
                value = branch.without_changes(kind, value)
            if saved.get(kind.__qualname__) != {"value": value}:
                changes[stored_key(self._path, kind.__qualname__)] = {"value": value}
        return changes

    def _load(self, kind: type) -> Any:
        try:
            adapter(kind)
        except pydantic.PydanticUserError:
            raise ConfigurationError(
                f"State is a dataclass or pydantic model of JSON values, not {kind!r}. Pass anything else as deps=."
            ) from None
        saved = self._session.scratch_at(self._path).get(kind.__qualname__)
        try:
            if saved is None:
                return kind()
            return from_json(kind, saved["value"])
        except (TypeError, ValueError) as error:
            if saved is None:
                raise ConfigurationError(f"Give every field of the state {kind.__name__} a default.") from error
            raise SessionError(
                f"The saved state no longer fits {kind.__name__}. Resume with the class as it was."
            ) from error


def _saved(kind: type, value: Any) -> Any:
    try:
        return to_json(kind, value)
    except ValueError as error:
        raise NodeError(f"The state {kind.__name__} cannot be stored: {error}. Keep JSON values in it.") from None


_ABSENT: Any = object()


class BranchState:
    """Branches share the state, so each notes its own changes, to take them back if its step does not finish."""

    def __init__(self, outer: "State | BranchState") -> None:
        self.shared: State = outer if isinstance(outer, State) else outer.shared
        self.objects = self.shared.objects
        self.asked_for: set[type] = set()
        self.unsaved: list[tuple[type, Any, Any]] = []
        """Its changes since its last save, each with the JSON before and after."""

    def get(self, kind: type[T]) -> T:
        found = self.shared.get(kind)
        if kind not in self.shared.last_seen:
            self.shared.last_seen[kind] = _saved(kind, found)
        self.asked_for.add(kind)
        return found

    def changes(self) -> dict[str, Data | None]:
        self._note_changes(self)
        self.unsaved.clear()
        return self.shared.changes()

    def without_changes(self, kind: type, value: Any) -> Any:
        for changed, before, after in reversed(self.unsaved):
            value = _undone(value, before, after) if changed is kind else value
        return value

    def take_back(self) -> None:
        self._note_changes(self)
        for kind in {kind for kind, _, _ in self.unsaved}:
            with contextlib.suppress(NodeError, ValueError):  # What cannot be stored fails the next step that saves.
                live = self.objects[kind]
                _become(live, from_json(kind, self.without_changes(kind, _saved(kind, live))))
                self.shared.last_seen[kind] = _saved(kind, live)
        self.unsaved.clear()

    @types.coroutine
    def watch(self, branch: Coroutine[Any, Any, T]) -> Generator[Any, Any, T]:
        """Await the branch. No other runs between two of its waits, so what changes then is its doing."""
        self.shared.branches.append(self)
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
            self.shared.branches.remove(self)
            if not self.shared.branches:
                self.shared.last_seen.clear()

    def _note_changes(self, author: "BranchState | None") -> None:
        """With no author, a thread or a task made them: if only one branch uses the object, they count as its own."""
        for kind, before in list(self.shared.last_seen.items()):
            with contextlib.suppress(NodeError):
                if (after := _saved(kind, self.objects[kind])) != before:
                    self.shared.last_seen[kind] = after
                    users = [author] if author else [b for b in self.shared.branches if kind in b.asked_for]
                    if len(users) == 1:
                        users[0].unsaved.append((kind, before, after))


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
