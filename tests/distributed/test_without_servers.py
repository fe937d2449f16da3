import pytest

from strategraph import Agent, ConfigurationError
from strategraph.distributed import Client, serve
from strategraph.testing import ScriptedModel
from tests.support.agents import python


async def test_a_store_in_memory_is_refused():
    agent = Agent(ScriptedModel([]))
    with pytest.raises(ConfigurationError, match="in memory"):
        await serve(agent)
    with pytest.raises(ConfigurationError, match="in memory"):
        Client(agent.store)


@pytest.mark.slow
def test_without_the_extra_help_works_and_a_client_names_it(tmp_path):
    code = f"""
import sys
sys.modules["temporalio"] = sys.modules["litellm"] = None
import strategraph.experiments
from strategraph.cli import app
from strategraph.distributed import Client
app(["worker", "--help"], standalone_mode=False)
Client({str(tmp_path / "sessions.db")!r})
"""
    done = python("-c", code)
    assert "drains" in done.stdout
    assert 'pip install ".[temporal]"' in done.stderr
