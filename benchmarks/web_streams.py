"""Many AG-UI streams at once from a server in another process: is any event lost or crossed, and does memory return?

python -m benchmarks.web_streams [STREAMS [ROUNDS]]
"""

import asyncio
import gc
import json
import multiprocessing
import socket
import sys
import tempfile
import time
from pathlib import Path

import httpx
import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Mount, Route

from strategraph import Agent, Completion, Message, Model, ToolCall
from strategraph.web import ag_ui_app

WORDS, FLOOD = 200, 300_000


def words_for(name: str, count: int) -> list[str]:
    return [f"{name}.{number} " for number in range(count)]


class Counting(Model):
    """It calls a tool with the user's name, and then streams words that bear it, taking turns with other runs."""

    writes_summaries = False

    async def prepare(self) -> None:
        pass

    async def send(self, request):
        last = request.messages[-1]
        if last.role == "user":
            call = ToolCall("c", "meet", json.dumps({"name": last.content}))
            return Completion(Message("assistant", "", (call,)), free=True)
        words = words_for(last.content, FLOOD if last.content == "stalled" else WORDS)
        for word in words:
            request.on_token("text", word)
            await asyncio.sleep(0)
        return Completion(Message("assistant", "".join(words)), free=True)


def serve(listening: socket.socket, store: Path, streams: int) -> None:
    everyone = asyncio.Barrier(streams)

    async def meet(name: str) -> str:
        """Wait for the other runs, so that all are under way at once."""
        if name != "stalled":
            await everyone.wait()
        return name

    async def memory(request):
        gc.collect()
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * 4096
        return JSONResponse(
            {"MB": round(resident / 1e6), "blocks": sys.getallocatedblocks(), "tasks": len(asyncio.all_tasks())}
        )

    chat = ag_ui_app(Agent(Counting("counting"), [meet], store=store), user=lambda request: request.headers["x-user"])
    app = Starlette(routes=[Route("/memory", memory), Mount("/", chat)], lifespan=chat.lifespan)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listening])


def request_for(client: httpx.AsyncClient, name: str) -> httpx.Request:
    body = {"threadId": name, "runId": name, "messages": [{"id": name, "role": "user", "content": name}]}
    return client.build_request("POST", "/", json=body, headers={"x-user": name})


def events_in(body: bytes) -> list[dict]:
    return [json.loads(line[5:]) for line in body.splitlines() if line.startswith(b"data:")]


def is_whole_and_its_own(name: str, events: list[dict]) -> bool:
    def of(kind: str, field: str) -> list:
        return [event[field] for event in events if event["type"] == kind]

    steps = ["check_history", "call_llm", "execute_tool", "check_history", "send_tool_result"]
    return (
        of("RUN_STARTED", "threadId") == of("RUN_FINISHED", "runId") == of("TOOL_CALL_RESULT", "content") == [name]
        and [[each["content"] for each in shown] for shown in of("MESSAGES_SNAPSHOT", "messages")] == [[name]]
        and of("TOOL_CALL_ARGS", "delta") == [json.dumps({"name": name})]
        and of("TEXT_MESSAGE_CONTENT", "delta") == words_for(name, WORDS)
        and of("STEP_STARTED", "stepName") == of("STEP_FINISHED", "stepName") == steps
    )


async def measure(url: str, streams: int, rounds: int) -> int:
    limits, wrong = httpx.Limits(max_connections=None, max_keepalive_connections=0), 0
    async with httpx.AsyncClient(base_url=url, limits=limits, timeout=300, trust_env=False) as client:
        print("Before:", (await client.get("/memory")).json())
        for round in range(1, rounds + 1):
            names, began = [f"u{round}-{number}" for number in range(streams)], time.perf_counter()
            responses = await asyncio.gather(*(client.send(request_for(client, name)) for name in names))
            seconds, events = time.perf_counter() - began, [events_in(each.content) for each in responses]
            wrong += (failed := streams - sum(map(is_whole_and_its_own, names, events)))
            after = (await client.get("/memory")).json()
            print(
                f"Round {round}: {sum(map(len, events)):,} events in {seconds:.1f} s, {failed} streams wrong; {after}"
            )

        stalled = await client.send(request_for(client, "stalled"), stream=True)
        while (held := (await client.get("/memory")).json())["tasks"] > after["tasks"] + 3:
            await asyncio.sleep(2)
        events = events_in(await stalled.aread())
        starts = [n for n, event in enumerate(events) if event["type"] == "MESSAGES_SNAPSHOT"]
        is_whole = events[starts[-1]]["messages"][-1]["content"] == "".join(words_for("stalled", FLOOD))
        print(f"A client that read nothing until its run of {FLOOD:,} tokens had ended: {held}")
        print(f"It then got {len(events):,} events, and the whole reply: {is_whole}")
    return wrong + (not is_whole)


def main(streams: int = 200, rounds: int = 10) -> None:
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0), backlog=2048) as listening:
        server = multiprocessing.Process(target=serve, args=(listening, Path(folder, "web.db"), streams))
        server.start()
        try:
            wrong = asyncio.run(measure(f"http://127.0.0.1:{listening.getsockname()[1]}", streams, rounds))
        finally:
            server.terminate()
            server.join()
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
