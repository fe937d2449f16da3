"""Opening a connection that is ready for the store's statements."""

import os

import psycopg
from psycopg.conninfo import conninfo_to_dict

from strategraph.errors import ConfigurationError, StoreError
from strategraph.stores import postgres_schema
from strategraph.stores.postgres_deadline import Deadline
from strategraph.stores.postgres_schema import Connection
from strategraph.stores.postgres_url import is_unambiguous, without_password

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
    SET default_transaction_isolation = 'read committed'"""


class Connector:
    """Holds the password, and shows only `place`."""

    def __init__(self, url: str, create: bool) -> None:
        options = _parsed(url)
        if options is None:
            raise ConfigurationError(
                "This PostgreSQL URL is malformed, or has an unknown option. Use "
                "postgresql://user:password@host:5432/database, and percent-encode any @ / ? & % or space in a part."
            )
        timeout = {"connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", "5")}
        self._options = _DEFAULTS | timeout | options | {"client_encoding": "UTF8"}
        self._create = create
        self.place = without_password(url)
        self.has_connected = False

    def __call__(self) -> Connection:
        db = psycopg.connect(psycopg.conninfo.make_conninfo("", **self._options), autocommit=True)
        self.has_connected = True
        try:
            if (encoding := db.info.parameter_status("server_encoding")) != "UTF8":
                raise StoreError(f"The database at {self.place} is in {encoding}. Create one with ENCODING 'UTF8'.")
            with Deadline(db):  # Not the migration, which may have a large table to rewrite.
                db.execute(_SETTINGS)
            postgres_schema.migrate(db, self.place, self._create)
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
    return options if is_unambiguous(url) and ports_are_numbers else None
