"""How well the next request's size is predicted, on runs that record the provider's counts.

python benchmarks/token_accounting.py FOLDER_OF_MINI_SWE_AGENT_RUNS
"""

import json
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

from strategraph.experiments import load_transcripts
from strategraph.log.history import Meter


def relative_errors(folder: Path) -> Iterator[float]:
    for path in sorted(folder.glob("*.json")):
        replies = (m for m in json.loads(path.read_bytes())["messages"] if m["role"] == "assistant")
        counts = (reply["extra"]["response"]["usage"]["prompt_tokens"] for reply in replies)
        meter, raw = Meter(), 0
        for message in load_transcripts(path)[0].messages:
            if message.role == "assistant":
                reported = next(counts)
                yield abs(meter.tokens(raw) / reported - 1)
                meter.observe("model", reported, raw)
            raw += message.tokens


if __name__ == "__main__":
    errors = list(relative_errors(Path(sys.argv[1])))
    within = sum(error <= 0.05 for error in errors)
    print(f"{within} of {len(errors)} calls within 5%; median error {statistics.median(errors):.2%}")
