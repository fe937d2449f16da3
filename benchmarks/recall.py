"""How often one recall with a probe's question brings evidence that the request lacks, and what a search costs.

python -m benchmarks.recall RUNS PROBES [COMPRESSOR]
"""

import asyncio
import statistics
import sys
import time

from strategraph import Agent, Context
from strategraph.experiments import load_transcripts
from strategraph.experiments.probes.probe import placed, read_probes
from strategraph.experiments.recording import Recording, shown_text
from strategraph.experiments.replay import Moment, replay
from strategraph.experiments.variants import as_strategy
from strategraph.strategies import single_run
from strategraph.testing import ScriptedModel, call


def plain(text: str) -> str:
    return " ".join(text.split())


async def evidence(folder: str, file: str, compressor: str) -> None:
    runs = load_transcripts(folder)
    probes, _ = placed(read_probes(file), runs)
    strategy = as_strategy(compressor)
    replays = {run.name: await replay(Recording(run), strategy, 16_000, lambda _: ScriptedModel([])) for run in runs}
    found = []
    for probe in probes:
        moment = Moment(replays[probe.run], probe.turn)
        shown = plain("\n".join(map(shown_text, moment.request.messages)))
        if missing := [quote for quote in map(plain, probe.evidence) if quote not in shown]:
            page = plain((await moment.run(call("recall", query=probe.question))).content)
            found.append([quote in page for quote in missing])
    print(f"{len(found)} of {len(probes)} probes lack evidence in the request of {compressor}.")
    print(f"One recall brings all of it for {sum(map(all, found))}, and some for {sum(map(any, found))}.")


async def speed(folder: str, file: str) -> None:
    texts = [message.content for run in load_transcripts(folder) for message in run.messages if message.content]
    questions = [probe.question for probe in read_probes(file)]

    async def timed(ctx: Context, count: int) -> str:
        for number in range(count):
            ctx.add_message(f"{number} {texts[number % len(texts)]}", key="replaced")
        seconds = []
        for question in questions:
            began = time.perf_counter()
            await ctx.search(question)
            seconds.append(time.perf_counter() - began)
        print(f"{count:,} messages: the first search {seconds[0]:.2f} s, the median {statistics.median(seconds):.4f} s")
        return "Done."

    strategy = single_run()
    strategy.insert(timed, before="call_llm")
    for count in (1_000, 10_000, 50_000):
        await Agent(ScriptedModel(["Done."]), strategy=strategy).run(count)


if __name__ == "__main__":
    asyncio.run(evidence(*sys.argv[1:3], sys.argv[3] if sys.argv[3:] else "Ledger"))
    asyncio.run(speed(*sys.argv[1:3]))
