import json
import os

import pytest

from strategraph import Agent, ConfigurationError, ToolError
from strategraph.memory import CodeGraph
from strategraph.memory.project_files import read_instructions
from strategraph.strategies import coding_agent
from strategraph.testing import ScriptedModel, call
from strategraph.toolkits import coding_tools, read_only_file_tools
from tests.support.agents import results_in

FAKE = "STRIPE=fake-value\n"
HEADER = "-----BEGIN {}PRIVATE KEY-----"
KEY = HEADER.format("OPENSSH ") + "\nfake\n-----END OPENSSH PRIVATE KEY-----\n"
BY_NAME = """.env .ENV .env.production app/.env.local prod.env .envrc .env.bak .env~ id_rsa keys/ID_ED25519 tls.key
    .ssh/deploy .netrc _netrc .npmrc .pypirc .pgpass .git-credentials .aws/credentials .kube/config secrets.toml
    .docker/config.json gcloud/application_default_credentials.json service-account.json terraform.tfstate.backup"""
BY_CONTENT = {
    "notes.txt": KEY,
    "late.log": "line\n" * 5_000 + KEY,
    "robot.json": json.dumps({"private_key": HEADER.format("") + "\nfake\n"}),
    "deploy.yml": "key: |\n  " + KEY.replace("\n", "\r\n  "),
    ".git/config": '[remote "origin"]\n\turl = https://me:fake@example.com/a.git\n',
    ".git/modules/a/config": "[http]\n\textraheader = AUTHORIZATION: basic fakefakefake\n",
}
HARMLESS = {
    **dict.fromkeys([".env.example", ".env.local.sample", "example.env", "id_rsa.pub", "env.py", "secrets.py"], FAKE),
    ".env/lib/a.py": FAKE,
    "ca.pem": "-----BEGIN CERTIFICATE-----\nfake\n",
    "parser.py": f'if line == "{HEADER.format("RSA ")}":\n    pass\n',
    ".git/config": "[remote]\n\turl = git@example.com:a/b.git\n\turl = https://me@example.com:8443/b.git\n",
}


def put(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode())


def assert_withheld(root, name):
    before = (root / name).read_bytes()
    _, read_file, search_files, write_file, edit_file, _ = coding_tools(root)
    uses = [read_file, read_only_file_tools(root)[1]]
    if not name.startswith(".git/"):
        uses += [lambda path: edit_file(path, "STRIPE=fake-valve", "x"), lambda path: write_file(path, "x")]
    for use in uses:
        with pytest.raises(ToolError, match=r"is withheld.*--allow-secret") as caught:
            use(name)
        assert "fake" not in str(caught.value)
    found = search_files("fake", path=os.path.dirname(name) or ".")
    assert ("fake" in found, "withheld" in found, name in found) == (False, True, True)
    assert (root / name).read_bytes() == before


@pytest.mark.parametrize("name", [*BY_NAME.split(), *BY_CONTENT])
def test_a_file_of_secrets_is_withheld(tmp_path, name):
    put(tmp_path / name, BY_CONTENT.get(name, FAKE))
    assert_withheld(tmp_path, name)


def test_links_lead_to_no_secret(tmp_path):
    put(tmp_path / "config" / "live.txt", FAKE)
    (tmp_path / ".env").symlink_to("config/live.txt")
    (tmp_path / ".env.example").symlink_to(".env")
    os.link(tmp_path / "config" / "live.txt", tmp_path / "hard.txt")
    for name in (".env", ".env.example", "config/live.txt", "hard.txt"):
        assert_withheld(tmp_path, name)


@pytest.mark.parametrize("name", HARMLESS)
def test_what_only_looks_alike_is_read(tmp_path, name):
    put(tmp_path / name, HARMLESS[name])
    assert read_only_file_tools(tmp_path)[1](name) == HARMLESS[name]


async def test_the_user_can_allow_one(tmp_path):
    for name, text in {".env": FAKE, ".env.live": FAKE, ".gitignore": ".env*", "keys/a.pem": KEY}.items():
        put(tmp_path / name, text)
    assert read_only_file_tools(tmp_path, allow_secrets="keys/*")[1]("keys/a.pem") == KEY
    model = ScriptedModel([call("read_file", path=".env"), call("search_files", pattern="STRIPE"), "Done."])
    result = await Agent(model, strategy=coding_agent(tmp_path, allow_secrets=[".env"])).run("Go.")
    assert results_in(result.messages) == [
        f"1\t{FAKE}",
        f".env:1: {FAKE}[Not searched, withheld as secrets: .env.live, keys/a.pem]",
    ]
    with pytest.raises(ConfigurationError, match="takes paths or globs"):
        coding_tools(tmp_path, allow_secrets=True)


def test_the_code_graph_and_instructions_reach_no_key(tmp_path):
    put(tmp_path / "keys.py", f"SIGNING = {KEY!r}\n")
    with pytest.raises(ToolError, match=r"keys\.py, which holds secrets"):
        CodeGraph(tmp_path).lookup_symbol("SIGNING")
    assert "fake" in CodeGraph(tmp_path, allow_secrets=["keys.py"]).lookup_symbol("SIGNING")["keys.py::SIGNING"]
    (tmp_path / "AGENTS.md").symlink_to("keys.py")
    found = read_instructions(tmp_path, None)
    assert (found.text, "file of secrets" in found.warnings[0]) == ("", True)
