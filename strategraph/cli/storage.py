"""Where the command line keeps its sessions."""

from pathlib import Path

from strategraph._text import closest, did_you_mean
from strategraph._threads import run_blocking
from strategraph.errors import SessionError, StoreError
from strategraph.log.session import Session
from strategraph.log.store import Store
from strategraph.stores.opening import open_store

DEFAULT_STORE = Path(".strategraph", "sessions.db")


def store_for_writing(where: str | None) -> Store:
    if where is None:
        try:
            DEFAULT_STORE.parent.mkdir(mode=0o700, exist_ok=True)
            if not (ignore := DEFAULT_STORE.with_name(".gitignore")).exists():
                ignore.write_text("*\n")
        except OSError as error:
            raise StoreError(
                f"Cannot keep sessions in {DEFAULT_STORE.parent} ({error.strerror}). Pass --store PATH or --no-store."
            ) from error
    return open_store(where or DEFAULT_STORE)


def existing_store(where: str | None) -> Store:
    if where is None and not DEFAULT_STORE.exists():
        raise SessionError("No sessions are stored in this folder. Go to where they were run, or pass --store PATH.")
    return open_store(where or DEFAULT_STORE, create=False)


def load_session(store: Store, name: str) -> Session:
    check_exists(store, name)
    return run_blocking(Session(name, store).refreshed())


def check_exists(store: Store, name: str) -> None:
    if not run_blocking(store.read(name, limit=1)):
        known = [event.session for event in run_blocking(store.last_events())]
        hint = did_you_mean(name, known)
        raise SessionError(
            f"There is no session {name!r}. {hint if closest(name, known) else 'See `strategraph sessions list`.'}"
        )
