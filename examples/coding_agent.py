"""The coding agent fixes a bug in a scratch folder, and asks before each change. It needs no API key."""

import sys
import tempfile
from pathlib import Path

from strategraph import Agent
from strategraph.strategies import coding_agent
from strategraph.testing import ScriptedModel, call

SCRIPT = [
    call("search_files", pattern="def add"),
    call("edit_file", path="sums.py", old_text="a - b", new_text="a + b"),
    call("shell", command=f'"{sys.executable}" sums.py'),
    "add subtracted. It is fixed, and the check passes.",
]

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sums.py").write_text("def add(a, b):\n    return a - b\n\n\nassert add(2, 3) == 5\n")
        agent = Agent(ScriptedModel(SCRIPT), strategy=coding_agent(folder))
        result = agent.run_sync("Make the check in sums.py pass.")
        while result.question:
            print("Allowing:", result.question.text)
            result = agent.resume_sync(result.session, "yes")
        print(result.messages[-2].content)
        print(result.output)
