import errno
import json
import subprocess
import sys

import pytest

from strategraph import ModelError
from strategraph.llm.local.sources import model_file

gguf = pytest.importorskip("gguf")
np = pytest.importorskip("numpy")


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_weights_survive_with_rotary_rows_paired(gguf_file, weights):
    stored = {tensor.name: tensor for tensor in gguf.GGUFReader(gguf_file).tensors}
    values = {name: gguf.dequantize(tensor.data, tensor.tensor_type) for name, tensor in stored.items()}
    assert stored["blk.0.ffn_up.weight"].tensor_type.name == "Q8_0"
    assert stored["output_norm.weight"].tensor_type.name == "F32"
    assert np.allclose(values["blk.0.attn_v.weight"], weights["layers.0.self_attn.v_proj"], atol=0.005)
    for letter, heads in [("q", 4), ("k", 2)]:
        order = [16 * head + row + half for head in range(heads) for row in range(8) for half in (0, 8)]
        expected = weights[f"layers.0.self_attn.{letter}_proj"][order]
        assert np.allclose(values[f"blk.0.attn_{letter}.weight"], expected, atol=0.005)


def test_progress_shows_only_while_converting(checkpoint, capfd):
    first = model_file(str(checkpoint))
    out, err = capfd.readouterr()
    assert out == ""
    assert "Converting" in err
    assert "100%" in err
    assert model_file(str(checkpoint)) == first
    assert capfd.readouterr() == ("", "")


def test_a_changed_folder_is_converted_again(checkpoint):
    first = model_file(str(checkpoint))
    edit(checkpoint / "config.json", max_position_embeddings=512)
    assert model_file(str(checkpoint)).read_bytes() != first.read_bytes()


@pytest.mark.parametrize(
    ("file", "changes", "message"),
    [
        ("config.json", {"model_type": "gpt2"}, "architecture 'gpt2' is not supported"),
        ("config.json", {"rope_scaling": {"rope_type": "llama3"}}, "scaled rotary"),
        ("config.json", {"num_hidden_layers": 2}, "do not make 2 layers"),
        ("config.json", {"hidden_size": None}, "Cannot read"),
        ("config.json", {"max_position_embeddings": -1}, "Cannot read"),
        ("tokenizer.json", {"pre_tokenizer": {"type": "Metaspace"}}, "tokenizer is not supported"),
    ],
)
def test_unsupported_checkpoints_are_refused(checkpoint, cache, file, changes, message):
    edit(checkpoint / file, **changes)
    with pytest.raises(ModelError, match=message):
        model_file(str(checkpoint))
    assert not list(cache.rglob("*.gguf"))


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "tokenizer.json"])
@pytest.mark.parametrize("keep", [0, 20, -5])
def test_truncated_files_are_named(checkpoint, name, keep):
    (checkpoint / name).write_bytes((checkpoint / name).read_bytes()[:keep])
    with pytest.raises(ModelError, match=f"Cannot read {name}"):
        model_file(str(checkpoint))


@pytest.mark.parametrize(
    ("failure", "raised", "message"),
    [
        (KeyboardInterrupt("stop"), KeyboardInterrupt, "stop"),
        (OSError(errno.ENOSPC, "No space left"), ModelError, "No space left.*STRATEGRAPH_CACHE"),
    ],
)
def test_a_failed_conversion_leaves_nothing(checkpoint, cache, monkeypatch, failure, raised, message):
    def fail(*args):
        raise failure

    with monkeypatch.context() as patch:
        patch.setattr(gguf.GGUFWriter, "write_tensor_data", fail)
        with pytest.raises(raised, match=message):
            model_file(str(checkpoint))
    assert not list(cache.rglob("*.gguf"))
    assert model_file(str(checkpoint)).is_file()


@pytest.mark.slow
def test_a_killed_conversion_is_redone(checkpoint, gguf_file):
    script = (
        "import gguf, os, sys; from strategraph.llm.local import serve\n"
        "gguf.GGUFWriter.write_tensor_data = lambda *args: os._exit(9)\n"
        "serve(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", script, checkpoint], capture_output=True).returncode == 9
    assert model_file(str(checkpoint)).read_bytes() == gguf_file.read_bytes()


@pytest.mark.slow
def test_processes_share_one_conversion(checkpoint):
    script = "import sys; from strategraph.llm.local.sources import model_file; model_file(sys.argv[1])"
    command = [sys.executable, "-c", script, checkpoint]
    processes = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(3)]
    assert sum(process.communicate()[1].count("Converting") for process in processes) == 1
    assert [process.returncode for process in processes] == [0, 0, 0]


def test_an_unusable_cache_names_the_setting(checkpoint, cache):
    cache.write_text("a file, not a folder")
    with pytest.raises(ModelError, match="STRATEGRAPH_CACHE"):
        model_file(str(checkpoint))
