import sqlite3
from dataclasses import dataclass, field

import pydantic
import pytest

from strategraph import FINISH, Agent, ConfigurationError, Context, ModelError, SessionError
from strategraph.testing import ScriptedModel, call
from tests.support.agents import chain, results_in


@dataclass
class Deps:
    db: sqlite3.Connection
    secret: str = "hunter2"


class Cart(pydantic.BaseModel):
    items: list[str] = []


def add(ctx: Context[Deps], item: str) -> str:
    ctx.state(Cart).items.append(item)
    return f"{ctx.state(Cart).items} {len(ctx.deps.secret)}"


async def test_state_survives_a_stop_and_deps_are_given_again(tmp_path):
    def build(script):
        return Agent(ScriptedModel(script), [add], store=tmp_path / "a.db")

    deps = Deps(sqlite3.connect(":memory:"))
    with pytest.raises(ModelError):
        await build([call("add", item="a")]).run("go", session="s", deps=deps)
    agent = build([call("add", item="b"), "ok", call("add", item="c"), "ok"])
    with pytest.raises(ConfigurationError, match="Pass deps= again"):
        await agent.resume("s")
    await agent.resume("s", deps=deps)
    result = await agent.run("a new run", session="s", deps=deps)
    assert results_in(result.messages) == ["['a'] 7", "['a', 'b'] 7", "['c'] 7"]
    assert "hunter2" not in str(await agent.store.read("s"))
    assert await agent.store.read_scratch("s") == {}
    deps.db.close()


async def test_a_node_that_fails_leaves_the_state_as_it_found_it():
    def good(ctx, value):
        ctx.state(Cart).items.append("kept")

    def bad(ctx, value):
        ctx.state(Cart).items.append("lost")
        raise ValueError

    strategy = chain(chain(good), bad)
    strategy.edge("bad", FINISH, on_error=ValueError, transform=lambda ctx, _: ctx.state(Cart).items)
    assert (await Agent(ScriptedModel([]), strategy=strategy).run()).output == ["kept"]


@dataclass
class NeedsOne:
    count: int
    items: list[str] = field(default_factory=list)


@pytest.mark.parametrize(("kind", "remedy"), [(NeedsOne, "a default"), (Deps, "as deps=")])
async def test_unfit_state_is_explained(kind, remedy):
    with pytest.raises(ConfigurationError, match=remedy):
        await Agent(ScriptedModel([]), strategy=chain(lambda ctx, _: ctx.state(kind))).run()


async def test_on_event_sees_the_whole_log_and_cannot_end_the_run():
    seen = []
    agent = Agent(ScriptedModel(["ok"]), on_event=[lambda event: 1 / 0, seen.append])
    assert (await agent.run("go")).events == seen


async def test_the_agents_deps_do_not_stand_in_for_those_that_a_run_was_given():
    agent = Agent(ScriptedModel([]), strategy=chain(lambda ctx, _: f"{ctx.ask('Sure?')} {ctx.deps}"), deps="guest")
    await agent.run("go", session="own", deps="ada")
    with pytest.raises(ConfigurationError, match="Pass deps= again"):
        await agent.resume("own", "yes")
    assert (await agent.resume("own", "yes", deps="ada")).output == "yes ada"
    await agent.run("go", session="default")
    assert (await agent.resume("default", "yes")).output == "yes guest"


async def test_a_sessions_state_can_be_read_from_outside():
    def keep(ctx, item):
        ctx.state(Cart, scope="session").items.append(item)

    agent = Agent(ScriptedModel([]), strategy=chain(keep))
    await agent.run("tea", session="s")
    (await agent.state("s", Cart)).items.clear()
    await agent.run("jam", session="s")
    assert await agent.state("s", Cart) == Cart(items=["tea", "jam"])
    with pytest.raises(SessionError):
        await agent.state("absent", Cart)
