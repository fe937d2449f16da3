import pytest

from strategraph import ToolError
from strategraph.memory import CodeGraph
from strategraph.toolkits import coding_tools


def put(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def test_what_git_ignores_is_skipped_and_named(tmp_path):
    rules = {".git/info/exclude": "mine", ".gitignore": "*.log\n!\n/app/build/", "app/.gitignore": "out/**\n!out/keep"}
    put(tmp_path, rules | {"app/sub/.gitignore": "!kept.log\n!build/"})
    names = [
        "a.py",
        "a.log",
        "mine",
        "build/b",
        "out/keep",
        "out/other",
        "sub/kept.log",
        "sub/build/c",
        "sub/build/d.log",
    ]
    put(tmp_path / "app", dict.fromkeys(names, "hit"))
    search_files = coding_tools(tmp_path / "app")[2]
    assert search_files("hit").split("\n") == [
        *(f"{name}:1: hit" for name in ("a.py", "out/keep", "sub/kept.log", "sub/build/c")),
        "[Not searched, ignored by git (give one as the path to search it): "
        "a.log, build/, mine, out/other, sub/build/d.log]",
    ]
    assert [search_files("hit", path) for path in ("build", "a.log")] == ["build/b:1: hit", "a.log:1: hit"]


def test_rules_outside_the_repository_do_not_count(tmp_path):
    put(tmp_path, {".gitignore": "*.py", "app/.git/HEAD": "", "app/a.py": "hit"})
    assert coding_tools(tmp_path / "app")[2]("hit") == "a.py:1: hit\n[Not searched, tools' folders: .git/]"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_large_file_is_searched_and_read(tmp_path, encoding):
    (tmp_path / "big.log").write_text("ERROR é\n" + ("x" * 999 + "\n") * 10_200 + "ERROR last\n", encoding=encoding)
    _, read_file, search_files, *_ = coding_tools(tmp_path)
    assert search_files("^ERROR") == "big.log:1: ERROR é\nbig.log:10202: ERROR last"
    assert read_file("big.log", 10_202) == "10202\tERROR last\n[Lines 10202-10202 of 10202.]"


@pytest.mark.parametrize("pattern", ["^hit$", r"\Ahit\Z", r"hit(?!\s)", r"(?<!\s)hit", r"hit\s*+$"])
def test_a_pattern_sees_one_line_at_a_time(tmp_path, pattern):
    put(tmp_path, {"a": "x\n" * 450 + "hit\n y\n"})
    assert coding_tools(tmp_path)[2](pattern) == "a:451: hit"


def test_a_long_list_of_skipped_files_is_counted(tmp_path):
    put(tmp_path, {f"{number:02}.bin": "\0\0\0\1" for number in range(30)})
    assert coding_tools(tmp_path)[2]("hit").endswith("06.bin, 07.bin and 22 more]")


def test_the_code_graph_names_what_it_did_not_search(tmp_path):
    put(tmp_path, {"big.py": "wanted = 1\n" + "#" * 1_000_000, ".scripts/a.py": "wanted = 1"})
    (tmp_path / "alias.py").symlink_to("big.py")
    with pytest.raises(ToolError, match=r"big\.py, which is larger.*; \.scripts \(hidden\); alias\.py \(a link\)"):
        CodeGraph(tmp_path).lookup_symbol("wanted")
