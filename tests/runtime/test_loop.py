import asyncio
import dataclasses
import datetime
import enum
import json

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from strategraph import FINISH, START, Agent, ConfigurationError, GraphError, Message, NodeError, Strategy
from strategraph.log.records import Codec
from strategraph.nodes import CallLLM
from strategraph.testing import ScriptedModel
from tests.support.agents import chain, events_of


def run(strategy, task=None, script=()):
    return Agent(ScriptedModel(script), strategy=strategy).run_sync(task)


def constant(output):
    return lambda ctx, value: output


@pytest.mark.parametrize(("value", "taken"), [(500, "front"), (50, "b"), (5, "a"), (0, "otherwise")])
def test_conditions_go_in_declared_order_whatever_their_targets_and_otherwise_last(value, taken):
    s = Strategy()
    for name in ("otherwise", "a", "b", "front"):
        s.edge(s.add(constant(name), name=name), FINISH)
    s.edge(START, "otherwise")
    s.edge(START, "a", when=lambda n: n < 0)
    s.edge(START, "b", when=lambda ctx, n: n > 10)
    s.edge(START, "a", when=lambda n: n > 1)
    s.edge(START, "front", when=lambda n: n > 100, first=True)
    assert run(s, value).path == [taken]


def test_async_nodes_conditions_and_transforms_and_visits():
    async def double(ctx, value):
        await asyncio.sleep(0)
        return value * 2

    async def again(ctx, value):
        return ctx.visits("double") < 3

    async def plus_one(value):
        return value + 1

    s = Strategy()
    s.edge(START, s.add(double), transform=int)
    s.edge("double", "double", when=again, transform=plus_one)
    s.edge("double", FINISH, transform=lambda ctx, value: (ctx.node, value))
    result = run(s, "1")
    assert (result.output, result.path) == (("double", 14), ["double"] * 3)


def test_a_mistyped_name_in_visits_is_not_zero():
    with pytest.raises(GraphError, match="Did you mean 'lambda'"):
        run(chain(lambda ctx, value: ctx.visits("lamda")))


def test_an_error_edge_gets_the_input_and_the_error_and_the_failed_node_leaves_no_trace():
    def fragile(ctx, value):
        ctx.add_message("half done")
        ctx.emit("progress", done=0.5)
        raise KeyError("k")

    def rescue(ctx, value):
        return [value, repr(ctx.error), len(ctx.history.messages), ctx.history.characters]

    s = chain(fragile)
    s.edge("fragile", s.add(constant("wrong"), name="wrong"), on_error=OSError)
    s.edge("fragile", s.add(rescue), on_error=(ValueError, LookupError))
    s.edge("rescue", s.add(lambda ctx, value: [*value, ctx.error], name="later"))
    s.edge("later", FINISH)
    s.edge("wrong", FINISH)
    result = run(s, "input")
    assert result.output == ["input", "KeyError('k')", 0, 0, None]
    assert {event.type for event in result.events} == {"run_started", "graph", "step", "run_ended"}


def test_an_uncaught_error_names_the_node_and_carries_the_run_so_far():
    def fragile(ctx, reply):
        raise TimeoutError("slow disk")

    with pytest.raises(NodeError, match="'fragile' raised TimeoutError: slow disk") as caught:
        run(chain(CallLLM(), fragile), "hi", ["hello"])
    assert isinstance(caught.value.__cause__, TimeoutError)
    so_far = caught.value.result
    assert (so_far.status, so_far.path, so_far.usage.calls) == ("failed", ["call_llm"], 1)
    assert [message.content for message in so_far.messages] == ["hi", "hello"]


@pytest.mark.parametrize(
    ("when", "message"), [(bool, r"Tried: bool\..*forget to return"), (lambda v: v.x, "condition of the edge")]
)
def test_an_edge_that_fails_or_none_that_matches_is_explained(when, message):
    s = Strategy()
    s.edge(START, s.add(constant(None)))
    s.edge("lambda", FINISH, when=when)
    with pytest.raises(NodeError, match=message):
        run(s)


def test_custom_events_are_logged_with_their_step():
    def noting(ctx, value):
        ctx.emit("score", type="x", points=(1, 2))

    assert events_of(run(chain(noting)), "custom.score") == [{"type": "x", "points": [1, 2]}]
    with pytest.raises(ConfigurationError, match="must be JSON"):
        run(chain(lambda ctx, value: ctx.emit("bad", thing=object())))


class Colour(enum.Enum):
    RED = "red"


class Plan(pydantic.BaseModel):
    steps: list[str] = pydantic.Field(alias="Steps")
    due: datetime.date


@dataclasses.dataclass
class Point:
    x: int


def test_classes_named_in_annotations_are_stored_and_come_back():
    value = [Plan(Steps=["a"], due=datetime.date(2030, 1, 2)), Point(1), Colour.RED, Message.user("hi")]

    def make(ctx, _) -> list[Plan | Point | Colour | Message]:
        return value

    agent = Agent(ScriptedModel([]), strategy=chain(make))
    agent.run_sync(session="s")
    again = Agent(ScriptedModel([]), strategy=chain(make), store=agent.store)
    assert asyncio.run(again.resume("s")).output == value


@pytest.mark.parametrize("value", [object(), {"nested": [Point(1)]}])
def test_an_unstorable_value_fails_at_the_node_that_made_it(value):
    s = chain(constant(value), CallLLM())
    with pytest.raises(NodeError, match=r"'lambda' gave a value of type .* cannot be stored.*annotations"):
        run(s)
    with pytest.raises(ConfigurationError, match="run's input is a value of type"):
        run(s, value)


KEYS = st.sampled_from(["$", "value", "a"]) | st.integers()
LEAVES = st.none() | st.booleans() | st.floats(allow_nan=False) | st.binary() | st.dates() | st.uuids() | KEYS


@pytest.mark.slow
@given(st.recursive(LEAVES, lambda v: st.lists(v) | st.tuples(v, v) | st.dictionaries(KEYS, v) | st.sets(KEYS)))
def test_values_survive_strict_json(value):
    codec = Codec()
    assert codec.decode(json.loads(json.dumps(codec.encode(value), allow_nan=False))) == value
