import pytest

from strategraph.memory import files_touched
from strategraph.testing import call
from strategraph.tools.references import names_in


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("See src/app/main.py, then call get_user().", ["src/app/main.py", "get_user"]),
        ("Plain words and 3.14159 or 2030-01-02 end.", []),
        ("new HTTPServer(userName) in pkg::load_all", ["HTTPServer", "userName", "pkg::load_all"]),
        ("edit src/[id]/page.tsx, 設定.yaml and my-web-app", ["src/[id]/page.tsx", "設定.yaml", "my-web-app"]),
        ("次にdocs/設計.mdを読み、loadConfigを直す", ["docs/設計.md", "loadConfig"]),
        (r"open C:\Users\ada\notes.txt now", [r"C:\Users\ada\notes.txt"]),
        ("flight HAT136 on pve-01 for a.b@example.com", ["HAT136", "pve-01", "a.b@example.com"]),
        ("<output>at 0x7f3a2b4c5d60 https://example.com/a?b=1.</output>", ["https://example.com/a?b=1"]),
        ("a" * 100_000 + "_" + "/" * 100_000, []),
    ],
    ids=range(9),
)
def test_names(text, names):
    assert names_in(text) == names


@pytest.mark.parametrize(
    ("made", "read", "changed"),
    [
        (call("read_file", path="a"), ["a"], []),
        (call("Write", file_path="a.ts", content="b.ts"), [], ["a.ts"]),
        (call("editor", command="view", path="a.go"), ["a.go"], []),
        (call("str_replace_editor", command="view", path="a.go"), ["a.go"], []),
        (call("str_replace_editor", command="str_replace", path="a.go"), [], ["a.go"]),
        (call("bash", command="grep -n 'x.y' a.rs | tee b.log; cp a.rs c.rs 2>/dev/null"), ["a.rs"], ["b.log", "c.rs"]),
        (call("bash", command="sed -i 's/a.b/c.d/' x/y.c && sed -n 1,5p z.c"), ["z.c"], ["x/y.c"]),
        (call("bash", command="cat > new.py << 'EOF'\nif a > b.c: rm d.e\nEOF\npython new.py"), [], ["new.py"]),
        (call("update_booking", source="savings", destination="Paris", profile="admin"), [], []),
        (call("get_credit", file="a.pdf"), ["a.pdf"], []),
        (call("MultiEdit", filePath="a.ts"), [], ["a.ts"]),
        (call("apply", patch="*** Update File: lib/x.rb\n+1"), [], ["lib/x.rb"]),
    ],
)
def test_files(made, read, changed):
    assert files_touched(made) == (read, changed)
