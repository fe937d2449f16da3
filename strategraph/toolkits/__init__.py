"""Ready-made tools."""

from strategraph.toolkits.coding import coding_tools
from strategraph.toolkits.files import read_only_file_tools
from strategraph.toolkits.listing import top_level
from strategraph.toolkits.mcp import MCPServer

__all__ = ["MCPServer", "coding_tools", "read_only_file_tools", "top_level"]
