"""SessionMemory: a `Memory` at work in a running session. `LoadMemory` is made of its methods."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from strategraph._threads import in_thread
from strategraph.errors import SessionError
from strategraph.llm.messages import Message
from strategraph.log.events import Data, Event, EventType, history_of
from strategraph.log.store import owner_in
from strategraph.memory.error_keys import errors_of
from strategraph.memory.memory import Memory
from strategraph.memory.project_files import default_user_file, read_instructions
from strategraph.memory.recalling import HEADING, entry_lines, for_errors, for_files, for_request, shown_whole
from strategraph.memory.reducers import stores_in
from strategraph.memory.words import content_words, shared_share
from strategraph.runtime.context import Context
from strategraph.tools.references import files_touched
from strategraph.tools.results import ToolResult

_WINDOW_SHARE = 0.1
_THREAD = "strategraph.web.Thread"
_ID = re.compile(r"\b[0-9a-f]{8}\b")


class SessionMemory:
    """One project's and user's memory, for the session that a node runs in. It refuses another's session.

    Args:
        ctx: The node's or the tool's context.
        project: The project's folder.
        user: Whose memory it is, if several people share the store. In a thread of the web app, by default its user's.
        project_name: Stands for the project in the store. By default, the folder's path.
    """

    def __init__(
        self,
        ctx: Context,
        project: str | os.PathLike[str] = ".",
        *,
        user: str | None = None,
        project_name: str | None = None,
    ) -> None:
        self._ctx = ctx
        user = _user_of_thread(ctx.events) if user is None else user
        self.memory = Memory(ctx.store, project, user=user, project_name=project_name)
        """The same memory, to read and write entries with."""
        if self._owner() not in ("", self.memory.owner):
            raise SessionError(f"The session {ctx.session!r} belongs to another project or user. Start a new one.")
        ctx.cache[Memory] = self.memory  # For HandOver.

    async def open(self) -> None:
        """Make the session this project's and user's, if it is not yet."""
        if not self._owner():
            await self._ctx.record(EventType.MEMORY_OPENED, owner=self.memory.owner)

    async def instructions(self, user_file: bool | str | os.PathLike[str] = True) -> str:
        """The text of the project's instruction files, and of the user-wide one or of the file that is given.

        In an import, a space is written with a backslash before it. Nothing is imported from code, an HTML comment or
        an e-mail address, or by a word that names no file. A link or import to a hidden file must be Markdown.

        The same text is loaded once. A name's letter case and a file's encoding make no difference. A file over 40,000
        characters is loaded with a warning. Outside a git repository, only the project's own folder is searched.
        """
        chosen = (default_user_file() if user_file else None) if isinstance(user_file, bool) else Path(user_file)
        found = await in_thread(lambda: read_instructions(self.memory.project.root, chosen))
        for warning in found.warnings:
            self._ctx.log.warning(warning)
        return found.text

    async def note_request(self, request: str, continues_above: float) -> None:
        """Record a new requirement, unless the request shares over `continues_above` of its words with the last.

        After "add OAuth login", "also add tests" shares one content word of two. A request with none, such as "go on",
        always continues. Japanese, Chinese and Thai are compared by pairs of characters. Verbs are not stemmed.
        """
        for current in stores_in(self._ctx).requirements[-1:] if not history_of(self._ctx.scope) else ():
            # "Go on" says nothing, so the request before it stands in for it.
            last = next((text for text in reversed(current["follow_ups"]) if content_words(text)), current["text"])
            if (share := shared_share(request, last)) <= continues_above:
                await self._ctx.record(EventType.REQUIREMENT_CHANGED, shared=round(share, 3))

    async def recall(self, value: str | Sequence[ToolResult], max_tokens: int) -> None:
        """Add the entries that a request or tool results call for, and withdraw those that no longer hold.

        Entries still in view are not repeated. Those recalled for the current request are kept through compression.

        Two errors are similar if they have the same category, a quoted name in common if both have any, and 60% of
        the shorter one's words. Paths and numbers do not count. An error with no category, such as "command not
        found", is compared with the last lines of failed output.
        """
        root = self.memory.project.root
        if isinstance(value, str):
            return await self._add(lambda records: for_request(records, value, root), max_tokens, [])
        ours = [result.content for result in value if result.metadata.get("origin") == "memory"]
        theirs = [result for result in value if result.metadata.get("origin") != "memory"]
        errors = [key for result in theirs for key in errors_of(result.call, result.content, result.is_error)]
        paths = "\n".join(path for result in theirs for paths in files_touched(result.call) for path in paths)

        def choose(records: dict[str, Data]) -> list[str]:
            return [*for_errors(records, errors), *for_files(records, paths, root)]

        if errors or paths or ours:
            await self._add(choose, max_tokens, ours)

    async def _add(self, choose: Callable[[dict[str, Data]], list[str]], max_tokens: int, results: list[str]) -> None:
        """`results` are those of the memory's own tools that are on their way to the model."""
        ctx, records = self._ctx, await self.memory.store.read_entries(self.memory.owner)
        recalled: set[str] = set()
        for message in (m for m in shown_whole(ctx) if m.origin == "memory"):
            marks = message.metadata or {}
            recalled = (recalled | set(marks.get("entries", ()))) - set(marks.get("withdrawn", ()))
            results = [*results, message.content] if message.role == "tool" else results
        known = recalled.union(*map(_ID.findall, results))
        if withdrawn := sorted(recalled - records.keys()):
            text = f"[These notes from memory have been corrected or forgotten. Disregard them: {', '.join(withdrawn)}]"
            ctx.add_message(Message("user", text, origin="memory", metadata={"withdrawn": withdrawn}))
        if not records.keys() - known:
            return
        tokens = int(min(max_tokens, ((await ctx.measure()).window or 1e9) * _WINDOW_SHARE))
        lines = await in_thread(
            lambda: entry_lines(
                records, (key for key in choose(records) if key not in known), self.memory.project, tokens
            )
        )
        if lines:
            text = "\n".join([HEADING, *lines.values()])
            ctx.add_message(Message("user", text, origin="memory", metadata={"entries": list(lines)}))

    def _owner(self) -> str:
        cache = self._ctx.cache
        cache[SessionMemory] = owner = cache.get(SessionMemory) or owner_in(self._ctx.events)
        return owner


def _user_of_thread(events: Sequence[Event]) -> str | None:
    """The web app names them in the session's state, in the log's first event."""
    first = events[0].data if events else {}
    return (first.get("objects") or first.get("state") or {}).get(_THREAD, {}).get("user") or None
