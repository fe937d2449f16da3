import os

import pytest

from strategraph import ToolError
from strategraph.toolkits import read_only_file_tools

TEXT = "café – naïve\nsecond line\n"


@pytest.fixture
def root(tmp_path):
    (tmp_path / "work" / "sub").mkdir(parents=True)
    (tmp_path / "work" / "notes.txt").write_text("inside")
    (tmp_path / "work-private").mkdir()
    (tmp_path / "work-private" / "secret.txt").write_text("outside")
    return tmp_path / "work"


def test_listing_and_reading(root):
    list_directory, read_file = read_only_file_tools(root)
    (root / "alias").symlink_to("notes.txt")
    assert (list_directory(), list_directory("sub")) == ("alias\nnotes.txt\nsub/", "(an empty folder)")
    assert {read_file(path) for path in ("notes.txt", "sub/../notes.txt", "alias", str(root / "notes.txt"))} == {
        "inside"
    }


@pytest.mark.parametrize("path", ["..", "../work-private/secret.txt", "link/secret.txt", "link", "../missing", "{}"])
def test_nothing_outside_is_reachable(root, path):
    (root / "link").symlink_to(root.parent / "work-private")
    for tool in read_only_file_tools(root):
        with pytest.raises(ToolError, match="outside the working folder"):
            tool(path.format(root.parent))


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_a_file_reads_the_same_however_it_was_saved(root, encoding, newline):
    (root / "saved").write_bytes(TEXT.replace("\n", newline).encode(encoding))
    assert read_only_file_tools(root)[1]("saved") == TEXT


def test_one_bad_byte_does_not_garble_the_rest(root):
    (root / "saved").write_bytes(TEXT.encode() + b"\xff\0")
    assert read_only_file_tools(root)[1]("saved") == TEXT + "\ufffd\0"


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("Notes.text", "Did you mean 'notes.txt'"),
        ("sub", "list_directory"),
        ("picture", "binary"),
        ("a.db", "database of sessions"),
        ("a.db-shm", "database of sessions"),
        ("huge", "the limit is 10,000,000"),
        ("pipe", "not a file"),
        ("loop", "does not exist"),
        ("a\0b", "NUL"),
    ],
)
def test_what_cannot_be_read_is_explained(root, path, message):
    (root / "picture").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    for name in ("huge", "a.db", "a.db-shm"):
        (root / name).touch()
    os.truncate(root / "huge", 10**9)
    os.mkfifo(root / "pipe")
    (root / "loop").symlink_to("loop")
    with pytest.raises(ToolError, match=message):
        read_only_file_tools(root)[1](path)
