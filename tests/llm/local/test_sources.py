import subprocess
import sys

import pytest

from strategraph import ModelError
from strategraph.llm import local
from strategraph.llm.local.sources import model_file


@pytest.mark.slow
def test_import_loads_nothing_of_the_extra():
    script = "import sys, strategraph.llm.local; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"gguf", "huggingface_hub", "numpy", "tqdm", "xllamacpp"} & set(loaded.split())


def test_without_the_extra_the_error_says_what_to_do(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(ModelError, match=r"\.\[local\].*STRATEGRAPH_MODEL"):
        local.serve("acme/tiny")


def test_paths_may_be_relative_absolute_or_under_home(tmp_path, monkeypatch):
    file = tmp_path.resolve() / "a" / "b" / "x.gguf"
    file.parent.mkdir(parents=True)
    file.touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert {model_file(source) for source in ["a/b/x.gguf", "./a/b/x.gguf", "~/a/b/x.gguf", str(file)]} == {file}


@pytest.mark.parametrize("source", ["", "x.gguf", "a/x.gguf", "a/b/x.gguf", "./c/d/x.gguf", "word", "a/b/c"])
def test_a_missing_path_is_not_looked_for_on_the_hub(source, hub, tmp_path, monkeypatch):
    (tmp_path / "a" / "b").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ModelError, match="There is no model at"):
        model_file(source)
    assert hub.requests == []


def test_safetensors_are_downloaded_once_and_not_kept(hub, checkpoint, gguf_file, cache, capfd):
    hub.files = {file.name: file.read_bytes() for file in checkpoint.iterdir()}
    file = model_file("acme/tiny")
    assert file.read_bytes() == gguf_file.read_bytes()
    assert not list(cache.rglob("*.safetensors"))
    out, err = capfd.readouterr()
    assert out == ""
    assert "Downloading acme/tiny" in err
    hub.requests.clear()
    assert model_file("acme/tiny") == file
    assert hub.requests == []


def test_an_unsupported_model_is_refused_before_its_weights(hub):
    hub.files = {"config.json": b'{"model_type": "bert"}', "model.safetensors": b"large"}
    with pytest.raises(ModelError, match="architecture 'bert'"):
        model_file("acme/tiny")
    assert not any("safetensors" in path for path in hub.requests)


def test_a_gguf_file_is_chosen_or_named(hub):
    hub.files = {"m-F16.gguf": b"f16", "m-Q4_K_M.gguf": b"q4", "a-mmproj-Q4_K_M.gguf": b"vision"}
    assert model_file("acme/tiny").read_bytes() == b"q4"
    assert model_file("acme/tiny/m-F16.gguf").read_bytes() == b"f16"
    with pytest.raises(ModelError, match=r"choose one of m-F16\.gguf, m-Q4_K_M\.gguf"):
        model_file("acme/tiny/other.gguf")


def test_all_parts_of_a_split_model_are_fetched(hub):
    parts = ["m-00001-of-00002.gguf", "m-00002-of-00002.gguf"]
    hub.files = {f"big/{part}": b"part" for part in parts}
    file = model_file("acme/tiny")
    assert file.name == parts[0]
    assert sorted(path.name for path in file.parent.iterdir()) == parts


def test_unknown_and_empty_repositories(hub):
    with pytest.raises(ModelError, match="no repository acme/other"):
        model_file("acme/other")
    with pytest.raises(ModelError, match="neither GGUF nor safetensors"):
        model_file("acme/tiny")


@pytest.mark.slow
def test_no_network(hub):
    hub.shutdown()
    hub.server_close()
    with pytest.raises(ModelError, match="check the network"):
        model_file("acme/tiny")
