"""DiffResults."""

import dataclasses

from strategraph.memory.differences import InView
from strategraph.runtime.context import Context
from strategraph.tools.results import ToolResult, ToolResults


class DiffResults:
    """Has what the model can still see sent as "unchanged" or as a diff. Insert it before `SendToolResult`."""

    def _describe(self, agent_model: str | None) -> tuple[str, list[str]]:
        return "memory", ["sends only what changed"]

    def __call__(self, ctx: Context, value: list[ToolResult]) -> ToolResults:
        in_view = InView(ctx._scope.conversation)
        return ToolResults(_marked(result, in_view) for result in value)


def _marked(result: ToolResult, in_view: InView) -> ToolResult:
    if result.is_error or result.images:
        return result
    # After an overflow the results come by again, and by then the view has changed.
    about = {key: value for key, value in (result._about or {}).items() if key != "brief"}
    return dataclasses.replace(result, _about=about | in_view.shorten(result))
