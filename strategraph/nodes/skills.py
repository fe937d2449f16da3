"""Skills."""

import asyncio
import os
import textwrap
from collections.abc import Callable, Sequence
from typing import TypeVar

from strategraph import ConfigurationError, Context, History, Message, Spec, ToolError, tool
from strategraph.compression import text_tokens
from strategraph.toolkits import Skill, read_skills

T = TypeVar("T")
_HEADING = "Skills are instructions for certain tasks. When a task matches one below, call load_skill before you start."
_ASSUMED_CAPACITY = 20_000  # Where no window is known. It is low, since what is pinned cannot be taken back.
_PAGE_TOKENS = 10_000
_FILES_NAMED = 20


class Skills:
    """Lists skills in the system prompt, brings the tools `load_skill` and `read_skill_file`, and hands its value on.

    Insert it after START. Each SKILL.md is read now.

    If the list takes over a quarter of the window, descriptions are cut, with a warning. Other files come in pages of
    at most 10,000 tokens and a fifth of the window. Binary files and those over 10 MB are refused.

    A loaded skill is pinned at the end of the history, so the provider's cache stays valid. Loading it again adds
    nothing, unless its text has changed. A fork or a rollback has it if it was loaded by that point. What a branch or
    a fresh subgraph loads is its own.

    Args:
        *folders: Each holds skills in the Agent Skills format, or is one.
        max_tokens: The most that loaded skills keep through compression, and never over a quarter of what the prompt
            and other pinned messages leave, or 5,000 with no window known. A skill beyond that is an ordinary result.
        allow_secrets: Paths or globs, from a skill's folder, of files of secrets that may be read.
    """

    def __init__(
        self, *folders: str | os.PathLike[str], max_tokens: int = 25_000, allow_secrets: Sequence[str] = ()
    ) -> None:
        if type(max_tokens) is not int or max_tokens < 0:
            raise ConfigurationError(f"max_tokens must be a whole number, 0 or more, not {max_tokens!r}.")
        if not folders:
            raise ConfigurationError('Skills needs a folder, as in Skills("skills").')
        self.skills, self.max_tokens = read_skills(*folders, allow_secrets=allow_secrets), max_tokens

    def spec(self) -> Spec:
        """Brings the two tools. A rollback takes a skill away with the history, so their undo has nothing to do."""
        methods: dict[str, Callable[..., object]] = {"load_skill": self._load, "read_skill_file": self._read}
        tools = [tool(each, name=name, idempotent=True, undo=lambda: None) for name, each in methods.items()]
        names = textwrap.wrap(", ".join(self.skills), 40, max_lines=2, placeholder=" …", break_on_hyphens=False)
        return Spec("memory", [*names, ", ".join(methods)], tools if self.skills else ())

    async def __call__(self, ctx: Context, value: T) -> T:
        room = ((await ctx.measure()).capacity or _ASSUMED_CAPACITY) // 4
        for length in (None, 1_024, 400, 200, 100, 50, 0):
            lines = [f"- {each.name}: {each.description[:length]}".rstrip(": ") for each in self.skills.values()]
            if text_tokens(listing := "\n".join([_HEADING, *lines])) <= room:
                break
        if length is not None:
            ctx.log.warning("the skills' descriptions were cut to fit the window", characters=length)
        ctx.set_instructions(listing if lines else "")
        return value

    async def _load(self, ctx: Context, name: str) -> str:
        """Load a skill's instructions, and then follow them.

        Args:
            name: The skill's name, from the list in the system prompt.
        """
        skill = self._named(name)
        files = await asyncio.to_thread(_about_files, skill)
        # Nothing is awaited after this, so that each of several calls at once sees what the others added.
        history, text = ctx.history, f'<skill name="{skill.name}">\n{skill.body}\n</skill>'
        if any(text in message.content for message in history.messages):
            return f"{skill.name} is already loaded. Follow its instructions in this conversation."
        content = f"[Not a new request: a skill that you loaded.]\n{text}{files}"
        message = Message("user", content, origin="node", lifetime="pinned", metadata={"skill": skill.name})
        if message.tokens <= self._room_to_keep(history):
            ctx.add_message(message)
            return f"The instructions of {skill.name} follow these results."
        # Results join the history only once all of a reply's calls have run.
        reply = next(((m.id, m.time) for m in reversed(history.messages) if m.role == "assistant"), None)
        if reply and ctx.cache.get((Skills, skill.name)) == reply:
            return f"{skill.name} is in the result of your other call. If it is not, call load_skill again."
        ctx.cache[Skills, skill.name] = reply
        ctx.log.warning("there is no room to keep a skill through compression", skill=skill.name)
        if _page_end(text, 0, history) < len(text):
            text = _page(await asyncio.to_thread(skill.read, skill.file.name), skill.file.name, 0, history)
        return f"{text}{files}\n[There is no room to keep this skill. If it leaves your view, load it again.]"

    async def _read(self, ctx: Context, name: str, path: str, offset: int = 0) -> str:
        """Read a text file that comes with a skill, or list a folder of it. This does not run scripts.

        Args:
            name: The skill's name.
            path: Relative to the skill's folder, which is ".".
            offset: The character at which to start reading.
        """
        text = await asyncio.to_thread(self._named(name).read, path)
        return _page(text, path, offset, ctx.history) if text else "(empty)"

    def _named(self, name: str) -> Skill:
        if not (skill := self.skills.get(name.strip().lower())):
            names = textwrap.shorten(", ".join(self.skills), 1_000)
            raise ToolError(f"There is no skill {name[:80]!r}. The skills are: {names}")
        return skill

    def _room_to_keep(self, history: History) -> float:
        """A quarter of what the prompt and other pinned messages leave, less the skills that are kept already."""
        kept = [m for m in history.messages if m.role == "system" or m.lifetime == "pinned"]
        skills = sum(m.tokens for m in kept if "skill" in (m.metadata or {}))
        others = sum(m.tokens for m in kept) - skills
        share = (history.capacity / history.scale - others if history.capacity else _ASSUMED_CAPACITY) / 4
        return min(self.max_tokens / history.scale, share) - skills


def _about_files(skill: Skill) -> str:
    """The folder is named for an agent that has a shell of its own to run scripts with."""
    paths = [path for path in skill.read(".").splitlines() if path != skill.file.name]
    more = f" and {len(paths) - _FILES_NAMED:,} more" if len(paths) > _FILES_NAMED else ""
    listed = ", ".join(paths[:_FILES_NAMED]) + more
    return f"\n[Its folder is {skill.file.parent}. read_skill_file reads the files there: {listed}]" if paths else ""


def _page(text: str, path: str, offset: int, history: History) -> str:
    if offset and not 0 <= offset < len(text):
        raise ToolError(f"{path} has {len(text)} characters, so offset must be from 0 to below that.")
    end = _page_end(text, offset, history)
    more = f'\n[{len(text) - end:,} characters are left. To read on: read_skill_file with path="{path}", offset={end}]'
    return text[offset:end] + (more if end < len(text) else "")


def _page_end(text: str, start: int, history: History) -> int:
    """A page takes at most a fifth of the window."""
    tokens = max(int(min(_PAGE_TOKENS, (history.capacity or _ASSUMED_CAPACITY) / 5) / history.scale), 20)
    page = text[start : start + tokens * 6]
    while text_tokens(page) > tokens:
        page = page[: len(page) * 9 // 10]
    if start + len(page) < len(text):
        page = page[: page.rfind("\n", len(page) // 2) + 1] or page
    return start + len(page)
