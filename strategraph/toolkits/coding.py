"""The coding agent's tools, put together."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from strategraph._checks import check_positive
from strategraph.toolkits.editing import editing_tools
from strategraph.toolkits.files import ranged_reader, read_only_file_tools
from strategraph.toolkits.search import search_tool
from strategraph.toolkits.secret_files import Allowed
from strategraph.toolkits.shell import shell_tool
from strategraph.toolkits.workspace import Workspace


def coding_tools(
    root: str | os.PathLike[str] = ".",
    *,
    shell_timeout: float = 120,
    allow_secrets: Allowed = (),
    env: Mapping[str, str] | None = None,
) -> list[Callable[..., Any]]:
    """`list_directory`, `read_file`, `search_files`, `write_file`, `edit_file` and `shell`, in that order.

    The file tools are confined to `root`. The shell is not: it starts there, and can do whatever you can.

    Args:
        root: The working folder.
        shell_timeout: Seconds after which a command is ended, with its children.
        allow_secrets: Paths or globs, from `root`, of files of secrets that the file tools may use.
        env: Variables to set for the shell, which inherits none that is named or shaped like a secret.
    """
    check_positive(shell_timeout=shell_timeout)
    workspace = Workspace(root, allow_secrets)
    list_directory, _ = read_only_file_tools(root)
    return [
        list_directory,
        ranged_reader(workspace),
        search_tool(workspace),
        *editing_tools(workspace),
        shell_tool(workspace.root, shell_timeout, env),
    ]
