import json
import os
import subprocess
import sys

import pytest

from strategraph import SessionError
from strategraph.stores.opening import is_database
from tests.stores.helpers import ROOT, child, event, output_of


@pytest.mark.parametrize("kills", [3, pytest.param(30, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_killed_runs_resume_with_nothing_lost_or_repeated(kills):
    command = [sys.executable, ROOT / "benchmarks" / "soak.py", "--kills", str(kills), "--seed", str(kills)]
    assert json.loads(subprocess.check_output(command, timeout=300))["kills"] == kills


@pytest.mark.slow
async def test_a_claim_dies_with_its_process_though_its_children_live(store, path):
    code = """
        import subprocess
        async def main():
            async with SQLiteStore(path).claim("s"):
                subprocess.Popen(["cat"], close_fds=False)
                if os.fork() == 0:
                    print("held", flush=True)
                sys.stdin.read()
                os._exit(0)
        asyncio.run(main())
    """
    with child(code, path) as holder:  # Leaving closes its input, which ends its children.
        assert holder.stdout.readline() == "held\n"
        with pytest.raises(SessionError, match="busy"):
            await store.delete("s")
        holder.kill()
        holder.wait()
        async with store.claim("s"):
            await store.append("s", 0, [event(1)])
    assert not [name for name in os.listdir(path.parent) if "lock" in name]


@pytest.mark.slow
async def test_a_forked_child_that_leaves_a_claim_does_not_end_it(store, path):
    code = """
        async def main():
            async with SQLiteStore(path).claim("s"):
                if os.fork():
                    os.wait()
                    print("held", flush=True)
                    sys.stdin.read()
            os._exit(0)
        asyncio.run(main())
    """
    with child(code, path) as holder:
        assert holder.stdout.readline() == "held\n"
        with pytest.raises(SessionError, match="busy"):
            await store.delete("s")


@pytest.mark.parametrize("rounds", [1, pytest.param(10, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_processes_race_to_create_the_file_and_to_claim_a_session(path, rounds):
    code = f"""
        async def count(store, name):
            done = 0
            while done < 5:
                try:
                    async with store.claim("shared"):
                        last = len(await store.read("shared"))
                        await store.append("shared", last, [event(last + 1)])
                except SessionError as error:
                    assert "busy" in str(error)
                    await asyncio.sleep(0.002)
                else:
                    await store.append(name, done, [event(done + 1)])
                    done += 1
        for round in range({rounds}):
            store = SQLiteStore(f"{{path}}/{{round}}/agent.db")
            gate, opener = os.pipe()
            for name in "abcd":
                if os.fork() == 0:
                    os.read(gate, 1)
                    asyncio.run(count(store, name))
                    sys.exit()
            os.write(opener, b"1234")
            assert [os.wait()[1] for _ in range(4)] == [0] * 4
            print(sorted(last.seq for last in asyncio.run(store.last_events())))
    """
    assert output_of(code, path) == "[5, 5, 5, 5, 20]\n" * rounds


@pytest.mark.slow
async def test_looking_at_the_file_loses_no_later_commit(store, path):
    await store.append("s", 0, [event(1)])
    assert is_database(path)
    if sys.platform == "linux":
        path.read_bytes()  # As a tool might.
    output_of("asyncio.run(SQLiteStore(path).read('s'))", path)  # If it thought itself alone, it would remove the WAL.
    await store.append("s", 1, [event(2)])
    assert output_of("print(len(asyncio.run(SQLiteStore(path).read('s'))))", path) == "2\n"
