import os
from pathlib import Path

import pytest

from strategraph import ConfigurationError, StoreError
from strategraph.stores.memory import MemoryStore
from strategraph.stores.opening import is_database, open_store
from tests.stores.helpers import contents, event, outsider


def test_none_is_memory_and_a_store_is_itself():
    store = open_store(None)
    assert isinstance(store, MemoryStore)
    assert open_store(store) is store


@pytest.mark.parametrize("where", ["agent.db", "sqlite:///agent.db", "sqlite:///{}", "{}", "sqlite:///{}?sync=full"])
def test_forms_name_the_same_file_and_touch_nothing(where, path, monkeypatch):
    monkeypatch.chdir(path.parent)
    store = open_store(where.format(path))
    assert (store.path, store.sync) == (str(path), "full" if "?" in where else "normal")
    assert os.listdir() == []


async def test_a_relative_path_is_fixed_when_opened(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = open_store("odd ?#%41 é.db")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    await store.append("s", 0, [event(1)])
    assert await open_store(tmp_path / "odd ?#%41 é.db", create=False).read("s") == [event(1)]


@pytest.mark.parametrize(
    "where",
    ["mysql://me:secret@db/x", "sqlite://a.db", "sqlite:a.db", "sqlite:///", "sqlite:///a?sync=no", "", ":memory:", 3],
)
def test_a_bad_address_is_refused(where):
    with pytest.raises(ConfigurationError) as caught:
        open_store(where)
    assert "secret" not in str(caught.value)


async def test_without_create_a_missing_file_stays_missing(tmp_path):
    store = open_store(tmp_path / "folder" / "agent.db", create=False)
    for use in (store.last_events, lambda: store.delete("s"), lambda: store.append("s", 0, [event(1)])):
        with pytest.raises(StoreError, match="There is no store at"):
            await use()
    assert contents(tmp_path) == {}


async def test_is_database_goes_by_the_header(store, tmp_path):
    await store.append("s", 0, [event(1)])
    with outsider(tmp_path / "other.json") as db:
        db.execute("CREATE TABLE t (x)")
    for name, text in [("text.db", "words " * 100), ("short.db", "x"), ("empty.db", "")]:
        (tmp_path / name).write_text(text)
    names = ["agent.db", "other.json", "text.db", "short.db", "empty.db", "missing.db", "."]
    assert [name for name in names if is_database(tmp_path / name)] == ["agent.db", "other.json"]


@pytest.mark.parametrize(
    "where",
    [
        " postgresql://me:hunter2@127.0.0.1/x",
        '"postgresql://me:hunter2@127.0.0.1/x"',
        "jdbc:postgresql://127.0.0.1/x?password=hunter2",
        "host=127.0.0.1 password=hunter2",
        Path("postgresql://me:hunter2@127.0.0.1/x"),
        b"postgresql://me:hunter2@127.0.0.1/x",
    ],
)
def test_a_mangled_address_is_not_taken_for_a_file_or_shown(where):
    with pytest.raises(ConfigurationError) as error:
        open_store(where)
    assert "hunter2" not in str(error.value)
