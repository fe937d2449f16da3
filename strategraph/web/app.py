"""The ASGI app: who is asking, whether the request is well formed, and the stream that answers it."""

import contextlib
import inspect
import logging
import uuid
from collections.abc import AsyncIterator, Callable
from typing import Any, TypeVar

import pydantic
import pydantic_core
from ag_ui import core as ag
from ag_ui.encoder import EventEncoder
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from strategraph import Agent, ConfigurationError, SessionError
from strategraph.web.disclosure import Disclosure
from strategraph.web.protocol import LONGEST_ID, MESSAGES_READ, MOST_PARTS
from strategraph.web.runs import Draining
from strategraph.web.threads import Threads

Body = TypeVar("Body", ag.RunAgentInput, "Stop")
ONLY_USER = object()
"""What `user=` gives on a person's own machine. They have no name, and so have the command line's memory."""
_FIELDS_READ = ("threadId", "runId", "thread_id", "run_id", "messages", "resume")
_NOT_BUFFERED = {"cache-control": "no-store", "x-accel-buffering": "no"}
_MESSAGE = '{"threadId": "t", "runId": "1", "messages": [{"id": "1", "role": "user", "content": "Hello."}]}'
_ANSWER = (
    '{"threadId": "t", "runId": "2", "messages": [], '
    '"resume": [{"interruptId": "ID", "status": "resolved", "payload": {"approved": true}}]}'
)
_STOP = '{"threadId": "t"}'


class Stop(pydantic.BaseModel):
    thread_id: str = pydantic.Field(alias="threadId")


class AgUiApp:
    """The ASGI app that `ag_ui_app` makes."""

    def __init__(
        self, threads: Threads, user: Callable[[Request], Any], deps: Any, max_body: int, grace_period: float
    ) -> None:
        self._threads, self._user, self._deps = threads, user, deps
        self._max_body, self._grace_period = max_body, grace_period
        self._has_lifespan = False
        routes = [Route("/", self._run, methods=["POST"]), Route("/stop", self._stop, methods=["POST"])]
        self._router = Router(routes, lifespan=self.lifespan)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_mounted = "router" in scope
        with contextlib.suppress(ClientDisconnect):
            await self._router(scope, receive, send)
        # A mounted app is not told of a shutdown. But a server waits for requests, so this one lasts as its run does.
        if is_mounted and not self._has_lifespan and (run := scope.pop("strategraph.run", None)):
            await run.wait()

    @contextlib.asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncIterator[None]:
        """For the app that mounts this one, as in `FastAPI(lifespan=chat.lifespan)`. On the way out it drains."""
        self._has_lifespan = True
        self._threads.reopen()
        try:
            yield
        finally:
            await self.drain()

    async def drain(self, seconds: float | None = None) -> None:
        """Start no more runs, and wait this long or the grace period. Those left go on when their clients are back."""
        await self._threads.drain(self._grace_period if seconds is None else seconds)

    async def _run(self, request: Request) -> Response:
        try:
            user, asked = await self._user_of(request), await self._read(request, ag.RunAgentInput)
            following = await self._threads.take(asked, user, lambda: self._deps_of(request))
        except Exception as error:
            return _refusal(error)
        request.scope["strategraph.run"] = following.run
        encoder = EventEncoder()

        async def chunks() -> AsyncIterator[str]:
            async for batch in following.batches(asked):
                yield "".join(map(encoder.encode, batch)) or ": still running\n\n"

        return StreamingResponse(chunks(), headers=_NOT_BUFFERED, media_type=encoder.get_content_type())

    async def _stop(self, request: Request) -> Response:
        try:
            user, asked = await self._user_of(request), await self._read(request, Stop)
            await self._threads.stop(asked.thread_id, user)
        except Exception as error:
            return _refusal(error)
        return Response(status_code=204)

    async def _user_of(self, request: Request) -> str:
        user = await _call(self._user, request)
        if user is ONLY_USER:
            return ""
        if user is None or user is False or user == "":
            raise HTTPException(401, "Sign in first.")
        if isinstance(user, bool) or not isinstance(user, str | int | uuid.UUID):
            raise ConfigurationError(f"user= gave a {type(user).__name__}. Return the user's id, or None to refuse.")
        return str(user)

    async def _deps_of(self, request: Request) -> Any:
        return await _call(self._deps, request) if callable(self._deps) else self._deps

    async def _read(self, request: Request, kind: type[Body]) -> Body:
        # Another site's form cannot send this type, so a user's cookies are of no use to it.
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise HTTPException(415, "Send JSON, with `Content-Type: application/json`.")
        too_big = HTTPException(
            413, f"The body is over {self._max_body:,} bytes. Send less: of the messages, only the new one is needed."
        )
        if (stated := request.headers.get("content-length", "")).isdecimal() and float(stated) > self._max_body:
            raise too_big
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > self._max_body:
                raise too_big
        try:
            asked = kind.model_validate(_parsed(body))
        except pydantic.ValidationError as error:
            first = error.errors(include_url=False, include_context=False, include_input=False)[0]
            place = ".".join(map(str, first["loc"])) or "the body"
            example = _STOP if kind is Stop else _ANSWER if place.startswith("resume") else _MESSAGE
            problem = f"This is no AG-UI request. At {place[:100]}: {first['msg'][:200]}."
            raise HTTPException(400, f"{problem} Send, for example, {example}") from None
        if not 0 < len(asked.thread_id) <= LONGEST_ID or len(getattr(asked, "run_id", "")) > LONGEST_ID:
            raise HTTPException(400, f"A threadId is 1 to {LONGEST_ID} characters, and a runId no more than that.")
        return asked


def ag_ui_app(
    agent: Agent[Any],
    *,
    user: Callable[[Request], Any],
    deps: Any = None,
    tokens: bool | None = None,
    tool_results: bool | None = None,
    max_body: int = 10_000_000,
    grace_period: float = 25,
) -> AgUiApp:
    """An ASGI app that serves the agent by the AG-UI protocol, at `POST /`, and stops a run at `POST /stop`.

    Args:
        agent: Its store keeps the threads.
        user: A function of the request, sync or async, that gives the user's id, or None to refuse.
        deps: The run's `deps`, or a function of the request that gives them. By default, the agent's.
        tokens: Whether the model's words are sent as they come, or only each turn's output. By default they are,
            unless a node of yours could change them.
        tool_results: Whether a client sees calls' arguments, progress and results. By default it does, unless a node of
            yours could change the answer.
        max_body: The most bytes in a request.
        grace_period: The seconds for which a shutdown waits for runs.
    """
    if not isinstance(agent, Agent):
        raise ConfigurationError(f"ag_ui_app takes an Agent, not {type(agent).__name__}.")
    if not callable(user):
        raise ConfigurationError('user= takes a function of the request. For one user alone: lambda request: "me".')
    if not (isinstance(max_body, int) and max_body > 0 and isinstance(grace_period, int | float) and grace_period >= 0):
        raise ConfigurationError("max_body is a number of bytes above 0, and grace_period 0 or more seconds.")
    if deps is None and agent.needs_deps:
        raise ConfigurationError(f"{agent.needs_deps}, and the agent has none. Pass deps= to Agent, or to ag_ui_app.")
    safe = Disclosure.safe_for(agent.strategy)
    disclosure = Disclosure(
        safe.tokens if tokens is None else tokens, safe.tool_results if tool_results is None else tool_results
    )
    return AgUiApp(Threads(agent, disclosure), user, deps, max_body, grace_period)


def _parsed(body: bytearray) -> Any:
    """Only the part that is of use, since to validate a million messages or fields would stall every stream."""
    try:
        data = pydantic_core.from_json(body, allow_inf_nan=False, cache_strings="keys")
    except ValueError as error:
        raise HTTPException(400, f"The body is not JSON: {error}.") from None
    if not isinstance(data, dict):
        raise HTTPException(400, "The body must be a JSON object, with a threadId.")
    read = {key: data[key] for key in _FIELDS_READ if key in data}
    data = {key: value[-MESSAGES_READ:] if isinstance(value, list) else value for key, value in read.items()}
    for message in data["messages"] if isinstance(data.get("messages"), list) else ():
        values = message.values() if isinstance(message, dict) else ()
        if any(isinstance(value, list) and len(value) > MOST_PARTS for value in values):
            raise HTTPException(400, f"A message has at most {MOST_PARTS} parts or calls. Send fewer.")
    return data


async def _call(function: Callable[[Request], Any], request: Request) -> Any:
    """A sync one may block on a database, so it gets a thread."""
    given = function(request) if inspect.iscoroutinefunction(function) else await run_in_threadpool(function, request)
    return await given if inspect.isawaitable(given) else given


def _refusal(error: Exception) -> Response:
    match error:
        case HTTPException():
            return JSONResponse({"detail": error.detail}, error.status_code, error.headers)
        case Draining():
            return JSONResponse({"detail": "The server is shutting down. Try again."}, 503, {"retry-after": "1"})
        case SessionError():
            return JSONResponse({"detail": "The thread is busy. Try again."}, 409)
        case ClientDisconnect():
            return Response(status_code=400)
    logging.getLogger("strategraph").error("a request failed", exc_info=error)
    return JSONResponse({"detail": "The server could not take this request. Its log says why."}, 500)
