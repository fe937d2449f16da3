"""The support desk, mounted in FastAPI. Serve it with `uvicorn web_desk:api`, or run this file to see one chat."""

import asyncio
import json

import httpx
from fastapi import FastAPI, Request
from support_desk import Customer, scripted, support_desk

from strategraph.testing import ScriptedModel
from strategraph.web import ag_ui_app

CUSTOMERS = {"ada": Customer("Ada", refund_limit=50), "bob": Customer("Bob", refund_limit=100)}
SIGNED_IN = {"Bearer adas-token": "ada", "Bearer bobs-token": "bob"}


def user(request: Request) -> str | None:
    """Stands in for your own sign-in."""
    return SIGNED_IN.get(request.headers.get("authorization", ""))


chat = ag_ui_app(support_desk(ScriptedModel(scripted)), user=user, deps=lambda request: CUSTOMERS[user(request)])
api = FastAPI(lifespan=chat.lifespan)
api.mount("/chat", chat)


async def main() -> None:
    async with httpx.AsyncClient(transport=httpx.ASGITransport(api), base_url="http://localhost") as client:

        async def post(token: str, **body: object) -> dict:
            body = {"threadId": "charged-twice", "runId": "any", "messages": [], **body}
            response = await client.post("/chat/", json=body, headers={"authorization": f"Bearer {token}"})
            if response.is_error:
                return response.json()
            events = [json.loads(line[5:]) for line in response.text.splitlines() if line.startswith("data:")]
            print(*(event["delta"] for event in events if event["type"] == "TEXT_MESSAGE_CONTENT"), sep="")
            return events[-1]["outcome"]

        paused = await post("adas-token", messages=[{"id": "1", "role": "user", "content": "I was charged 80 twice."}])
        (question,) = paused["interrupts"]
        yes = [{"interruptId": question["id"], "status": "resolved", "payload": {"approved": True}}]
        print(question["message"])
        print("Bob says yes:", await post("bobs-token", resume=yes))
        print("Ada says yes:", end=" ")
        await post("adas-token", resume=yes)


if __name__ == "__main__":
    asyncio.run(main())
