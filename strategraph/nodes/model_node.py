"""What the nodes that call the model share."""

from collections.abc import Awaitable
from types import MappingProxyType
from typing import Any

from strategraph.graph.description import setting_lines
from strategraph.llm.model import Model, as_model, check_params
from strategraph.runtime.context import Context
from strategraph.runtime.plan import CallsModel
from strategraph.runtime.toolbox import ToolChoice, as_choice, names_of
from strategraph.tools.results import Reply


class ModelNode(CallsModel):
    _role = "asks the model"

    def __init__(self, model: Model | str | None = None, *, tools: ToolChoice | None = None, **params: Any) -> None:
        """Override, for this node alone, what the agent has.

        Args:
            model: A `Model`, or a litellm name.
            tools: The tools on offer: names of the agent's, or functions. `[]` offers none.
            **params: Passed to litellm, such as `temperature` or `tool_choice`.
        """
        check_params(params)
        self.model = None if model is None else as_model(model)
        self._offered_tools = as_choice(tools)
        self.params = MappingProxyType(params)

    def _describe(self, agent_model: str | None) -> tuple[str, list[str]]:
        model = self.model.name if self.model else agent_model
        lines = [f"model: {model}"] if model else []
        if self._offered_tools is not None:
            lines.append(f"tools: {', '.join(names_of(self._offered_tools)) or 'none'}")
        return "model", [*lines, *setting_lines(self.params)]

    def _ask(self, ctx: Context, with_tools: bool = True) -> Awaitable[Reply]:
        model = ctx._plan.model_for(self.model, aside=False)
        tools = self._offered_tools if with_tools else ()
        return ctx._models.converse(model, tools, self.params, ctx._commits_at_once(self))
