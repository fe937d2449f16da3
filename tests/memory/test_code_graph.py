import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from strategraph import ConfigurationError, ToolError
from strategraph.memory import CodeGraph, Items, code_index

TOTAL = "def total(prices):\n    return sum(prices) * RATE"
CART = "class Cart:\n    def __init__(self):\n        pass\n\n    async def pay(self):\n        await charge(self)"


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def look(tmp_path, write):
    """The tool, after it has seen shop/cart.py."""
    write("shop/cart.py", f"RATE = 2\n{TOTAL}\n{CART}\n")
    look = CodeGraph(tmp_path).lookup_symbol
    look("total")
    return look


def test_it_is_an_idempotent_tool(look, tmp_path):
    assert look.idempotent
    assert list(look.schema["parameters"]["properties"]) == ["name"]
    assert isinstance(look("total"), Items)
    with pytest.raises(ConfigurationError, match="not a folder"):
        CodeGraph(tmp_path / "missing")


@pytest.mark.parametrize(
    "name", ["pay", " Cart.pay() ", "shop.cart.Cart.pay", "./shop\\cart.py::Cart.pay", "cart.py::Cart::pay"]
)
def test_ways_to_name_a_symbol(look, name):
    assert look(name)["shop/cart.py::Cart.pay"] == "async def pay(self):\n    await charge(self)"


def test_kinds_of_definition(tmp_path, write):
    write(
        "m.py",
        "A, B = 1, '\\d'\n\x0c\ntry:\n    C: int = 1\nexcept OSError:\n    C = 2\n"
        "if A:\n    @(\n        cache\n    )\n    def f():\n        def inner(): ...\n"
        "class K:\n    x = 1\n    class L:\n        def m(self): ...\n"
        "if __name__ == '__main__':\n    args = 1\n",
    )
    graph = CodeGraph(tmp_path)
    nodes = graph.to_networkx()
    assert [node.removeprefix("m.py::") for node in nodes] == ["m.py", "A", "B", "C", "f", "K", "K.L", "K.L.m"]
    assert nodes.edges["m.py::K.L", "m.py::K.L.m"]["kind"] == "defines"
    assert graph.lookup_symbol("C")["m.py::C"] == "C: int = 1\n\nC = 2"
    assert graph.lookup_symbol("f")["m.py::f"].startswith("@(\n")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "koi8-r"])
def test_encodings(look, write, encoding):
    cookie = "# coding: koi8-r\r\n" * (encoding == "koi8-r")
    write("m.py", f"{cookie}def hi():\r\n    return 'привет'\r\n".encode(encoding))
    assert look("hi")["m.py::hi"] == "def hi():\n    return 'привет'"


def test_imports(tmp_path, write):
    write("src/app/__init__.py", "")
    write("src/app/db.py", "import os.path\ndef connect():\n    from . import VERSION")
    write("src/app/api/users.py", "from ..db import connect\nfrom ..... import nothing")
    write("tests/helpers.py", "")
    write("tests/test_db.py", "from app import db\nimport helpers")
    graph = CodeGraph(tmp_path)
    assert graph.lookup_symbol("app.db")["src/app/db.py"] == (
        "Symbols:\n  function connect\nImports:\n  os.path\n  src/app/__init__.py\n"
        "Imported by:\n  src/app/api/users.py\n  tests/test_db.py"
    )
    assert set(graph.to_networkx()["tests/test_db.py"]) == {"src/app/db.py", "tests/helpers.py"}


@pytest.mark.skipif(os.name != "posix", reason="needs links and FIFOs")
def test_what_is_skipped(tmp_path, write):
    for name in ("p/.git/a.py", "p/env/pyvenv.cfg", "p/env/a.py", "p/node_modules/a.py", "outside/a.py"):
        write(name, TOTAL)
    write("p/huge.py", TOTAL + "\n" * 1_000_000)
    (tmp_path / "p/link.py").symlink_to(tmp_path / "outside/a.py")
    (tmp_path / "p/linked").symlink_to(tmp_path / "outside")
    os.mkfifo(tmp_path / "p/pipe.py")
    graph = CodeGraph(tmp_path / "p")
    assert list(graph.to_networkx()) == ["huge.py"]
    assert "larger than 1 MB" in graph.lookup_symbol("huge.py")["huge.py"]
    with pytest.raises(ToolError, match="outside the project"):
        graph.lookup_symbol("link.py")


def test_shifted_lines_change_only_the_locations(look, write):
    write("shop/cart.py", f"\n\n\n{TOTAL}")
    assert look("total") == {"shop/cart.py::total": TOTAL, "locations of total": "shop/cart.py::total: lines 4-5"}


def test_only_changed_files_are_parsed_and_once_among_threads(look, write, monkeypatch):
    parsed, parse = [], code_index.parse
    monkeypatch.setattr(code_index, "parse", lambda path, text: parsed.append(path) or parse(path, text))
    for value in "12":
        write("m.py", f"X = {value}")
        with ThreadPoolExecutor(4) as pool:
            assert {items["m.py::X"] for items in pool.map(look, "X" * 8)} == {f"X = {value}"}
    assert parsed == ["m.py", "m.py"]


@pytest.mark.parametrize("broken", ["def total(:", "x = 1\0", "x = " + "-" * 20_000 + "1"], ids=range(3))
def test_a_file_that_does_not_parse_keeps_its_symbols(look, write, broken):
    write("shop/cart.py", broken)
    items = look("total")
    assert items["shop/cart.py::total"] == TOTAL
    assert "does not parse" in items["locations of total"]
    write("shop/cart.py", "")
    assert look("total") == {"shop/cart.py::total": "total was deleted from shop/cart.py."}


def test_a_move_into_a_file_that_does_not_parse_is_not_a_deletion(look, write):
    write("shop/cart.py", "")
    write("new.py", f"{TOTAL}\ndef fresh(:")
    assert "may be in new.py, which does not parse" in look("total")["shop/cart.py::total"]
    with pytest.raises(ToolError, match=r"new\.py, which does not parse \(line 3"):
        look("fresh")


@pytest.mark.parametrize(
    ("source", "new"), [(TOTAL, "total"), (TOTAL + " + 1", "total"), (TOTAL.replace("total", "price"), "price")]
)
def test_moved(look, write, source, new):
    write("shop/cart.py", "")
    assert "deleted" in look("total")["shop/cart.py::total"]
    write("sums.py", source)
    items = look("shop/cart.py::total")
    assert items["shop/cart.py::total"] == f"total moved to sums.py::{new}."
    assert items[f"sums.py::{new}"] == source


def test_copied_then_removed_then_edited_then_renamed(look, write):
    edited = TOTAL + " + 1"
    for path, source in [("a.py", TOTAL), ("shop/cart.py", ""), ("a.py", edited), ("a.py", edited.replace("tot", "v"))]:
        write(path, source)
        items = look("shop/cart.py::total")
    assert items["shop/cart.py::total"] == "total moved to a.py::val."


def test_methods_follow_a_renamed_class(look, write):
    write("shop/cart.py", CART.replace("Cart", "Basket"))
    assert "shop/cart.py::Basket.__init__" in look("Cart.__init__")


def test_namesakes_and_lookalikes_are_not_destinations(tmp_path, write):
    write("a.py", f"{TOTAL}\nLIMIT = 1\ndef stub(): pass")
    write("b.py", TOTAL)
    look = CodeGraph(tmp_path).lookup_symbol
    look("total")
    write("a.py", "RETRIES = 1\ndef other(): pass")
    for name in ("total", "LIMIT", "stub"):
        assert look(f"a.py::{name}")[f"a.py::{name}"].startswith(f"{name} was deleted from a.py.")


def test_a_renamed_file_and_a_deleted_one(look, tmp_path, write):
    (tmp_path / "shop/cart.py").rename(tmp_path / "basket.py")
    assert look("shop/cart.py")["shop/cart.py"] == "shop/cart.py moved to basket.py."
    write("basket.py", f"{TOTAL}\n{CART}")
    assert "class Cart" in look("shop/cart.py")["basket.py"]
    (tmp_path / "basket.py").unlink()
    assert look("basket.py") == {"basket.py": "basket.py was deleted."}


def test_an_id_that_this_graph_never_saw(look):
    items = look("old.py::total")
    assert items["old.py::total"] == "total is not in old.py. That name is now at:\n  shop/cart.py::total"
    assert items["shop/cart.py::total"] == TOTAL


@pytest.mark.parametrize(
    ("name", "hint"), [("totl", "cart.py::total"), ("carts.py", "shop/cart.py"), ("", "Give a name"), ("::", "Give a")]
)
def test_unknown_names(look, name, hint):
    with pytest.raises(ToolError, match=hint):
        look(name)


def test_output_is_bounded(look, write):
    methods = "".join(f"    class C{number}:\n        def run(self): ...\n" for number in range(600))
    write("big.py", f"class Big:\n{methods}")
    for name in ("Big", "run", "big.py"):
        text = "".join(look(name).values())
        assert len(text) < 13_000
        assert "more)" in text
