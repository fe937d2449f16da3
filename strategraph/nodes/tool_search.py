"""ToolSearch."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from strategraph import ConfigurationError, Context, Spec, Tool, ToolError, tool
from strategraph.memory import content_words

T = TypeVar("T")


@dataclass
class FoundTools:
    """Those on offer, the last found at the end. It outlives the run."""

    names: list[str] = field(default_factory=list)


class ToolSearch:
    """Offers many tools through one, `search_tools`. What a search finds is on offer from then on. Insert it anywhere.

    Args:
        tools: The functions to search among, by their names, descriptions and parameters.
        results: The most that one search finds.
        keep: The most that stay on offer. Those found longest ago go first.
    """

    def __init__(self, tools: Iterable[Callable[..., Any]], *, results: int = 5, keep: int = 20) -> None:
        if not isinstance(tools, Iterable) or isinstance(tools, str) or not (listed := [tool(each) for each in tools]):
            raise ConfigurationError("ToolSearch takes a list of functions that is not empty.")
        if type(results) is not int or type(keep) is not int or not 1 <= results <= keep:
            raise ConfigurationError(
                f"results and keep are whole numbers, with 1 <= results <= keep; got {results}, {keep}."
            )
        self.results, self.keep = results, keep
        self._listed = {each.name: each for each in listed}
        self._words = {each.name: _words_of(each) for each in listed}
        self._having = Counter(word for words in self._words.values() for word in words)
        about = f"Find tools among {len(listed):,} more that you have. Those that are found can then be called."
        self.tools = [
            tool(self._search, name="search_tools", description=about, idempotent=True),
            *map(_once_found, listed),
        ]

    def spec(self) -> Spec:
        """Brings them all, so that approvals and rollbacks know them."""
        return Spec("memory", [f"{len(self._listed):,} tools behind search_tools"], self.tools)

    def __call__(self, ctx: Context, value: T) -> T:
        return value

    async def _search(self, ctx: Context, query: str) -> str:
        """
        Args:
            query: What the tool should do, in a few words; or its name.
        """
        wanted = content_words(query)
        if not wanted:
            raise ToolError("Say in a few words what the tool should do.")

        def score(name: str) -> float:
            words = self._words[name]
            rarity = (
                words[word] * math.log(1 + len(self._words) / self._having[word]) for word in wanted & words.keys()
            )
            return math.inf if name == query.strip() else sum(rarity) / math.log(8 + len(words))

        allowed = (name for name, each in self._listed.items() if each.when is None or each.when(ctx))
        best = sorted(filter(score, allowed), key=score, reverse=True)[: self.results]
        found = ctx.state(FoundTools, scope="session")
        found.names = [*(name for name in found.names if name not in best), *best[::-1]][-self.keep :]
        lines = (f"- {name}: {self._listed[name].schema['description'].partition(chr(10))[0][:200]}" for name in best)
        return "\n".join(["You can now call:", *lines]) if best else "No tool matches. Try other words."


def _once_found(given: Tool[..., Any]) -> Tool[..., Any]:
    def is_found(ctx: Context) -> object:
        return given.name in ctx.state(FoundTools, scope="session").names and (given.when is None or given.when(ctx))

    return tool(given, when=is_found)


def _words_of(given: Tool[..., Any]) -> dict[str, int]:
    """A word counts for most in the name."""
    properties = given.schema["parameters"].get("properties", {}).items()
    parameters = " ".join(f"{name} {about.get('description', '')}" for name, about in properties)
    weighted = ((parameters, 1), (given.schema["description"], 2), (given.name, 4))
    return {word: weight for text, weight in weighted for word in content_words(text)}
