"""Tools that a provider runs itself: what is kept of a reply that used them, and a reply that comes in parts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from strategraph.llm import server_blocks
from strategraph.llm.messages import CITATIONS, Message, total_tokens
from strategraph.llm.request import Completion, Request
from strategraph.llm.server_blocks import BLOCKS, CONTAINER
from strategraph.llm.tokens import schema_tokens

Event = Mapping[str, Any]
"""Part of a reply, as the provider streams it."""


def is_paused(response: Any) -> bool:
    """Claude stops a long turn with its tools, and goes on when it is sent the turn so far."""
    return _extras(response).get("stop_reason") == "pause_turn"


def with_server_blocks(message: Message, response: Any, events: Sequence[Event], provider: str) -> Message:
    """The reply to a request that offered such tools, with what its provider needs back."""
    fields, extras = dict(message.provider_fields or {}), _extras(response)
    blocks = server_blocks.from_events(events)
    if is_paused(response) or any(map(server_blocks.is_server_block, blocks)):
        fields[BLOCKS] = server_blocks.to_keep(blocks)
        if container := (extras.get("container") or {}).get("id"):
            fields[CONTAINER] = container
    if "reasoning_items" in fields and "openai_responses_replay" not in extras:
        # litellm drops the Responses API's own calls, and then gives no replay. OpenAI refuses a reasoning item
        # "without its required following item". A compaction crosses as such an item, and has to stay.
        compactions = [item for item in fields.pop("reasoning_items") if str(item.get("id")).startswith("cmp_")]
        fields |= {"reasoning_items": compactions} if compactions else {}
    return replace(message, provider=provider if fields else message.provider, provider_fields=fields or None)


def with_citations(message: Message, response: Any, events: Sequence[Event]) -> Message:
    found = [each for each in _citations(response, events) if each["url"] or each["title"]]
    return replace(message, metadata={CITATIONS: _distinct(found)}) if found else message


def joined(first: Completion, second: Completion) -> Completion:
    """A paused reply and what followed it, as one."""
    before, after = first.message, second.message
    earlier, later = before.provider_fields or {}, after.provider_fields or {}
    fields = earlier | later
    for key in earlier.keys() & later.keys() & {"thinking_blocks", "reasoning_content"}:
        fields[key] = earlier[key] + later[key]
    rest = later.get(BLOCKS) or [*later.get("thinking_blocks", ()), {"type": "text", "text": after.content}]
    fields[BLOCKS] = [*earlier[BLOCKS], *rest]
    citations = _distinct([*before.citations, *after.citations])
    message = replace(
        before,
        content=before.content + after.content,
        tool_calls=after.tool_calls,
        provider_fields=fields,
        metadata={CITATIONS: citations} if citations else None,
    )
    written = first.cache_write_tokens + second.cache_write_tokens
    return replace(second, message=message, usage=first.usage + second.usage, cache_write_tokens=written)


def context_tokens(request: Request, completion: Completion) -> int | None:
    """The provider's count takes in what its tools found, and each pass over it, so it is not the history's size."""
    estimate = max(total_tokens(request.messages) + schema_tokens(request.tools), request.least_tokens)
    reported = completion.usage.input_tokens
    ran = BLOCKS in (completion.message.provider_fields or {}) or completion.message.citations
    return min(estimate, reported) if ran and reported else None


def _extras(response: Any) -> dict[str, Any]:
    return dict(getattr(response.choices[0].message, "provider_specific_fields", None) or {})


def _citations(response: Any, events: Sequence[Event]) -> Iterator[dict[str, str]]:
    for block in server_blocks.from_events(events):
        for cited in block.get("citations") or ():
            yield _citation(
                cited.get("url"), cited.get("title") or cited.get("document_title"), cited.get("cited_text")
            )
    # litellm gives other providers' in OpenAI's form, but none from a stream of the Responses API.
    streamed = (event["annotation"] for event in events if event.get("annotation"))
    for note in (*(getattr(response.choices[0].message, "annotations", None) or ()), *streamed):
        cited = note.get("url_citation") or note
        yield _citation(cited.get("url"), cited.get("title") or cited.get("filename"), cited.get("content"))


def _citation(url: str | None, title: str | None, quote: str | None) -> dict[str, str]:
    return {"url": url or "", "title": title or "", "quote": quote or ""}


def _distinct(citations: list[dict[str, str]]) -> list[dict[str, str]]:
    return list({tuple(each.values()): each for each in citations}.values())
