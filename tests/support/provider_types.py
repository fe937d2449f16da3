"""What the fake provider is told to say, what it saw, and the rules that the protocols share."""

import json
import math
from collections import Counter
from dataclasses import dataclass, field

BYTES_PER_TOKEN = 3.6
MESSAGE_TOKENS = 4
IMAGE_TOKENS = 800
PDF_START = "JVBERi0"
"""In base64."""


@dataclass
class Say:
    """A reply. Each call is (name, arguments) or (name, arguments, id); arguments may be a raw string."""

    text: str = ""
    calls: list = field(default_factory=list)
    thinking: str | None = None
    finish: str | None = None
    cached_tokens: int = 0
    delay: float = 0
    break_stream: bool = False
    stall: bool = False
    """Send the first half, and then nothing."""
    trickle: bool = False
    """Send a byte that says nothing twenty times a second, for ever."""
    refusal: str | None = None
    blocks: list = field(default_factory=list)
    """Anthropic's content blocks, which come after the thinking and before the text."""


@dataclass
class Fail:
    """An HTTP error, sent in the protocol's own shape."""

    status: int
    message: str
    headers: dict = field(default_factory=dict)
    code: str | None = None


@dataclass
class Seen:
    """One request. `messages` has the same shape in every protocol; header names are in lower case."""

    protocol: str
    body: dict = field(repr=False)
    headers: dict = field(repr=False)
    stream: bool
    tokens: int
    tools: list
    messages: list
    text: str = field(repr=False)


class History:
    """A request as it is read. Problems are collected, not raised, so that a refused one is seen whole."""

    def __init__(self):
        self.messages = []
        self.schemas = []
        self.images = 0
        self.found = []
        """What the provider's own tools gave."""
        self.resumes = False
        """Whether the last message is a turn that the provider paused."""
        self.problems = []
        # Kept beside the messages so that tests can compare those without knowing any id.
        self._ids = []

    def require(self, condition, problem):
        if not condition:
            self.problems.append(problem)

    def allow_keys(self, message, allowed):
        unknown = sorted(set(message) - allowed)
        self.require(not unknown, f"unknown keys on a message: {', '.join(unknown)}")

    def add_tool(self, name, description, parameters):
        self.schemas.append({"name": name, "description": description or "", "parameters": parameters})

    def add(self, role, content, call_id=None):
        self.messages.append({"role": role, "content": content})
        self._ids.append(call_id)

    def add_assistant(self, content, calls):
        for name, arguments, _ in calls:
            self.require(isinstance(arguments, dict), f"the arguments of {name} are not a JSON object")
        self.messages.append({"role": "assistant", "content": content, "calls": [c[:2] for c in calls]})
        self._ids.append([c[2] for c in calls])

    def check(self, body):
        roles = [m["role"] for m in self.messages if m["role"] != "system"]
        self.require(roles[:1] == ["user"], "the first non-system message must be the user's")
        self.require(roles[-1:] != ["assistant"] or self.resumes, "the last message must not be the assistant's")
        self.require(body.get("tools") != [], "tools must not be an empty list")
        self._check_pairs()
        used_tools = any(m.get("calls") for m in self.messages)
        self.require(self.schemas or not used_tools, "tool history with no tools defined")

    def _check_pairs(self):
        calls, results = [], Counter()
        end = ({"role": None}, None)
        for message, ids in [*zip(self.messages, self._ids, strict=True), end]:
            if message["role"] == "tool":
                self.require(ids in calls, f"result {ids} has no call directly before it")
                results[ids] += 1
                continue
            for call in calls:
                self.require(
                    results[call] == calls.count(call) == 1,
                    f"call {call} needs exactly one result of its own directly after it, got {results[call]}",
                )
            calls, results = ids or [], Counter()

    def seen(self, protocol, body, headers):
        parts = []
        for message in self.messages:
            parts += [message["content"], *(as_json(arguments) for _, arguments in message.get("calls", []))]
        tokens = count_tokens(*parts, *map(as_json, [*self.schemas, *self.found]))
        return Seen(
            protocol=protocol,
            body=body,
            headers=headers,
            stream=bool(body.get("stream")),
            tokens=tokens + MESSAGE_TOKENS * len(self.messages) + IMAGE_TOKENS * self.images,
            tools=[schema["name"] for schema in self.schemas],
            messages=self.messages,
            text="\n".join(filter(None, parts)),
        )


def as_json(value):
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def from_json(text):
    """The parsed value, or the text itself where it is not JSON."""
    try:
        return json.loads(text)
    except ValueError:
        return text


def count_tokens(*texts):
    return math.ceil(len("".join(texts).encode(errors="surrogatepass")) / BYTES_PER_TOKEN)


def reply_tokens(say):
    return count_tokens(say.text, say.thinking or "", *(as_json(call[1]) for call in say.calls))


def calls_with_ids(say, prefix):
    """The calls of a reply as (name, arguments as text, id)."""
    return [
        (name, as_json(arguments), given[0] if given else f"{prefix}_{index}")
        for index, (name, arguments, *given) in enumerate(say.calls)
    ]


def pieces(text):
    """Up to four chunks however long the text is, so that long replies stay quick to stream."""
    size = math.ceil(len(text) / 4) or 1
    return [text[start : start + size] for start in range(0, len(text), size)]
