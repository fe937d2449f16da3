"""A provider's own compaction: a block in a reply that, once sent back, stands for all that came before it."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

from openai.types.responses import ResponseReasoningItem

from strategraph.llm.library import litellm
from strategraph.llm.messages import Message

_carrying: ContextVar[bool] = ContextVar("carrying compactions", default=False)


def context_tokens(response: Any, reply: Message, history: Sequence[Message]) -> int | None:
    """What the history counts for after this reply, if a compaction makes that less than its messages add up to."""
    usage = getattr(response, "usage", None)
    if usage is None or not (_compactions(reply) or any(map(_compactions, history))):
        return None
    if last := (getattr(usage, "iterations", None) or [None])[-1]:  # Anthropic's total includes the compacting pass.
        return sum(last.get(f"{kind}input_tokens") or 0 for kind in ("", "cache_read_", "cache_creation_"))
    if blocks := _compactions(reply):  # The count is from before. The next reply brings a true one.
        return min(len(str(blocks)) // 4, int(usage.prompt_tokens))
    return int(usage.prompt_tokens)


@contextlib.contextmanager
def carried(arguments: dict[str, Any], history: Sequence[Message]) -> Iterator[None]:
    """litellm's bridge to the Responses API drops a compaction item, so it crosses as a reasoning item."""
    if "context_management" in arguments:  # The bridge refuses it as a parameter.
        setting = {"context_management": arguments.pop("context_management")}
        arguments["extra_body"] = {**arguments.get("extra_body", {}), **setting}
    needed = "context_management" in arguments.get("extra_body", ()) or any(map(_compactions, history))
    if needed and _CARRIER not in litellm.callbacks:
        litellm.callbacks.append(_CARRIER)
    token = _carrying.set(needed)
    try:
        yield
    finally:
        _carrying.reset(token)


def _compactions(message: Message) -> list[Any]:
    if not (fields := message.provider_fields):
        return []
    blocks = fields.get("provider_specific_fields", {}).get("compaction_blocks", ())
    return [*blocks, *filter(_is_disguised, fields.get("reasoning_items", ()))]


def _is_disguised(item: Any) -> bool:
    return isinstance(item, Mapping) and item.get("type") == "reasoning" and str(item.get("id")).startswith("cmp_")


def _disguise(response: Any) -> None:
    for position, item in enumerate(getattr(response, "output", None) or () if _carrying.get() else ()):
        fields = item if isinstance(item, dict) else item.model_dump()
        if fields.get("type") == "compaction":
            same = {name: fields[name] for name in ("id", "encrypted_content")}
            response.output[position] = ResponseReasoningItem(type="reasoning", summary=[], **same)


class _Carrier(litellm.integrations.custom_logger.CustomLogger):  # type: ignore[misc]
    """litellm's hooks are for the whole process, so this acts only inside `carried`."""

    async def async_pre_call_deployment_hook(self, kwargs: dict[str, Any], call_type: Any) -> dict[str, Any]:
        items = kwargs.get("input")
        for item in filter(_is_disguised, items) if _carrying.get() and isinstance(items, list) else ():
            item["type"] = "compaction"
            item.pop("summary", None)
        return kwargs

    async def async_post_call_success_deployment_hook(self, request_data: Any, response: Any, call_type: Any) -> Any:
        _disguise(response)

    async def async_post_call_streaming_deployment_hook(
        self, request_data: Any, response_chunk: Any, call_type: Any
    ) -> Any:
        _disguise(getattr(response_chunk, "response", None))


_CARRIER = _Carrier()
