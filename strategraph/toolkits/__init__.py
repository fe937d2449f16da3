"""Ready-made tools."""

from strategraph.toolkits.coding import coding_tools, read_only_file_tools
from strategraph.toolkits.mcp import MCPServer
from strategraph.toolkits.skills import Skill, read_skills
from strategraph.toolkits.workspace import folder_listing

__all__ = ["MCPServer", "Skill", "coding_tools", "folder_listing", "read_only_file_tools", "read_skills"]
