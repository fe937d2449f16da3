"""MCPServer: the tools of a Model Context Protocol server, usable from any event loop."""

import asyncio
import importlib
import os
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from strategraph._checks import check_positive, needs_extra
from strategraph._threads import in_thread, on_lasting_loop, run_blocking
from strategraph.errors import ConfigurationError, ToolError
from strategraph.toolkits.mcp_target import Target
from strategraph.tools.tool import Tool

if TYPE_CHECKING:
    from strategraph.toolkits.mcp_connection import Connection
    from strategraph.tools.results import ToolResult


class MCPServer:
    """An MCP server, connected inside `with` or `async with`. Give its `tools` to an Agent.

    Inside the block, they work from any thread or event loop. If a call times out, the server is told to cancel it.

    Args:
        server: A command line or a list of arguments, to start a stdio server; or a streamable HTTP server's URL.
        env: Variables for the command, which inherits only basic ones such as PATH and HOME.
        headers: Sent with each HTTP request.
        prefix: With "git", the tool `status` is called `git_status`.
        timeout: Seconds allowed for connecting, and for each call. None sets no limit.
    """

    def __init__(
        self,
        server: str | Sequence[str | os.PathLike[str]],
        *,
        env: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        prefix: str | None = None,
        timeout: float | None = 60,
    ) -> None:
        check_positive(timeout=timeout)
        if prefix and not (isinstance(prefix, str) and re.fullmatch(r"[A-Za-z0-9_-]{1,32}", prefix)):
            raise ConfigurationError(f"prefix= takes up to 32 ASCII letters, digits, '_' or '-', not {prefix!r}.")
        self._target = Target(server, env, headers)
        self._prefix = f"{prefix}_" if prefix and prefix[-1] not in "_-" else prefix or ""
        self._timeout = timeout
        self._tools: list[Tool[..., Any]] | None = None
        self._is_open = False
        self._connections: list[Connection] = []
        """The last is in use. Earlier ones are broken, and may still be closing."""

    @property
    def tools(self) -> list[Tool[..., Any]]:
        """The tools that the server listed on entry, but for those whose `_meta.ui.visibility` leaves out "model".

        Characters that providers refuse in a name become "_". A name that then clashes, or is over 64 characters
        long, gets a stable suffix. A schema is changed only where OpenAI would refuse it. `Approve(when=...)` sees
        the arguments with their top-level defaults filled in.
        """
        if self._tools is None:
            raise ConfigurationError("An MCPServer has tools once connected. Write `with MCPServer(...) as server:`.")
        return list(self._tools)

    def __repr__(self) -> str:
        return f"<MCPServer {self._target.label}>"

    def __enter__(self) -> Self:
        self._check_can_open()
        run_blocking(self._open())
        return self

    def __exit__(self, *error: object) -> None:
        run_blocking(self._close())

    async def __aenter__(self) -> Self:
        await in_thread(self._check_can_open)  # Importing the SDK takes a second or so.
        try:
            await on_lasting_loop(self._open())
        except asyncio.CancelledError:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *error: object) -> None:
        await asyncio.shield(on_lasting_loop(self._close()))

    def _check_can_open(self) -> None:
        if self._is_open:
            raise ConfigurationError(f"{self._target} is already open. Enter it once, and share its tools.")
        try:
            importlib.import_module("strategraph.toolkits.mcp_connection")
        except ImportError as error:
            raise ConfigurationError(f"{needs_extra('MCP servers need', 'mcp')} ({error})") from error

    async def _open(self) -> None:
        from strategraph.toolkits.mcp_tools import tools_from

        self._is_open = True
        try:
            self._tools = tools_from((await self._connected()).listed, self._prefix, self._call)
        except BaseException:
            await self._close()
            raise

    async def _close(self) -> None:
        self._is_open = False
        await asyncio.gather(*(connection.close() for connection in self._connections))

    async def _connected(self) -> "Connection":
        from strategraph.toolkits.mcp_connection import Connection

        if not self._connections or not self._connections[-1].is_usable():
            self._connections = [old for old in self._connections if not old.is_closed()]
            self._connections.append(Connection(self._target, self._timeout))
        connection = self._connections[-1]
        await connection.ready()
        return connection

    async def _call(self, name: str, arguments: dict[str, Any]) -> "ToolResult":
        from strategraph.toolkits.mcp_tools import as_result

        async def call() -> Any:
            if not self._is_open:
                raise ToolError(f"{self._target} is closed. Its tools work only inside its `with` block.")
            try:
                connection = await self._connected()
            except ConfigurationError as error:
                raise ToolError(f"This call was not run. {error}") from None
            return await connection.call(name, arguments)

        result = as_result(await on_lasting_loop(call()))
        result.content = (self._target.scrub if result.is_error else self._target.without_keys)(result.content)
        return result
