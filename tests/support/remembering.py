"""A small project with memory, for tests."""

from strategraph import Agent
from strategraph.memory import Memory
from strategraph.nodes import LoadMemory
from strategraph.strategies import with_memory
from strategraph.testing import ScriptedModel
from strategraph.toolkits import read_only_file_tools


class Project:
    def __init__(self, root, store):
        self.root, self.store = root, store
        for path in ("src/users.py", "src/billing.py", "docs/users.md"):
            self.put(path, f"# {path}\n")
        self.memory = Memory(store, root)

    def put(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text, encoding="utf-8")

    def agent(self, script, tools=(), *, base=None, window=None, prompt=None, **settings):
        load = LoadMemory(self.root, **{"user_instructions": False, **settings})
        model = ScriptedModel(script, context_window=window)
        tools = [*read_only_file_tools(self.root), *tools]
        return Agent(model, tools, strategy=with_memory(base, load), store=self.store, system_prompt=prompt)

    async def sent(self, request, **settings):
        """All that the model is sent in a new session."""
        agent = self.agent(["ok"], **settings)
        await agent.run(request)
        return "\n".join(message.content for message in agent.model.requests[0].messages)
