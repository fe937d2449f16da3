"""The models that a comparison pays for: their replies are kept on disk, and what is new counts toward a cap."""

import asyncio
import contextlib
import dataclasses
import functools
import hashlib
import json
import os
import tempfile
import weakref
from collections.abc import AsyncIterator, Iterable
from pathlib import Path

from strategraph._checks import check_positive
from strategraph._files import cache_dir
from strategraph._text import counted
from strategraph.errors import ContextOverflowError, LimitExceededError, StoreError
from strategraph.experiments.fingerprints import fingerprint
from strategraph.llm.messages import total_tokens
from strategraph.llm.model import Model, as_model
from strategraph.llm.request import INCOMPLETE, Completion, Request, Usage
from strategraph.log.records import message_record, read_message
from strategraph.tools.plain_data import plain_data

MAX_COST, MAX_TOKENS = 10.0, 10_000_000
_FIRST_FINGERPRINTS: weakref.WeakKeyDictionary[Model, str] = weakref.WeakKeyDictionary()
"""A user's model may change as it is used, and its cached replies must still be found."""


class CapReached(LimitExceededError):
    """Unlike a limit inside a replay, it stops the whole comparison."""


class Spending:
    """What has been spent, against one cap. It hands out the models that share that cap and one cache."""

    def __init__(self, cache: str | os.PathLike[str] | None, max_cost: float | None, max_tokens: int | None) -> None:
        check_positive(max_cost=max_cost, max_tokens=max_tokens)
        self.folder = cache_dir() / "replies" if cache is None else Path(cache)
        self.spent = Usage()
        """Without the replies that were kept from before."""
        self._max_cost, self._max_tokens = max_cost, max_tokens
        self._under_way: list[Usage] = []
        self._call_ended = asyncio.Event()
        self._price_seen: float | None = None
        """The most that a token has cost, for models whose price only their replies tell."""
        self.unpriced: set[str] = set()
        self._models: dict[Model | str, CachedModel] = {}

    def model(self, asked: Model | str) -> "CachedModel":
        if asked not in self._models:
            self._models[asked] = CachedModel(as_model(asked), self)
        return self._models[asked]

    def check(self, more: Usage) -> None:
        """Raise unless this can be spent too."""
        if more.cost is None and self._price_seen:
            more = dataclasses.replace(more, cost=more.total_tokens * self._price_seen)
        total = self.spent + more
        limit, cap = "max_tokens", self._max_tokens
        if self._max_cost and (total.cost or 0) > self._max_cost:
            limit, cap = "max_cost", self._max_cost  # type: ignore[assignment]
        elif not cap or total.total_tokens <= cap:
            return
        raise CapReached(
            f"Going on would take {amount(total)}, above {limit}={cap:,}. So far {amount(self.spent)} went on replies, "
            f"which are kept. To go on, run it again with a higher {limit} (--{limit.replace('_', '-')}).",
            limit,
        )

    def add(self, model: str, usage: Usage) -> None:
        self.spent += usage
        if usage.cost is None:
            self.unpriced.add(model)
        elif usage.total_tokens:
            self._price_seen = max(self._price_seen or 0, usage.cost / usage.total_tokens)

    @property
    def warnings(self) -> list[str]:
        names = sorted(self.unpriced) if self._max_cost not in (None, MAX_COST) else []
        return [f"max_cost could not count {name}, whose price is not known. Only max_tokens held." for name in names]

    @contextlib.asynccontextmanager
    async def reserved(self, expected: Usage) -> AsyncIterator[None]:
        """Near the cap a call waits for those under way, so that none is cut off after it has been paid for."""
        while self._under_way and not self._has_room(expected):
            self._call_ended.clear()
            await self._call_ended.wait()
        self.check(expected)
        self._under_way.append(expected)
        try:
            yield
        finally:
            self._under_way.remove(expected)
            self._call_ended.set()

    def _has_room(self, more: Usage) -> bool:
        if self._max_cost and more.cost is None and not self.spent.calls:  # The first reply may tell the price.
            return False
        try:
            self.check(sum(self._under_way, more))
        except CapReached:
            return False
        return True


class WrappedModel(Model):
    """Passes for another model. A subclass writes `complete`."""

    def __init__(self, inner: Model) -> None:
        super().__init__(inner.name, context_window=inner.context_window)
        self._inner, self.settings = inner, inner.settings

    @property
    def writes_summaries(self) -> bool:
        return self._inner.writes_summaries

    async def prepare(self) -> None:
        await self._inner.prepare()
        self.context_window = self._inner.context_window


class CachedModel(WrappedModel):
    """Overflows are kept too, since they shape the requests that follow. Other failures and broken replies are not."""

    def __init__(self, inner: Model, spending: Spending) -> None:
        super().__init__(inner)
        self._spending = spending
        self._identity: list[object] = [self.name, self.settings]
        self._asking: dict[Path, asyncio.Lock] = {}
        if type(inner) is not Model:  # Its name says nothing of what it would answer.
            self._identity += (
                fingerprint(inner),
                _FIRST_FINGERPRINTS.setdefault(inner, fingerprint(inner, with_state=True)),
            )

    async def complete(self, request: Request) -> Completion:
        path = self._path(request)
        async with self._asking.setdefault(path, asyncio.Lock()):  # Two variants often send the same.
            return self._kept(path) or await self._ask(request, path)

    def expected(self, requests: Iterable[Request], reply_tokens: int = 0) -> Usage:
        """What these would take, apart from those whose reply is kept."""
        new = [request for path, request in {self._path(r): r for r in requests}.items() if not path.exists()]
        read, written = sum(total_tokens(request.messages) for request in new), reply_tokens * len(new)
        prices = self._prices
        cost = read * prices[0] + written * (prices[1] or 0) if prices[0] else None
        return Usage(read, written, 0, cost, len(new))

    def forget(self, request: Request) -> None:
        """Drop a reply that turned out to be of no use, so that the next run asks again."""
        with contextlib.suppress(OSError):
            self._path(request).unlink()

    @functools.cached_property
    def _prices(self) -> list[float | None]:
        known = {}
        if type(self._inner).send is Model.send and "api_base" not in self.settings:
            from strategraph.llm.library import model_info

            known = model_info(self.name)
        return [(known | self.settings).get(f"{kind}_cost_per_token") for kind in ("input", "output")]

    def _path(self, request: Request) -> Path:
        asked = [*self._identity, dict(request.params), [(m.role, m.content) for m in request.messages]]
        asked += [image.url for message in request.messages for image in message.images]
        if request.tools:
            asked += request.tools, [(c.name, c.arguments_json) for m in request.messages for c in m.tool_calls]
        key = json.dumps(asked, sort_keys=True, default=plain_data)
        return self._spending.folder / f"{hashlib.sha256(key.encode()).hexdigest()}.json"

    def _kept(self, path: Path) -> Completion | None:
        try:
            kept = json.loads(path.read_bytes())
            if "overflow" in kept and kept["window"] == self.context_window:
                raise ContextOverflowError(*kept["overflow"])
            return Completion(read_message(kept["message"]), self.name, Usage(**kept["usage"]), kept["ended"])
        except (OSError, ValueError, LookupError, TypeError):
            return None  # Missing or damaged: ask again.

    async def _ask(self, request: Request, path: Path) -> Completion:
        self.forget(request)  # What is there is damaged.
        async with self._spending.reserved(expected := self.expected([request])):
            try:
                completion = await self._inner.complete(request)
            except ContextOverflowError as error:
                self._keep(path, {"overflow": [str(error), error.window, error.sent], "window": self.context_window})
                raise
            for each in (*completion.refused, completion):
                estimated = dataclasses.replace(expected, output_tokens=each.message.tokens)
                self._spending.add(self.name, each.usage if each.usage.input_tokens else estimated)
        if completion.finish_reason in INCOMPLETE:
            return completion
        usage = dataclasses.asdict(completion.usage)
        self._keep(
            path, {"message": message_record(completion.message), "usage": usage, "ended": completion.finish_reason}
        )
        return completion

    def _keep(self, path: Path, entry: dict[str, object]) -> None:
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=path.parent, suffix=".part", delete=False) as file:
                json.dump(entry, file)
            os.replace(file.name, path)
        except OSError as error:
            raise StoreError(
                f"Cannot keep the model's replies in {path.parent}: {error.strerror}. Set STRATEGRAPH_CACHE "
                "to a folder that can be written."
            ) from error


def amount(usage: Usage) -> str:
    money = "" if usage.cost is None else f" (${usage.cost:,.2f})"
    return f"{counted(usage.total_tokens, 'token')}{money}"
