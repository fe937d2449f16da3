"""Ready-made tools."""

from strategraph.toolkits.coding import coding_tools, read_only_file_tools
from strategraph.toolkits.mcp import MCPServer
from strategraph.toolkits.workspace import top_level

__all__ = ["MCPServer", "coding_tools", "read_only_file_tools", "top_level"]
