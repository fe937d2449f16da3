"""An agent uses the tools of an MCP server, which is this file run again. It needs the mcp extra and no API key."""

import sys

from strategraph import Agent
from strategraph.testing import ScriptedModel, call
from strategraph.toolkits import MCPServer


def serve() -> None:
    import mcp.server

    shop = mcp.server.MCPServer("shop")

    @shop.tool()
    def stock(item: str) -> str:
        """Count an item in the warehouse."""
        return f"12 of {item} in stock."

    shop.run()


if sys.argv[1:] == ["serve"]:
    serve()
else:
    with MCPServer([sys.executable, __file__, "serve"], prefix="shop") as server:
        print("Tools:", [tool.name for tool in server.tools])
        model = ScriptedModel([call("shop_stock", item="rope"), "There is enough rope."])
        result = Agent(model, server.tools).run_sync("Do we have rope?")
    print(result.messages[-2].content)
    print(result.output)
