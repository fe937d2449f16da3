"""One model at one provider: its settings, the calls to it, and what is done when one fails."""

import asyncio
import contextlib
import copy
import dataclasses
import importlib
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, cast

from strategraph._text import closest
from strategraph.errors import ModelError
from strategraph.llm import compaction, failures, provider_tools, replies, server_blocks, wire
from strategraph.llm.attachments import PDF
from strategraph.llm.library import litellm, model_info
from strategraph.llm.pictures import PictureLimits
from strategraph.llm.quirks import KEYLESS, Quirks, chat_name, ollama_settings
from strategraph.llm.request import OUTPUT_TOOL, PROVIDER_TOOLS, Completion, FinishReason, Request, Usage

_LONGEST_SILENCE = 300.0
"""The seconds after which a call with no `timeout` counts as stalled: since its start, or a stream's last piece."""
_MOST_PAUSES = 10


@dataclass
class _Attempt:
    """A request as it is to be sent next. Each refusal that can be mended changes it."""

    request: Request
    stream: bool
    quirks: Quirks
    limits: list[PictureLimits]
    tighter: dict[int, Iterator[PictureLimits]] = field(default_factory=dict)
    unsigned: bool = False
    binding: str | None = None
    mode: tuple[str, str] | None = None
    """How typed output is asked for, and its schema."""
    paused: Completion | None = None
    """The reply so far, while the provider has paused it."""


@dataclass
class Endpoint:
    """A model name resolved to a provider, with its credentials and window."""

    name: str
    quirks: Quirks
    window: int | None
    key_variable: str
    settings: dict[str, Any] = field(repr=False)
    limits: list[PictureLimits]
    """On documents and on pictures."""
    cannot_stream: bool = False

    async def complete(self, request: Request, retrying: failures.Retrying, stream: bool | None) -> Completion:
        """With None for `stream`, only a call that has timed out is streamed, which tells slow from stalled."""
        for limits in self.limits:
            if not _may_send(request, limits):
                what = "documents" if limits.of_documents else "pictures"
                raise ModelError(f"{self.name} does not take the request's {what}.")
        server_tools = self._provider_tools(request)
        if (
            request.tools
            and OUTPUT_TOOL not in request.params
            and self.quirks.drops_search(server_tools, litellm.model_cost)
        ):
            raise ModelError(
                f"{self.name} cannot search in a request that also offers your tools. "
                "Use a newer model, or search in a node that has tools=[]."
            )
        attempt = _Attempt(request, bool(stream), self.quirks, list(self.limits))
        while True:
            try:
                completion = await self._within_time(attempt)
                self.quirks, self.limits = attempt.quirks, attempt.limits  # Only a change that helped is kept.
                if attempt.paused and completion.usage.calls <= _MOST_PAUSES:
                    continue
                if server_tools and completion.context_tokens is None:
                    completion.context_tokens = provider_tools.context_tokens(request, completion)
                return completion
            except Exception as error:
                if body := failures.refused_call(error):
                    return Completion(replies.refused_call(body), self.name, Usage(calls=1), "malformed_call", True)
                wait = 0.0 if self._mend(attempt, error) else retrying.wait_after(error)
                if wait is None:  # Not chained: a provider's error can quote the key.
                    raise failures.explain(error, self.name, self.key_variable, self.settings.get("api_key")) from None
                attempt.stream |= stream is None and isinstance(error, TimeoutError)
                if request.on_retry:
                    request.on_retry({"model": self.name, "error": type(error).__name__, "wait": wait})
                if attempt.paused and attempt.paused.message.content and request.on_token:
                    request.on_token("text", attempt.paused.message.content)  # A retry voids what was streamed.
            await asyncio.sleep(wait)

    def _provider_tools(self, request: Request) -> list[dict[str, Any]]:
        usual = None if request.on_the_side else self.settings.get(PROVIDER_TOOLS)
        return copy.deepcopy(list(request.params.get(PROVIDER_TOOLS, usual) or ()))  # litellm edits what it is given.

    def _mend(self, attempt: _Attempt, error: Exception) -> bool:
        """Change the attempt so as to avoid what the provider refused, if it has not been changed so already."""
        quirks = attempt.quirks
        if failures.is_about("signature", error) and not attempt.unsigned:
            attempt.unsigned = True
        elif failures.is_about("roles", error) and not quirks.one_system_message:
            attempt.quirks = dataclasses.replace(quirks, one_system_message=True)
        elif attempt.mode and attempt.mode[0] != "tool" and failures.is_about(attempt.mode[0], error):
            attempt.quirks = dataclasses.replace(quirks, refused_modes=quirks.refused_modes | {attempt.mode})
        else:
            return _leave_out_more(attempt, error)
        return True

    async def _within_time(self, attempt: _Attempt) -> Completion:
        """litellm's own time-out is for one read, so a server that trickles would never reach it."""
        request = attempt.request
        given = request.params.get("timeout", self.settings.get("timeout"))
        seconds = given if isinstance(given, int | float) else _LONGEST_SILENCE if given is None else None
        deadline = asyncio.timeout(seconds)

        def on_piece(kind: str, text: str) -> None:
            if given is None and not deadline.expired():
                deadline.reschedule(asyncio.get_running_loop().time() + _LONGEST_SILENCE)
            if text and request.on_token:
                request.on_token(kind, text)

        try:
            async with deadline:
                return await self._ask(attempt, on_piece)
        except TimeoutError:
            if deadline.expired():
                raise TimeoutError(f"no whole reply after {seconds:g} seconds") from None
            raise

    async def _ask(self, attempt: _Attempt, on_piece: Callable[[str, str], None]) -> Completion:
        stream = attempt.stream and not self.cannot_stream
        if stream:
            try:
                if completion := await self._send(attempt, on_piece):
                    return completion
            except litellm.BadRequestError as error:
                if not re.search(r"(?i)\bstream", str(error)) or failures.is_overflow(error):
                    raise
        shown = len(attempt.paused.message.content) if attempt.paused else 0
        completion = await self._send(attempt, None)
        assert completion
        self.cannot_stream |= stream and bool(completion.message.characters)
        on_piece("text", completion.message.content[shown:])
        return completion

    async def _send(self, attempt: _Attempt, on_piece: Callable[[str, str], None] | None) -> Completion | None:
        request, quirks, arguments = attempt.request, attempt.quirks, self._arguments(attempt)
        history, server_tools = request.messages, self._provider_tools(request)
        events: list[dict[str, Any]] = []
        if quirks.needs_pdfs_fetched:
            await _fetch_pdfs(arguments["messages"])
        with contextlib.nullcontext() if quirks.claude else compaction.carried(arguments, history):
            if on_piece:
                stream = await litellm.acompletion(**arguments, stream=True, stream_options={"include_usage": True})
                events = replies.note_events(stream) if server_tools else events
                response = await replies.read_stream(stream, arguments["messages"], on_piece)
            else:
                if server_tools and quirks.claude:
                    server_blocks.note_reply(arguments, events)
                response = await litellm.acompletion(**arguments)
        if response is None:
            return None
        message, reported = replies.read_message(response, quirks.provider)
        message = provider_tools.with_citations(message, response, events)
        if server_tools:
            message = provider_tools.with_server_blocks(message, response, events, quirks.provider)
        prices = arguments.get("input_cost_per_token"), arguments.get("output_cost_per_token")
        free = quirks.runs_locally or prices == (0, 0)
        completion = Completion(
            wire.bound(message, quirks.provider, attempt.binding, attempt.unsigned),
            self.name,
            replies.read_usage(response, arguments, quirks.provider, free),
            cast(FinishReason, reported or "stop"),
            free,
            getattr(getattr(response, "usage", None), "cache_creation_input_tokens", None) or 0,
            compaction.context_tokens(response, message, history),
        )
        if attempt.paused:
            completion = provider_tools.joined(attempt.paused, completion)
        attempt.paused = completion if server_tools and provider_tools.is_paused(response) else None
        return completion

    def _arguments(self, attempt: _Attempt) -> dict[str, Any]:
        request, quirks = attempt.request, attempt.quirks
        arguments = {"timeout": _LONGEST_SILENCE, **self.settings, **request.params, "max_retries": 0}
        tools = request.tools
        if (asked := arguments.pop(OUTPUT_TOOL, None)) and tools:
            name, schema = tools[0]["name"], tools[0]["parameters"]
            mode = quirks.output_mode(schema, arguments, tool_only=asked == "tool")
            attempt.mode = mode, str(schema)
            if mode == "schema":
                tools, form = (), {"type": "json_schema", "json_schema": {"name": name, "schema": schema}}
                arguments.setdefault("response_format", form)
            elif mode == "forced tool":
                arguments.setdefault("tool_choice", {"type": "function", "function": {"name": name}})
        arguments.pop(PROVIDER_TOOLS, None)
        server_tools = self._provider_tools(request)
        if tools or server_tools:
            arguments["tools"] = [*({"type": "function", "function": tool} for tool in tools), *server_tools]
        else:
            arguments.pop("tool_choice", None)
            arguments.pop("parallel_tool_calls", None)
        messages = [*request.messages, attempt.paused.message] if attempt.paused else request.messages
        for limits in attempt.limits:
            messages = limits.apply(messages)
        arguments["messages"] = wire.to_wire(messages if tools else wire.without_tools(messages), quirks)
        attempt.binding = wire.binding(arguments) if quirks.claude else None
        wire.drop_stale_signatures(arguments, quirks, attempt.binding, attempt.unsigned)
        if quirks.claude:
            wire.mark_for_caching(arguments["messages"])
        server_blocks.restore(arguments, bool(server_tools))
        if not arguments.keys() & {"max_tokens", "max_completion_tokens"}:
            most = quirks.default_max_tokens(request.least_tokens)
            arguments |= {"max_tokens": most} if most else {}
        return arguments


def _leave_out_more(attempt: _Attempt, error: Exception) -> bool:
    request = attempt.request
    for position, limits in enumerate(attempt.limits):
        if limits.is_blamed(request.messages, error):
            tighter = attempt.tighter.setdefault(position, limits.tighter(request.messages, error))
            if found := next((each for each in tighter if _may_send(request, each)), None):
                attempt.limits[position] = found
                return True
    return False


async def _fetch_pdfs(sent: list[wire.Wire]) -> None:
    parts = (part for each in sent if isinstance(each["content"], list) for part in each["content"])
    for file in (part["file"] for part in parts if "file_id" in part.get("file", ())):
        handling = importlib.import_module("litellm.litellm_core_utils.prompt_templates.image_handling")
        fetched = await handling.async_convert_url_to_base64(file.pop("file_id"))
        file["file_data"] = f"data:{PDF};base64,{fetched.partition(',')[2]}"  # Servers often name another type.


def _may_send(request: Request, limits: PictureLimits) -> bool:
    """A fallback that may see the current pictures or documents comes before an answer without them."""
    return not request.has_fallback or limits.takes_current(request.messages)


def resolve(name: str, settings: dict[str, Any], window: int | None) -> Endpoint:
    """Find the provider, the key and the window. It blocks, and starts a `local/` model's server."""
    settings = {"model": chat_name(name), **settings}
    if name.startswith("local/"):
        from strategraph.llm.local import serve

        server = serve(name.removeprefix("local/"), window)
        window = server.context_window
        defaults = {
            "timeout": 3_600,
            "temperature": 0,
            "parallel_tool_calls": False,
            "max_tokens": min(1_024, window // 4),
        }
        address = {"model": "openai/local", "api_base": server.api_base, "api_key": server.api_key}
        settings = {**defaults, **settings, **address}
    provider = _provider_of(settings)
    missing = litellm.validate_environment(settings["model"], settings.get("api_key"))["missing_keys"]
    variables = [variable for variable in missing if variable.endswith("_KEY")]
    key_variable = " or ".join(variables) or f"{provider.upper()}_API_KEY"
    if variables and provider not in KEYLESS and not (litellm.api_key or os.getenv("ANTHROPIC_AUTH_TOKEN")):
        if not settings.get("api_base"):
            raise failures.missing_key(name, key_variable)
        settings["api_key"] = "none"  # A server of one's own often needs no key, but the client insists.
    info = model_info(settings["model"], settings.get("api_base"))
    if provider == "ollama_chat":
        settings = ollama_settings(settings, window, info)
        window = settings["num_ctx"]
    quirks = Quirks(provider, name, info)
    limits = [
        PictureLimits(None if quirks.reads_pdfs else 0, of_documents=True),
        PictureLimits(None if quirks.sees_pictures else 0),
    ]
    return Endpoint(name, quirks, window or info.get("max_input_tokens"), key_variable, settings, limits)


def _provider_of(settings: dict[str, Any]) -> str:
    name = settings["model"]
    try:
        return str(litellm.get_llm_provider(name, settings.get("custom_llm_provider"), settings.get("api_base"))[1])
    except litellm.BadRequestError:
        if settings.get("api_base"):
            hint = f"for an OpenAI-compatible server, write 'openai/{name}'."
        elif "/" in name:
            meant = closest(name.split("/")[0], [str(known.value) for known in litellm.provider_list])
            hint = f"did you mean {meant!r}?" if meant else "see litellm's list of providers."
        else:
            hint = "write it as provider/model, such as 'openai/gpt-4.1-mini'."
        raise ModelError(f"Unknown model {name!r}: {hint}") from None
