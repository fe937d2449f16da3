"""Where downloads and cached replies are kept."""

import os
import sys
from pathlib import Path


def cache_dir() -> Path:
    """Return STRATEGRAPH_CACHE, or else strategraph's folder in the user's cache."""
    if chosen := os.environ.get("STRATEGRAPH_CACHE"):
        return Path(os.path.expanduser(chosen)).absolute()
    if sys.platform == "win32":
        base = os.environ.get("LOCALAPPDATA") or "~/AppData/Local"
    elif sys.platform == "darwin":
        base = "~/Library/Caches"
    else:
        base = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.expanduser(base), "strategraph").absolute()
