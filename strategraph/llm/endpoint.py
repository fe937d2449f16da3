"""The only file that talks to litellm. Importing it takes seconds, so `Model` does that on first use."""

import asyncio
import functools
import importlib
import os
import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import tenacity

from strategraph._text import closest
from strategraph.errors import ModelError
from strategraph.llm import failures, wire
from strategraph.llm.messages import Message, ToolCall
from strategraph.llm.request import Completion, Request, finish_reason_of
from strategraph.llm.usage import Usage

# Without these, litellm fetches two lists from the network and loads any .env file into the process.
_WHILE_IMPORTING = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",
}


def _import_litellm() -> Any:
    """It leaves the environment as it was, and a variable that the user has set wins."""
    added = {name: value for name, value in _WHILE_IMPORTING.items() if name not in os.environ}
    os.environ.update(added)
    try:
        litellm: Any = importlib.import_module("litellm")
        if "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS" in added:  # It would read that only at its first call to Claude.
            importlib.import_module("litellm.anthropic_beta_headers_manager").reload_beta_headers_config()
    finally:
        for name in added:
            os.environ.pop(name, None)
    litellm.suppress_debug_info = True
    return litellm


_litellm = _import_litellm()

_SENT_BACK = ("thinking_blocks", "reasoning_content", "reasoning_items")
_CLAUDE_HOSTS = ("bedrock", "vertex_ai", "openrouter", "azure_ai")
_ON_YOUR_MACHINE = ("ollama", "ollama_chat", "lm_studio")
# These find credentials in files and roles too, or need none.
_KEYLESS = ("bedrock", "vertex_ai", "sagemaker", "azure", "hosted_vllm", *_ON_YOUR_MACHINE)
# litellm reports these ends as "stop".
_BROKEN_OFF = re.compile(r"(?i)error|abort|insufficient")
_LONGEST_WAIT = 120.0
_LONGEST_SILENCE = 300.0
"""The seconds after which a call with no `timeout` counts as stalled: since its start, or a stream's last piece."""
_back_off = tenacity.wait_exponential(multiplier=0.5, max=30) + tenacity.wait_random(0, 0.5)


@dataclass
class Endpoint:
    """A model name resolved to a provider, with its credentials and window."""

    name: str
    provider: str
    claude: bool
    window: int | None
    key_variable: str
    settings: dict[str, Any] = field(repr=False)
    free: bool = False
    cannot_stream: bool = False

    @functools.cached_property
    def takes_schemas(self) -> bool:
        return self.name.startswith("local/") or bool(
            model_info(self.settings["model"]).get("supports_response_schema")
        )

    async def complete(self, request: Request, retries: int, stream: bool | None) -> Completion:
        """With None for `stream`, only a call that has timed out is streamed, which tells slow from stalled."""
        try:
            try:
                return await self._attempt(request, bool(stream))
            except Exception as first:  # Only now, since setting tenacity up costs 2% of a call's CPU.
                return await self._retry(first, request, retries, stream)
        except Exception as error:
            # Not chained: a provider's error can quote the key.
            raise failures.explain(error, self.name, self.key_variable, self.settings.get("api_key")) from None

    async def _retry(self, first: Exception, request: Request, retries: int, stream: bool | None) -> Completion:
        def report(state: tenacity.RetryCallState) -> None:
            if request._on_retry:
                error = type(_error_of(state)).__name__
                request._on_retry({"model": self.name, "error": error, "wait": state.upcoming_sleep})

        timeouts = 0

        def worth_retrying(error: BaseException) -> bool:
            nonlocal timeouts
            timeouts += isinstance(error, TimeoutError)  # Each is a long wait, so only the first gets another try.
            asked = failures.retry_after(error) or 0
            return failures.is_transient(error) and asked <= _LONGEST_WAIT and timeouts < 2

        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(worth_retrying),
            stop=tenacity.stop_after_attempt(retries + 1),
            wait=_wait,
            before_sleep=report,
            reraise=True,
        )
        async for attempt in retrying:
            with attempt:
                if attempt.retry_state.attempt_number == 1:
                    raise first
                completion = await self._attempt(request, timeouts > 0 if stream is None else stream)
        return completion

    async def _attempt(self, request: Request, stream: bool) -> Completion:
        """litellm's own time-out is for one read, so a server that trickles would never reach it."""
        given = request.params.get("timeout", self.settings.get("timeout"))
        seconds = given if isinstance(given, int | float) else _LONGEST_SILENCE if given is None else None
        deadline = asyncio.timeout(seconds)

        def heard() -> None:
            if given is None and not deadline.expired():
                deadline.reschedule(asyncio.get_running_loop().time() + _LONGEST_SILENCE)

        try:
            async with deadline:
                return await self._ask(request, stream, heard)
        except TimeoutError:
            if deadline.expired():
                raise TimeoutError(f"no whole reply after {seconds:g} seconds") from None
            raise

    async def _ask(self, request: Request, stream: bool, heard: Callable[[], None]) -> Completion:
        stream = stream and not self.cannot_stream
        if stream:
            try:
                if completion := await self._streamed(request, heard):
                    return completion
            except _litellm.BadRequestError as error:
                if not re.search(r"(?i)\bstream", str(error)) or failures.is_overflow(error):
                    raise
        arguments = self._arguments(request)
        completion = self._read(await _litellm.acompletion(**arguments), arguments)
        self.cannot_stream |= stream and bool(completion.message.characters)
        if request._on_token and completion.message.content:
            request._on_token("text", completion.message.content)
        return completion

    async def _streamed(self, request: Request, heard: Callable[[], None]) -> Completion | None:
        """None if nothing came, as from a server that ignores `stream`."""
        arguments = self._arguments(request)
        chunks = []
        response = await _litellm.acompletion(**arguments, stream=True, stream_options={"include_usage": True})
        refusal = _refusal_pieces(response)
        try:
            async for chunk in response:
                chunks.append(chunk)
                heard()
                if request._on_token and chunk.choices:
                    for kind, attribute in (("reasoning", "reasoning_content"), ("text", "content")):
                        if piece := getattr(chunk.choices[0].delta, attribute, None):
                            request._on_token(kind, piece)
        finally:
            await response.aclose()
        if not chunks:
            return None
        whole = _litellm.stream_chunk_builder(chunks, arguments["messages"])
        completion = self._read(whole, arguments, "".join(refusal))
        # The chunks do not tell: litellm ends every stream with a reason, its own if need be.
        ending = response.received_finish_reason or response.intermittent_finish_reason
        said = completion.message.characters or completion.message.provider_fields
        if (said and not ending) or _BROKEN_OFF.search(ending or ""):
            raise ConnectionError(f"the stream broke off with the reason {ending!r}")
        return completion if said or ending else None

    def _arguments(self, request: Request) -> dict[str, Any]:
        arguments = {"timeout": _LONGEST_SILENCE, **self.settings, **request.params, "max_retries": 0}
        messages = request.messages if request.tools else wire.without_tools(request.messages)
        sent = arguments["messages"] = wire.to_wire(messages, self.provider, self.claude)
        if request.tools:
            arguments["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
        else:
            arguments.pop("tool_choice", None)
            arguments.pop("parallel_tool_calls", None)
        if self.claude:
            wire.mark_for_caching(sent)
            if _thinking_was_dropped(sent, arguments):
                arguments.pop("thinking", None)
                arguments.pop("reasoning_effort", None)
        return arguments

    def _read(self, response: Any, arguments: dict[str, Any], refusal: str = "") -> Completion:
        if not response.choices:
            raise ConnectionError("the reply was empty")
        choice = response.choices[0]
        ending = str((getattr(choice, "provider_specific_fields", None) or {}).get("native_finish_reason"))
        if _BROKEN_OFF.search(ending):
            raise ConnectionError(f"the reply broke off with the reason {ending!r}")
        calls: dict[str, ToolCall] = {}
        for call in choice.message.tool_calls or ():
            call_id = call.id if call.id and call.id not in calls else f"call_{uuid.uuid4().hex[:12]}"
            fields = getattr(call, "provider_specific_fields", None)
            calls[call_id] = ToolCall(call_id, call.function.name or "", call.function.arguments or "", fields)
        present = {name for name in _SENT_BACK if getattr(choice.message, name, None)}
        kept = choice.message.model_dump(include=present, warnings=False) if present else {}
        extras = getattr(choice.message, "provider_specific_fields", None) or {}
        if extras.get("thought_signatures"):
            kept["provider_specific_fields"] = {"thought_signatures": extras["thought_signatures"]}
        refusal = refusal or getattr(choice.message, "refusal", None) or extras.get("refusal") or ""
        message = Message(
            "assistant",
            choice.message.content or refusal,
            tuple(calls.values()),
            provider=self.provider if kept or any(call.provider_fields for call in calls.values()) else None,
            provider_fields=kept or None,
        )
        reason = finish_reason_of(message, "refusal" if refusal or ending == "refusal" else choice.finish_reason)
        written = getattr(getattr(response, "usage", None), "cache_creation_input_tokens", None) or 0
        return Completion(message, self.name, self._usage(response, arguments), reason, self.free, written)

    def _usage(self, response: Any, arguments: dict[str, Any]) -> Usage:
        usage = getattr(response, "usage", None)
        if usage is None:
            return Usage(calls=1)
        cached = getattr(usage.prompt_tokens_details, "cached_tokens", None) or 0
        prices = {name: arguments[name] for name in arguments if name.endswith(("_per_token", "_token_cost"))}
        cost = None if prices else response._hidden_params.get("response_cost")
        if not cost:
            try:
                cost = _litellm.completion_cost(
                    response,
                    arguments["model"],
                    custom_llm_provider=self.provider,
                    custom_cost_per_token=prices or None,
                )
            except Exception:  # It raises a bare Exception for a model with no known price.
                cost = None
        return Usage(usage.prompt_tokens or 0, usage.completion_tokens or 0, cached, cost or None, calls=1)


def _refusal_pieces(stream: Any) -> list[str]:
    """A list that fills as the stream is read. litellm drops a chunk that holds nothing but a refusal."""
    pieces, convert = list[str](), stream.chunk_creator

    def noting(chunk: Any) -> Any:
        for choice in getattr(chunk, "choices", None) or ():
            pieces.append(getattr(getattr(choice, "delta", None), "refusal", None) or "")
        return convert(chunk)

    stream.chunk_creator = noting
    return pieces


def _thinking_was_dropped(sent: list[wire.Wire], arguments: dict[str, Any]) -> bool:
    """With a thinking budget on, Claude refuses to continue a tool loop that shows no thinking."""
    if sent[-1]["role"] != "tool" or (arguments.get("thinking") or {}).get("type") == "adaptive":
        return False
    return not any("thinking_blocks" in message for message in sent)


def _error_of(state: tenacity.RetryCallState) -> BaseException:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, BaseException)
    return error


def _wait(state: tenacity.RetryCallState) -> float:
    asked = failures.retry_after(_error_of(state))
    return _back_off(state) if asked is None else asked


def resolve(name: str, settings: dict[str, Any], window: int | None) -> Endpoint:
    """Find the provider, the key and the window. It blocks, and starts a `local/` model's server."""
    settings = {"model": name, **settings}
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
    missing = _litellm.validate_environment(settings["model"], settings.get("api_key"))["missing_keys"]
    variables = [variable for variable in missing if variable.endswith("_KEY")]
    key_variable = " or ".join(variables) or f"{provider.upper()}_API_KEY"
    if variables and provider not in _KEYLESS and not (_litellm.api_key or os.getenv("ANTHROPIC_AUTH_TOKEN")):
        if not settings.get("api_base"):
            raise failures.missing_key(name, key_variable)
        settings["api_key"] = "none"  # A server of one's own often needs no key, but the client insists.
    claude = provider == "anthropic" or (provider in _CLAUDE_HOSTS and "claude" in name.lower())
    window = window or model_info(settings["model"], settings.get("api_base")).get("max_input_tokens")
    prices = settings.get("input_cost_per_token"), settings.get("output_cost_per_token")
    free = name.startswith("local/") or provider in _ON_YOUR_MACHINE or prices == (0, 0)
    return Endpoint(name, provider, claude, window, key_variable, settings, free)


def _provider_of(settings: dict[str, Any]) -> str:
    name = settings["model"]
    try:
        return str(_litellm.get_llm_provider(name, settings.get("custom_llm_provider"), settings.get("api_base"))[1])
    except _litellm.BadRequestError:
        if settings.get("api_base"):
            hint = f"for an OpenAI-compatible server, write 'openai/{name}'."
        elif "/" in name:
            meant = closest(name.split("/")[0], [str(known.value) for known in _litellm.provider_list])
            hint = f"did you mean {meant!r}?" if meant else "see litellm's list of providers."
        else:
            hint = "write it as provider/model, such as 'openai/gpt-4.1-mini'."
        raise ModelError(f"Unknown model {name!r}: {hint}") from None


def model_info(name: str, api_base: str | None = None) -> dict[str, Any]:
    """What litellm lists of a model's window and prices."""
    try:
        return dict(_litellm.get_model_info(name, api_base=api_base))
    except Exception:  # It raises a bare Exception for a model that it does not list.
        return {}
