"""A loopback server that gives a provider's recorded responses, in order, and keeps what it is sent."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import yaml

RECORDINGS = Path(__file__).parents[3] / "shared" / "recordings"


@dataclass
class Recorded:
    """One response, and the request that the provider answered with it, where the recording has that."""

    body: bytes
    status: int = 200
    content_type: str = "application/json"
    request: dict | None = None

    @classmethod
    def of(cls, payload, status=200):
        return cls(json.dumps(payload).encode(), status)

    @classmethod
    def stream(cls, events):
        lines = (
            f"event: {e['type']}\ndata: {json.dumps(e)}" if "type" in e else f"data: {json.dumps(e)}" for e in events
        )
        return cls("".join(f"{line}\n\n" for line in lines).encode(), content_type="text/event-stream")

    @property
    def is_stream(self):
        return "stream" in self.content_type


def read_recording(path):
    if path.suffix == ".json":
        payload = json.loads(path.read_bytes())
        return [Recorded.of(payload, payload.get("error", {}).get("code", 200))]
    if path.suffix == ".txt":
        return [Recorded.stream([json.loads(line) for line in path.read_bytes().splitlines() if line.strip()])]
    recorded = []
    for each in yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))["interactions"]:
        request, response = each["request"], each["response"]
        body = json.dumps(response["parsed_body"]) if "parsed_body" in response else response["body"]["string"]
        body = body if isinstance(body, bytes) else body.encode()
        asked = request.get("parsed_body") or json.loads(request["body"])
        recorded.append(Recorded(body, response["status"]["code"], response["headers"]["content-type"][0], asked))
    return recorded


class Playback:
    """`responses` is a list, or a function of a request's path and body."""

    def __init__(self, responses):
        self.requests = []
        remaining = None if callable(responses) else iter(responses)
        spent = Recorded.of({"error": {"message": "the recording has ended"}}, 418)
        playback = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                playback.requests.append(body)
                response = next(remaining, spent) if remaining else responses(self.path, body)
                self.send_response(response.status)
                self.send_header("Content-Type", response.content_type)
                self.send_header("Content-Length", len(response.body))
                self.end_headers()
                self.wfile.write(response.body)

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self._server.shutdown()
        self._server.server_close()
