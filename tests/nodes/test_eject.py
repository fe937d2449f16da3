"""That the copies behave as the originals do is checked by the whole suite, under `pytest --ejected`."""

import ast
import importlib
import sys

import pytest

from strategraph import Agent, strategies
from strategraph.testing import ScriptedModel, call
from tests.support.agents import read
from tests.support.ejecting import NODES, ejected, source_of

PUBLIC = {
    "strategraph",
    *(f"strategraph.{n}" for n in ("compression", "memory", "nodes", "strategies", "toolkits", "viz")),
}


@pytest.mark.parametrize("name", [*NODES, *strategies.__all__])
def test_it_imports_only_public_names(name):
    tree = ast.parse(source_of(name))
    assert name in {node.name for node in tree.body if isinstance(node, ast.ClassDef | ast.FunctionDef)}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("strategraph"):
            assert node.module in PUBLIC
            assert {alias.name for alias in node.names} <= set(importlib.import_module(node.module).__all__)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            module = getattr(node, "module", None) or node.names[0].name
            assert module.partition(".")[0] in {*sys.stdlib_module_names, "pydantic"}


async def test_a_session_that_built_in_nodes_began_goes_on_with_ejected_ones(tmp_path):
    def agent(script, node_class):
        strategy = strategies.single_run()
        strategy.insert(node_class("Approve")(), before="execute_tool")
        for name, node in dict(strategy.nodes).items():
            strategy.replace(name, node_class(type(node).__name__)())
        return Agent(ScriptedModel(script), [read], strategy=strategy, store=tmp_path / "a.db")

    built_in = importlib.import_module("strategraph.nodes")
    assert (await agent([call("read", i=1)], lambda name: getattr(built_in, name)).run("go", session="s")).question
    result = await agent(["ok"], lambda name: ejected(name, tmp_path)).resume("s", "no")
    assert result.output == "ok"
    assert "a person denied it" in result.messages[2].content
