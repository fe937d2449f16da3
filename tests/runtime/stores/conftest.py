import pytest

from strategraph.runtime.stores.sqlite import SQLiteStore


@pytest.fixture
def path(tmp_path):
    return tmp_path / "agent.db"


@pytest.fixture
def store(path):
    store = SQLiteStore(path)
    yield store
    store.close()
