import os

import pytest

from tests.distributed.fleet import Fleet
from tests.distributed.servers import Postgres
from tests.distributed.temporal import temporal_server


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """An empty database."""
    url = postgres.new_database()
    yield url
    postgres.start()  # The test may have left it stopped.
    postgres.drop_database(url)


@pytest.fixture(scope="session")
def temporal():
    with temporal_server() as address:
        yield address


@pytest.fixture
def fleet(temporal, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", os.devnull)
    return Fleet(temporal, str(tmp_path / "sessions.db"))
