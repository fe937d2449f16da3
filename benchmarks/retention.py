"""Retention, cost, time and memory of the model-free compressors on recorded runs.

uv run --group peers python -m benchmarks.retention FOLDER [WINDOW]
"""

import json
import resource
import subprocess
import sys
import time

from benchmarks.peers.compressors import langchain_clear_tool_uses, langchain_trim_messages
from strategraph.compression import Ledger, SlidingWindow, Tiered, TrimToolOutputs, TruncateAssistant
from strategraph.experiments import compare
from strategraph.memory import HandOver
from strategraph.nodes import Compress

TIERINGS = [
    Tiered(TrimToolOutputs(), Ledger()),
    Tiered(TruncateAssistant(), Ledger()),
    Tiered(TrimToolOutputs(), TruncateAssistant(), Ledger()),
]
OTHERS = {
    "HandOver": HandOver(),
    # Our usual fallback would lend them the ledger's retention.
    "LangChain trim_messages": Compress(langchain_trim_messages, fallback=SlidingWindow()),
    "LangChain ClearToolUsesEdit": Compress(langchain_clear_tool_uses, fallback=langchain_trim_messages),
}


def main(folder: str, window: str = "16000") -> None:
    began = time.perf_counter()
    command = [sys.executable, "-m", "strategraph", "compare", folder, "--window", window, "--json"]
    default = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    rows = default["results"]
    seconds = time.perf_counter() - began
    megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    for variants in (TIERINGS, OTHERS):
        rows += json.loads(compare(folder, window=int(window), variants=variants).to_json())["results"]

    print("| Variant | Names missed | Lines missed | Values missed | Cost | Overflows | Compressions | Fallbacks |")
    print("|---" + "|--:" * 7 + "|")
    for row in [*rows, *default["controls"]]:
        missed = (f"{row['scores'].get(f'{what}_missed', 0):.1%}" for what in ("names", "lines", "values"))
        counts = f"{row['overflows']} | {row['compressions']} | {row['fallbacks']}"
        print(f"| `{row['variant']}` | {' | '.join(missed)} | {row['cost_ratio']:.2f} | {counts} |")
    print(f"\n{rows[0]['turns']} turns, and these checks: {rows[0]['counts']}")
    print(f"`strategraph compare` took {seconds:.1f} s and {megabytes:.0f} MB.")


if __name__ == "__main__":
    main(*sys.argv[1:])
