"""Connections to a PostgreSQL server: opening and sharing them, waiting out an outage, and explaining the rest."""

import asyncio
import contextlib
import os
import socket
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from strategraph._text import one_line
from strategraph.errors import ConfigurationError, StoreError
from strategraph.stores.postgres_schema import Connection, create_tables
from strategraph.stores.sql import run_in_thread

T = TypeVar("T")
Work = Callable[[Connection], T]
PATIENCE_SECONDS = 30.0
FIRST_PATIENCE_SECONDS = 5.0  # A server that has never answered is more likely a mistyped one.
REPLY_SECONDS = 60.0  # Above the server's lock_timeout, whose error says more.
CHECK_SECONDS = 0.5

# So that each side notices within half a minute that the other's machine has gone. The URL can change the client's.
_DEFAULTS = {
    "fallback_application_name": "strategraph",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
}
_SETTINGS = """SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
    SET idle_in_transaction_session_timeout = '5s'; SET lock_timeout = '30s'; SET jit = off;
    SET default_transaction_isolation = 'read committed'; SET search_path = strategraph"""


class Connector:
    """Opens a connection that is ready for the store's statements. It holds the password, and shows only `place`."""

    def __init__(self, url: str, place: str, create: bool) -> None:
        options = _parsed(url)
        if options is None:
            raise malformed_url()
        timeout = {"connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", "5")}
        self._options = _DEFAULTS | timeout | options | {"client_encoding": "UTF8"}
        self._create = create
        self.place = place
        self.has_connected = False

    def __call__(self) -> Connection:
        db = psycopg.connect(make_conninfo("", **self._options), autocommit=True)
        self.has_connected = True
        try:
            if (encoding := db.info.parameter_status("server_encoding")) != "UTF8":
                raise StoreError(f"The database at {self.place} is in {encoding}. Create one with ENCODING 'UTF8'.")
            with _watchdog.watching(db):
                db.execute(_SETTINGS)
                create_tables(db, self.place, self._create)
        except BaseException:
            db.close()
            raise
        return db


def _parsed(url: str) -> dict[str, str] | None:
    try:
        options = {key: str(value) for key, value in conninfo_to_dict(url).items()}
    except (psycopg.Error, ValueError):  # Its message may quote the password.
        return None
    # Without its @host, a URL's password stands where the port should.
    ports_are_numbers = all(port.isdecimal() for port in options.get("port", "").split(",") if port)
    return options if ports_are_numbers else None


class Pool:
    """A few connections, shared by any loops and threads, and the retries that outlast a restart of the server.

    psycopg_pool's async pool belongs to one loop. Both of its pools connect in the background, so that a wrong
    password shows only as a time-out.
    """

    def __init__(self, connect: Connector, size: int) -> None:
        self._connect, self._size = connect, size
        self._reset()
        _pools.add(self)

    def _reset(self) -> None:
        self._idle: list[Connection] = []
        self._open: set[Connection] = set()
        self._slots = threading.Semaphore(self._size)
        self._outage: tuple[float, psycopg.Error] | None = None
        self._queues: dict[asyncio.AbstractEventLoop, asyncio.Semaphore] = {}

    async def run(self, work: Work[T], *, writes: bool = False) -> T:
        """Do `work`, which must be safe to repeat. If it `writes`, a cancellation waits until that is settled."""
        started = time.monotonic()
        async with self.queue():
            return await run_in_thread(lambda cancelled: self._persist(work, writes, started, cancelled), wait=writes)

    def attempt(self, work: Work[T]) -> T:
        """One try, which blocks, and raises the driver's own errors."""
        with self._slots:
            try:
                db = self._idle.pop()
            except IndexError:
                db = self._connect()
                self._open.add(db)
            try:
                with _watchdog.watching(db):
                    return work(db)
            finally:
                if db.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE:
                    self._idle.append(db)
                else:
                    self._discard(db)
                    self.close()  # What broke this one has probably broken them all.

    def close(self) -> None:
        """Close the connections that are not in use. The next use opens one again."""
        with contextlib.suppress(IndexError):
            while True:
                self._discard(self._idle.pop())

    def _discard(self, db: Connection) -> None:
        self._open.discard(db)
        db.close()

    def _persist(self, work: Work[T], writes: bool, started: float, cancelled: threading.Event) -> T:
        pause, sent, has_failed = 0.02, False, False

        def noting(db: Connection) -> T:
            nonlocal sent
            sent = writes
            return work(db)

        while sent or not cancelled.is_set():
            in_doubt = sent
            deadline = started + (PATIENCE_SECONDS if self._connect.has_connected else FIRST_PATIENCE_SECONDS)
            # Another caller's failure will do, or a long queue would wait out one connect_timeout after another.
            if (outage := self._outage) and outage[0] >= deadline:
                raise _explain(self._connect.place, outage[1], in_doubt)
            try:
                result = self.attempt(noting)
            except psycopg.Error as error:
                if not _will_pass(error):
                    raise _explain(self._connect.place, error, in_doubt) from None
                if time.monotonic() >= deadline and has_failed:
                    self._outage = time.monotonic(), error.with_traceback(None)
                    raise _explain(self._connect.place, error, sent) from None
                has_failed = True
            else:
                self._outage = None
                return result
            time.sleep(pause)
            pause = min(pause * 2, 0.5)
        raise asyncio.CancelledError

    def queue(self) -> asyncio.Semaphore:
        """Callers wait on their loop, so that a thousand sessions do not take a thousand threads."""
        loop = asyncio.get_running_loop()
        if loop not in self._queues:
            for other in list(self._queues):
                if other.is_closed():
                    self._queues.pop(other, None)
            self._queues[loop] = asyncio.Semaphore(self._size)
        return self._queues[loop]

    def disown(self) -> None:
        """In a forked child, whose copy of a socket would disturb the parent's session and outlive it."""
        with open(os.devnull) as nothing:
            for db in self._open:
                with contextlib.suppress(psycopg.Error):
                    os.dup2(nothing.fileno(), db.fileno(), inheritable=False)
                db.close()
        self._reset()


class _Watchdog:
    """Cuts a connection to a server that keeps it open and says nothing, which keepalives cannot notice.

    One thread watches all, so a statement pays for no timer.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._deadlines: dict[Connection, float] = {}
        self._is_running = False

    @contextlib.contextmanager
    def watching(self, db: Connection) -> Iterator[None]:
        with self._lock:
            deadline = self._deadlines[db] = time.monotonic() + REPLY_SECONDS
            if not self._is_running:
                threading.Thread(target=self._run, name="strategraph-deadlines", daemon=True).start()
                self._is_running = True
        try:
            yield
        except psycopg.Error:
            if time.monotonic() >= deadline:
                raise psycopg.OperationalError(f"no reply in {REPLY_SECONDS:g} seconds") from None
            raise
        finally:
            with self._lock:
                self._deadlines.pop(db, None)

    def _run(self) -> None:
        while True:
            time.sleep(CHECK_SECONDS)
            with self._lock:
                if not self._deadlines:
                    self._is_running = False
                    return
                for db in [db for db, deadline in self._deadlines.items() if time.monotonic() >= deadline]:
                    # Closing it would free what the waiting thread is using. A shutdown only wakes that thread.
                    with (
                        contextlib.suppress(OSError, psycopg.Error),
                        socket.socket(fileno=socket.dup(db.fileno())) as s,
                    ):
                        s.shutdown(socket.SHUT_RDWR)


_watchdog = _Watchdog()
_pools: weakref.WeakSet[Pool] = weakref.WeakSet()


def _after_fork() -> None:
    _watchdog.reset()
    for pool in list(_pools):
        pool.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


# Errors

# An error while connecting has no code, only text.
_REFUSALS = {
    "authentication failed": "Check the user and the password.",
    "no password supplied": "Give the password in the URL, PGPASSWORD or ~/.pgpass.",
    "does not exist": "Check the URL. The database and the user must exist already.",
    "pg_hba.conf": "Allow this client in the server's pg_hba.conf.",
    "permission denied": "Grant the user access to the database.",
    "certificate": "Check the URL's TLS options.",
    "does not support SSL": "Check the URL's TLS options.",
    "invalid ": "Check the URL's options.",
}
# A lost connection, a shutdown, too many clients, a deadlock, or a session ended for idling.
_PASSING = ("08", "57P", "53300", "40", "25P03")
_REMEDIES = {
    "42501": "Grant the user CREATE on the database, or the use of the schema strategraph and its tables.",
    "42P06": "Something else has made a schema named strategraph. Use another database.",
    "25006": "The server is read-only. Connect to the primary.",
    "53100": "Free some space on the server, then resume.",
    "53200": "Give the server more memory, or raise its max_locks_per_transaction.",
    "55P03": "Another program holds a lock. End its transaction.",
    "54000": "Use a shorter name or a smaller value.",
}


def _will_pass(error: psycopg.Error) -> bool:
    if error.sqlstate:
        return error.sqlstate.startswith(_PASSING)
    return isinstance(error, psycopg.OperationalError) and not _refusal(error)


def _explain(place: str, error: psycopg.Error, in_doubt: bool) -> StoreError:
    if _will_pass(error):
        remedy = "Check that the server is running and can be reached, then try again or resume."
    else:
        remedy = _REMEDIES.get(error.sqlstate, "") if error.sqlstate else _refusal(error)
    cause = one_line(error.diag.message_primary or str(error).partition("\n")[0], 300).rstrip(".")
    doubt = " The last write may have been committed; resuming goes by what was." if in_doubt else ""
    return StoreError(f"Cannot use the store at {place}: {cause}. {remedy or 'See the log of the server.'}{doubt}")


def _refusal(error: psycopg.Error) -> str:
    return next((remedy for sign, remedy in _REFUSALS.items() if sign in str(error)), "")


def malformed_url() -> ConfigurationError:
    return ConfigurationError(
        "This PostgreSQL URL is malformed, or has an unknown option. Use "
        "postgresql://user:password@host:5432/database, and percent-encode any @ / ? & % or space in a part."
    )
