"""A graph's tools by name, and which of them a model call offers."""

import copy
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

from strategraph._callables import AnyCallable
from strategraph._text import did_you_mean
from strategraph.errors import ConfigurationError
from strategraph.graph.spec import ToolChoice, names_of
from strategraph.llm.request import ToolSchema
from strategraph.llm.tokens import schema_tokens
from strategraph.tools.tool import Tool, as_tool


@dataclass(frozen=True)
class Offer:
    """The tools of one model call, and the size of their schemas."""

    names: tuple[str, ...]
    schemas: list[ToolSchema]
    tokens: int


class Toolbox:
    """Every tool that a graph can run. A model call gets an `Offer` of some or all of them."""

    def __init__(
        self, tools: Iterable[tuple[AnyCallable, str]], stand_in: Callable[[Tool[..., Any]], Tool[..., Any]]
    ) -> None:
        """`tools` are offered by default. Each comes with its owner, for the error on a clash."""
        self.tools: dict[str, Tool[..., Any]] = {}
        self._stand_in = stand_in
        self._owners: dict[str, str] = {}
        self._offers: dict[tuple[str, ...], Offer] = {}
        self.hidden: Collection[str] = ()
        for function, owner in tools:
            self.register(function, owner)
        self.default = self.offer(list(self.tools))
        self._for_reading_back = [name for name, tool in self.tools.items() if tool.reads_history]

    def extended(self, functions: Iterable[AnyCallable], owner: str) -> "Toolbox":
        """A copy that also has these, though it does not offer them by default."""
        other = copy.copy(self)
        vars(other).update(
            tools=dict(self.tools), _owners=dict(self._owners), _offers={self.default.names: self.default}
        )
        for function in functions:
            other.register(function, owner)
        return other

    def as_of_now(self, given: Iterable[Tool[..., Any]], is_shown: Callable[[Tool[..., Any]], object]) -> "Toolbox":
        """A copy that also offers what a function has given, and that never offers a tool which is not shown."""
        other = self.extended(given := list(given), "the function given as tools=")
        other.hidden = {name for name, tool in other.tools.items() if tool.when and not is_shown(tool)}
        vars(other).update(_offers={})
        other.default = other.offer([*self.default.names, *(tool.name for tool in given)])
        return other

    def register(self, function: AnyCallable, owner: str) -> None:
        new = self._stand_in(as_tool(function))
        if self.tools.setdefault(new.name, new).function != new.function:
            raise ConfigurationError(
                f"Two tools are named {new.name!r}: one of {self._owners[new.name]} and one of {owner}. "
                "Rename one with tool(function, name=...)."
            )
        self._owners.setdefault(new.name, owner)

    def offer(self, choice: ToolChoice | None) -> Offer:
        if choice is None:
            return self.default
        names = tuple(name for name in dict.fromkeys(names_of(choice)) if name not in self.hidden)
        if names not in self._offers:
            for name in names:
                if name not in self.tools:
                    raise ConfigurationError(f"The agent has no tool {name!r}. {did_you_mean(name, self.tools)}")
            schemas = [self.tools[name].schema for name in names]
            self._offers[names] = Offer(names, schemas, schema_tokens(schemas))
        return self._offers[names]

    def offer_in_session(self, choice: ToolChoice | None, any_removed: bool) -> Offer:
        """`recall` joins a node's own choice once it is needed, and only then makes a plain chat need tools."""
        if choice and any_removed:
            return self.offer([*choice, *self._for_reading_back])
        if choice is None and not any_removed and len(self._for_reading_back) == len(self.default.names):
            return self.offer(())
        return self.offer(choice)
