"""One connection to an MCP server, from its start to its end, and the words for what goes wrong with it."""

import asyncio
import contextlib
import logging
import os
import tempfile
from collections.abc import AsyncIterator
from typing import IO, Any, TextIO, cast

import anyio
import httpx2
import mcp
from mcp import types
from mcp.client.streamable_http import streamable_http_client

from strategraph._text import one_line, printable
from strategraph.errors import ConfigurationError, ToolError
from strategraph.toolkits.mcp_target import Target

_MAX_PAGES = 1000
_STDERR_KEPT = 1 << 20
_LOGGERS = ("httpx2", "mcp.client.streamable_http", "mcp.client.stdio")


class Connection:
    """It starts to connect when it is made. Once it has broken, `MCPServer` makes another."""

    def __init__(self, target: Target, timeout: float | None) -> None:
        self.listed: list[types.Tool] = []
        self._target, self._timeout = target, timeout
        self._client: mcp.Client | None = None
        self._problem = "was closed"
        self._calls = 0
        self._broken = False
        self._status = 0
        self._stdout: Any = None
        self._stderr: IO[bytes] | None = None
        self._stderr_tail = ""
        self._settled = asyncio.Event()
        # The SDK's shutdown, which ends the process, is shielded from anyio's cancellation but not from asyncio's.
        self._scope = anyio.CancelScope()
        self._task = asyncio.create_task(self._hold())

    async def ready(self) -> None:
        await self._settled.wait()
        if self._client is None:
            raise ConfigurationError(self._explain(self._problem))

    def is_usable(self) -> bool:
        """Also notices a process that ended between calls, so that no call is lost on it."""
        if self._client and self._stdout and not self._stdout.statistics().open_send_streams:
            self._disconnect()
        return not (self._broken or self._task.done())

    def is_closed(self) -> bool:
        return self._task.done()

    async def close(self) -> None:
        self._broken = True
        self._scope.cancel()
        await asyncio.shield(self._task)

    async def call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        assert self._client
        self._calls += 1
        try:
            return await self._client.call_tool(name, arguments, self._timeout)
        except mcp.SessionNotFoundError:
            self._broken = True
            problem = "no longer knows this session, and did not run the call. The next call reconnects"
        except mcp.ConnectionClosedError:
            self._broken = True
            problem = "was lost during this call, which may or may not have taken effect. The next call reconnects"
        except mcp.RequestTimeoutError:
            problem = (
                f"did not answer in {self._timeout:g} seconds. The call may have taken effect, or still be running"
            )
        except Exception as error:
            raise ToolError(f"{self._target} failed this call: {self._reason(error)}") from None
        finally:
            self._calls -= 1
            if self._broken:
                self._disconnect()
            if self._stderr and os.fstat(self._stderr.fileno()).st_size > _STDERR_KEPT:
                self._stderr_tail = self._tail()
                self._stderr.truncate(0)
        raise ToolError(self._explain(problem))

    def _disconnect(self) -> None:
        self._broken = True
        if not self._calls:  # Over HTTP, the others may yet be answered.
            self._scope.cancel()

    async def _hold(self) -> None:
        """The SDK's client must be entered and left by one task."""
        for name in _LOGGERS:
            logging.getLogger(name).addFilter(self._filter)
        try:
            with self._scope:
                if self._timeout:
                    self._scope.deadline = anyio.current_time() + self._timeout
                transport = self._http() if self._target.url else self._stdio()
                async with mcp.Client(transport, cache=None, validate_tool_results=False) as client:
                    self.listed = await _list_tools(client)
                    self._scope.deadline = float("inf")
                    self._client = client
                    self._settled.set()
                    await anyio.sleep_forever()
            if not self._broken:
                self._problem = (
                    f"did not answer in {self._timeout:g} seconds. Check that it speaks MCP over "
                    f"{'streamable HTTP' if self._target.url else 'stdio'}, or raise timeout="
                )
        except Exception as error:
            self._problem = self._why_not_connected(_first(error))
        finally:
            self._client = None
            self._settled.set()
            for name in _LOGGERS:
                logging.getLogger(name).removeFilter(self._filter)

    def _filter(self, record: logging.LogRecord) -> bool:
        # Each connection's own, so that the end of one does not remove that of the next.
        return self._target.filter(record)

    @contextlib.asynccontextmanager
    async def _stdio(self) -> AsyncIterator[Any]:
        program, *arguments = self._target.argv
        server = mcp.StdioServerParameters(command=program, args=arguments, env=self._target.env)
        with tempfile.TemporaryFile("a+b", buffering=0) as self._stderr:
            try:
                async with mcp.stdio_client(server, cast(TextIO, self._stderr)) as streams:
                    self._stdout = streams[0]
                    yield streams
            finally:
                self._stderr_tail, self._stderr = self._tail(), None

    @contextlib.asynccontextmanager
    async def _http(self) -> AsyncIterator[Any]:
        async def note_status(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                self._status = response.status_code

        timeout = httpx2.Timeout(30, read=None)  # A call has its own limit.
        hooks = {"response": [note_status]}
        async with (
            httpx2.AsyncClient(headers=self._target.headers, timeout=timeout, event_hooks=hooks) as http,
            streamable_http_client(
                self._target.url, http_client=http, keep_open_on_network_error=True, max_sse_event_size=None
            ) as streams,
        ):
            yield streams

    def _why_not_connected(self, error: BaseException) -> str:
        if isinstance(error, ConfigurationError):
            return str(error)
        if self._target.url:
            remedy = "the credentials in headers=" if self._status in (401, 403) else "the URL, and that it is running"
            return f"could not be reached: {self._reason(error)}. Check {remedy}"
        if isinstance(error, OSError):
            return f"could not be started: {error.strerror}. Check that the program is installed and on PATH"
        if isinstance(error, mcp.ConnectionClosedError):
            return "ended before it answered. Run the command by hand to see why"
        return f"could not list its tools: {self._reason(error)}"

    def _reason(self, error: BaseException) -> str:
        text = str(error) if isinstance(error, mcp.MCPError) else f"{type(error).__name__}: {error}"
        return one_line(self._target.scrub(text), 2000) + (f" (HTTP {self._status})" if self._status >= 400 else "")

    def _explain(self, problem: str) -> str:
        tail = self._tail()
        return f"{self._target} {problem}." + (f" Its stderr ends:\n{tail}" if tail else "")

    def _tail(self) -> str:
        if self._stderr is None:
            return self._stderr_tail
        # Far more is read than shown, so that the cut cannot leave half a secret unrecognised.
        self._stderr.seek(max(0, os.fstat(self._stderr.fileno()).st_size - 32_000))
        text = self._target.scrub(self._stderr.read(32_000).decode(errors="replace"))
        return printable("\n".join(text[-2000:].strip().splitlines()[-15:])) or self._stderr_tail


async def _list_tools(client: mcp.Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor, seen = None, set[str]()
    while len(seen) < _MAX_PAGES:
        try:
            page = await client.list_tools(cursor=cursor)
        except mcp.MCPError as error:
            if error.code == types.METHOD_NOT_FOUND and client.server_capabilities.tools is None:
                return []  # It serves only resources or prompts.
            raise
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
        if cursor in seen:
            break
        seen.add(cursor)
    raise ConfigurationError("has a list of tools that never ends. Its last page must have no nextCursor")


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
