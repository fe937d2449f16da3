"""LoadMemory."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from strategraph._checks import check_count
from strategraph._threads import in_thread
from strategraph.errors import ConfigurationError, SessionError
from strategraph.llm.messages import Message
from strategraph.log.events import Data, EventType
from strategraph.memory import relevance
from strategraph.memory.error_keys import errors_of
from strategraph.memory.hand_over import OPEN_MEMORY
from strategraph.memory.memory import Memory
from strategraph.memory.project import Project, check_label
from strategraph.memory.project_files import default_user_file, read_instructions
from strategraph.memory.projection import stores_of
from strategraph.memory.recalling import HEADING, entries_in_view, quoted
from strategraph.memory.tools import MemoryTools
from strategraph.memory.words import content_words, shared_share
from strategraph.runtime.context import Context
from strategraph.tools.references import files_touched
from strategraph.tools.results import ToolResult, is_results

T = TypeVar("T")
_WINDOW_SHARE = 0.1


class LoadMemory:
    """Adds the project's instructions and the entries that its value calls for, and hands that value on.

    Given a request, it goes by the files, errors and words in it; given tool results, by their files
    and errors. It brings the tools `memory_write`, `memory_forget`, `search_events` and `update_plan`.

    Args:
        project: The project's folder. Instructions also come from those above it in its git repository.
        user: Whose memory it is, or a function from the `Context` to that name.
        project_name: Stands for the project in the store. By default, the folder's path.
        max_tokens: The most that one visit recalls, and never over a tenth of the window.
        continues_above: A follow-up continues the last request if it shares more than this part of its words.
        user_instructions: Whether the user-wide AGENTS.md is loaded, or the path of a file to load instead.
    """

    _adds_to_prompt = True

    def __init__(
        self,
        project: str | os.PathLike[str] = ".",
        *,
        user: str | Callable[[Context], str] | None = None,
        project_name: str | None = None,
        max_tokens: int = 1_500,
        continues_above: float = 0.4,
        user_instructions: bool | str | os.PathLike[str] = True,
    ) -> None:
        check_count(max_tokens=max_tokens)
        check_label(user=None if callable(user) else user)
        if not isinstance(continues_above, int | float) or not 0 <= continues_above <= 1:
            raise ConfigurationError(f"continues_above is a share from 0 to 1, such as 0.4, not {continues_above!r}.")
        self._root = Project(project, project_name).root
        self._project_name = project_name
        self._user = user
        self._max_tokens = max_tokens
        self._continues_above = continues_above
        self._user_instructions = user_instructions
        self.tools = MemoryTools(self._memory_for).all()

    def _describe(self, agent_model: str | None) -> tuple[str, list[str]]:
        names = [each.name for each in self.tools]
        return "memory", [f"recalls up to {self._max_tokens:,} tokens", ", ".join(names[:2]), ", ".join(names[2:])]

    async def __call__(self, ctx: Context, value: T) -> T:
        memory = self._memory_for(ctx)
        if not ctx._session.owner:
            ctx._journal.stage(EventType.MEMORY_OPENED, {"owner": memory._owner})
        if isinstance(value, list | tuple) and is_results(value):
            await self._recall_for_results(ctx, memory, list(value))
            return value
        await self._load_instructions(ctx)
        if isinstance(request := value.content if isinstance(value, Message) else value, str):
            self._compare_with_last(ctx, request)
            await self._recall(ctx, memory, lambda records: relevance.for_request(records, request, self._root))
        return value

    def _admit(self, ctx: Context) -> None:
        ctx._session.derived[OPEN_MEMORY] = self._memory_for(ctx)

    def _memory_for(self, ctx: Context) -> Memory:
        user = self._user(ctx) if callable(self._user) else self._user
        if callable(self._user) and user is None:  # Everyone without a name would share one memory.
            raise ConfigurationError("LoadMemory's user= function returned None. Return the user's name.")
        memory = Memory(ctx._session.store, self._root, user=user, project_name=self._project_name)
        if ctx._session.owner not in ("", memory._owner):
            raise SessionError(f"The session {ctx.session!r} belongs to another project or user. Start a new one.")
        return memory

    async def _load_instructions(self, ctx: Context) -> None:
        chosen = self._user_instructions
        user_file = (default_user_file() if chosen else None) if isinstance(chosen, bool) else Path(chosen)
        instructions = await in_thread(lambda: read_instructions(self._root, user_file))
        for warning in instructions.warnings:
            ctx.log.warning(warning)
        ctx._journal.set_prompt(ctx._plan.system_prompt, instructions.text)

    def _compare_with_last(self, ctx: Context, request: str) -> None:
        for current in stores_of(ctx._session).requirements[-1:]:
            # "Go on" says nothing, so the request before it stands in for it.
            last = next((text for text in reversed(current["follow_ups"]) if content_words(text)), current["text"])
            if (share := shared_share(request, last)) <= self._continues_above:
                ctx._journal.stage(EventType.REQUIREMENT_CHANGED, {"shared": round(share, 3)})

    async def _recall_for_results(self, ctx: Context, memory: Memory, results: list[ToolResult]) -> None:
        theirs = [result for result in results if (result._about or {}).get("origin") != "memory"]
        errors = [key for result in theirs for key in errors_of(result.call, result.content, result.is_error)]
        paths = "\n".join(path for result in theirs for paths in files_touched(result.call) for path in paths)

        def choose(records: dict[str, Data]) -> list[str]:
            return [*relevance.for_errors(records, errors), *relevance.for_files(records, paths, self._root)]

        if errors or paths or len(theirs) < len(results):
            await self._recall(ctx, memory, choose, [result._message() for result in results])

    async def _recall(
        self,
        ctx: Context,
        memory: Memory,
        choose: Callable[[dict[str, Data]], list[str]],
        pending: Sequence[Message] = (),
    ) -> None:
        records = await memory._records()
        recalled, known = entries_in_view(ctx._scope.conversation, pending)
        if withdrawn := sorted(recalled - records.keys()):
            text = f"[These notes from memory have been corrected or forgotten. Disregard them: {', '.join(withdrawn)}]"
            ctx.add_message(Message("user", text, origin="memory", _marks={"withdrawn": withdrawn}))
        if not records.keys() - known:
            return
        tokens = int(min(self._max_tokens, ((await ctx.measure()).window or 1e9) * _WINDOW_SHARE))
        lines = await in_thread(
            lambda: quoted(records, (key for key in choose(records) if key not in known), memory._project, tokens)
        )
        if lines:
            text = "\n".join([HEADING, *lines.values()])
            ctx.add_message(Message("user", text, origin="memory", _marks={"entries": list(lines)}))
