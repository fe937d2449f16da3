"""Real servers on loopback, from the programs on PATH. Importing this needs no extra."""

import importlib.util
import itertools
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest


def require(*programs, packages=()):
    """Skip the test if one is missing; but fail in CI, where a skip would go unseen."""
    missing = [name for name in programs if not shutil.which(name)]
    missing += [name for name in packages if not importlib.util.find_spec(name)]
    if missing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"not installed, or not on PATH: {', '.join(missing)}")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Postgres:
    """A server in a temporary folder. As a context manager it starts, and at the end is stopped and removed."""

    def __init__(self):
        require("initdb", "postgres", packages=["psycopg"])
        self.port, self.password = free_port(), secrets.token_hex(12)
        self.url = self._url_of("postgres")
        self._numbers = itertools.count(1)
        self._process = None
        self._folder = Path(tempfile.mkdtemp(prefix="strategraph-postgres-"))
        self._options = {"cwd": self._folder, "stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(self._folder, "nobody")
            self._options |= {"user": "nobody", "group": 65534, "extra_groups": []}

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop(crash=True)
        shutil.rmtree(self._folder)

    def start(self):
        """Returns once the server answers."""
        import psycopg

        if self._process:
            return
        if not (self._folder / "data").exists():
            self._initialise()
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off", f"port={self.port}"]
        command = [shutil.which("postgres"), "-D", "data", *(f"--{setting}" for setting in settings)]
        with open(self._folder / "log", "ab") as log:
            self._process = subprocess.Popen(command, stdout=log, **self._options)
        deadline = time.monotonic() + 60
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                return psycopg.connect(self.url).close()
            except psycopg.OperationalError:
                time.sleep(0.05)
        raise RuntimeError(f"PostgreSQL did not start:\n{(self._folder / 'log').read_text()[-2_000:]}")

    def stop(self, crash=False):
        """Drops every connection. After a `crash`, the next start recovers from the write-ahead log."""
        process, self._process = self._process, None
        if process:
            process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            process.wait(60)

    def restart(self, crash=False):
        self.stop(crash)
        self.start()

    def new_database(self, options=""):
        """The URL of an empty database."""
        name = f"test_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name} {options}")
        return self._url_of(name)

    def drop_database(self, url):
        self.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def execute(self, statement, url=None):
        """The rows, if the statement gives any."""
        import psycopg

        with psycopg.connect(url or self.url, autocommit=True) as db:
            cursor = db.execute(statement)
            return None if cursor.description is None else cursor.fetchall()

    def _url_of(self, database):
        return f"postgresql://tester:{self.password}@127.0.0.1:{self.port}/{database}"

    def _initialise(self):
        (self._folder / "password").write_text(self.password)
        (self._folder / "password").chmod(0o644)  # The folder keeps others out.
        options = ["--username=tester", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]
        command = [shutil.which("initdb"), "--no-sync", *options, "data"]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, **self._options)
        if done.returncode:
            raise RuntimeError(f"initdb failed:\n{done.stdout}")
