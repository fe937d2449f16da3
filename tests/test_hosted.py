"""What only a provider can confirm. docs/testing.md says how to run these; with no model named, they use loopback.

With `--hosted-window 4096`, local/HuggingFaceTB/SmolLM2-360M-Instruct passes typed output, the compression and the
overflow. It fails the tool loop and streaming, where it answers without reading the file, and cannot see the pictures.
"""

import base64
import json
import re
import struct
import zlib

import pydantic
import pytest

from strategraph import Agent, ContextOverflowError, Image, Message, Model
from strategraph.compression import WholeHistory, messages_over
from strategraph.nodes import Compress
from strategraph.strategies import single_run, single_run_with_history_compression
from tests.support.agents import assert_valid, events_of, model_at, page
from tests.support.provider import Provider, Say

pytestmark = pytest.mark.hosted

REPLY_TOKENS = 1_000
TOKENS_A_RUN = 10_000
UNKNOWN_PRICE = 2e-6
"""Dollars a token, for a model that litellm has no price for."""
COLOURS = {"red": b"\xff\0\0", "blue": b"\0\0\xff"}


class Wallet:
    """Keeps all the tests within one budget, give or take the last call."""

    def __init__(self, budget):
        self.budget, self.spent, self.tokens = budget, 0.0, 0

    def __call__(self, event):
        if event.type == "model_call":
            tokens, cost = event.data["input_tokens"] + event.data["output_tokens"], event.data["cost"]
            self.tokens += tokens
            self.spent += tokens * UNKNOWN_PRICE if cost is None else cost

    def agent(self, model, tools=(), **settings):
        price = self.spent / self.tokens if self.spent else UNKNOWN_PRICE
        tokens = min(TOKENS_A_RUN, int((self.budget - self.spent) / price))
        if tokens <= 0:
            pytest.fail(f"${self.spent:.4f} is spent, of --hosted-budget={self.budget}.")
        return Agent(model, tools, on_event=self, max_tokens=tokens, max_steps=20, **settings)


@pytest.fixture(scope="module")
def wallet(pytestconfig):
    return Wallet(pytestconfig.getoption("hosted_budget"))


def pytest_generate_tests(metafunc):
    if "model" in metafunc.fixturenames:
        named = metafunc.config.getoption("hosted_model")
        metafunc.parametrize("model", [named] if named else ["openai", "anthropic"], indirect=True)


@pytest.fixture
def model(request):
    option = request.config.getoption
    if option("hosted_model"):
        settings = {"api_base": option("hosted_api_base"), "context_window": option("hosted_window")}
        yield Model(request.param, max_tokens=REPLY_TOKENS, **settings)
    else:
        with Provider(stand_in, window=8_000) as provider:
            yield model_at(provider, request.param, max_tokens=REPLY_TOKENS, context_window=8_000)


def stand_in(seen):
    """It knows only what is in the request, so what we fail to send fails the test."""
    last = seen.messages[-1]["content"]
    for colour in COLOURS:
        if base64.b64encode(square(colour)).decode() in json.dumps(seen.body):
            return colour
    if person := re.search(r"(\w+) is (\d+) years old", seen.text):
        form = {"name": person[1], "age": int(person[2])}
        return Say(calls=[(seen.tools[0], form)]) if seen.tools else "Noted."
    if code := re.search(r"door code is \d+", seen.text):
        return f"The {code[0]}."
    if (path := re.search(r"\w+\.txt", last)) and "read_file" in seen.tools:
        return Say(calls=[("read_file", {"path": path[0]})])
    return "I do not know."


def square(colour, side=64):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress((b"\0" + COLOURS[colour] * side) * side)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(pixels) + chunk(b"IEND")


def reader(files):
    def read_file(path: str) -> str:
        """Read a text file."""
        return files.pop(path, "There is no such file.")  # Only once, so that a later answer comes from the history.

    return read_file


TASK = "Use the read_file tool to read notes.txt. What is the door code?"


async def test_a_tool_loop(model, wallet):
    files = {"notes.txt": "To find the door code, read codes.txt.", "codes.txt": "The door code is 4172."}
    result = await wallet.agent(model, [reader(files)]).run(TASK)
    assert files == {}
    assert "4172" in result.output
    assert_valid(result.messages)
    assert not any(call.get("estimated_usage") for call in events_of(result, "model_call"))


async def test_streaming(model, wallet):
    pieces = []
    async with wallet.agent(model, [reader({"notes.txt": "The door code is 4172."})]).stream(TASK) as stream:
        async for event in stream:
            if event.type in ("tool_finished", "retry"):
                pieces.clear()
            elif event.type == "token" and event.data["kind"] == "text":
                pieces.append(event.data["text"])
    assert "4172" in stream.result.output
    assert "".join(pieces) == stream.result.output
    assert not any(call.get("estimated_usage") for call in events_of(stream.result, "model_call"))


class Person(pydantic.BaseModel):
    name: str
    age: int


async def test_typed_output(model, wallet):
    result = await wallet.agent(model, output=Person).run("Ada is 36 years old. Give her name and age.")
    assert result.output == Person(name="Ada", age=36)


@pytest.mark.parametrize("colour", COLOURS)
async def test_a_picture(model, wallet, colour):
    question = Message.user("What colour is this picture? Answer in one word.", Image.from_bytes(square(colour)))
    result = await wallet.agent(model).run(question)
    assert [name for name in COLOURS if name in result.output.lower()] == [colour]


async def test_a_compression(model, wallet):
    strategy = single_run_with_history_compression(messages_over(4))
    strategy.replace("compress", Compress(WholeHistory(), recall=False))
    agent = wallet.agent(model, [reader({"notes.txt": f"The door code is 4172.\n{page(1)}"})], strategy=strategy)
    await agent.run(TASK, session="s")
    result = await agent.run("Tell me the door code again.", session="s")
    compression = events_of(result, "compression")[0]
    assert compression["model_calls"]
    assert not compression["fell_back"]
    assert compression["after"]["tokens"] < compression["before"]["tokens"]
    assert "4172" in result.output
    assert_valid(result.messages)


async def test_the_provider_refuses_an_overflow(model, wallet):
    agent = wallet.agent(model, strategy=single_run())
    probe = (await agent.run(f"{page(1)}\nReply with the word OK.")).usage
    if not model.context_window:
        pytest.skip("The model's window is not known. Give --hosted-window.")
    words = int(model.context_window * 1.2)
    # A refusal should cost nothing, but the provider might accept the request.
    needed = wallet.spent + words * (probe.cost / probe.input_tokens if probe.cost else UNKNOWN_PRICE)
    if needed > wallet.budget:
        pytest.skip(
            f"If it were accepted, this request could cost more than is left. Give --hosted-budget={needed + 0.01:.2f}."
        )
    model.context_window *= 10  # Or our own check would refuse it first.
    with pytest.raises(ContextOverflowError) as raised:
        await agent.run("one two six ten " * (words // 4))
    assert raised.value.sent
