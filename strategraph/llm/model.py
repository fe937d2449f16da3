"""Model: any provider that litellm knows, behind one retry policy."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from strategraph._checks import check_count, check_positive
from strategraph._threads import in_thread
from strategraph.errors import ConfigurationError, ContextOverflowError, ModelError
from strategraph.llm.failures import Retrying, overflow_error
from strategraph.llm.request import PROVIDER_TOOLS, Completion, Request, finish_reason_of

if TYPE_CHECKING:
    from strategraph.llm.endpoint import Endpoint

_RESERVED_PARAMS = {
    "messages": "the history supplies them",
    "tools": "give them to Agent or to the node, and a provider's own as provider_tools=",
    "stream": "use agent.stream(), or Model(stream=True)",
    "num_retries": "use Model(retries=)",
    "max_retries": "use Model(retries=)",
}


class Model:
    """A language model, by its litellm name, or `local/<hub repository or .gguf file>`.

    For a model of your own, subclass it and write `send`. litellm is then never imported.

    With `provider_tools`, Anthropic and Gemini get their own calls and results back in later requests. OpenAI and any
    other provider get only the reply's text. A turn that Claude pauses is continued up to ten times, and then ends as
    "length"; it counts as one call, so limits are not checked in between. `Context.complete` and summarisers do not get
    these tools. Notes that are asked for in the agent's own conversation do, to keep the cache.

    With `context_management`, the history's size follows the provider's count. Anthropic's `pause_after_compaction`
    ends the reply as "length".

    Args:
        name: Such as "anthropic/claude-sonnet-4-5".
        api_base: The server's URL, if not the provider's own.
        api_key: By default, from the provider's usual environment variable.
        context_window: In tokens. By default, what litellm knows of the model.
        fallbacks: Models to try, in order, when this one refuses, or fails for any reason but an overflow.
        retries: How often to try again after a rate limit, a server error or a broken connection. By default
            four times; and with no fallbacks, a rate limit is waited out for up to ten minutes. A daily quota is waited
            for only if the provider says that it is back in time.
        stream: True or False to always or never stream. By default, only for `Agent.stream`, and to try again after
            a time-out. A server that cannot stream is asked plainly.
        **params: Passed to litellm, such as `temperature` or `max_tokens`. `timeout` bounds each attempt.
            `provider_tools` lists tools that the provider runs itself, such as its web search.
    """

    def __init__(
        self,
        name: str,
        *,
        api_base: str | None = None,
        api_key: str | None = None,
        context_window: int | None = None,
        fallbacks: Iterable["Model | str"] = (),
        retries: int | None = None,
        stream: bool | None = None,
        **params: Any,
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise ConfigurationError(f"A model is a Model or a name such as 'openai/gpt-4.1-mini', not {name!r}.")
        check_positive(context_window=context_window)
        check_count(retries=0 if retries is None else retries)
        check_params(params)
        self.name = name.strip()
        self.context_window = context_window
        self._given_window = context_window  # An experiment's fingerprint has this, as `prepare` changes the other.
        self._fallbacks = [as_model(m) for m in ([fallbacks] if isinstance(fallbacks, str | Model) else fallbacks)]
        self._retries = retries
        self._stream = stream
        self._api_key = api_key
        self.settings = {**params, **({"api_base": api_base} if api_base else {})}
        """What is passed to litellm, apart from the key."""
        self._endpoint: Endpoint | None = None
        self._input_only_window: int | None = None
        self._prepared = False

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    @property
    def writes_summaries(self) -> bool:
        """Whether the default compressor may ask it. A local model is too slow and too weak for that."""
        return not self.name.startswith("local/") and all(model.writes_summaries for model in self._fallbacks)

    async def send(self, request: Request) -> Completion:
        """Ask the model once. Raise `ContextOverflowError` if the request is too long, and otherwise `ModelError`."""
        endpoint = await self._resolve()
        stream = True if self._stream is None and request.on_token else self._stream
        try:
            return await endpoint.complete(request, Retrying(self._retries, patient=not self._fallbacks), stream)
        except ContextOverflowError:
            raise
        except ModelError:
            self._endpoint = None  # By the next call a key may be set, or a local server need restarting.
            raise

    async def prepare(self) -> None:
        """Learn `context_window`. It is awaited before each measurement and each request."""
        if self._prepared or type(self).send is not Model.send:
            return
        try:
            await self._resolve()
        except ModelError:
            if not self._fallbacks:  # Otherwise the call is left to them.
                raise
        self._prepared = True

    async def complete(self, request: Request) -> Completion:
        """`send`, with the window checked first and the fallbacks tried after."""
        if not self._fallbacks:
            return await self._complete_alone(request)
        failed: list[ModelError] = []
        refused: list[Completion] = []
        for model in (self, *self._fallbacks):
            if (failed or refused) and request.on_retry:
                request.on_retry({"model": model.name, "error": "ModelError", "wait": 0, "fallback": True})
            asked = request if model is self._fallbacks[-1] else replace(request, has_fallback=True)
            if model.name.partition("/")[0] != self.name.partition("/")[0] and PROVIDER_TOOLS in asked.params:
                # A node's are in the form of the provider that it asked. The fallback has its own, or none.
                asked = replace(asked, params={k: v for k, v in asked.params.items() if k != PROVIDER_TOOLS})
            try:
                completion = await (self._complete_alone(asked) if model is self else model.complete(asked))
            except ContextOverflowError:
                raise
            except ModelError as error:
                failed.append(error)
                continue
            if completion.finish_reason not in ("refusal", "content_filter"):
                return replace(completion, refused=[*refused, *completion.refused])
            refused += [*completion.refused, completion]
        if refused:
            return replace(refused[-1], refused=refused[:-1])
        last = ModelError(f"{self.name} and its fallbacks all failed. {' '.join(map(str, failed))}")
        last.rejected = failed[0].rejected
        raise last

    def reply_room(self, window: int, params: Mapping[str, Any]) -> int:
        """The tokens of a window to keep free for the reply."""
        if window == self._input_only_window:
            return 0
        settings = {**self.settings, **params}
        asked = settings.get("max_tokens") or settings.get("max_completion_tokens")
        return int(min(asked or min(window // 10, 8_192), window // 2))

    async def _complete_alone(self, request: Request) -> Completion:
        await self.prepare()
        window = self.context_window
        if window and request.least_tokens > window:
            detail = f"at least {request.least_tokens:,} tokens against {window:,}, so it was not sent"
            raise overflow_error(self.name, detail, window, sent=False)
        completion = await self.send(request)
        if not isinstance(completion, Completion) or getattr(completion.message, "role", None) != "assistant":
            raise ModelError(f'{type(self).__name__}.send must return Completion(Message("assistant", ...)).')
        completion.model = completion.model or self.name
        completion.finish_reason = finish_reason_of(completion.message, completion.finish_reason, request)
        return completion

    async def _resolve(self) -> "Endpoint":
        def load() -> "Endpoint":
            from strategraph.llm.endpoint import resolve  # It imports litellm.

            key = {"api_key": self._api_key} if self._api_key else {}
            return resolve(self.name, self.settings | key, self.context_window)

        if self._endpoint is None:
            self._endpoint = await in_thread(load)
            self.context_window = self._endpoint.window
            if (quirks := self._endpoint.quirks).window_is_input_only:
                self._input_only_window = quirks.info.get("max_input_tokens")
        return self._endpoint


def as_model(model: Model | str) -> Model:
    return model if isinstance(model, Model) else Model(model)


def check_params(params: Mapping[str, Any]) -> None:
    for name in _RESERVED_PARAMS.keys() & params.keys():
        raise ConfigurationError(f"{name}= cannot be passed on to litellm: {_RESERVED_PARAMS[name]}.")
    given = params.get(PROVIDER_TOOLS) or ()
    if not isinstance(given, list | tuple) or not all(isinstance(t, dict) and "function" not in t for t in given):
        raise ConfigurationError(
            f"{PROVIDER_TOOLS}= takes a list of dicts, each a tool as the provider's documentation writes it. "
            "Give tools of your own to Agent or to the node."
        )
