"""A run's calls to models: limits before, accounting after."""

import itertools
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from strategraph.errors import ConfigurationError, ContextOverflowError, ModelError
from strategraph.graph.spec import ToolChoice
from strategraph.llm.messages import Message, total_tokens
from strategraph.llm.model import Model, check_params
from strategraph.llm.request import Completion, Reply, Request, Usage
from strategraph.log.events import Data, EventType, seconds_since, sent_the_history
from strategraph.log.forgetting import erase_forgotten
from strategraph.log.history import FrozenList, Meter
from strategraph.runtime.frame import Frame
from strategraph.runtime.pauses import EndOfDryRun
from strategraph.runtime.values import side_call
from strategraph.tools.toolbox import Offer

_TRIES_FOR_AN_ANSWER = 3
_ASKING_AGAIN = {
    "empty": "[Your reply was empty. Please go on.]",
    "malformed_call": "[You wrote a tool call as text, so nothing ran. Make it as a real call, or answer in words.]",
}
_MOST_INCOMPLETE = 5
"""Replies in a row whose calls could not be run. Each is as long as the output limit allows, and is paid for."""


async def converse(
    frame: Frame,
    asked: Model | str | None,
    prepare: Callable[[], Awaitable[ToolChoice | None]],
    params: Mapping[str, Any],
    stream: bool,
) -> Reply:
    """Send the history, and make the reply its draft. `prepare` has the last word on it, and chooses the tools."""
    journal, conversation, model = frame.journal, frame.scope.conversation, frame.plan.model_for(asked)
    journal.stage_draft()
    keep_unanswered(frame, only_input=True)
    if conversation.open_calls:
        frame.log.warning(
            "tool calls had no results and were answered as interrupted; each node between "
            "ExecuteTool and SendToolResult must return the results",
            calls=journal.close_open_calls(),
        )
    if not conversation.messages or (len(conversation.messages) == 1 and conversation.prompt):
        raise ConfigurationError(
            "There is nothing to send to the model. Give the run a task, which each node on its way must return."
        )
    if final := frame.final_result():
        journal.reply = Reply(final[1].content, id=final[1].id)
        return journal.reply
    tools = await prepare()
    if any(result.metadata and "tools_withheld" in result.metadata for _, result in conversation.latest_results()):
        tools = ()
    offer = frame.offer(tools)
    frame.learnt.schema_tokens = offer.tokens
    if all(reader is not model for reader, _ in frame.plan.readers):
        frame.learnt.readers[model.name] = model, params
    await erase_forgotten(journal)
    streams = stream and journal.listener is not None
    for attempt in range(1, _TRIES_FOR_AN_ANSWER + 1):
        completion = await _send_history(frame, model, offer, params, streams)
        asks_again = completion.finish_reason in _ASKING_AGAIN and not completion.message.tool_calls
        if not asks_again or attempt == _TRIES_FOR_AN_ANSWER:
            break
        journal.announce(EventType.RETRY, {"model": completion.model, "error": completion.finish_reason, "wait": 0})
        if attempt > 1 or completion.finish_reason != "empty":  # One empty reply is mostly chance.
            journal.add_message(Message("user", _ASKING_AGAIN[completion.finish_reason], origin="repair"))
    message, offered = completion.message, None if offer is frame.plan.toolbox.default else offer.names
    reply = Reply(message.content, message.tool_calls, completion.finish_reason, offered=offered)
    journal.add_draft(message, reply, streams)
    if streams or (stream and reply.incomplete):  # It has been shown, or an error is about to quote it.
        journal.mark_sent()
    if reply.tool_calls and frame.scope.incomplete_in_a_row >= _MOST_INCOMPLETE:
        reply.raise_if_incomplete()
    return reply


async def on_the_side(
    frame: Frame,
    asked: Model | str | None,
    messages: Sequence[Message],
    params: Mapping[str, Any],
    offer: Offer | None = None,
) -> Reply:
    raw = total_tokens(messages) + (offer.tokens if offer else 0)
    model, tools = frame.plan.model_for(asked, on_the_side=True), offer.schemas if offer else ()
    request = Request(messages, tools, params, Meter().least_tokens(raw), on_the_side=offer is None)
    completion = await _call(frame, model, request, {}, raw)
    return Reply(completion.message.content, completion.message.tool_calls, completion.finish_reason, id=None)


def keep_unanswered(frame: Frame, only_input: bool = False) -> None:
    """Add what an earlier step sent to a model that failed, unless this step has put something in its place."""
    conversation = frame.scope.conversation
    if not (records := conversation.unanswered):
        return
    if only_input:  # The model is about to answer it anew.
        asked = itertools.takewhile(lambda record: record["role"] != "assistant", records)
        records = [record for record in asked if record["origin"] in ("user", "tool")]
    frame.journal.add_leftovers(records, frame.window()[1])


async def _send_history(
    frame: Frame, model: Model, offer: Offer, params: Mapping[str, Any], streams: bool
) -> Completion:
    journal, conversation = frame.journal, frame.scope.conversation
    journal.mark_sent()
    if frame.session.is_dry_run:
        raise EndOfDryRun
    meter, raw = conversation.meter, conversation.size()[0] + offer.tokens
    words: list[str] = []

    def show(kind: str, text: str) -> None:
        words.extend([text] * (kind == "text"))
        journal.announce(EventType.TOKEN, {"kind": kind, "text": text, "message": conversation.last_id + 1})

    request = Request(FrozenList(conversation.messages), offer.schemas, params, meter.least_tokens(raw))
    request.on_token = show if streams else None
    details: Data = {"estimate": raw, "last_message": conversation.last_id, "window": frame.window()[0]}
    if offer is not frame.plan.toolbox.default:
        details["tools"] = list(offer.names)
    try:
        return await _call(frame, model, request, details, tokens := meter.tokens(raw), words.clear)
    except ContextOverflowError as error:
        refuser = error.model or model.name  # It may be a fallback, whose window says nothing of this model's.
        window = meter.window_after_overflow(refuser, tokens, error.window, frame.scope.overflows_in_a_row + 1)
        record = {"model": refuser, "tokens": tokens, "window": window, "sent": error.sent}
        await journal.write_now(EventType.OVERFLOW, record)
        raise
    except BaseException as error:
        journal.mark_sent("".join(words), error.rejected if isinstance(error, ModelError) else "")
        raise


async def _call(
    frame: Frame,
    model: Model,
    request: Request,
    details: Data,
    tokens: int,
    starting_over: Callable[[], None] = lambda: None,
) -> Completion:
    def report_retry(data: Data) -> None:
        starting_over()
        frame.log.info("model call failed; trying again", **data)
        frame.journal.announce(EventType.RETRY, data)

    check_params(request.params)
    request.on_retry = report_retry
    await frame.limits.begin_call()
    record: Data = {}
    began = time.perf_counter()
    try:
        completion = await model.complete(request)
        for refusal in completion.refused:
            await frame.journal.write_now(EventType.MODEL_CALL, _record(model, refusal, tokens, 0.0))
        record = _record(model, completion, tokens, seconds_since(began)) | details
        if frame.records_values and not sent_the_history(details):
            pairs = zip(request.messages, frame.scope.conversation.messages, strict=False)
            shared = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
            record["values"] = side_call(request.messages, completion.message, shared)
        await frame.journal.write_now(EventType.MODEL_CALL, record)
    except ModelError as error:
        failure = {"model": model.name, "error": type(error).__name__, "seconds": seconds_since(began)}
        await frame.journal.write_now(EventType.MODEL_FAILED, failure)
        raise
    finally:
        frame.limits.end_call(record)
    if record["cost"] is None and not completion.free:
        frame.limits.refuse_unpriced(completion.model)
    return completion


def _record(asked: Model, completion: Completion, tokens: int, seconds: float) -> Data:
    usage = completion.usage
    record: Data = {"model": completion.model, "finish_reason": completion.finish_reason, "seconds": seconds}
    if not usage.input_tokens:  # No count was given, and limits must still hold.
        prices = asked.settings.get("input_cost_per_token"), asked.settings.get("output_cost_per_token")
        cost = tokens * (prices[0] or 0) + completion.message.tokens * (prices[1] or 0)
        usage = Usage(tokens, completion.message.tokens, 0, usage.cost if prices == (None, None) else cost)
        record["estimated_usage"] = True
    record |= {name: getattr(usage, name) for name in ("input_tokens", "output_tokens", "cached_tokens", "cost")}
    if completion.context_tokens is not None:
        record["context_tokens"] = completion.context_tokens
    if completion.cache_write_tokens:
        record["cache_write_tokens"] = completion.cache_write_tokens
    if completion.model != asked.name:
        record["asked"] = asked.name
    return record
