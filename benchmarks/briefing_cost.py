"""What Briefing costs against Ledger, with a stand-in summariser that uses all the room that it is given.

python benchmarks/briefing_cost.py RUNS
"""

import re
import sys
import tempfile

from strategraph import Request
from strategraph.compression import Briefing, text_tokens
from strategraph.experiments import compare, load_transcripts
from strategraph.nodes import Compress
from strategraph.testing import ScriptedModel

LINE = "- The function parse_value in src/app.py fails because the cache is stale.\n"


def notes(request: Request) -> str:
    (words,) = re.findall(r"at most (\d+) words", request.messages[-1].content)
    return LINE * (2 * int(words) // text_tokens(LINE)) + "Next: go on."


def main(folder: str) -> None:
    runs = load_transcripts(folder)
    # No single run fills the larger window.
    joined = [m for number, run in enumerate(runs) for m in run.to_openai() if m["role"] != "system" or not number]
    another = Compress(Briefing(), ScriptedModel(notes, name="another"))
    variants = {"Ledger": "Ledger", "own model": "Briefing", "another model": another, "Background": "Background"}
    for window, recorded in ((16_000, runs), (128_000, joined)):
        with tempfile.TemporaryDirectory() as cache:
            options = {"variants": variants, "retrieval_model": ScriptedModel(notes), "cache": cache}
            ledger, *others = compare(recorded, window=window, **options).results
        print(
            f"{window:,}: Ledger costs {ledger.cost_ratio:.2f} of no compression, in {ledger.compressions} compressions"
        )
        for row in others:
            print(f"  {row.variant}: {row.cost / ledger.cost:.2f} times that, with {row.fallbacks} fallbacks")


if __name__ == "__main__":
    main(*sys.argv[1:])
