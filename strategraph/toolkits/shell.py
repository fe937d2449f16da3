"""The tool that runs a command. Nothing confines it."""

import asyncio
import contextlib
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from strategraph._secrets import is_secret
from strategraph.errors import ConfigurationError, ToolError
from strategraph.tools.tool import tool

_HEAD_BYTES, _TAIL_BYTES = 8_000, 16_000
# Our end of the pipe closes even if this process is killed, and the watcher then ends the command's group.
_WATCHED = 'exec 3<&0 </dev/null; ( (read _ <&3; kill -9 0) >/dev/null 2>&1 & ); exec "$0" -c "$1" 3<&-'


def shell_tool(folder: Path, timeout: float, env: Mapping[str, str] | None) -> Callable[..., Any]:
    passed = _checked({} if env is None else env)
    description = (
        "Run a shell command in the working folder, and get its output and exit code. "
        f"It is ended after {timeout:g} seconds. Of a long output you get the first {_HEAD_BYTES:,} and the last "
        f"{_TAIL_BYTES:,} bytes. Each call is a new shell with no input: no cd, variable or background process "
        "lasts to the next. Variables that hold secrets are unset, unless the user passed them."
    )

    @tool(description=description)
    async def shell(command: str) -> str:
        """
        Args:
            command: The command line.
        """
        if "\0" in command:
            raise ToolError("A command cannot contain a NUL character.")
        output = _Output()
        process = await _start(command, folder, _inherited() | passed, output)
        try:
            in_time, _ = await asyncio.wait([output.exited], timeout=timeout)
            if in_time:  # A filter in the background may still be writing.
                await asyncio.wait([output.closed], timeout=0.2)
            _end_all(process.get_pid())
            await asyncio.wait([output.exited, output.closed], timeout=2)  # A daemon could hold the pipe for ever.
        except BaseException:
            _end_all(process.get_pid())
            raise
        finally:
            process.close()
        if not in_time:
            raise ToolError(f"The command timed out after {timeout:g} seconds, and was ended.\n{output.text()}".strip())
        return f"{output.text()}\n[Exit code {process.get_returncode()}]".lstrip("\n")

    return shell


def _checked(env: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(env, Mapping):
        raise ConfigurationError(f"env= takes a dict of names and values, not {type(env).__name__}.")
    for name, value in env.items():
        if not isinstance(name, str) or not name or "=" in name or "\0" in name:
            raise ConfigurationError("Each key of env= must be the name of a variable, with no '='.")
        if not isinstance(value, str) or "\0" in value:
            raise ConfigurationError(f"env[{name!r}] must be text with no NUL. Is the variable set?")
    return dict(env)


def _inherited() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not is_secret(name, value)}
    if any(name.startswith("GIT_CONFIG_") for name in os.environ.keys() - kept.keys()):
        kept.pop("GIT_CONFIG_COUNT", None)  # Git refuses to run if one of the settings counted is missing.
    return kept


class _Output(asyncio.SubprocessProtocol):
    """Keeps only the head and the tail, so that a flood cannot fill the memory."""

    def __init__(self) -> None:
        self.exited: asyncio.Future[None] = asyncio.Future()
        self.closed: asyncio.Future[None] = asyncio.Future()
        self._head = self._tail = b""
        self._size = 0

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        room = _HEAD_BYTES - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[room:])[-_TAIL_BYTES:]
        self._size += len(data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self.closed.set_result(None)

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def text(self) -> str:
        left_out = self._size - len(self._head) - len(self._tail)
        gap = f"\n[{left_out:,} bytes are left out.]\n".encode() if left_out else b""
        return (self._head + gap + self._tail).decode(errors="replace").replace("\r\n", "\n").rstrip("\n")


async def _start(command: str, folder: Path, env: dict[str, str], output: _Output) -> asyncio.SubprocessTransport:
    loop = asyncio.get_running_loop()
    options: dict[str, Any] = {"cwd": folder, "env": env, "stderr": subprocess.STDOUT}
    if sys.platform == "win32":
        process, _ = await loop.subprocess_shell(lambda: output, command, stdin=subprocess.DEVNULL, **options)
    else:
        words = ("/bin/sh", "-c", _WATCHED, shutil.which("bash") or "/bin/sh", command)
        process, _ = await loop.subprocess_exec(lambda: output, *words, start_new_session=True, **options)
    return process


def _end_all(leader: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(leader)], capture_output=True, check=False)
    else:
        with contextlib.suppress(OSError):
            os.killpg(leader, signal.SIGKILL)
        # Programs such as `timeout` move to a group of their own, but stay in the command's session.
        for name in os.listdir("/proc") if sys.platform == "linux" and os.path.isdir("/proc") else ():
            with contextlib.suppress(OSError):
                if name.isdigit() and os.getsid(int(name)) == leader:
                    os.kill(int(name), signal.SIGKILL)
