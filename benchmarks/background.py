"""How long turns wait for a summariser that takes 5 s, with and without Background: python -m benchmarks.background"""

import asyncio

from strategraph import Agent, Request
from strategraph.compression import Background, Briefing
from strategraph.nodes import Compress
from strategraph.strategies import single_run_with_history_compression
from strategraph.testing import ScriptedModel, call

from .briefing_cost import notes
from .peers.workload import TASK, Script

TURNS, SUMMARY_SECONDS, WINDOW = 120, 5, 32_000


async def summarise(request: Request) -> str:
    await asyncio.sleep(SUMMARY_SECONDS)
    return notes(request)


async def measure(compressor, turn_seconds: float) -> str:
    script = Script(TURNS, latency=turn_seconds)

    async def answer(request: Request):
        return call("read_page", number=script.served) if await script.wants_page(script.served) else "Done."

    strategy = single_run_with_history_compression()
    strategy.replace("compress", Compress(compressor, ScriptedModel(summarise, name="summariser")))
    result = await Agent(ScriptedModel(answer, context_window=WINDOW), [script.read_page], strategy=strategy).run(TASK)
    waited = sum(e.data["seconds"] for e in result.events if e.type == "step" and e.data["node"] == "compress")
    done = [event.data for event in result.events if event.type == "compression"]
    return (
        f"{type(compressor).__name__}, with turns of {turn_seconds:g} s: waited {waited:.2f} s in {len(done)} "
        f"compressions, of which {sum(each['fell_back'] for each in done)} fell back"
    )


async def main() -> None:
    cases = [(Briefing(), 1), (Background(Briefing()), 1), (Background(Briefing()), 0.2)]
    print(*await asyncio.gather(*(measure(*case) for case in cases)), sep="\n")


if __name__ == "__main__":
    asyncio.run(main())
