"""The objects of a run or a session, saved with each step and each finished tool."""

import contextlib
import types
from collections.abc import Callable, Coroutine, Generator
from typing import Any, NamedTuple, TypeVar

import pydantic

from strategraph.errors import ConfigurationError, NodeError, SessionError
from strategraph.log.events import Data
from strategraph.log.records import adapter, from_json, to_json
from strategraph.log.session import Session, state_path, stored_key

T = TypeVar("T")


class Slot(NamedTuple):
    kind: type
    outlives_the_run: bool


class Changes(NamedTuple):
    """What to save: a run's objects as scratch entries, and a session's as the data of a `state` event."""

    scratch: dict[str, Data | None]
    lasting: Data


class State:
    """One agent's objects, by class. A sub-agent shares those of the session with its `caller`."""

    def __init__(self, session: Session, path: str, caller: "BranchState | None" = None) -> None:
        self._session = session
        self._path = state_path(path)
        self._caller = caller
        self.objects: dict[Slot, Any] = {}
        self.branches: list[Any] = []
        """The `BranchState` of each branch that is running."""
        self.last_seen: dict[Slot, Any] = {}
        """As JSON, the objects that those have asked for, as of the last change that one noted."""

    def get(self, slot: Slot) -> Any:
        if slot not in self.objects:
            name = slot.kind.__qualname__
            if any(other.kind.__qualname__ == name and other.kind is not slot.kind for other in self.objects):
                raise ConfigurationError(f"Two classes of state are named {name}. Rename one.")
            found = self._caller.get(slot) if self._caller and slot.outlives_the_run else self._load(slot)
            self.objects.setdefault(slot, found)  # Tools in two threads must get the same one.
        return self.objects[slot]

    def take_back(self) -> None:
        self.objects.clear()
        if self._caller:
            self._caller.take_back()

    def changes(self) -> Changes:
        """It leaves out what branches have changed in steps that are still under way."""
        shared = [slot for slot in self.objects if self._caller and slot.outlives_the_run]
        changes = Changes({}, self._caller.changes().lasting if self._caller and shared else {})
        for slot, each in [pair for pair in list(self.objects.items()) if pair[0] not in shared]:
            value, name = _saved(slot, each), slot.kind.__qualname__
            for branch in self.branches:
                value = branch.without_changes(slot, value)
            if not slot.outlives_the_run:
                if self._session.scratch_at(self._path).get(name) != {"value": value}:
                    changes.scratch[stored_key(self._path, name)] = {"value": value}
            elif self._session.state.get(name) != value:
                changes.lasting[name] = value
        return changes

    def _load(self, slot: Slot) -> Any:
        kind, name = slot.kind, slot.kind.__qualname__
        try:
            adapter(kind)
        except pydantic.PydanticUserError:
            raise ConfigurationError(
                f"State is a dataclass or pydantic model of JSON values, not {kind!r}. Pass anything else as deps=."
            ) from None
        of_the_run = self._session.scratch_at(self._path).get(name, {}).get("value")
        saved = self._session.state.get(name) if slot.outlives_the_run else of_the_run
        try:
            return kind() if saved is None else from_json(kind, saved)
        except (TypeError, ValueError) as error:
            if saved is None:
                raise ConfigurationError(f"Give every field of the state {kind.__name__} a default.") from error
            raise SessionError(
                f"The saved state no longer fits {kind.__name__}. Resume with the class as it was."
            ) from error


def _saved(slot: Slot, value: Any) -> Any:
    try:
        return to_json(slot.kind, value)
    except ValueError as error:
        name = slot.kind.__name__
        raise NodeError(f"The state {name} cannot be stored: {error}. Keep JSON values in it.") from None


_ABSENT: Any = object()


class BranchState:
    """Branches share the state, so each notes its own changes, to take them back if its step does not finish."""

    def __init__(self, outer: "State | BranchState") -> None:
        self.shared: State = outer if isinstance(outer, State) else outer.shared
        self.objects = self.shared.objects
        self.asked_for: set[Slot] = set()
        self.unsaved: list[tuple[Slot, Any, Any]] = []
        """Its changes since its last save, each with the JSON before and after."""

    def get(self, slot: Slot) -> Any:
        found = self.shared.get(slot)
        if slot not in self.shared.last_seen:
            self.shared.last_seen[slot] = _saved(slot, found)
        self.asked_for.add(slot)
        return found

    def changes(self) -> Changes:
        self._note_changes(self)
        self.unsaved.clear()
        return self.shared.changes()

    def without_changes(self, slot: Slot, value: Any) -> Any:
        for changed, before, after in reversed(self.unsaved):
            value = _undone(value, before, after) if changed == slot else value
        return value

    def take_back(self) -> None:
        self._note_changes(self)
        for slot in {slot for slot, _, _ in self.unsaved}:
            with contextlib.suppress(NodeError, ValueError):  # What cannot be stored fails the next step that saves.
                live = self.objects[slot]
                _become(live, from_json(slot.kind, self.without_changes(slot, _saved(slot, live))))
                self.shared.last_seen[slot] = _saved(slot, live)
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
        for slot, before in list(self.shared.last_seen.items()):
            with contextlib.suppress(NodeError):
                if (after := _saved(slot, self.objects[slot])) != before:
                    self.shared.last_seen[slot] = after
                    users = [author] if author else [b for b in self.shared.branches if slot in b.asked_for]
                    if len(users) == 1:
                        users[0].unsaved.append((slot, before, after))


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
