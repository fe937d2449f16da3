"""Starting and keeping llama.cpp servers.

Each runs in a child process, because llama.cpp aborts on some bad files, can run out of memory, and
logs straight to the file descriptors. None of that should reach the agent's process.
"""

import atexit
import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
import threading
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from pathlib import Path
from typing import IO
from urllib.parse import urlsplit

from strategraph.errors import ModelError
from strategraph.llm.local.header import chat_template, read_header

# A long window is allocated up front, and costs more memory than a small model's weights.
DEFAULT_WINDOW_CAP = 8192


@dataclass(frozen=True)
class LocalServer:
    """An OpenAI-compatible server on the loopback interface."""

    api_base: str
    api_key: str = field(repr=False)
    context_window: int


@dataclass(frozen=True)
class _Running:
    server: LocalServer
    process: "subprocess.Popen[bytes]"


_running: dict[tuple[Path, int | None], _Running] = {}
_starting = threading.Lock()


def server_for(path: Path, context_window: int | None) -> LocalServer:
    """Return this process's server for a GGUF file and a window, starting it if it is not running."""
    if running := _alive(path, context_window):
        return running.server
    with _starting:
        header = read_header(path)
        window = context_window or DEFAULT_WINDOW_CAP
        window = min(window, header.context_window or window)
        running = _alive(path, window) or _start(path, window, chat_template(header))
        # Asking for the default window by number must not load the model a second time.
        _running[path, context_window] = _running[path, window] = running
        return running.server


@atexit.register
def stop_all() -> None:
    """Stop every server that this process started."""
    while _running:
        _stop(_running.popitem()[1].process)


def _alive(path: Path, window: int | None) -> _Running | None:
    running = _running.get((path, window))
    return running if running and running.process.poll() is None else None


def _start(path: Path, window: int, template: str | None) -> _Running:
    api_key = secrets.token_urlsafe(24)
    # Sent through the pipe, since other users can see a command line.
    settings = {
        "path": str(path),
        "context_window": window,
        "chat_template": template,
        "api_key": api_key,
        "python_path": [str(entry) for entry in sys.path],
    }
    try:
        with tempfile.TemporaryFile() as log:
            process = subprocess.Popen(
                [sys.executable, "-P", str(Path(__file__).with_name("worker.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                # A Ctrl-C that the program survives, as in a notebook, must not unload the model.
                start_new_session=True,
            )
            try:
                address = _handshake(process, json.dumps(settings))
                if not address:
                    raise _load_error(path, process.wait(), log)
                return _Running(LocalServer(f"{address}/v1", api_key, _window(address, api_key)), process)
            except BaseException:
                _stop(process)
                raise
    except OSError as error:
        raise ModelError(
            f"Cannot start a server for {path} ({error}): check that there is free memory and disk space, "
            "and that connections to 127.0.0.1 are allowed."
        ) from error


def _handshake(process: "subprocess.Popen[bytes]", settings: str) -> str:
    assert process.stdin is not None
    assert process.stdout is not None
    # If the child has already died, its log says more than the broken pipe.
    with suppress(BrokenPipeError):
        process.stdin.write(settings.encode() + b"\n")
        process.stdin.flush()
    with process.stdout as reply:
        return reply.readline().decode().strip()


def _window(address: str, api_key: str) -> int:
    # Not urllib, which would send this to a configured proxy.
    with closing(HTTPConnection(urlsplit(address).netloc, timeout=60)) as connection:
        connection.request("GET", "/props", headers={"Authorization": f"Bearer {api_key}"})
        return int(json.load(connection.getresponse())["default_generation_settings"]["n_ctx"])


def _load_error(path: Path, status: int, log: IO[bytes]) -> ModelError:
    log.seek(0)
    lines = re.sub(r"\x1b\[[\d;]*m", "", log.read().decode(errors="replace")).strip().splitlines()
    # llama.cpp's first error is the cause, and the rest follow from it. A traceback ends with its cause.
    causes = [match[1] for line in lines if (match := re.search(r"(?:^[\d. ]*E |(?=GGML_ASSERT))(.+)", line))]
    reason = causes[0] if causes else lines[-1] if lines else f"exit status {status}"
    return ModelError(
        f"llama.cpp could not load {path} ({reason.strip()[:300]}): if the file is truncated or damaged, "
        "delete it and get it again; if memory is short, use a smaller model or context_window."
    )


def _stop(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.wait()
    if process.stdin:
        with suppress(OSError):
            process.stdin.close()


def _forget_after_fork() -> None:
    # The servers are the parent's, and the lock may have been held by a thread that is now gone.
    global _starting
    _starting = threading.Lock()
    for running in _running.values():
        if running.process.stdin:
            running.process.stdin.close()
    _running.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_after_fork)
