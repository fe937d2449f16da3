"""A run's calls to models: limits before, accounting after."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from strategraph.errors import ConfigurationError, ContextOverflowError
from strategraph.llm.messages import Message
from strategraph.llm.model import Model, check_params
from strategraph.llm.request import Completion, Request
from strategraph.llm.tokens import message_tokens, total_tokens
from strategraph.runtime.events import Data, EventType
from strategraph.runtime.frozen_list import FrozenList
from strategraph.runtime.journal import Journal
from strategraph.runtime.limits import Allowance
from strategraph.runtime.meter import Meter
from strategraph.runtime.plan import Plan
from strategraph.runtime.records import usage_record
from strategraph.runtime.toolbox import ToolChoice
from strategraph.runtime.values import Reply


class ModelCalls:
    def __init__(self, plan: Plan, journal: Journal, allowance: Allowance) -> None:
        self._plan = plan
        self._journal = journal
        self._scope = journal.scope
        self._allowance = allowance
        self._readers = list(plan.readers)
        self._warned_of_price = False
        self.schema_tokens = plan.toolbox.offer_in_session(None, self._scope.conversation.compressed).tokens
        """Those of the tools last on offer, as the best guess at the next request's."""

    async def prepare(self) -> None:
        for model, _ in self._readers:
            if not model._ready:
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
        if conversation.open_calls:
            self._log().warning(
                "tool calls had no results and were answered as interrupted; each node between "
                "ExecuteTool and SendToolResult must return the results",
                calls=journal.close_open_calls(),
            )
        if not conversation.messages or (len(conversation.messages) == 1 and conversation.prompt):
            raise ConfigurationError("There is nothing to send to the model. Give the run a task.")
        offer = self._plan.toolbox.offer_in_session(tools, conversation.compressed)
        chosen = offer is not self._plan.toolbox.default
        self.schema_tokens = offer.tokens
        raw = conversation.size()[0] + offer.tokens
        meter = self._scope.meter
        request = Request(FrozenList(conversation.messages), offer.schemas, params, meter.least_tokens(raw))
        if journal.listener:
            request._on_token = lambda kind, text: journal.announce(EventType.TOKEN, {"kind": kind, "text": text})
        details: Data = {"estimate": raw, "last_message": conversation.last_id, "window": self.window()[0]}
        if chosen:
            details["tools"] = list(offer.names)
        try:
            completion = await self._call(model, request, details, meter.tokens(raw), ends_step)
        except ContextOverflowError as error:
            await self._record_overflow(model, params, error, meter.tokens(raw))
            raise
        message = completion.message
        journal.adopt(message)
        if completion.cut_off:
            self._log().warning("the reply was cut off by the output limit; raise the Model's max_tokens")
        return Reply(
            message.content,
            message.tool_calls,
            completion.cut_off,
            {},
            offer.names if chosen else None,
        )

    async def aside(self, model: Model, messages: Sequence[Message], params: Mapping[str, Any]) -> Reply:
        raw = total_tokens(messages)
        completion = await self._call(model, Request(messages, (), params, Meter().least_tokens(raw)), {}, raw)
        return Reply(completion.message.content, completion.message.tool_calls, completion.cut_off)

    async def _call(
        self, model: Model, request: Request, details: Data, tokens: int, ends_step: bool = False
    ) -> Completion:
        if request.params:
            check_params(request.params)
        self._allowance.check_spending()
        request._on_retry = self._report_retry
        began = time.perf_counter()
        completion = await model._complete(request)
        usage = completion.usage
        if not usage.input_tokens:  # No count was given, and limits must still hold.
            usage = model._estimated_usage(tokens, message_tokens(completion.message))
            details["estimated_usage"] = True
        if completion.model != model.name:
            details["asked"] = model.name
        seconds = int((time.perf_counter() - began) * 1e4) / 1e4
        record = {"model": completion.model, **usage_record(usage), "seconds": seconds, **details}
        if ends_step:
            self._journal.write_with_step(EventType.MODEL_CALL, record)
        else:
            await self._journal.write_now(EventType.MODEL_CALL, record)
        if usage.cost is None and self._allowance.limits.max_cost and not self._warned_of_price:
            self._warned_of_price = True
            self._log().warning(
                "max_cost cannot count this model, whose price is unknown; give the Model "
                "input_cost_per_token and output_cost_per_token",
                model=completion.model,
            )
        return completion

    def _log(self) -> Any:
        return self._journal.logger(self._plan.silent)

    def _report_retry(self, data: Data) -> None:
        self._log().info("model call failed; trying again", **data)
        self._journal.announce(EventType.RETRY, data)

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
