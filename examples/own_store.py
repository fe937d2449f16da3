"""A store of your own: sessions as JSON in any key-value database, here a dict."""

import asyncio
import dataclasses
import json

from strategraph import Agent, Event, SessionError, Store
from strategraph.testing import ScriptedModel, check_store


class KeyValueStore(Store):
    def __init__(self, database):
        self.database = database

    def load(self, session):
        return json.loads(self.database.get(session, '{"events": [], "scratch": {}}'))

    async def append(self, session, expected_seq, events, scratch=None):
        # Nothing is awaited between the check and the write. With a real database, use one transaction.
        stored = self.load(session)
        if len(stored["events"]) != expected_seq:
            raise SessionError(f"Another writer has changed the session {session!r}.")
        stored["events"] += [dataclasses.asdict(event) for event in events]
        merged = {**stored["scratch"], **(scratch or {})}
        stored["scratch"] = {key: value for key, value in merged.items() if value is not None}
        self.database[session] = json.dumps(stored)

    async def read(self, session, after=0, limit=None):
        return [Event(**fields) for fields in self.load(session)["events"][after:][:limit]]

    async def read_scratch(self, session):
        return self.load(session)["scratch"]

    async def last_events(self):
        last = [Event(**fields) for session in list(self.database) for fields in self.load(session)["events"][-1:]]
        return sorted(last, key=lambda event: event.time, reverse=True)

    async def delete(self, session):
        async with self.claim(session):
            self.database.pop(session, None)


async def main():
    await check_store(lambda: KeyValueStore({}))
    print("KeyValueStore passes the checks.")

    database = {}
    for said, reply in [("I am Ann.", "Hello, Ann."), ("What is my name?", "Your name is Ann.")]:
        agent = Agent(ScriptedModel([reply]), store=KeyValueStore(database))
        result = await agent.run(said, session="chat")
        print(f"{result.output} ({len(result.messages)} messages so far)")


if __name__ == "__main__":
    asyncio.run(main())
