"""A strict fake LLM provider on loopback, for real litellm to talk to.

It speaks the OpenAI chat, Anthropic Messages and Ollama protocols and refuses the histories that real providers
refuse, so a test that passes has also shown that every request it made was well formed.
"""

import itertools
import json
import socket
import socketserver
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler

from tests.support import provider_anthropic, provider_ollama, provider_openai
from tests.support.provider_types import Fail, History, Say, Seen

__all__ = ["Fail", "Provider", "Say", "Seen"]

ROUTES = {"/chat/completions": provider_openai, "/v1/messages": provider_anthropic, "/api/chat": provider_ollama}


class Provider:
    """Answers from `script`: a list taken in order, or a function of the request (`Seen`).

    An answer is a str, a `Say` or a `Fail`. Only requests that pass the checks and fit in `window` tokens
    reach the script; `overflow` replaces the provider's usual answer to those that do not fit.
    """

    def __init__(self, script, window=None, overflow=None, api_key="test-key"):
        self.window = window
        self.overflow = overflow
        self.api_key = api_key
        self.requests = []
        self.accepted = []
        self.invalid = []
        self.overflows = 0
        self._script = script if callable(script) else _in_order(list(script))
        self._errors = []
        self._lock = threading.Lock()

    def __enter__(self):
        self._server = _Server(self._answer)
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exc_info):
        self._server.stop()
        self._thread.join()
        # Also when the block raised: that is usually just the 400 that this error caused.
        if self._errors:
            raise self._errors[0]

    def api_base(self, protocol):
        suffix = {"openai": "/v1", "anthropic": "", "ollama": "", "ollama_chat": ""}[protocol]
        return f"http://127.0.0.1:{self._server.server_address[1]}{suffix}"

    def _answer(self, protocol, raw, headers):
        seen, problems = _read(protocol, raw, headers)
        with self._lock:
            self.requests.append(seen)
            if protocol.api_key(headers) != self.api_key:
                return seen, protocol.wrong_key()
            if problems:
                self.invalid.append("; ".join(problems))
                return seen, Fail(400, self.invalid[-1])
            window = provider_ollama.window(seen.body) if protocol is provider_ollama else self.window
            while protocol is provider_ollama and seen.tokens > window and (cut := provider_ollama.cut(seen.body)):
                seen, _ = _read(protocol, json.dumps(cut), headers)
            if window is not None and seen.tokens > window:
                self.overflows += 1
                return seen, self.overflow or protocol.overflow(seen.tokens, window)
        # Outside the lock, so that a script may block until another request arrives.
        try:
            answer = self._script(seen)
            if not isinstance(answer, str | Say | Fail):
                raise TypeError(f"an answer is a str, a Say or a Fail, not {answer!r}")
        except BaseException as error:  # pytest.fail() is not an Exception
            self._errors.append(error)
            return seen, Fail(400, f"the script raised {type(error).__name__}")
        if not isinstance(answer, Fail):
            self.accepted.append(seen)
        return seen, Say(answer) if isinstance(answer, str) else answer


def _in_order(answers):
    remaining, spent = iter(answers), Fail(400, f"the script ran out after {len(answers)} answers")
    return lambda seen: next(remaining, spent)


def _read(protocol, raw, headers):
    history, body = History(), {}
    try:
        body = {**json.loads(raw)}
        protocol.read(body, history)
        history.check(body)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        history.problems.append(f"malformed request: {error!r}")
    return history.seen(protocol.NAME, body, headers), history.problems


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    # The default backlog of 5 stalls a burst of parallel agents for a second.
    request_queue_size = 256

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.numbers = itertools.count(1)
        self.stopping = threading.Event()
        self._connections = set()

    def process_request(self, request, client_address):
        self._connections.add(request)
        super().process_request(request, client_address)

    def shutdown_request(self, request):
        self._connections.discard(request)
        super().shutdown_request(request)

    def stop(self):
        self.stopping.set()
        self.shutdown()
        # litellm pools connections: left open, one could reach this script from a later test on this port.
        for connection in self._connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        # A client that timed out or was cancelled hangs up, which is no fault of ours.
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *args):
        pass

    def do_POST(self):
        length = int(self.headers.get("content-length", 0))
        raw = self.rfile.read(length)
        if len(raw) < length:
            raise ConnectionAbortedError
        path = self.path.partition("?")[0]
        protocol = next((protocol for end, protocol in ROUTES.items() if path.endswith(end)), None)
        if path == "/api/show":
            self._send_json(200, provider_ollama.MODEL)
            return
        if protocol is None:
            self._send_json(404, {"error": {"message": f"no such route: {path}"}})
            return
        seen, answer = self.server.answer(protocol, raw, {k.lower(): v for k, v in self.headers.items()})
        if isinstance(answer, Fail):
            self._send_json(answer.status, protocol.error(answer), answer.headers)
        elif self.server.stopping.wait(answer.delay):
            self.close_connection = True
        elif answer.trickle:
            self._trickle(seen.stream)
        elif seen.stream:
            events = protocol.events(answer, seen, next(self.server.numbers))
            self._send_events(events, answer.break_stream or answer.stall)
            self.server.stopping.wait(None if answer.stall else 0)
        else:
            reply = protocol.reply(answer, seen, next(self.server.numbers))
            self._send_json(200, reply, broken=answer.break_stream)

    def _send_head(self, status, headers, broken):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.close_connection |= broken

    def _send_json(self, status, payload, headers=None, broken=False):
        data = json.dumps(payload).encode()
        usual = {"Content-Type": "application/json", "Content-Length": len(data)}
        self._send_head(status, usual | (headers or {}), broken)
        self.wfile.write(data[: len(data) // 2] if broken else data)

    def _trickle(self, stream):
        self._send_head(200, {"Content-Type": "text/event-stream" if stream else "application/json"}, True)
        while not self.server.stopping.wait(0.05):
            self.wfile.write(b"\n")

    def _send_events(self, events, broken):
        self._send_head(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"}, broken)
        # The empty chunk ends the body; without it the client knows that the stream was cut.
        for event in events[: len(events) // 2] if broken else [*events, ""]:
            data = event.encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
