import pytest

from strategraph.stores.opening import open_store
from strategraph.stores.sqlite import SQLiteStore
from tests.distributed.conftest import postgres, postgres_url  # noqa: F401


@pytest.fixture
def path(tmp_path):
    return tmp_path / "agent.db"


@pytest.fixture
def store(path):
    store = SQLiteStore(path)
    yield store
    store.close()


@pytest.fixture(params=["memory", "sqlite", "sqlite-full", pytest.param("postgres", marks=pytest.mark.services)])
def any_store(request, path):
    """Each kind of store in turn, for what they all do."""
    if request.param == "postgres":
        return open_store(request.getfixturevalue("postgres_url"))
    return open_store({"sqlite": path, "sqlite-full": f"sqlite:///{path}?sync=full"}.get(request.param))
