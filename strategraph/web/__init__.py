"""An agent behind a web page, by the AG-UI protocol. It needs the extra `web`."""

try:
    from strategraph.web.app import AgUiApp, ag_ui_app
except ModuleNotFoundError as error:
    if (error.name or "").partition(".")[0] not in ("ag_ui", "starlette"):
        raise
    raise ImportError(
        'Serving an agent needs the web extra: run `pip install ".[web]"` in a clone, or use `uv run --extra web`.'
    ) from error

__all__ = ["AgUiApp", "ag_ui_app"]
