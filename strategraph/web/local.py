"""A server on the user's own machine, which the pages of other sites cannot use."""

import asyncio
import contextlib
import ipaddress
import os
import secrets
import signal
import socket
import threading
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import ThreadPoolExecutor

import uvicorn
from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from strategraph import ConfigurationError

_SHORTEST_TOKEN = 16
_SECONDS_FOR_CLIENTS = 2
_SECONDS_TO_EXIT = 3


class LocalGuard:
    """ASGI middleware. It refuses other sites, and whoever lacks the token if there is one.

    Args:
        app: What it guards.
        token: What a request must have, as `Authorization: Bearer ...`. With none, it must name a loopback host.
        origins: The other sites whose pages may make requests, such as "http://localhost:3000".
    """

    def __init__(self, app: ASGIApp, token: str | None = None, origins: Collection[str] = ()) -> None:
        if token is not None and (len(token) < _SHORTEST_TOKEN or not token.isascii() or len(token.split()) > 1):
            raise ConfigurationError(
                f"A token is {_SHORTEST_TOKEN} or more ASCII characters with no space. Try `openssl rand -hex 16`."
            )
        for origin in origins:
            scheme, _, host = origin.partition("://")
            if scheme not in ("http", "https") or not host or "/" in host or "*" in host:
                raise ConfigurationError(f"Write an origin as http://localhost:3000, with no path; not {origin!r}.")
        self._app, self._token, self._origins = app, token, [origin.lower() for origin in origins]
        # Outside the checks, since a browser's preflight never has the token.
        self._outer = CORSMiddleware(self._checked, self._origins, allow_methods=["*"], allow_headers=["*"])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._outer(scope, receive, send)

    async def _checked(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._refusal(Headers(scope=scope))
        await (JSONResponse({"detail": refusal[1]}, refusal[0]) if refusal else self._app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> tuple[int, str] | None:
        host, origin = headers.get("host", "").lower(), headers.get("origin", "").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        # Another site can point its own name at this machine, and is then its own origin.
        if self._token is None and not is_loopback(name):
            return 403, "This server answers only to localhost. To reach it by another name, start it with a token."
        is_own = origin in (f"http://{host}", f"https://{host}", *self._origins)
        if not (is_own if origin else headers.get("sec-fetch-site", "none") in ("none", "same-origin")):
            return 403, "This request comes from another site. If that is yours, name it with --allow-origin."
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if self._token and not (
            scheme.lower() == "bearer" and secrets.compare_digest(given.encode(), self._token.encode())
        ):
            return 401, "This server needs its token. Send it as `Authorization: Bearer ...`."
        return None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def listen(host: str, port: int, token: str | None) -> socket.socket:
    if token is None and not is_loopback(host):
        raise ConfigurationError(
            f"On {host or 'every address'}, others could use this agent and its tools. "
            "Set STRATEGRAPH_TOKEN to a secret that they must send, or leave --host out."
        )
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise ConfigurationError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --port or --host."
        ) from error


class Server(uvicorn.Server):
    """It drains before it closes connections, so a client that is following a run sees its end."""

    def __init__(self, app: ASGIApp, drain: Callable[[float | None], Awaitable[None]]) -> None:
        """`drain` is given the seconds to wait, or None for its own grace period."""
        settings = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=_SECONDS_FOR_CLIENTS)
        super().__init__(settings)
        self._drain = drain

    def run_until_signalled(self, listening: socket.socket) -> None:
        """Once it has shut down, uvicorn raises the signal again, which would keep the caller from cleaning up."""
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            with contextlib.suppress(KeyboardInterrupt):
                self.run([listening])
        finally:
            signal.signal(signal.SIGTERM, before)

    def end_the_process(self) -> None:
        """After a signal. Python would wait for ever for the user's threads, such as those of `asyncio.to_thread`."""
        if self.should_exit:
            leaving = threading.Timer(_SECONDS_TO_EXIT, os._exit, [0])
            leaving.daemon = True
            leaving.start()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        draining = asyncio.ensure_future(self._drain(None))
        while not (draining.done() or self.force_exit):  # A second Ctrl-C sets that.
            await asyncio.wait([draining], timeout=0.1)
        if self.force_exit:  # The runs stop now, and the rest is still closed in good order.
            await self._drain(0)
            self.force_exit = False
        await super().shutdown(sockets)
        # A loop does not close until its executor's threads end, and a tool's `asyncio.to_thread` may never.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor())
