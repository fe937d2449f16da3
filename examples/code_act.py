"""CodeAct: the model acts by writing Python, with no native tool calls. It needs no API key.

The code runs with your rights. With a real model, put a sandbox in `run_code`.
"""

import asyncio
import re
import sys

from strategraph import FINISH, START, Agent, Context, ContextOverflowError, Reply, Strategy
from strategraph.nodes import CallLLM, CheckHistory, Compress, on_too_big
from strategraph.testing import ScriptedModel

CODE = re.compile(r"```python\n(.*?)```", re.DOTALL)


def has_code(reply: Reply) -> bool:
    return not reply.incomplete and bool(CODE.search(reply.text))


async def run_code(ctx: Context, reply: Reply) -> str:
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", CODE.findall(reply.text)[0], **pipes)
    output, _ = await process.communicate()
    return f"Output:\n{output.decode(errors='replace')}"  # Too long for the window, it is shown as head and tail.


s = Strategy("code_act", instructions="To act, reply with a ```python block. To finish, reply without one.")
check, compress = s.add(CheckHistory()), s.add(Compress())
think, act = s.add(CallLLM(tools=[])), s.add(run_code)
s.edge(START, check)
s.edge(check, compress, when=on_too_big)
s.edge(check, think)
s.edge(compress, think)
s.edge(think, act, when=has_code)
s.edge(think, FINISH)
s.edge(think, compress, on_error=ContextOverflowError)
s.edge(act, check)

if __name__ == "__main__":
    flood = "```python\nfor n in range(200_000): print(n, n * n)\n```"
    model = ScriptedModel([flood, flood, "The last square is 39999600001."], context_window=8_000)
    result = Agent(model, strategy=s).run_sync("What is the square of 199999?")
    seen = model.requests[-1].messages[-1].content
    print(f"The model saw {len(seen):,} characters, ending in {seen.split()[-1]}.")
    print(result.output)
