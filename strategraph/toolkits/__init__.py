"""Ready-made tools."""

from strategraph.toolkits.files import read_only_file_tools

__all__ = ["read_only_file_tools"]
