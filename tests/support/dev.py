"""A real `strategraph dev` on loopback, for an agent in a file that a test can edit."""

import json
import os
import subprocess
import sys

import httpx
import pytest

from tests.support.agents import ROOT

AGENT = """\
import asyncio
import sys
import time
from pathlib import Path

from helper import WORD

from strategraph import START, Agent, Context
from strategraph.nodes import Approve
from strategraph.strategies import single_run_with_history_compression
from strategraph.testing import ScriptedModel, call


def wait_for(name):
    while not Path(name).exists():
        time.sleep(0.01)


def pay(amount: int) -> str:
    with open("paid", "a") as file:
        file.write(f"{amount}\\n")
    return f"Paid {amount}."


def read(page: int) -> str:
    return f"Page {page}: " + "so many words " * 100


def divide() -> float:
    return 1 / 0


class Pausing(ScriptedModel):
    async def send(self, request):
        if request.messages[-1].content == "drip":
            request.on_token("text", "The first words")
            await asyncio.to_thread(wait_for, "dripped")
        return await super().send(request)


def reply(request):
    last = request.messages[-1]
    if last.content.startswith("Page") and (page := int(last.content[5:7].strip(":"))) < 4:
        return call("read", page=page + 1)
    calls = {"pay": call("pay", amount=5), "read": call("read", page=1), "divide": call("divide")}
    return calls.get(last.content) or f"{WORD}: {last.content[:200]}"


def gate(ctx: Context, task):
    if task == "block":
        wait_for("unblocked")
    if task == "fail":
        return {}["missing"]
    return f"Budget {ctx.ask('What budget?', parse=int)}" if task == "ask" else task


strategy = single_run_with_history_compression()
strategy.insert(gate, after=START)
strategy.insert(Approve(["pay"]), before="execute_tool")
# More
agent = Agent(Pausing(reply, context_window=20_000), [pay, read, divide], strategy=strategy)
"""
EXTRA_NODE = 'strategy.insert(lambda ctx, value: value, before="finish", name="extra")'


class Dev:
    def __init__(self, folder):
        self.folder, self.process = folder, None
        (folder / "helper.py").write_text('WORD = "one"\n')
        (folder / "mine.py").write_text(AGENT)

    def start(self, *arguments, port=0):
        command = [sys.executable, "-m", "strategraph", "dev", "--no-open", "--port", str(port)]
        environment = {**os.environ, "PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": ""}
        self.process = subprocess.Popen(
            [*command, *(arguments or ["mine.py:agent", "--no-store"])],
            cwd=self.folder,
            env=environment,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.address = self.process.stdout.readline().strip()
        self.origin, _, self.token = self.address.partition("/#token=")
        self.port = int(self.origin.rpartition(":")[2])
        self.http = httpx.Client(base_url=self.origin, timeout=20, trust_env=False)
        self.headers = {"Authorization": f"Bearer {self.token}"}
        return self

    def stop(self):
        self.http.close()
        self.process.terminate()
        try:
            self.process.communicate(timeout=15)
        finally:
            self.process.kill()
        assert self.process.returncode == 0

    def save(self, text, name="mine.py"):
        """As editors do that write a new file, and rename it over the old."""
        (self.folder / f".{name}.new").write_text(text)
        (self.folder / f".{name}.new").replace(self.folder / name)

    def post(self, action, **body):
        return self.http.post(f"/api/{action}", json=body, headers=self.headers)

    def do(self, action, **body):
        response = self.post(action, **body)
        assert response.status_code == 200, response.text
        return response.json()["session"]

    def _news(self, *sessions):
        with self.http.stream("POST", "/api/news", json={"sessions": sessions}, headers=self.headers) as response:
            yield from map(json.loads, response.iter_lines())

    def loaded(self, after):
        """What the page is told of the agent, once it has been loaded more than so many times."""
        return next(news["agent"] for news in self._news() if news["agent"]["version"] > after)

    def until(self, session, status):
        """The session's state, with its `chat` and what the chat last `said`."""
        chat = {}
        for news in self._news(session):
            for update in news.get("sessions", ()):
                chat |= {entry["id"]: entry for entry in update.get("chat", ())}
                if update.get("state", {}).get("status") == status:
                    return update["state"] | {"chat": list(chat.values()), "said": chat and chat[max(chat)]["text"]}

    @property
    def paid(self):
        return (self.folder / "paid").read_text().split() if (self.folder / "paid").exists() else []


@pytest.fixture
def dev(tmp_path):
    """Not yet started."""
    server = Dev(tmp_path)
    yield server
    if server.process:
        server.stop()
