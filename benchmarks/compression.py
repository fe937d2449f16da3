"""Replays recorded runs through each model-free compressor: python benchmarks/compression.py FOLDER"""

import asyncio
import json
import re
import sys
from pathlib import Path

from strategraph import Agent, Message, ToolCall, tool
from strategraph.compression import Ledger, SlidingWindow, Tiered, TrimToolOutputs, TruncateAssistant
from strategraph.llm.tokens import message_tokens
from strategraph.runtime.references import argument_text
from strategraph.strategies import single_run, single_run_with_history_compression
from strategraph.testing import ScriptedModel

WINDOW = 16_000
VARIANTS = {
    "none": None,
    "Ledger": Ledger(),
    "Trim, Ledger": Tiered(TrimToolOutputs(), Ledger()),
    "Truncate, Ledger": Tiered(TruncateAssistant(), Ledger()),
    "Trim, Truncate, Ledger": Tiered(TrimToolOutputs(), TruncateAssistant(), Ledger()),
    "SlidingWindow": SlidingWindow(),
}


def text(message):
    return "\n".join([message.content, *map(argument_text, message.tool_calls)])


def names(text):
    found = {word.strip(".") for word in re.findall(r"[\w./-]+", text)}
    return {w for w in found if len(w) >= 6 and re.search(r"[_./]|[a-z][A-Z]", w) and re.search("[A-Za-z]", w)}


async def replay(recorded, compressor):
    replies = [
        Message(
            "assistant",
            m["content"] or "",
            tuple(ToolCall(c["id"], "bash", c["function"]["arguments"]) for c in m["tool_calls"]),
        )
        for m in recorded
        if m["role"] == "assistant"
    ]
    results = iter(m["content"] for m in recorded if m["role"] == "tool")
    bash = tool(lambda **arguments: next(results, ""), name="bash")
    model = ScriptedModel([*replies, "done"], context_window=compressor and WINDOW)
    strategy = single_run_with_history_compression(None, compressor) if compressor else single_run()
    agent = Agent(model, [bash], system_prompt=recorded[0]["content"], strategy=strategy)
    result = await agent.run(recorded[1]["content"])
    return replies, [list(request.messages) for request in model.requests], result


async def main(folder):
    runs = [json.loads(path.read_text())["messages"] for path in sorted(folder.glob("*.json"))]
    needed, baseline = {}, None
    for label, compressor in VARIANTS.items():
        missed = cost = peak = compressions = 0
        for number, recorded in enumerate(runs):
            replies, requests, result = await replay(recorded, compressor)
            compressions += sum(event.type == "compression" for event in result.events)
            previous, sizes, texts = [], {}, {}
            for turn, (reply, request) in enumerate(zip(replies, requests, strict=False)):
                for m in request:
                    if id(m) not in sizes:
                        sizes[id(m)], texts[id(m)] = message_tokens(m), text(m)
                shown = "\n".join(texts[id(m)] for m in request)
                if compressor is None:
                    used = names("\n".join(map(argument_text, reply.tool_calls)))
                    needed[number, turn] = [n for n in used if n in shown and n not in recorded[1]["content"]]
                missed += sum(name not in shown for name in needed[number, turn])
                same = next(
                    (n for n, (a, b) in enumerate(zip(previous, request, strict=False)) if a != b), len(previous)
                )
                cost += sum(sizes[id(m)] * (0.1 if n < same else 1.25) for n, m in enumerate(request))
                peak, previous = max(peak, sum(sizes[id(m)] for m in request)), request
        baseline = baseline or cost
        share = missed / sum(map(len, needed.values()))
        print(f"{label:24} missed {share:6.2%}  cost {cost / baseline:.3f}  peak {peak:6}  compressions {compressions}")


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
