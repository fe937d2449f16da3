"""A limit on waiting for a server that keeps its connections open and says nothing, which keepalives cannot notice."""

import contextlib
import os
import socket
import threading
import time
from typing import Any

import psycopg

REPLY_SECONDS = 60.0  # Above the server's lock_timeout, whose error says more.
_CHECK_SECONDS = 0.5


class Deadline:
    """Cuts the connection if the block takes too long. One thread watches all, so a statement pays for no timer."""

    def __init__(self, db: psycopg.Connection[Any]) -> None:
        self._db = db
        self._due = time.monotonic() + REPLY_SECONDS
        self._was_cut = False

    def __enter__(self) -> None:
        with _watch.lock:
            _watch.deadlines.add(self)
            if not _watch.is_running:
                threading.Thread(target=_watch.run, name="strategraph-deadlines", daemon=True).start()
                _watch.is_running = True

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with _watch.lock:
            _watch.deadlines.discard(self)
        if self._was_cut and isinstance(error, psycopg.Error):
            raise psycopg.OperationalError(f"no reply in {REPLY_SECONDS:g} seconds") from None

    def cut_if_due(self) -> None:
        if time.monotonic() < self._due:
            return
        self._was_cut = True
        # Closing it would free what the waiting thread is using. A shutdown only wakes that thread.
        with contextlib.suppress(OSError, psycopg.Error), socket.socket(fileno=socket.dup(self._db.fileno())) as line:
            line.shutdown(socket.SHUT_RDWR)


class _Watch:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.deadlines: set[Deadline] = set()
        self.is_running = False

    def run(self) -> None:
        while True:
            time.sleep(_CHECK_SECONDS)
            with self.lock:
                if not self.deadlines:
                    self.is_running = False
                    return
                for deadline in self.deadlines:
                    deadline.cut_if_due()


_watch = _Watch()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_watch.reset)
