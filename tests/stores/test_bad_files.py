"""Each gives an error that names the cause and the remedy, and changes nothing."""

import os
import tempfile
from pathlib import Path

import pytest

from strategraph import StoreError
from strategraph.stores.sqlite import SQLiteStore
from tests.stores.helpers import contents, event, on_connect, output_of, outsider

EVENTS = [event(seq, {"text": "x" * 500}) for seq in range(1, 41)]


async def fill(store):
    await store.append("s", 0, EVENTS)
    store.close()


async def assert_refused(path, message):
    before, store = contents(path.parent), SQLiteStore(path)
    uses = [store.last_events, lambda: store.read("s"), lambda: store.append("s", 40, [event(41)])]
    for use in [*uses, lambda: store.delete("s")]:
        with pytest.raises(StoreError, match=message) as caught:
            await use()
        assert str(path) in str(caught.value)
    store.close()
    assert contents(path.parent) == before


@pytest.mark.parametrize("text", ["x", "Dear diary,\n" * 1_000])
async def test_a_text_file(path, text):
    path.write_text(text)
    await assert_refused(path, "not a SQLite database.*Choose another path")


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
async def test_another_programs_database(path, journal):
    with outsider(path) as db:
        db.executescript(f"PRAGMA journal_mode = {journal}; CREATE TABLE events (x); PRAGMA user_version = 1")
    await assert_refused(path, "another program's SQLite database.*Choose another path")


async def test_a_folder_or_a_path_through_a_file(path):
    with pytest.raises(StoreError, match="it is a folder"):
        await SQLiteStore(path.parent).read("s")
    path.write_text("text")
    with pytest.raises(StoreError, match=r"Not a directory.*Check the path"):
        await SQLiteStore(path / "agent.db").read("s")


async def test_a_newer_format(store, path):
    await fill(store)
    with outsider(path) as db:
        db.execute("PRAGMA user_version = 99")
    await assert_refused(path, "newer format.*Upgrade strategraph")


async def test_a_format_older_than_any_release(store, path):
    await fill(store)
    with outsider(path) as db:
        db.execute("PRAGMA user_version = 1")
    await assert_refused(path, "format 1, which is older than any release.*Choose another path")


async def test_a_file_upgraded_while_it_is_open(store, path):
    await store.append("s", 0, [event(1)])
    with outsider(path) as db:
        db.execute("PRAGMA user_version = 99")
        with pytest.raises(StoreError, match="newer format"):
            await store.append("s", 1, [event(2)])
        assert db.execute("SELECT count(*) FROM events").fetchone() == (1,)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: data[: len(data) // 2],
        lambda data: data[:4096] + b"\xa5" * (len(data) - 4096),
        lambda data: data[:100] + bytes(3_996) + data[4096:],
    ],
    ids=["cut short", "overwritten", "no schema"],
)
async def test_a_damaged_file(store, path, spoil):
    await fill(store)
    path.write_bytes(spoil(path.read_bytes()))
    await assert_refused(path, "is damaged.*backup")


@pytest.mark.parametrize(
    "change",
    ["DELETE FROM events", *(f"UPDATE events SET data = {data}" for data in ("'{'", "'{},{}'", "'7'", "x'ff'"))],
)
async def test_a_damaged_event(store, path, change):
    await fill(store)
    with outsider(path) as db:
        db.execute(f"{change} WHERE seq = 7")
    with pytest.raises(StoreError, match="is damaged"):
        await store.read("s")


async def test_a_full_database_takes_the_write_once_there_is_room(store, path, monkeypatch):
    await fill(store)
    before = contents(path.parent)
    on_connect(monkeypatch, lambda db: db.execute("PRAGMA max_page_count = 1").fetchall())
    more = [event(41), event(42, {"text": "x" * 100_000})]
    with pytest.raises(StoreError, match=r"disk is full.*Free some space"):
        await store.append("s", 40, more, {"value": {}})
    store.close()
    monkeypatch.undo()
    assert contents(path.parent) == before
    await store.append("s", 40, more)
    assert await store.read("s") == EVENTS + more


@pytest.mark.slow
async def test_a_disk_that_refuses_writes(store, path):
    await fill(store)
    before = contents(path.parent)
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        store = SQLiteStore(path)
        try:
            asyncio.run(store.append("s", 40, [event(41), event(42, {"text": "x" * 200_000})]))
        except StoreError as error:
            print(error, len(asyncio.run(store.read("s"))))
    """
    output = output_of(code, path)
    assert "disk is full" in output
    assert output.endswith("then resume. 40\n")
    assert contents(path.parent) == before  # So the child also closed its connections at exit.


@pytest.mark.slow
async def test_a_read_only_folder_or_file():
    code = """
        if os.getuid() == 0:
            os.setuid(65534)
        for name in ("shut/agent.db", "shut/new.db", "shut/more/new.db", "open/agent.db"):
            try:
                asyncio.run(SQLiteStore(f"{path}/{name}").append("s", 40, [event(41)]))
            except StoreError as error:
                print(error)
    """
    with tempfile.TemporaryDirectory() as name:  # Another user cannot enter pytest's own.
        os.chmod(name, 0o755)
        folders = [Path(name, "shut"), Path(name, "open")]
        for folder, file_mode, folder_mode in zip(folders, (0o666, 0o444), (0o555, 0o777), strict=True):
            await fill(SQLiteStore(folder / "agent.db"))
            (folder / "agent.db").chmod(file_mode)
            folder.chmod(folder_mode)
        before = list(map(contents, folders))
        assert output_of(code, name).count("is read-only, or another user's. Give this user write access") == 4
        assert list(map(contents, folders)) == before
