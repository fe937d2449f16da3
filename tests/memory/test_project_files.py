import os
import re

import pytest

from strategraph.memory.project_files import Instructions, default_user_file, read_instructions

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links and FIFOs")


def files_in(found):
    return re.findall(r"(?m)^## Instructions from (.+)", found.text)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def test_nothing_to_read(tmp_path):
    write(tmp_path / "AGENTS.md", " \n")
    write(tmp_path / ".krnl", "a file, not a folder")
    assert read_instructions(tmp_path, tmp_path / "missing" / "AGENTS.md") == Instructions("", [])


def test_order_and_headings(tmp_path):
    folders, names = ("", ".strategraph/", ".KRNL/"), ("agents.MD", "KRNL.md", "Claude.md")
    files = [folder + name for folder in folders for name in names]
    for name in reversed(files):
        write(tmp_path / "project" / name, f"Rule of {name}")
    write(tmp_path / "agents.md", "Be brief.")
    found = read_instructions(tmp_path / "project", tmp_path / "AGENTS.md")
    assert files_in(found) == ["the user's agents.md", *files]
    assert found.text.startswith("## Instructions from the user's agents.md\n\nBe brief.\n\n## Instructions from ag")
    assert str(tmp_path) not in found.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", ["# Café\nUse tabs.", "# 規則\n必ず日本語で答えること。", "Пиши тесты\nвсегда"])
def test_the_same_text_is_loaded_once_however_it_was_saved(tmp_path, text, encoding):
    write(tmp_path / "AGENTS.md", f" {text}\n\n".replace("\n", "\r\n").encode(encoding))
    write(tmp_path / "CLAUDE.md", text)
    assert read_instructions(tmp_path, None) == Instructions(f"## Instructions from AGENTS.md\n\n{text}", [])


def test_a_stray_nul_is_dropped(tmp_path):
    write(tmp_path / "AGENTS.md", "Use tabs.\0\nBe brief.\n")
    assert read_instructions(tmp_path, None).text.endswith("Use tabs.\nBe brief.")


def test_sizes_and_binary_data(tmp_path):
    write(tmp_path / "AGENTS.md", "x" * 40_001)
    write(tmp_path / "KRNL.md", "y" * 1_000_001)
    write(tmp_path / "CLAUDE.md", bytes(range(256)))
    write(tmp_path / ".krnl/AGENTS.md", "é" * 40_000)
    found = read_instructions(tmp_path, None)
    assert files_in(found) == ["AGENTS.md", ".krnl/AGENTS.md"]
    assert "x" * 40_001 in found.text
    for warning, cause in zip(found.warnings, ["40,001 characters", "1 MB", "binary"], strict=True):
        assert cause in warning


@posix_only
def test_what_is_not_a_file_is_skipped(tmp_path):
    os.mkfifo(tmp_path / "AGENTS.md")
    (tmp_path / "KRNL.md").mkdir()
    (tmp_path / "CLAUDE.md").symlink_to("gone.md")
    (tmp_path / ".krnl").mkdir()
    (tmp_path / ".krnl/KRNL.md").symlink_to("KRNL.md")
    found = read_instructions(tmp_path, None)
    for warning, cause in zip(found.warnings, ["regular", "regular", "not exist", "cannot be read"], strict=True):
        assert cause in warning


@posix_only
def test_links(tmp_path):
    root = tmp_path / "project"
    write(root / ".github/rules.md", "Use tabs.")
    write(root / ".env", "secret")
    write(tmp_path / "outside/AGENTS.md", "secret too")
    (tmp_path / "mine.md").symlink_to(write(tmp_path / "dotfiles/.agents", "Be brief."))
    (root / "AGENTS.md").symlink_to(".github/rules.md")
    (root / "KRNL.md").symlink_to(".env")
    (root / "CLAUDE.md").symlink_to("AGENTS.md")
    (root / ".krnl").symlink_to(tmp_path / "outside")
    (tmp_path / "alias").symlink_to(root)
    found = read_instructions(tmp_path / "alias", tmp_path / "mine.md")
    assert files_in(found) == ["the user's mine.md", "AGENTS.md"]
    assert "secret" not in found.text
    for warning, cause in zip(found.warnings, ["hidden file", "outside the project"], strict=True):
        assert cause in warning


@posix_only
def test_default_user_file(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", "relative")
    assert default_user_file() == tmp_path / ".config/strategraph/AGENTS.md"
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    path = write(tmp_path / "strategraph/agents.md", "Be brief.")
    assert default_user_file() == path
