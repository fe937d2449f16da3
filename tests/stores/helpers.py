import contextlib
import sqlite3
import subprocess
import sys
import textwrap
from pathlib import Path

from strategraph import Event

ROOT = Path(__file__).parents[2]
_PRELUDE = """
import asyncio, os, sys
from strategraph.errors import *
from strategraph.stores.sqlite import SQLiteStore
from tests.stores.helpers import event
path = sys.argv[1]
"""


def event(seq, data=None, session="s", time=1_800_000_000.1234567):
    return Event(session, seq, "run", "", seq, "custom.note", time, {"n": seq} if data is None else data)


def typed(seq, kind, session="s", **data):
    return Event(session, seq, "run", "", seq, kind, 1_800_000_000.5, data)


def snapshot(seq, session="s", **data):
    return typed(seq, "snapshot", session, **data)


async def say(store, *messages, session="s", owner=None):
    """Append messages, each a text or an event's data, and then name an owner."""
    log = await store.read(session)
    last = log[-1].seq if log else 0
    fields = [{"content": message} if isinstance(message, str) else message for message in messages]
    events = [
        typed(seq, "message", session, **{"id": seq, "role": "user", "origin": "user", **data})
        for seq, data in enumerate(fields, last + 1)
    ]
    if owner:
        events.append(typed(last + len(events) + 1, "memory_opened", session, owner=owner))
    await store.append(session, last, events)


async def found(store, query, owners=("",), **options):
    return [hit.seq for hit in await store.search(query, owners, **options)]


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def outsider(path):
    """A connection such as another program would have."""
    return contextlib.closing(sqlite3.connect(path, isolation_level=None))


def on_connect(monkeypatch, prepare):
    """Hand each new SQLite connection to `prepare` before the store uses it."""
    connect = sqlite3.connect

    def prepared(*arguments, **options):
        db = connect(*arguments, **options)
        prepare(db)
        return db

    monkeypatch.setattr(sqlite3, "connect", prepared)


def child(code, path):
    command = [sys.executable, "-c", _PRELUDE + textwrap.dedent(code), str(path)]
    return subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def output_of(code, path):
    with child(code, path) as process:
        output = process.communicate(timeout=60)[0]
    assert process.returncode == 0
    return output
