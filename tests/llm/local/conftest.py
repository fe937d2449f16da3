"""A tiny random llama checkpoint, and a loopback hub to serve it from."""

import hashlib
import json
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from strategraph.llm.local.server import stop_all

WIDTH, HEADS, KV_HEADS, INNER = 64, 4, 2, 96
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<filename>"]


def write_checkpoint(folder):
    np = pytest.importorskip("numpy")
    # Byte-level BPE gives each unprintable byte a character from U+0100 on.
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    tokens = [*SPECIAL, *map(chr, printable), *map(chr, range(256, 512 - len(printable))), "in"]
    config = {
        "model_type": "llama",
        "hidden_size": WIDTH,
        "intermediate_size": INNER,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KV_HEADS,
        "num_hidden_layers": 1,
        "max_position_embeddings": 16384,
        "rms_norm_eps": 1e-5,
        "vocab_size": len(tokens),
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    tokenizer = {
        "added_tokens": [{"id": i, "content": text, "special": True} for i, text in enumerate(SPECIAL)],
        "pre_tokenizer": {"pretokenizers": [{"type": "Digits", "individual_digits": True}, {"type": "ByteLevel"}]},
        "model": {"type": "BPE", "vocab": {text: i for i, text in enumerate(tokens)}, "merges": [["i", "n"]]},
    }
    kv_width = WIDTH // HEADS * KV_HEADS
    layer = {
        "input_layernorm": (WIDTH,),
        "post_attention_layernorm": (WIDTH,),
        "self_attn.q_proj": (WIDTH, WIDTH),
        "self_attn.k_proj": (kv_width, WIDTH),
        "self_attn.v_proj": (kv_width, WIDTH),
        "self_attn.o_proj": (WIDTH, WIDTH),
        "mlp.gate_proj": (INNER, WIDTH),
        "mlp.up_proj": (INNER, WIDTH),
        "mlp.down_proj": (WIDTH, INNER),
    }
    shapes = {"embed_tokens": (len(tokens), WIDTH), "norm": (WIDTH,)}
    shapes |= {f"layers.0.{name}": shape for name, shape in layer.items()}
    random, header, data, weights = np.random.default_rng(0), {}, b"", {}
    for name, shape in shapes.items():
        weights[name] = random.normal(0, 0.1, shape).astype("<f4")
        if name == "embed_tokens":
            # Alone, the bytes above ASCII are not UTF-8. This keeps the model from choosing them.
            weights[name][len(SPECIAL) + 94 :] = 0
        bfloat16 = (weights[name].view("<u4") >> 16).astype("<u2").tobytes()
        offsets = [len(data), len(data) + len(bfloat16)]
        header[f"model.{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": offsets}
        data += bfloat16
    encoded = json.dumps(header).encode()
    folder.mkdir()
    (folder / "model.safetensors").write_bytes(len(encoded).to_bytes(8, "little") + encoded + data)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return weights


@pytest.fixture
def cache(tmp_path, monkeypatch):
    pytest.importorskip("gguf")
    pytest.importorskip("xllamacpp")
    monkeypatch.setenv("STRATEGRAPH_CACHE", str(tmp_path / "cache"))
    yield tmp_path / "cache"
    stop_all()


@pytest.fixture
def weights(tmp_path, cache):
    return write_checkpoint(tmp_path / "tiny")


@pytest.fixture
def checkpoint(tmp_path, weights):
    return tmp_path / "tiny"


@pytest.fixture
def gguf_file(tmp_path, checkpoint):
    from strategraph.llm.local.convert import convert

    convert(checkpoint, tmp_path / "tiny.gguf", "tiny")
    return tmp_path / "tiny.gguf"


@pytest.fixture
def post():
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def send(server, path, body):
        headers = {"Authorization": f"Bearer {server.api_key}", "Content-Type": "application/json"}
        url = server.api_base.removesuffix("/v1") + path
        with opener.open(urllib.request.Request(url, json.dumps(body).encode(), headers), timeout=120) as reply:
            return json.load(reply)

    return send


class HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        path, files = self.path.partition("?")[0], self.server.files
        name = path.removeprefix("/acme/tiny/resolve/main/")
        status, headers = 200, {"X-Repo-Commit": "0" * 40}
        if path == "/api/models/acme/tiny/tree/main":
            listing = [{"type": "file", "path": key, "size": len(files[key]), "oid": "0"} for key in files]
            body = json.dumps(listing).encode()
        elif name in files:
            body = files[name]
        else:
            status, headers, body = 404, {"X-Error-Code": "RepoNotFound"}, b""
        self.send_response(status)
        headers |= {"ETag": hashlib.sha256(body).hexdigest(), "Content-Length": str(len(body))}
        for key, value in headers.items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *args):
        pass


@pytest.fixture
def hub(cache, tmp_path, monkeypatch):
    """A hub whose one repository, acme/tiny, holds `hub.files`."""
    from huggingface_hub import constants

    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.files, server.requests = {}, []
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
