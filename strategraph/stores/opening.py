"""From what a user wrote for `store=` to a store."""

import importlib
import os
import re
from urllib.parse import unquote

from strategraph._checks import needs_extra
from strategraph.errors import ConfigurationError
from strategraph.log.store import Store
from strategraph.stores.memory import MemoryStore
from strategraph.stores.sqlite import SQLiteStore
from strategraph.stores.sqlite_file import has_header

_FORMS = "Use a path, sqlite:///relative.db, sqlite:////absolute.db or postgresql://user@host/database."
# Two letters or more, because one is a Windows drive.
_URL = re.compile(r"(?is)(sqlite(?=:)|[a-z][a-z0-9+.-]+(?=://)):(.*)")
# A URL after a quote, a space or "jdbc:", one that went through Path, or libpq's other form.
_MANGLED_ADDRESS = re.compile(r"(?i)postgres(ql)?(\+\w+)?:/|(^|\s)(password|dbname)\s*=")
# With one of these characters unescaped in a password, libpq would take a part of it for a host, and show that.
_POSTGRES_URL = re.compile(r"(?is)(postgres(?:ql)?://)(?:([^:@/?]*)(?::[^@/?]*)?@)?([^@?]*)(?:\?([^@]*))?")


def open_store(where: Store | str | os.PathLike[str] | None, *, create: bool = True) -> Store:
    """A store in memory for None, SQLite for a path, or what a URL names. Nothing is touched until it is used."""
    if where is None:
        return MemoryStore()
    if isinstance(where, Store):
        return where
    if not isinstance(where, str | os.PathLike):
        raise ConfigurationError(f"store= takes a path, a URL or a store, not {type(where).__name__}. {_FORMS}")
    url = _URL.match(where) if isinstance(where, str) else None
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
    from strategraph.stores.postgres_connection import malformed_url

    if "\0" in url or not _POSTGRES_URL.fullmatch(url):
        raise malformed_url()
    return PostgresStore(url, without_password(url), create=create)


def is_address(where: str | os.PathLike[str]) -> bool:
    """Whether `open_store` would take it for a URL, even a mangled one, and not for a path."""
    return bool((isinstance(where, str) and _URL.match(where)) or _MANGLED_ADDRESS.search(os.fsdecode(where)))


def is_database(path: str | os.PathLike[str]) -> bool:
    """Whether the file has a SQLite header. Using it as a store then says whether it is ours."""
    return has_header(os.path.abspath(path))


def without_password(where: str) -> str:
    """A store's address as it may be shown."""
    if not where.lower().startswith(("postgresql://", "postgres://")):
        return where
    if not (url := _POSTGRES_URL.fullmatch(where)):
        return "postgresql://..."
    scheme, user, place, query = url.groups("")
    kept = "&".join(option for option in query.split("&") if not _is_secret(unquote(option.partition("=")[0])))
    return f"{scheme}{user}{'@' if user else ''}{place}{'?' if kept else ''}{kept}"


def _is_secret(option: str) -> bool:
    return option.strip().endswith(("password", "_secret", "_key"))
