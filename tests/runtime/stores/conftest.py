import pytest

from strategraph.runtime.stores.opening import open_store
from strategraph.runtime.stores.sqlite import SQLiteStore


@pytest.fixture
def path(tmp_path):
    return tmp_path / "agent.db"


@pytest.fixture
def store(path):
    store = SQLiteStore(path)
    yield store
    store.close()


@pytest.fixture(params=[None, "sqlite:///{}", "sqlite:///{}?sync=full"], ids=["memory", "sqlite", "sqlite-full"])
def any_store(request, path):
    """Each kind of store in turn, for the contract tests."""
    return open_store(request.param and request.param.format(path))
