import array
import collections
import contextlib
import dataclasses
import datetime
import decimal
import enum
import itertools
import json
import pathlib
import sqlite3
import types
from typing import Annotated, Any

import httpx
import numpy as np
import pandas as pd
import pydantic
import pytest

from strategraph import Agent, Image, tool
from strategraph.memory import Items
from strategraph.nodes import Approve
from strategraph.strategies import single_run
from strategraph.testing import ScriptedModel, call
from tests.support.agents import python

MANY = list(range(1_500))
NOT_WHOLE = "[The tool ran, but its result cannot be given whole."


async def sent(output):
    model = ScriptedModel([call("give"), "done"])
    await Agent(model, [tool(lambda: output, name="give")], strategy=single_run()).run("go")
    result = model.requests[-1].messages[-1]
    assert not result.is_error
    return result.content


class Plain:
    def __init__(self, **attributes):
        vars(self).update(attributes)


class Slotted:
    __slots__ = ("rows", "unset")

    def __init__(self):
        self.rows = MANY


class Summarised(Plain):
    def __repr__(self):
        return "Summarised(1500 rows)"


class Abridged(Plain):
    def __str__(self):
        return f"Rows: {self.rows}"


class Card(Plain):
    def __str__(self):
        return f"Card ... {self.number[-4:]}"


class Checks(Plain):
    def __str__(self):
        return "\n".join(f"{name} ... ok" for name in self._passed)


class Point(Plain):
    def __repr__(self):
        return f"Point({self._x}, {self._y})"


class Tensor:
    def tolist(self):
        return MANY


class Pages:
    def __iter__(self):
        return iter(MANY)


@dataclasses.dataclass
class Record:
    rows: Any


class Report(pydantic.BaseModel):
    rows: Any = pydantic.Field(serialization_alias="Rows")
    hidden: str = pydantic.Field("hidden", exclude=True)


def rows():
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.row_factory = sqlite3.Row
        return db.execute("SELECT 1 AS n").fetchall()


WHOLE = {
    "rows": (rows(), [{"n": 1}]),
    "array": (np.arange(1_500), MANY),
    "matrix": (np.arange(1_500).reshape(2, 750), [MANY[:750], MANY[750:]]),
    "scalars": ([np.int64(3), np.bool_(True), np.float32(0.5), np.float64(0.1), np.array(7)], [3, True, 0.5, 0.1, 7]),
    "times": (np.array(["2026-01-02"], "datetime64[ns]"), ["2026-01-02T00:00:00.000000000"]),
    "fields": (np.array([(1, 2.5)], [("n", int), ("x", float)]), [{"n": 1, "x": 2.5}]),
    "series": (pd.Series(MANY, name="n"), {"name": "n", "index": MANY, "data": MANY}),
    "frame": (pd.DataFrame({"n": MANY}), {"columns": ["n"], "index": MANY, "data": [[n] for n in MANY]}),
    "labels that repeat": (
        pd.DataFrame([[1, pd.NaT], [pd.NA, pd.Timestamp("2026-01-02")]], pd.Index(["a", "a"], name="k"), ["c", "c"]),
        {
            "columns": ["c", "c"],
            "index_names": ["k"],
            "index": ["a", "a"],
            "data": [[1, None], [None, "2026-01-02T00:00:00"]],
        },
    ),
    "tensor": (Tensor(), MANY),
    "stdlib array": (array.array("i", MANY), MANY),
    "deque": (collections.deque([np.arange(1_500)]), [MANY]),
    "views": ([{"a": 1}.keys(), {"a": 1}.values(), {"a": 1}.items()], [["a"], [1], [["a", 1]]]),
    "generator": ((np.int64(n) for n in MANY), MANY),
    "iterators": ([map(int, MANY), range(1_500), Pages()], [MANY] * 3),
    "set": ({np.int64(1)}, [1]),
    "mapping": (types.MappingProxyType({np.int64(1): 2, (1, 2): 3, None: 4}), {"1": 2, "1,2": 3, "None": 4}),
    "keys that collide": ({1: "a", "1": "b"}, [[1, "a"], ["1", "b"]]),
    "object": (Plain(rows=np.arange(1_500)), {"$type": "Plain", "rows": MANY}),
    "slots": (Slotted(), {"$type": "Slotted", "rows": MANY}),
    "short repr": (Summarised(rows=MANY), {"$type": "Summarised", "rows": MANY}),
    "short str": (Abridged(rows=np.arange(1_500)), {"$type": "Abridged", "rows": MANY}),
    "dataclass": (Record(np.arange(1_500)), {"rows": MANY}),
    "model": (Report(rows=np.arange(1_500)), {"Rows": MANY}),
    "bytes": ([b"ok", b"a\xff"], ["ok", "[Bytes that are not UTF-8, as a Python literal] b'a\\xff'"]),
    "bytes in a model": (Report(rows=b"\xff"), {"rows": "[Bytes that are not UTF-8, as a Python literal] b'\\xff'"}),
    "surrogate": (["a\ud800", np.arange(1_500)], ["a\ufffd", MANY]),
    "own text": (
        [pathlib.PurePosixPath("/a/b"), httpx.URL("https://x/a...b"), ValueError("1, 2 ... 9"), Point(_x=1, _y=2)],
        ["/a/b", "https://x/a...b", "1, 2 ... 9", "Point(1, 2)"],
    ),
    "own text with dots": (
        [Card(number="4111111111111234"), Checks(suite="unit", _passed=["a", "b ... c"])],
        ["Card ... 1234", "a ... ok\nb ... c ... ok"],
    ),
    "usual values": (
        [datetime.date(2026, 1, 2), decimal.Decimal("1.10"), enum.Enum("Colour", {"RED": "red"}).RED, 10**30],
        ["2026-01-02", "1.10", "red", 10**30],
    ),
}


@pytest.mark.parametrize("kind", WHOLE)
async def test_every_value_reaches_the_model(kind):
    value, data = WHOLE[kind]
    assert json.loads(await sent({"value": value})) == {"value": data}


async def test_alone_beside_a_picture_and_among_items():
    text = json.dumps(MANY, separators=(",", ":"))
    assert await sent(np.arange(1_500)) == await sent([np.arange(1_500), Image("https://x/y.png")]) == text
    assert await sent(Items(a=np.arange(1_500))) == f"## a\n{text}"
    assert await sent(b"a\xffb") == "[Bytes that are not UTF-8, as a Python literal] b'a\\xffb'"


async def test_a_cycle_is_named_and_a_value_that_is_only_shared_is_repeated():
    loop = {"rows": np.arange(1_500), "twice": [MANY, MANY]}
    loop["self"] = loop
    assert json.loads(await sent(loop)) == {
        "rows": MANY,
        "twice": [MANY, MANY],
        "self": "[A cycle: the same dict as at $]",
    }


async def test_each_node_of_a_dense_graph_is_given_once():
    nodes = [Plain(name=f"node-{n}.") for n in range(30)]
    for node in nodes:
        node.others = list(nodes)
    text = await sent(nodes)
    assert [text.count(f"node-{n}.") for n in range(30)] == [1] * 30


def breaking():
    yield "first"
    raise OSError("connection lost")


async def later():
    yield 1


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("value", "missing", "kept"),
    [
        (object(), "the data of <object object", ""),
        (Plain(name="kept", _rows=MANY), "the private attributes _rows", '"name":"kept"'),
        (Summarised(_rows=MANY), "the data of Summarised(1500 rows)", ""),
        (breaking(), "the items after the first 1, because of OSError: connection lost", '["first",'),
        (itertools.repeat("x" * 100_000), "which are too many", '["xxx'),
        (later(), "the data of <async_generator object later", ""),
        (nested(5_000), "nested over 200 deep", ""),
    ],
    ids=range(7),
)
async def test_what_cannot_be_given_is_said_first(value, missing, kept):
    notice, data = (await sent({"value": value, "count": 3})).split("\n")
    assert notice.startswith(NOT_WHOLE)
    assert missing in notice
    assert kept in data
    assert json.loads(data)["count"] == 3


async def test_opening_an_object_gives_no_secret_away():
    request = httpx.Request("GET", "https://x/", headers={"Authorization": "hunter2"})
    client = Plain(host="db", api_key="hunter2", headers={"Authorization": "hunter2"})
    text = await sent([client, httpx.Response(200, request=request), pydantic.SecretStr("hunter2")])
    assert text.startswith(NOT_WHOLE)
    assert '"host":"db"' in text
    assert "hunter2" not in text


@pytest.mark.filterwarnings("ignore:Default value")
async def test_an_approval_is_judged_on_the_whole_of_a_default():
    def fit(weights: Any = pydantic.Field(default_factory=lambda: np.arange(1_500))):  # noqa: B008
        return "fitted"

    seen, strategy = [], single_run()
    strategy.insert(Approve(when=lambda made: seen.append(made.arguments)), before="execute_tool")
    await Agent(ScriptedModel([call("fit"), "done"]), [fit], strategy=strategy).run("go")
    assert seen == [{"weights": MANY}]


@pytest.mark.slow
def test_the_command_prints_all_of_an_output(tmp_path):
    (tmp_path / "program.py").write_text(
        "from strategraph import FINISH, START, Agent, Strategy\n"
        "from strategraph.testing import ScriptedModel\n"
        "strategy = Strategy('s')\n"
        "node = strategy.add(lambda ctx, task: {1: 'a', '1': 'b'}, name='give')\n"
        "strategy.edge(START, node)\n"
        "strategy.edge(node, FINISH)\n"
        "agent = Agent(ScriptedModel([]), strategy=strategy)\n"
    )
    done = python("-m", "strategraph", "run", "go", "--agent", "program.py:agent", "--no-store", cwd=tmp_path)
    assert json.loads(done.stdout or "null") == [[1, "a"], ["1", "b"]], done.stderr


async def test_a_value_that_a_repr_hides_stays_hidden_and_is_said_to_be_missing():
    class Masked(Plain):
        def __repr__(self):
            return f"Masked({self.holder!r}, ****{self.number[-4:]})"

    text = await sent(Masked(holder="Ada", number="4111111111111234", check=987, rows=MANY))
    notice, _, data = text.partition("\n")
    hidden = "[Not shown: what Masked('Ada', ****1234) leaves out]"
    assert notice.startswith(NOT_WHOLE)
    assert json.loads(data) == {"$type": "Masked", "holder": "Ada", "number": hidden, "check": hidden, "rows": MANY}


class Receipt(pydantic.BaseModel):
    card: str
    scan: bytes


class MaskedByField(Receipt):
    @pydantic.field_serializer("card")
    def mask(self, card):
        return card[-4:]


class MaskedByType(Receipt):
    card: Annotated[str, pydantic.PlainSerializer(lambda card: card[-4:])]


class MaskedByModel(Receipt):
    @pydantic.model_serializer
    def mask(self):
        return {"card": self.card[-4:], "scan": self.scan}


@pytest.mark.parametrize("model", [MaskedByField, MaskedByType, MaskedByModel])
async def test_bytes_that_are_not_text_do_not_take_a_field_past_its_serializer(model):
    text = await sent(model(card="4111111111111234", scan=b"\xff"))
    assert text.startswith(NOT_WHOLE)
    assert "4111" not in text
