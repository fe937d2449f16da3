"""A second session, with and without what the first one learnt."""

import tempfile
from pathlib import Path

from strategraph import Agent
from strategraph.nodes import LoadMemory
from strategraph.strategies import with_memory
from strategraph.testing import ScriptedModel, call

with tempfile.TemporaryDirectory() as folder:
    project, store = Path(folder), Path(folder, "agent.db")
    (project / "AGENTS.md").write_text("Every endpoint needs a test.")
    (project / "users.py").write_text("@router.get('/users')\ndef list_users(): ...")
    (project / "billing.py").write_text("CENTS = 100")
    strategy = with_memory(load=LoadMemory(project, user_instructions=False))

    learning = [
        call("memory_write", type="decision", content="Only set deleted_at; keep the row.", related_files=["users.py"]),
        call("memory_write", type="fact", content="Amounts are whole cents.", related_files=["billing.py"]),
    ]
    Agent(ScriptedModel([learning, "Noted."]), strategy=strategy, store=store).run_sync("Look around the API.")

    for title, graph in (("Without memory", None), ("With memory", strategy)):
        model = ScriptedModel(["On it."])
        Agent(model, strategy=graph, store=store).run_sync("add a DELETE endpoint for users")
        print(f"== {title}, the model is sent:")
        for message in model.requests[0].messages:
            print(f"{message.role}: {message.content}")
