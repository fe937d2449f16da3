"""A client for the web app, and a real server for it on loopback."""

import asyncio
import contextlib
import json
import secrets
import socket

import httpx
import uvicorn

from strategraph.testing import call
from strategraph.web import ag_ui_app


def app_for(agent, **options):
    async def user(request):
        return request.headers.get("x-user")

    return ag_ui_app(agent, user=user, **options)


@contextlib.asynccontextmanager
async def serving(app):
    """Gives its URL. To leave is to shut it down, as SIGTERM does."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False))
    server.capture_signals = contextlib.nullcontext
    with socket.create_server(("127.0.0.1", 0)) as listening:
        task = asyncio.create_task(server.serve([listening]))
        try:
            yield f"http://127.0.0.1:{listening.getsockname()[1]}"
        finally:
            server.should_exit = True
            await asyncio.wait_for(task, 20)


def said(text, id=None):
    return {"id": id or secrets.token_hex(4), "role": "user", "content": text}


def body(*messages, thread="t", **more):
    messages = [said(each) if isinstance(each, str) else each for each in messages]
    return {"threadId": thread, "runId": secrets.token_hex(4), "messages": messages, **more}


class Stream(list):
    """A response's events, which must be in an order that the protocol allows."""

    def __init__(self, text):
        super().__init__(json.loads(line[5:]) for line in text.split("\n") if line.startswith("data:"))
        self.raw, opened = text, set()
        assert self[0]["type"] == "RUN_STARTED"
        assert [event for event in self if event["type"] in ("RUN_FINISHED", "RUN_ERROR")] == [self[-1]]
        for event in self[1:-1]:
            kind, _, phase = event["type"].rpartition("_")
            key = kind, event.get("messageId") or event.get("toolCallId") or event.get("stepName")
            if phase in ("START", "STARTED", "CONTENT", "ARGS", "END", "FINISHED"):
                assert (key in opened) != phase.startswith("START"), event
                opened ^= set() if phase in ("CONTENT", "ARGS") else {key}
        assert not opened

    def of(self, kind, field):
        return [event[field] for event in self if event["type"] == kind]

    @property
    def text(self):
        return "".join(self.of("TEXT_MESSAGE_CONTENT", "delta"))

    @property
    def outcome(self):
        return self[-1].get("code") or self[-1]["outcome"]["type"]

    @property
    def interrupt(self):
        (interrupt,) = self[-1]["outcome"]["interrupts"]
        return interrupt

    @property
    def history(self):
        return [(each["role"], each.get("content")) for each in self.of("MESSAGES_SNAPSHOT", "messages")[-1]]


class Client:
    def __init__(self, to, user="ada"):
        """`to` is an app or a URL."""
        where = {"base_url": to} if isinstance(to, str) else {"base_url": "http://localhost"}
        where["transport"] = None if isinstance(to, str) else httpx.ASGITransport(to)
        self.http = httpx.AsyncClient(
            **where, headers={"x-user": user, "connection": "close"}, verify=False, trust_env=False
        )

    async def post(self, request):
        return await self.http.post("/", json=request)

    async def send(self, request):
        response = await asyncio.wait_for(self.post(request), 20)
        assert response.status_code == 200, response.text
        return Stream(response.text)

    async def say(self, *messages, **more):
        return await self.send(body(*messages, **more))

    async def answer(self, paused, payload=None, status="resolved", **more):
        return await self.say(**answering(paused, payload, status), **more)

    async def stop(self, thread="t"):
        return await self.http.post("/stop", json={"threadId": thread})

    async def hang_up_after(self, kind, *messages):
        async with self.http.stream("POST", "/", json=body(*messages)) as response:
            async for line in response.aiter_lines():
                if f'"{kind}"' in line:
                    return
        raise AssertionError(f"There was no {kind}.")


def answering(paused, payload=None, status="resolved"):
    return {"resume": [{"interruptId": paused.interrupt["id"], "status": status, "payload": payload}]}


class Till:
    """A tool that waits to be let go, and a model that calls it when told to charge."""

    def __init__(self):
        self.started, self.go, self.charges = asyncio.Event(), asyncio.Event(), []

    async def charge(self, amount: int) -> str:
        """Charge the card."""
        self.started.set()
        await self.go.wait()
        self.charges.append(amount)
        return f"Charged {amount}."


def till_script(request):
    last = request.messages[-1].content
    return call("charge", amount=int(last[7:])) if last.startswith("charge ") else f"Seen: {last}"


async def settled():
    """Until the tasks that wait for nothing outside the loop have done what they can."""
    for _ in range(200):
        await asyncio.sleep(0)


async def until(holds):
    async with asyncio.timeout(10):
        while not await holds():
            await asyncio.sleep(0.005)
