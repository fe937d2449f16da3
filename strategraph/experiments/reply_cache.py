"""A retrieval model whose replies are kept on disk, so that a rerun is free."""

import dataclasses
import hashlib
import json
import os
import tempfile
from pathlib import Path

from strategraph.errors import ContextOverflowError, StoreError
from strategraph.llm.model import Model
from strategraph.llm.request import Completion, Request, Usage
from strategraph.log.records import message_record, read_message
from strategraph.tools.plain_data import plain_data


class CachedModel(Model):
    """Overflows are kept too, since they shape the requests that follow. Other failures are not."""

    def __init__(self, inner: Model, folder: Path) -> None:
        super().__init__(inner.name, context_window=inner.context_window)
        self._inner = inner
        self._folder = folder
        self.settings = inner.settings

    async def prepare(self) -> None:
        await self._inner.prepare()
        self.context_window = self._inner.context_window

    async def complete(self, request: Request) -> Completion:
        asked = [self.name, self.settings, dict(request.params), [(m.role, m.content) for m in request.messages]]
        key = json.dumps(asked, sort_keys=True, default=plain_data)
        path = self._folder / f"{hashlib.sha256(key.encode()).hexdigest()}.json"
        try:
            kept = json.loads(path.read_bytes())
            if "overflow" in kept:
                raise ContextOverflowError(*kept["overflow"])
            return Completion(read_message(kept["message"]), self.name, Usage(**kept["usage"]), kept["ended"])
        except (OSError, ValueError, LookupError, TypeError):
            pass  # Missing or damaged: ask again.
        try:
            completion = await self._inner.complete(request)
        except ContextOverflowError as error:
            self._keep(path, {"overflow": [str(error), error.window, error.sent]})
            raise
        usage = dataclasses.asdict(completion.usage)
        self._keep(
            path, {"message": message_record(completion.message), "usage": usage, "ended": completion.finish_reason}
        )
        return completion

    def _keep(self, path: Path, entry: dict[str, object]) -> None:
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=self._folder, suffix=".part", delete=False) as file:
                json.dump(entry, file)
            os.replace(file.name, path)
        except OSError as error:
            raise StoreError(
                f"Cannot keep the model's replies in {self._folder}: {error.strerror}. Set STRATEGRAPH_CACHE "
                "to a folder that can be written."
            ) from error
