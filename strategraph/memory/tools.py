"""The tools that LoadMemory brings."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from strategraph._text import counted, one_line
from strategraph._threads import in_thread
from strategraph.errors import ConfigurationError, ToolError
from strategraph.log.events import Data, EventType
from strategraph.log.exchanges import group
from strategraph.log.forgetting import Eraser, entries_in
from strategraph.log.records import read_message
from strategraph.memory.entries import EntryType
from strategraph.memory.error_keys import errors_of
from strategraph.memory.memory import Memory, write_entry
from strategraph.memory.recalling import HEADING, as_data, entry_lines, for_request, shown_whole
from strategraph.memory.session_memory import SessionMemory
from strategraph.runtime.context import Context
from strategraph.tools.tool import Tool

_MOST_TASKS = 100
_MOST_HITS = 8
_ENTRY_TOKENS = 600
_MESSAGES_BACK = 40


@dataclass
class Task:
    title: str
    status: Literal["pending", "in_progress", "done"] = "pending"


def memory_tools(memory_for: Callable[[Context], SessionMemory]) -> list[Tool[..., Any]]:
    """`memory_write`, `memory_forget`, `search_events` and `update_plan`, on the memory that the function gives."""
    own = _Tools(lambda ctx: memory_for(ctx).memory)
    functions = (own.memory_write, own.memory_forget, own.search_events, own.update_plan)
    return [Tool[..., Any](function, idempotent=True, origin="memory") for function in functions]


class _Tools:
    def __init__(self, memory_for: Callable[[Context], Memory]) -> None:
        self._memory_for = memory_for

    async def memory_write(
        self,
        ctx: Context,
        type: EntryType,
        content: str,
        related_files: list[str] | None = None,
        solves: str = "",
        replaces: str = "",
    ) -> str:
        """Keep what later sessions of this project will need and its files do not say, such as the user's rules.

        Args:
            type: What it is. A rule is a decision. End an error with its exact message; then write its solution.
            content: One thing, in words that make sense without this conversation.
            related_files: Paths from the project's root. It is shown when one comes up; with none, when its words do.
            solves: For a solution, the id of its error. Not needed for an error that you have just written.
            replaces: The id of an entry that this corrects.
        """
        memory, seen = self._memory_for(ctx), _errors_seen(ctx)
        try:
            changes = await write_entry(memory, type, content, related_files or (), solves, replaces, ctx.session, seen)
        except ConfigurationError as error:
            raise ToolError(str(error)) from None
        await ctx.record(EventType.MEMORY_CHANGED, entries=changes)
        key, record = next((key, record) for key, record in changes.items() if record)
        return f"Saved as {key}." + (f" It solves {record['solves']}" if record["solves"] else "")

    async def memory_forget(self, ctx: Context, id: str) -> str:
        """Delete an entry that is wrong or no longer needed.

        Args:
            id: The entry's id.
        """
        try:
            await self._memory_for(ctx).forget(id)
        except ConfigurationError as error:
            raise ToolError(str(error)) from None
        await ctx.record(EventType.MEMORY_CHANGED, entries={id: None})
        return f"Forgot {id}."

    async def search_events(self, ctx: Context, query: str) -> str:
        """Search this project's memory and past messages. Few entries are shown unasked, so search before you guess.

        Args:
            query: Words, a path, a symbol or an error message.
        """
        memory = self._memory_for(ctx)
        records, project = await memory.store.read_entries(memory.owner), memory.project
        in_view = {(ctx.session, m.handle) for m in shown_whole(ctx)}
        found = await memory.store.search(query, [memory.owner], None, _MOST_HITS + len(in_view))
        hits = [hit for hit in found if (hit.session, hit.handle) not in in_view][:_MOST_HITS]

        def matching() -> dict[str, str]:
            return entry_lines(records, for_request(records, query, project.root), project, _ENTRY_TOKENS)

        lines = list((await in_thread(matching)).values())
        erasers = {name: await _eraser_for(memory, name, records) for name in {hit.session for hit in hits}}
        for hit in hits:
            # A handle can be recalled only in its own session.
            place = {"handle": hit.handle} if hit.session == ctx.session else {"session": hit.session}
            lines.append(as_data({**place, "role": hit.role, "text": erasers[hit.session].text(hit.snippet)}))
        return "\n".join([HEADING, *lines]) if lines else f"Nothing matches {one_line(query, 100)!r}."

    async def update_plan(self, ctx: Context, tasks: list[Task]) -> str:
        """Write down the plan, or bring it up to date. It outlasts any shortening of the conversation.

        Args:
            tasks: All the tasks, in order.
        """
        if len(tasks) > _MOST_TASKS:
            raise ToolError(f"A plan holds up to {_MOST_TASKS} tasks. Group some.")
        plan: dict[str, Data] = {
            title: {"title": title, "status": task.status} for task in tasks if (title := one_line(task.title, 300))
        }
        await ctx.record(EventType.PLAN_UPDATED, tasks=list(plan.values()))
        return f"The plan has {counted(len(plan), 'task')}, {sum(t['status'] == 'done' for t in plan.values())} done."


async def _eraser_for(memory: Memory, session: str, live: dict[str, Data]) -> Eraser:
    """A session's messages may repeat an entry that has since been forgotten."""
    events = await memory.store.read(session)
    records = (event.data for event in events if event.type == EventType.MESSAGE)
    shown = entries_in(read_message(r) for r in records if r["origin"] == "memory" or "tool_calls" in r)
    gone = {key: text for key, text in shown.items() if key not in live}
    return Eraser(gone, [record["content"] for record in live.values()])


def _errors_seen(ctx: Context) -> list[str]:
    results = (pair for exchange in group(ctx.history.messages[-_MESSAGES_BACK:]) for pair in exchange.results)
    return [key for call, m in results if m.origin == "tool" for key in errors_of(call, m.content, m.is_error)]
