import codecs
import os
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from strategraph import ToolError
from strategraph.toolkits import coding_tools, search


@pytest.fixture
def root(tmp_path):
    (tmp_path / "work" / ".git").mkdir(parents=True)
    (tmp_path / "private").mkdir()
    (tmp_path / "private" / "secret.txt").write_text("outside")
    return tmp_path / "work"


@pytest.fixture
def tools(root):
    return SimpleNamespace(**{each.name: each for each in coding_tools(root)})


@pytest.mark.parametrize(
    "path",
    [
        *("../new", "link/new", "link/secret.txt", "dangling", "new/../../new", "loop/../link/new", "{}/new"),
        *(".git/config", ".GIT/config", "sub/.git", "hooks/pre-commit", ".strategraph/new"),
    ],
)
def test_nothing_is_written_outside_or_into_git(root, tools, path):
    for name, target in {"link": "../private", "dangling": "../private/new", "loop": "loop", "hooks": ".git"}.items():
        (root / name).symlink_to(target)
    before, path = sorted(root.parent.rglob("*")), path.format(root.parent)
    for change in (lambda: tools.write_file(path, "x"), lambda: tools.edit_file(path, "outside", "x")):
        with pytest.raises(ToolError, match=r"outside the working|may not change|loop of links"):
            change()
    assert sorted(root.parent.rglob("*")) == before
    assert (root.parent / "private" / "secret.txt").read_text() == "outside"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        *((b"", name) for name in ("utf-8", "cp1252", "utf-16-le")),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (codecs.BOM_UTF32_LE, "utf-32-le"),
    ],
)
def test_a_file_stays_as_it_was_saved(root, tools, mark, encoding, newline):
    def saved(text):
        return mark + text.replace("\n", newline).encode(encoding)

    (root / "a").write_bytes(saved("café\none\nend"))
    (root / "a").chmod(0o751)
    tools.edit_file("a", "café\none", "café\nnaïve\ntwo")
    assert (root / "a").read_bytes() == saved("café\nnaïve\ntwo\nend")
    tools.write_file("a", "é\nnew\n")
    assert ((root / "a").read_bytes(), (root / "a").stat().st_mode & 0o777) == (saved("é\nnew\n"), 0o751)


def test_mixed_line_ends_and_undecodable_bytes_survive(root, tools):
    rest = "é – ü".encode() + b"\xff\r\n"
    (root / "a").write_bytes(b"a\r\nb\nc\r\nd\n" + rest)
    tools.edit_file("a", "a\nb\nc\nd", "A\nA2\nb\nc\nD")
    assert (root / "a").read_bytes() == b"A\r\nA2\r\nb\nc\r\nD\n" + rest
    with pytest.raises(ToolError, match="would lose them"):
        tools.write_file("a", tools.read_file("a"))


@pytest.mark.parametrize(
    ("content", "old", "new", "message"),
    [
        (b"x\ny\nx\n", "x", "z", "at lines 1, 3"),
        (b"aaa", "aa", "b", "more than once"),
        (b"if x:\n\treturn total\n", "if x:\n  return total", "", r"white space. The closest is line 2"),
        (b"x", "", "z", "empty"),
        (b"x", "x", "x", "the same"),
        (b"caf\xe9 x", "x", "→", "saved as cp1252"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "PNG", "x", "binary"),
        ("ab".encode("utf-16") + b"c", "a", "x", "damaged"),
    ],
)
def test_a_refused_edit_says_why_and_changes_nothing(root, tools, content, old, new, message):
    (root / "a").write_bytes(content)
    with pytest.raises(ToolError, match=message):
        tools.edit_file("a", old, new)
    assert (root / "a").read_bytes() == content


def test_a_failed_write_leaves_the_old_file_and_no_draft(root, tools, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    assert tools.write_file("new/a", "old\r\n") == "Created new/a: 1 line."
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ToolError, match="No space"):
        tools.write_file("new/a", "new")
    (root / "new" / "a").chmod(0o444)
    with pytest.raises(ToolError, match="read-only"):
        tools.write_file("new/a", "new")
    assert [file.read_bytes() for file in (root / "new").iterdir()] == [b"old\r\n"]


def test_parallel_edits_through_a_link_all_last(root, tools):
    (root / "a").write_text("<0><1><2><3>")
    (root / "alias").symlink_to("a")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda n: tools.edit_file("alias", f"<{n}>", str(n)), range(4)))
    assert ((root / "a").read_text(), (root / "alias").is_symlink()) == ("0123", True)


def test_reading_comes_in_bounded_parts(root, tools):
    (root / "a").write_text("".join(f"{n}\n" for n in range(1, 2_501)))
    (root / "wide").write_text("x" * 100_000)
    assert tools.read_file("a", 2, 3) == "2\t2\n3\t3\n[Lines 2-3 of 2500.]"
    assert tools.read_file("a", 2_500, 9_000) == "2500\t2500\n[Lines 2500-2500 of 2500.]"
    assert tools.read_file("a", 2, 2_400).endswith("[Lines 2-2001 of 2500. Go on with start_line=2002.]")
    assert tools.read_file("a").endswith("2000\n[Lines 1-2000 of 2500. Go on with start_line=2001.]")
    assert len(tools.read_file("wide")) < 41_000
    with pytest.raises(ToolError, match="only 2,500 lines"):
        tools.read_file("a", 3_000)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("1\tdef f():\n2\t\treturn 1", "1\tdef f():\n2\t\treturn 2"),
        ("def f():\n2\t\treturn 1", "def f():\n\treturn 2"),
        ("\treturn 1", "2\t\treturn 2"),
        ("def f():\n\treturn 1", "def g():\n2\t\treturn 1"),
        (None, "1\tdef f():\n2\t\treturn 2\n"),
    ],
)
def test_pasted_line_numbers_are_refused(root, tools, old, new):
    tools.write_file("a.py", "def f():\n\treturn 1\n")
    assert tools.read_file("a.py") == "1\tdef f():\n2\t\treturn 1\n"
    with pytest.raises(ToolError, match="line numbers that read_file adds"):
        tools.edit_file("a.py", old, new) if old else tools.write_file("a.py", new)
    assert (root / "a.py").read_text() == "def f():\n\treturn 1\n"


def test_a_tables_own_numbers_are_not_taken_for_line_numbers(tools):
    tools.write_file("a.tsv", "1\tAda\n2\tBo\n")
    tools.write_file("a.tsv", "1\tAda\n2\tCy\n")
    tools.edit_file("a.tsv", "2\tCy", "2\tDi\n3\tEd")
    assert tools.read_file("a.tsv") == "1\t1\tAda\n2\t2\tDi\n3\t3\tEd\n"


@pytest.mark.parametrize(
    ("path", "hint"),
    [
        ("cart.py", 'That name is at "src/shop/cart.py".'),
        ("src/shop/deep/zzz", 'The folder "src/shop" holds "cart.py".'),
        ("src/shops/zzz", 'Did you mean \'shop/\'? The folder "src" holds "shop/".'),
        ("secret.txt", 'The working folder holds "link/", "node_modules/", "src/", ".git/".'),
    ],
)
def test_a_missing_path_says_what_exists(root, tools, path, hint):
    for name in ("src/shop/cart.py", "node_modules/cart.py"):
        tools.write_file(name, "")
    (root / "link").symlink_to("../private")
    with pytest.raises(ToolError) as raised:
        tools.read_file(path)
    assert str(raised.value) == f"{path} does not exist. {hint}"


def test_searching_skips_what_is_not_the_project(root, tools):
    for name in ("src/a.py", "b.txt", "env/pyvenv.cfg", "node_modules/c.py"):
        tools.write_file(name, "first\nf(outside)\n")
    (root / ".git" / "config").write_text("outside")
    (root / "picture").write_bytes(b"\x89PNG\0\0\0\1outside")
    (root / "link").symlink_to("../private")
    (root / "file").symlink_to("../private/secret.txt")
    os.mkfifo(root / "pipe")
    assert tools.search_files("outs.de").split("\n") == [
        "b.txt:2: f(outside)",
        "src/a.py:2: f(outside)",
        "[Not searched, binary or in an unknown encoding: picture]",
        "[Not searched, links: file, link/]",
        "[Not searched, not text: pipe]",
        "[Not searched, tools' folders: .git/, env/, node_modules/]",
    ]
    for glob in ("*.py", "a.py", "src/**/*.py", "**/*.{py,js}"):
        assert tools.search_files("f(", glob=glob, literal=True).startswith("src/a.py:2: f(outside)\n[Not searched")
    with pytest.raises(ToolError, match="set literal"):
        tools.search_files("f(")


def test_searching_is_bounded(root, tools, monkeypatch):
    (root / "a").write_text(("a" * 500 + "!\n") * 200)
    found = tools.search_files("!")
    assert (found.count("a!"), len(found) < 30_000, "There are more" in found) == (100, True, True)
    with pytest.raises(ToolError, match="too large"):
        tools.search_files("((a{999}){999}){999}")
    monkeypatch.setattr(search, "_SECONDS", 0.05)
    assert "Simplify the pattern" in tools.search_files("(a|aa)+$")
