"""A run's calls to models: limits before, accounting after."""

import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from strategraph.errors import ConfigurationError, ContextOverflowError, ModelError
from strategraph.llm.messages import Message
from strategraph.llm.model import Model, check_params
from strategraph.llm.request import INCOMPLETE, Completion, Request
from strategraph.llm.tokens import message_tokens, total_tokens
from strategraph.log.events import Data, EventType
from strategraph.log.history import FrozenList, Meter
from strategraph.log.records import usage_record
from strategraph.runtime.forgetting import erase_forgotten
from strategraph.runtime.journal import Journal
from strategraph.runtime.limits import Allowance
from strategraph.runtime.plan import Plan
from strategraph.runtime.questions import EndOfDryRun
from strategraph.runtime.toolbox import Offer, ToolChoice
from strategraph.tools.results import Reply

_TRIES_FOR_AN_ANSWER = 3
_ASKING_AGAIN = {
    "empty": "[Your reply was empty. Please go on.]",
    "malformed_call": "[You wrote a tool call as text, so nothing ran. Make it as a real call, or answer in words.]",
}
_MOST_INCOMPLETE = 5
"""Replies in a row whose calls could not be run. Each is as long as the output limit allows, and is paid for."""


class ModelCalls:
    def __init__(self, plan: Plan, journal: Journal, allowance: Allowance) -> None:
        self._plan = plan
        self._journal = journal
        self._scope = journal.scope
        self._allowance = allowance
        self._readers = list(plan.readers)
        self.schema_tokens = plan.toolbox.offer_in_session(None, self._scope.conversation.compressed).tokens
        """Those of the tools last on offer, as the best guess at the next request's."""

    async def prepare(self) -> None:
        for model, _ in self._readers:
            if not (model._ready or self._journal.session.is_dry_run):
                await model._prepare()

    def window(self) -> tuple[int | None, int | None]:
        """The tightest window among the models that read the history, and its part for the request."""
        tightest: tuple[int, int] | None = None
        for model, params in self._readers:
            if window := self._scope.meter.window(model.name, model.context_window):
                capacity = window - model._reply_room(window, params)
                if tightest is None or capacity < tightest[1]:
                    tightest = window, capacity
        return tightest or (None, None)

    def configured_window(self) -> int | None:
        """As `window`, but without what overflows made the session guess."""
        return min((model.context_window for model, _ in self._readers if model.context_window), default=None)

    async def converse(
        self, model: Model, tools: ToolChoice | None, params: Mapping[str, Any], ends_step: bool = False
    ) -> Reply:
        journal, conversation = self._journal, self._scope.conversation
        if self._scope.unanswered:
            self.keep_unanswered(only_input=True)
        if conversation.open_calls:
            self._log().warning(
                "tool calls had no results and were answered as interrupted; each node between "
                "ExecuteTool and SendToolResult must return the results",
                calls=journal.close_open_calls(),
            )
        if not conversation.messages or (len(conversation.messages) == 1 and conversation.prompt):
            raise ConfigurationError("There is nothing to send to the model. Give the run a task.")
        offer = self._plan.toolbox.offer_in_session(tools, conversation.compressed)
        self.schema_tokens = offer.tokens
        if journal.session.owner:
            await erase_forgotten(journal)
        for attempt in range(1, _TRIES_FOR_AN_ANSWER + 1):
            completion = await self._send_history(model, offer, params, ends_step)
            asks_again = completion.finish_reason in _ASKING_AGAIN and not completion.message.tool_calls
            if not asks_again or attempt == _TRIES_FOR_AN_ANSWER:
                break
            journal.announce(EventType.RETRY, {"model": completion.model, "error": completion.finish_reason, "wait": 0})
            if attempt > 1 or completion.finish_reason != "empty":  # One empty reply is mostly chance.
                journal.add_message(Message("user", _ASKING_AGAIN[completion.finish_reason], origin="repair"))
        message = completion.message
        journal.adopt(message)
        offered = None if offer is self._plan.toolbox.default else offer.names
        reply = Reply(message.content, message.tool_calls, completion.finish_reason, {}, offered)
        if journal.listener or reply.incomplete:  # It has been shown, or an error is about to quote it.
            journal.mark_sent()
        if reply.tool_calls and self._scope.run.incomplete_in_a_row >= _MOST_INCOMPLETE:
            reply.raise_if_incomplete()
        return reply

    def keep_unanswered(self, only_input: bool = False) -> None:
        """Add what an earlier step sent to a model that failed, unless this step has put something in its place."""
        records = self._scope.unanswered
        if only_input:  # The model is about to answer it anew.
            asked = itertools.takewhile(lambda record: record["role"] != "assistant", records)
            records = [record for record in asked if record["origin"] in ("user", "tool")]
        if self._journal.has_conversed:
            still_open = {call.id for call in self._scope.conversation.open_calls}
            records = [record for record in records if record.get("tool_call_id") in still_open]
        self._journal.add_leftovers(list(records), self.window()[1])

    async def aside(self, model: Model, messages: Sequence[Message], params: Mapping[str, Any]) -> Reply:
        raw = total_tokens(messages)
        completion = await self._call(model, Request(messages, (), params, Meter().least_tokens(raw)), {}, raw)
        return Reply(completion.message.content, completion.message.tool_calls, completion.finish_reason)

    async def _send_history(self, model: Model, offer: Offer, params: Mapping[str, Any], ends_step: bool) -> Completion:
        journal, conversation, meter = self._journal, self._scope.conversation, self._scope.meter
        journal.mark_sent()
        if journal.session.is_dry_run:
            raise EndOfDryRun
        raw = conversation.size()[0] + offer.tokens
        request = Request(FrozenList(conversation.messages), offer.schemas, params, meter.least_tokens(raw))
        words: list[str] = []

        def show(kind: str, text: str) -> None:
            words.extend([text] * (kind == "text"))
            journal.announce(EventType.TOKEN, {"kind": kind, "text": text})

        request._on_token = show if journal.listener else None
        details: Data = {"estimate": raw, "last_message": conversation.last_id, "window": self.window()[0]}
        if offer is not self._plan.toolbox.default:
            details["tools"] = list(offer.names)
        try:
            return await self._call(model, request, details, meter.tokens(raw), ends_step, words.clear)
        except ContextOverflowError as error:
            await self._record_overflow(model, params, error, meter.tokens(raw))
            raise
        except BaseException as error:
            journal.mark_sent("".join(words), error._rejected if isinstance(error, ModelError) else "")
            raise

    async def _call(
        self,
        model: Model,
        request: Request,
        details: Data,
        tokens: int,
        ends_step: bool = False,
        starting_over: Callable[[], None] = lambda: None,
    ) -> Completion:
        if request.params:
            check_params(request.params)

        def report_retry(data: Data) -> None:
            starting_over()
            self._log().info("model call failed; trying again", **data)
            self._journal.announce(EventType.RETRY, data)

        request._on_retry = report_retry
        allowance = self._allowance
        await allowance.begin_call()
        record: Data = {}
        began = time.perf_counter()
        try:
            completion = await model._complete(request)
            for refusal in completion.refused:
                await self._journal.write_now(EventType.MODEL_CALL, _record(model, refusal, tokens, 0.0))
            record = _record(model, completion, tokens, time.perf_counter() - began) | details
            if ends_step and not allowance.caps_spending and completion.finish_reason not in INCOMPLETE:
                self._journal.write_with_step(EventType.MODEL_CALL, record)
            else:
                await self._journal.write_now(EventType.MODEL_CALL, record)
        except ModelError as error:
            failure = {
                "model": model.name,
                "error": type(error).__name__,
                "seconds": _rounded(time.perf_counter() - began),
            }
            await self._journal.write_now(EventType.MODEL_FAILED, failure)
            raise
        finally:
            allowance.end_call(record)
        if record["cost"] is None and not completion.free:
            allowance.refuse_unpriced(completion.model)
        return completion

    def _log(self) -> Any:
        return self._journal.logger(self._plan.silent)

    async def _record_overflow(
        self, model: Model, params: Mapping[str, Any], error: ContextOverflowError, tokens: int
    ) -> None:
        in_a_row = self._scope.run.overflows_in_a_row + 1
        refuser = error._model or model.name  # It may be a fallback, whose window says nothing of this model's.
        window = self._scope.meter.window_after_overflow(refuser, tokens, error.window, in_a_row)
        if all(reader is not model for reader, _ in self._readers):
            self._readers.append((model, params))
        record = {"model": refuser, "tokens": tokens, "window": window, "sent": error.sent}
        await self._journal.write_now(EventType.OVERFLOW, record)


def _rounded(seconds: float) -> float:
    return int(seconds * 1e4) / 1e4


def _record(asked: Model, completion: Completion, tokens: int, seconds: float) -> Data:
    usage, details = completion.usage, dict[str, Any]()
    if not usage.input_tokens:  # No count was given, and limits must still hold.
        usage = asked._estimated_usage(tokens, message_tokens(completion.message))
        details["estimated_usage"] = True
    if completion.context_tokens is not None:
        details["context_tokens"] = completion.context_tokens
    if completion.cache_write_tokens:
        details["cache_write_tokens"] = completion.cache_write_tokens
    if completion.model != asked.name:
        details["asked"] = asked.name
    outcome = {"finish_reason": completion.finish_reason, "seconds": _rounded(seconds)}
    return {"model": completion.model, **usage_record(usage), **outcome, **details}
