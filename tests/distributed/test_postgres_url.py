"""What needs no server."""

import sys

import pytest

from strategraph import ConfigurationError
from strategraph.stores.opening import open_store, without_password


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("postgresql://me:secret@db:5432/x", "postgresql://me@db:5432/x"),
        ("postgres://db/x?pass%77ord=secret&sslmode=require&sslpassword=secret", "postgres://db/x?sslmode=require"),
        ("postgresql://me:sec@ret@db/x", "postgresql://..."),
        ("postgresql:///x", "postgresql:///x"),
        ("a:b@c.db", "a:b@c.db"),
    ],
)
def test_an_address_is_shown_without_its_password(given, shown):
    assert without_password(given) == shown


def test_a_missing_driver_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(ConfigurationError, match="the postgres extra"):
        open_store("postgres://me@127.0.0.1/x")
