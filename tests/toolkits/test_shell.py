import asyncio
import os
import subprocess
import sys

import pytest

from strategraph import ConfigurationError, ToolError
from strategraph.toolkits import coding_tools

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the commands are POSIX")


def shell_in(folder, **options):
    return coding_tools(folder, **options)[-1]


@pytest.fixture
def pipe(tmp_path):
    """Reads from a named pipe. It gives b"" once every process that held it has ended."""
    os.mkfifo(tmp_path / "pipe")
    descriptor = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)

    async def until(wanted):
        async with asyncio.timeout(60):
            while True:
                try:
                    if os.read(descriptor, 100) == wanted:
                        return
                except BlockingIOError:
                    pass
                await asyncio.sleep(0.01)

    yield until
    os.close(descriptor)


HOLD = "exec 4>pipe; sleep 300 & echo up >&4; echo started"


async def test_output_exit_code_and_no_input_or_keys(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    monkeypatch.setenv("COLOUR", "blue")
    said = await shell_in(tmp_path)("cat; pwd; echo $COLOUR$OPENAI_API_KEY >&2; printf '\\377'; wait; exit 3")
    assert said == f"{tmp_path.resolve()}\nblue\n\ufffd\n[Exit code 3]"


async def test_a_flood_keeps_its_head_and_tail(tmp_path):
    said = await shell_in(tmp_path)("echo first; yes | head -c 3000000; echo last")
    assert (said[:5], said[-18:], len(said) < 25_000) == ("first", "last\n[Exit code 0]", True)
    assert "2,976,011 bytes are left out" in said


async def test_a_time_out_ends_the_children(tmp_path, pipe):
    with pytest.raises(ToolError, match=r"timed out after 0\.5 seconds"):
        await shell_in(tmp_path, shell_timeout=0.5)(f"{HOLD}; trap '' TERM; sleep 300")
    await pipe(b"")


@pytest.mark.parametrize("prefix", ["", *["set -m; "] * (sys.platform == "linux")])
async def test_children_left_behind_are_ended(tmp_path, pipe, prefix):
    assert (await shell_in(tmp_path)(prefix + HOLD)).endswith("started\n[Exit code 0]")
    await pipe(b"")


async def test_cancelling_ends_the_children(tmp_path, pipe):
    task = asyncio.create_task(shell_in(tmp_path)(f"{HOLD}; wait"))
    await pipe(b"up\n")
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await pipe(b"")


@pytest.mark.slow
async def test_the_children_end_when_the_agent_is_killed(tmp_path, pipe):
    code = f"import asyncio, strategraph.toolkits as t; asyncio.run(t.coding_tools()[-1]('{HOLD}; wait'))"
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path) as agent:
        await pipe(b"up\n")
        agent.kill()
    await pipe(b"")


NAMED = """PGPASSWORD GITHUB_TOKEN AZURE_CLIENT_SECRET MYSQL_PWD DB_PASS SSHPASS STRIPE_KEY SECRET_KEY_BASE GH_PAT
    SENTRY_DSN npm_config__authToken AWS_ACCESS_KEY_ID VERTEXAI_CREDENTIALS WATSONX_APIKEY OPENAI_API_KEYS"""
SHAPED = [
    "postgresql://me:fake@example.com/db",
    "redis://:fake@example.com",
    "me:fake@tcp(example.com)/db",
    "host=example.com password=fake",
    "Server=example.com;Pwd=fake;",
    "AccountName=a;AccountKey=fake",
    "https://example.com/file?sig=fake",
    "Authorization=Bearer fakefake",
    '{"password":"fake"}',
    "ghp_" + "fake" * 9,
    "sk-" + "fake" * 9,
    "eyJfakefakefake.fake.fake",
    "-----BEGIN {} KEY-----\nfake".format("PRIVATE"),
]
ORDINARY = {
    "LANG": "C.UTF-8",
    "VIRTUAL_ENV": "/srv/sk-learn-experiments-of-mine",
    "TOKENIZERS_PARALLELISM": "false",
    "MAX_TOKENS": "100",
    "HTTPS_PROXY": "http://example.com:3128",
    "DATABASE_URL": "postgresql://me@example.com:5432/db",
    "GIT_AUTHOR_NAME": "Pat Key",
    "GIT_AUTHOR_EMAIL": "pat@example.com",
    "GIT_ASKPASS": "/bin/true",
    "SSH_AUTH_SOCK": "/run/agent",
    "XAUTHORITY": "/run/x",
    "KEYBOARD": "uk",
}


async def test_nothing_named_or_shaped_like_a_secret_is_inherited(tmp_path, monkeypatch):
    secrets = dict.fromkeys(NAMED.split(), "fake") | {f"SETTING_{n}": value for n, value in enumerate(SHAPED)}
    for name, value in (secrets | ORDINARY).items():
        monkeypatch.setenv(name, value)
    names = " ".join([*secrets, *ORDINARY, "PATH", "HOME"])
    said = await shell_in(tmp_path)(f"for name in {names}; do printenv $name; done")
    assert said.split("\n") == [*ORDINARY.values(), os.environ["PATH"], os.environ["HOME"], "[Exit code 0]"]


async def test_the_user_can_pass_a_secret(tmp_path):
    assert await shell_in(tmp_path, env={"GITHUB_TOKEN": "fake"})("echo $GITHUB_TOKEN") == "fake\n[Exit code 0]"
    for env, message in [(["A"], "takes a dict"), ({"A": None}, "must be text"), ({"A=b": ""}, "name of a variable")]:
        with pytest.raises(ConfigurationError, match=message):
            shell_in(tmp_path, env=env)
