"""Retention, cost, time and memory of the model-free compressors on recorded runs.

python benchmarks/compression.py FOLDER [WINDOW]
"""

import json
import resource
import subprocess
import sys
import time

from strategraph.compression import Ledger, Tiered, TrimToolOutputs, TruncateAssistant
from strategraph.experiments import compare

TIERINGS = [
    Tiered(TrimToolOutputs(), Ledger()),
    Tiered(TruncateAssistant(), Ledger()),
    Tiered(TrimToolOutputs(), TruncateAssistant(), Ledger()),
]


def main(folder: str, window: str = "16000") -> None:
    began = time.perf_counter()
    command = [sys.executable, "-m", "strategraph", "compare", folder, "--window", window, "--json"]
    rows = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["results"]
    seconds = time.perf_counter() - began
    megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    rows += json.loads(compare(folder, window=int(window), variants=TIERINGS).to_json())["results"]

    print("| Variant | Names missed | Cost | Overflows | Compressions | Fallbacks |\n|---|---|---|---|---|---|")
    for row in rows:
        counts = f"{row['overflows']} | {row['compressions']} | {row['fallbacks']}"
        print(f"| `{row['variant']}` | {row['names_missed']:.1%} | {row['cost_ratio']:.2f} | {counts} |")
    print(f"\n{rows[0]['turns']} turns, {rows[0]['names_needed']} needed names.")
    print(f"`strategraph compare` took {seconds:.1f} s and {megabytes:.0f} MB.")


if __name__ == "__main__":
    main(*sys.argv[1:])
