"""Models that run on this machine, named `local/<source>`. Importing this needs no extra."""

from importlib.util import find_spec

from strategraph._checks import needs_extra
from strategraph.errors import ModelError
from strategraph.llm.local.server import LocalServer, server_for
from strategraph.llm.local.sources import model_file

__all__ = ["DEFAULT_MODEL", "require_extra", "serve"]

DEFAULT_MODEL = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct"

_EXTRA_MODULES = ("gguf", "huggingface_hub", "numpy", "xllamacpp")


def require_extra() -> None:
    """Raise `ModelError` unless the `local` extra is installed."""
    if any(find_spec(name) is None for name in _EXTRA_MODULES):
        raise ModelError(
            f"{needs_extra('Local models need', 'local')} Or choose another model with --model or STRATEGRAPH_MODEL."
        )


def serve(source: str, context_window: int | None = None) -> LocalServer:
    """Return a running server for `source`, which is what follows "local/" in a model's name.

    This blocks while the model is downloaded, converted and loaded. Later calls are cheap, and
    replace a server that has died.
    """
    require_extra()
    if context_window is not None and context_window < 1:
        raise ModelError(f"context_window must be a positive number of tokens, not {context_window}.")
    return server_for(model_file(source), context_window)
