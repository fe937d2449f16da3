"""From what a user wrote for `store=` to a store."""

import importlib
import os
import re

from strategraph._checks import needs_extra
from strategraph.errors import ConfigurationError
from strategraph.log.store import Store
from strategraph.stores.memory import MemoryStore

_FORMS = "Use a path, sqlite:///relative.db, sqlite:////absolute.db or postgresql://user@host/database."
# A URL after a quote, a space or "jdbc:", one that went through Path, or libpq's other form.
_MANGLED_ADDRESS = re.compile(r"(?i)postgres(ql)?(\+\w+)?:/|(^|\s)(password|dbname)\s*=")


def open_store(where: Store | str | os.PathLike[str] | None, *, create: bool = True) -> Store:
    """A store in memory for None, SQLite for a path, or what a URL names. Nothing is touched until it is used."""
    if where is None:
        return MemoryStore()
    if isinstance(where, Store):
        return where
    if not isinstance(where, str | os.PathLike):
        raise ConfigurationError(f"store= takes a path, a URL or a store, not {type(where).__name__}. {_FORMS}")
    from strategraph.stores.sqlite import SQLiteStore

    # Two letters or more, because one is a Windows drive.
    url = re.match(r"(?is)(sqlite(?=:)|[a-z][a-z0-9+.-]+(?=://)):(.*)", where) if isinstance(where, str) else None
    if url is None:
        if _MANGLED_ADDRESS.search(os.fsdecode(where)):  # As a file's name, it would show its password everywhere.
            raise ConfigurationError(f"This store looks like a server's address, but is not a URL as text. {_FORMS}")
        return SQLiteStore(where, create=create)
    if url[1].lower() in ("postgresql", "postgres"):
        return _postgres(f"postgresql:{url[2]}", create)
    if url[1].lower() != "sqlite":  # The rest is not repeated: it may hold a password.
        raise ConfigurationError(f"There is no store for {url[1]}:// URLs. {_FORMS}")
    path, _, query = url[2].partition("?")
    if not path.startswith("///"):
        raise ConfigurationError(f"A SQLite URL has three slashes before its path. {_FORMS}")
    if query not in ("", "sync=normal", "sync=full"):
        raise ConfigurationError(f"Unknown store option {query!r}. Use ?sync=full or ?sync=normal.")
    return SQLiteStore(path[3:], create=create, sync="full" if query == "sync=full" else "normal")


def _postgres(url: str, create: bool) -> Store:
    try:
        importlib.import_module("psycopg")
    except ImportError as error:
        raise ConfigurationError(needs_extra("A PostgreSQL store needs", "postgres")) from error
    from strategraph.stores.postgres import PostgresStore

    return PostgresStore(url, create=create)


def is_database(path: str | os.PathLike[str]) -> bool:
    """Whether the file has a SQLite header. Using it as a store then says whether it is ours."""
    from strategraph.stores.sqlite_file import has_header

    return has_header(os.path.abspath(path))
