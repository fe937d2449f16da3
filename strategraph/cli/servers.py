"""The MCP servers that --mcp names."""

import contextlib
from collections.abc import Iterator, Sequence

from strategraph._callables import AnyCallable


@contextlib.contextmanager
def mcp_tools(servers: Sequence[str]) -> Iterator[list[AnyCallable]]:
    with contextlib.ExitStack() as running:
        tools: list[AnyCallable] = []
        for server in dict.fromkeys(servers):
            from strategraph.toolkits import MCPServer

            tools += running.enter_context(MCPServer(server)).tools
        yield tools
