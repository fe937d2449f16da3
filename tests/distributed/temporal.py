"""A real Temporal server on loopback, and worker processes. Importing this needs no extra."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time

from tests.distributed.servers import free_port, require
from tests.support.agents import ROOT


def own_environment(**more):
    """Without a developer's settings, which could lead to another server."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("TEMPORAL_", "STRATEGRAPH_"))}
    return kept | {"TEMPORAL_CONFIG_FILE": os.devnull} | {name: str(value) for name, value in more.items()}


@contextlib.contextmanager
def temporal_server():
    """Gives its address."""
    require("temporal", packages=["temporalio"])
    port = free_port()
    command = ["temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=own_environment())
        try:
            deadline = time.monotonic() + 60
            while not _is_ready(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"Temporal did not start:\n{log.read().decode()[-2_000:]}")
                time.sleep(0.1)
            yield f"127.0.0.1:{port}"
        finally:
            process.kill()
            process.wait()


def _is_ready(port):
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", port)):
            return False
    command = ["temporal", "workflow", "count", "--address", f"127.0.0.1:{port}"]
    return subprocess.run(command, capture_output=True, env=own_environment()).returncode == 0


@contextlib.contextmanager
def worker_process(target, log, *options, **environment):
    command = [sys.executable, "-m", "strategraph", "worker", target, *map(str, options)]
    with open(log, "ab") as output:
        process = subprocess.Popen(command, cwd=ROOT, stdout=output, stderr=output, env=own_environment(**environment))
    try:
        yield process
    finally:
        process.kill()
        process.wait()
