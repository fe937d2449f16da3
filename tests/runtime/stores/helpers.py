import contextlib
import sqlite3
import subprocess
import sys
import textwrap
from pathlib import Path

from strategraph.runtime.events import Event

ROOT = Path(__file__).parents[3]
_PRELUDE = """
import asyncio, os, sys
from strategraph.errors import *
from strategraph.runtime.stores.sqlite import SQLiteStore
from tests.runtime.stores.helpers import event
path = sys.argv[1]
"""


def event(seq, data=None, session="s", time=1_800_000_000.1234567):
    return Event(session, seq, "run", "", seq, "custom.note", time, {"n": seq} if data is None else data)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def outsider(path):
    """A connection such as another program would have."""
    return contextlib.closing(sqlite3.connect(path, isolation_level=None))


def child(code, path):
    command = [sys.executable, "-c", _PRELUDE + textwrap.dedent(code), str(path)]
    return subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def output_of(code, path):
    with child(code, path) as process:
        output = process.communicate(timeout=60)[0]
    assert process.returncode == 0
    return output
