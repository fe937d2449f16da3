"""Memory: one project's and user's part of a store, from Python."""

import copy
import os
from collections.abc import Iterable, Sequence

from strategraph._checks import check_count
from strategraph._threads import in_thread
from strategraph.errors import ConfigurationError, SessionError
from strategraph.log.events import Data
from strategraph.log.session import Session
from strategraph.log.store import Hit, Store, indexed
from strategraph.memory.entries import Entry, EntryType, Project, check_label, error_solved, new_record, read_entries
from strategraph.memory.lifecycle import Tidying, tidy
from strategraph.memory.recalling import for_request
from strategraph.memory.reducers import Projection, Stores
from strategraph.stores.opening import open_store

A_WEEK = 7 * 24 * 3600.0


class Memory:
    """What agents with `LoadMemory` have kept in a store, for one project and one user.

    Without a `user`, `search_events`, `stores` and `gc` also cover the sessions that never used memory;
    but in a store that others share, `gc` touches such a session only if it is named.

    Args:
        store: An agent's `store`, a path or a URL.
        project: The project's folder.
        user: Whose memory it is, if several people share the store.
        project_name: Stands for the project in the store. By default, the folder's path.
    """

    def __init__(
        self,
        store: Store | str | os.PathLike[str],
        project: str | os.PathLike[str] = ".",
        *,
        user: str | None = None,
        project_name: str | None = None,
    ) -> None:
        check_label(user=user)
        self.store = indexed(open_store(store))
        """Where the entries and the sessions are kept."""
        self.project = Project(project, project_name)
        """Its `root` is the project's folder."""
        self._user = user

    async def entries(self) -> list[Entry]:
        """All of them, stale ones too, the oldest first."""
        records = await self.store.read_entries(self.owner)
        return sorted(await self._read(records), key=lambda entry: entry.time)

    async def entries_about(self, query: str) -> list[Entry]:
        """The entries that a request with these words would recall, the best first."""
        records = await self.store.read_entries(self.owner)
        return await self._read({key: records[key] for key in for_request(records, query, self.project.root)})

    async def write(
        self,
        type: EntryType,
        content: str,
        related_files: Iterable[str] = (),
        *,
        solves: str | None = None,
        replaces: str | None = None,
    ) -> Entry:
        """Add an entry. `solves` is the id of a solution's error, and `replaces` that of an entry to correct.

        The files must exist in the project. A correction keeps the entry's files unless it names others. Without
        `solves`, a solution is linked to an error that its session wrote down, that it quotes, or that a tool gave.
        """
        changes = await write_entry(self, type, content, related_files, solves, replaces)
        return (await self._read({key: record for key, record in changes.items() if record}))[0]

    async def forget(self, *ids: str) -> None:
        """Delete these entries; or none, if one is unknown.

        Before the next model call in a session that saw one, its text becomes "[forgotten]" in the messages and in what
        `recall` reads. In notes and replies, so do stretches of it, and its codes and numbers. Searches hide it too.
        """
        records = await self.store.read_entries(self.owner)
        for key in ids:
            _find(records, key)
        await self.store.change_entries(self.owner, dict.fromkeys(ids))

    async def search_events(self, query: str, *, session: str | None = None, limit: int = 10) -> list[Hit]:
        """The messages that best match any text, the best first, those that compression removed included."""
        if not isinstance(query, str):
            raise ConfigurationError(f"A query is text, not {type(query).__name__}.")
        check_count(1, limit=limit)
        return await self.store.search(query, self._owners, session, limit)

    async def stores(self, session: str) -> Stores:
        """A session's seven stores, rebuilt from its log."""
        await self._sessions(session)
        return copy.deepcopy(Projection().read((await Session(session, self.store).refreshed()).events))

    async def gc(
        self, session: str | None = None, *, keep_events: int | None = None, ttl: float | None = A_WEEK
    ) -> Tidying:
        """Tidy one session or all, each in one transaction. Finished tasks move to the completed work.

        Args:
            session: By default, all.
            keep_events: Delete a session's events but for this many of the latest. By default, none is deleted.
                A rollback among them also keeps the events back to its target.
            ttl: Seconds after which a name leaves the working context. None keeps them all.
        """
        if keep_events is not None:
            check_count(2, keep_events=keep_events)
        if ttl is not None and (isinstance(ttl, bool) or not isinstance(ttl, int | float) or not ttl >= 0):
            raise ConfigurationError(f"ttl is a number of seconds, 0 or more, not {ttl!r}.")
        report = Tidying()
        for name in await self._sessions(session):
            await tidy(self.store, name, keep_events, ttl, report)
        return report

    @property
    def owner(self) -> str:
        """The project and the user, as the store knows them."""
        return self.project.owner(self.store, self._user)

    @property
    def _owners(self) -> list[str]:
        return [self.owner] if self._user else [self.owner, ""]

    async def _read(self, records: dict[str, Data]) -> list[Entry]:
        return await in_thread(lambda: read_entries(records, self.project))

    async def _sessions(self, only: str | None) -> list[str]:
        ours, owners = self._owners, await self.store.owners()
        if only is None and not set(owners.values()) <= set(ours):  # In a shared store, they may be anyone's.
            ours = [self.owner]
        names = [name for name, owner in owners.items() if owner in ours]
        if only is not None and only not in names:
            raise SessionError(f"This project and user have no session {only!r}. Check the name, project= and user=.")
        return names if only is None else [only]


async def write_entry(
    memory: Memory,
    type: str,
    content: str,
    files: Iterable[str],
    solves: str | None,
    replaces: str | None,
    session: str = "",
    errors_seen: Sequence[str] = (),
) -> dict[str, Data | None]:
    records, solved = await memory.store.read_entries(memory.owner), None
    old = _find(records, replaces) if replaces else {}
    files = files or [path for path in old.get("files", ()) if os.path.exists(memory.project.root / path)]
    if solves and (type != "solution" or _find(records, solves)["type"] != "error"):
        raise ConfigurationError("solves= links a solution to an error. Give the id of an entry of type error.")
    if type == "solution" and isinstance(content, str):
        named = records[solves]["key"] if solves else old.get("solves")
        solved = named or error_solved(content, records, session, errors_seen)
    key, record = await in_thread(lambda: new_record(memory.project, type, content, files, solved, session))
    changes: dict[str, Data | None] = {**({replaces: None} if replaces else {}), key: record}
    await memory.store.change_entries(memory.owner, changes)
    return changes


def _find(records: dict[str, Data], key: str) -> Data:
    if key not in records:
        raise ConfigurationError(f"There is no entry {key!r:.40} in this project's memory. Check the id.")
    return records[key]
