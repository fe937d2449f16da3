"""litellm, imported so that it is quiet and leaves the environment alone. That takes seconds, so it is put off."""

import importlib
import logging
import os
from typing import Any

# Without these, litellm fetches two lists from the network and loads any .env file into the process.
_WHILE_IMPORTING = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",
}


def _import() -> Any:
    """A variable that the user has set wins."""
    added = {name: value for name, value in _WHILE_IMPORTING.items() if name not in os.environ}
    os.environ.update(added)
    try:
        module: Any = importlib.import_module("litellm")
        if "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS" in added:  # It would read that only at its first call to Claude.
            importlib.import_module("litellm.anthropic_beta_headers_manager").reload_beta_headers_config()
    finally:
        for name in added:
            os.environ.pop(name, None)
    module.suppress_debug_info = True
    # `run` and `run_sync` use different loops. litellm copes, and warns that it did.
    logging.getLogger("LiteLLM").addFilter(lambda record: "event loop changed" not in str(record.msg))
    return module


litellm = _import()


def model_info(name: str, api_base: str | None = None) -> dict[str, Any]:
    """What litellm lists of a model's limits, abilities and prices."""
    try:
        return dict(litellm.get_model_info(name.replace("/responses/", "/"), api_base=api_base))
    except Exception:  # It raises a bare Exception for a model that it does not list.
        return {}
