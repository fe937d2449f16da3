"""LoadMemory."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from strategraph import ConfigurationError, Context, Message, Spec, is_results
from strategraph.memory import SessionMemory, memory_tools

T = TypeVar("T")


class LoadMemory:
    """Adds the project's instructions and the entries that its value calls for, and hands that value on.

    Given a request, it goes by the files, errors and words in it; given tool results, by their files
    and errors. It brings the tools `memory_write`, `memory_forget`, `search_events` and `update_plan`.

    Args:
        project: The project's folder. Instructions also come from those above it in its git repository.
        user: Whose memory it is, or a function from the `Context` to that name. On the web, by default the thread's.
        project_name: Stands for the project in the store. By default, the folder's path.
        max_tokens: The most that one visit recalls, and never over a tenth of the window.
        continues_above: A follow-up continues the last request if it shares more than this part of its words.
        user_instructions: Whether the user-wide AGENTS.md is loaded, or the path of a file to load instead.
    """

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
        if type(max_tokens) is not int or max_tokens < 0:
            raise ConfigurationError(f"max_tokens must be a whole number, 0 or more, not {max_tokens!r}.")
        if not isinstance(continues_above, int | float) or not 0 <= continues_above <= 1:
            raise ConfigurationError(f"continues_above is a share from 0 to 1, such as 0.4, not {continues_above!r}.")
        for name, label in (("user", None if callable(user) else user), ("project_name", project_name)):
            if label is not None and not (isinstance(label, str) and label.strip()):
                raise ConfigurationError(f"{name} must be text that is not empty, or None; got {label!r:.80}.")
        self.project = Path(project).expanduser().resolve()
        if not self.project.is_dir():
            raise ConfigurationError(f"The project {os.fsdecode(project)} is not a folder. Give the project's root.")
        self.user, self.project_name, self.user_instructions = user, project_name, user_instructions
        self.max_tokens, self.continues_above = max_tokens, continues_above
        self.tools = memory_tools(self._memory_for)

    def spec(self) -> Spec:
        """Brings the tools, and refuses another user's session before anything of it is shown."""
        names = [each.name for each in self.tools]
        settings = [f"recalls up to {self.max_tokens:,} tokens", ", ".join(names[:2]), ", ".join(names[2:])]
        return Spec("memory", settings, self.tools, check=self._memory_for)

    async def __call__(self, ctx: Context, value: T) -> T:
        memory = self._memory_for(ctx)
        await memory.open()
        if is_results(value):
            await memory.recall(value, self.max_tokens)
        else:
            ctx.set_instructions(await memory.instructions(self.user_instructions))
            if isinstance(request := value.content if isinstance(value, Message) else value, str):
                await memory.note_request(request, self.continues_above)
                await memory.recall(request, self.max_tokens)
        return value

    def _memory_for(self, ctx: Context) -> SessionMemory:
        user = self.user(ctx) if callable(self.user) else self.user
        if callable(self.user) and user is None:  # Everyone without a name would share one memory.
            raise ConfigurationError("LoadMemory's user= function returned None. Return the user's name.")
        return SessionMemory(ctx, self.project, user=user, project_name=self.project_name)
