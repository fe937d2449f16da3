import sys
from types import SimpleNamespace

import pytest

from strategraph.cli import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs the real entry point in an empty folder, in this process so that litellm is imported once."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["strategraph", *map(str, arguments)])
        with pytest.raises(SystemExit) as caught:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=caught.value.code or 0, out=out, err=err)

    return run
