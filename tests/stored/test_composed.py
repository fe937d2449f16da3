import shutil

import pytest

from tests.distributed.servers import Postgres
from tests.stored.composed import KEPT, check


@pytest.mark.parametrize("name", sorted(path.name for path in KEPT.glob("composed_*.db")))
async def test_a_kept_file_goes_on(name, tmp_path):
    await check(shutil.copy(KEPT / name, tmp_path), tmp_path)


@pytest.mark.services
@pytest.mark.parametrize("name", sorted(path.name for path in KEPT.glob("composed_*.sql")))
async def test_a_kept_postgres_database_goes_on(name, tmp_path):
    with Postgres() as server:
        url = server.new_database()
        server.execute((KEPT / name).read_text(encoding="utf-8"), url)
        await check(url, tmp_path)
