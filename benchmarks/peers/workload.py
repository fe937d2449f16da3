"""What every framework is asked to do."""

import asyncio
import itertools
import sysconfig
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

RESULT_BYTES = 2_048
TASK = "Read every page."


def pages() -> Iterator[str]:
    """Distinct pieces of Python's standard library, as a coding agent might read them."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    for lap in itertools.count():  # A later lap cuts the files at other places.
        for path in files:
            text = path.read_bytes().decode("ascii", "ignore")
            for start in range(lap * 97 % RESULT_BYTES, len(text) - RESULT_BYTES, RESULT_BYTES):
                yield text[start : start + RESULT_BYTES]


@dataclass
class Script:
    """A model that asks for one page a turn and then answers, and the tool that gives the pages."""

    turns: int
    agents: int = 1
    latency: float = 0.0
    served: int = 0
    clock: list[float] = field(default_factory=list)
    """The CPU time at each call of the tool."""

    def __post_init__(self) -> None:
        self._pages = list(itertools.islice(pages(), self.turns * self.agents))

    async def wants_page(self, turn: int) -> bool:
        if self.latency:
            await asyncio.sleep(self.latency)
        return turn < self.turns

    async def read_page(self, number: int) -> str:
        """Read one page."""
        self.clock.append(time.process_time())
        self.served += 1
        return self._pages.pop()
