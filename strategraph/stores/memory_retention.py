"""Which unnamed sessions the store in memory lets go, so that a long-lived agent does not grow for ever."""

import hashlib
import secrets
import weakref
from collections import deque

KEPT = 256


class Retention:
    """The caller holds the store's lock."""

    def __init__(self) -> None:
        self._key = secrets.token_bytes(16)
        # Finished sessions and stopped ones are counted apart, so that good runs do not push out one to resume.
        self._latest: tuple[dict[str, weakref.ref[object] | None], ...] = {}, {}
        self._held: dict[str, weakref.ref[object]] = {}
        self._released: deque[str] = deque()

    def new_name(self) -> str:
        """It ends in a check, by which a dropped one is known without being remembered."""
        start = secrets.token_hex(6)
        return start + self._check(start)

    def gave(self, name: str) -> bool:
        return len(name) == 20 and name[12:] == self._check(name[:12])

    def keep(self, name: str) -> None:
        self._held.pop(name, None)
        for sessions in self._latest:
            sessions.pop(name, None)

    def add(self, name: str, finished: bool, result: object) -> list[str]:
        """The sessions to drop, now that this one's run has ended."""
        latest = self._latest[finished]
        latest[name] = None if result is None else weakref.ref(result)
        dropped = []
        if len(latest) > KEPT:
            oldest = next(iter(latest))
            reference = latest.pop(oldest)
            if reference and (held := reference()) is not None:
                self._held[oldest] = weakref.ref(held, lambda _: self._released.append(oldest))
            else:
                dropped.append(oldest)
        while self._released:
            if self._held.pop(released := self._released.popleft(), None):
                dropped.append(released)
        return dropped

    def _check(self, start: str) -> str:
        return hashlib.blake2s(start.encode(errors="replace"), digest_size=4, key=self._key).hexdigest()
