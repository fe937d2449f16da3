"""The page and its requests, for the one browser that has the token."""

import asyncio
import contextlib
import json
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Annotated, Any

import pydantic
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response, StreamingResponse
from starlette.routing import Mount, Route

from strategraph.dev import feed
from strategraph.dev.source import Source
from strategraph.dev.workbench import Workbench
from strategraph.errors import StrategraphError
from strategraph.log.session import check_name
from strategraph.viz.page import render_page
from strategraph.viz.trace_page import TRACE_ASSETS
from strategraph.web.local import LocalGuard

_ASSETS = ("address.js", *TRACE_ASSETS, "dev.css")
_SCRIPTS = (
    *(f"dev-{part}.js" for part in ("server", "chat", "prompts", "graph", "fork", "sessions", "branch")),
    "dev.js",
)
_ACTIONS = ("say", "answer", "decide", "resume", "stop", "abandon", "fork")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_REFUSALS = {
    401: "This needs the token. Open the address that `strategraph dev` printed.",
    403: "This server answers only to its own page. Paste the address that `strategraph dev` printed.",
}


class _Guard(LocalGuard):
    """With remedies of its own, since no option lets another site in."""

    def _refusal(self, headers: Headers) -> tuple[int, str] | None:
        refusal = super()._refusal(headers)
        return refusal and (refusal[0], _REFUSALS[refusal[0]])


class DevApp:
    """`asgi` refuses other hosts and sites. Without `token` it gives only the page, which holds no data."""

    def __init__(self, source: Source) -> None:
        self.token = secrets.token_urlsafe(24)
        self.ticket: str | None = secrets.token_urlsafe(24)
        """It buys the token once. A browser is started with it, since all users can read a command line."""
        self._bench, self._closing = Workbench(source), asyncio.Event()
        page = render_page("dev", None, (*_ASSETS, *_SCRIPTS), connects=True)
        requests = [
            Route("/news", _taking_json(self._news), methods=["POST"]),
            Route("/sessions", _taking_json(self._sessions), methods=["POST"]),
            *(Route(f"/{name}", self._action(getattr(self._bench, name)), methods=["POST"]) for name in _ACTIONS),
        ]
        routes = [
            Route("/", lambda _: HTMLResponse(page, headers=_HEADERS)),
            Route("/token", _taking_json(self._redeem), methods=["POST"]),
            Mount("/api", routes=requests, middleware=[Middleware(_Guard, self.token)]),
        ]
        self.asgi = _Guard(Starlette(routes=routes, lifespan=self._lifespan))

    async def drain(self, seconds: float | None) -> None:
        self._closing.set()
        if seconds is None:  # After a second Ctrl-C, nothing is waited for.
            await self._bench.drain()

    @contextlib.asynccontextmanager
    async def _lifespan(self, _: object) -> AsyncIterator[None]:
        watching = asyncio.create_task(self._bench.source.watch(self._closing))
        yield
        self._closing.set()
        await watching

    async def _redeem(self, ticket: str) -> Response:
        if not (self.ticket and secrets.compare_digest(ticket.encode(), self.ticket.encode())):
            return _json({"detail": _REFUSALS[401]}, 401)
        self.ticket = None
        return _json({"token": self.token})

    async def _news(self, sessions: Annotated[list[str], pydantic.Field(max_length=2)]) -> Response:
        for name in sessions:
            check_name(name)
        lines = (json.dumps(each, default=str) + "\n" async for each in feed.news(self._bench, sessions, self._closing))
        return StreamingResponse(lines, media_type="application/x-ndjson", headers=_HEADERS)

    async def _sessions(self, search: str = "", count: pydantic.PositiveInt = 50) -> Response:
        return _json(await feed.listing(self._bench, search, count))

    def _action(self, action: Callable[..., Any]) -> Callable[[Request], Awaitable[Response]]:
        async def respond(work: Any) -> Response:
            try:
                return _json({"session": await work})
            finally:
                self._bench.version += 1

        return _taking_json(action, respond)


def _taking_json(
    function: Callable[..., Any], respond: Callable[[Any], Awaitable[Response]] = lambda work: work
) -> Callable[[Request], Awaitable[Response]]:
    """An endpoint whose body is the function's arguments."""
    checked = pydantic.validate_call(function)

    async def endpoint(request: Request) -> Response:
        try:
            body = pydantic.TypeAdapter(dict[str, Any]).validate_json(await request.body())
            return await respond(checked(**body))
        except StrategraphError as error:
            return _json({"detail": str(error)}, 409)
        except pydantic.ValidationError as error:
            faults = (f"{'.'.join(map(str, each['loc'])) or 'The body'}: {each['msg']}." for each in error.errors())
            return _json({"detail": " ".join(faults)}, 400)

    return endpoint


def _json(value: object, status: int = 200) -> Response:
    return Response(json.dumps(value), status, _HEADERS, "application/json")
