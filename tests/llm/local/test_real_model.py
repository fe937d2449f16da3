import json
import os

import pytest

from strategraph.llm.local import serve

pytest.importorskip("xllamacpp")
pytestmark = pytest.mark.model

SOURCE = "HuggingFaceTB/SmolLM2-360M-Instruct"
READ_FILE = {
    "name": "read_file",
    "description": "Read a text file.",
    "parameters": {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
}
SYSTEM = (
    "You answer questions about files. Always read the file first. For a question about a.txt, reply:\n"
    '<tool_call>[{"name": "read_file", "arguments": {"path": "a.txt"}}]</tool_call>'
)


@pytest.fixture(scope="module")
def litellm():
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    import litellm

    return litellm


def ask(litellm, messages, stream=False):
    server = serve(SOURCE)
    response = litellm.completion(
        model="openai/local",
        api_base=server.api_base,
        api_key=server.api_key,
        messages=messages,
        tools=[{"type": "function", "function": READ_FILE}],
        parallel_tool_calls=False,
        temperature=0,
        max_tokens=60,
        max_retries=0,
        stream=stream,
    )
    return (litellm.stream_chunk_builder(list(response)) if stream else response).choices[0].message


@pytest.mark.parametrize("stream", [False, True])
def test_it_calls_a_tool_and_answers_from_the_result(litellm, stream):
    messages = [
        {"role": "system", "content": SYSTEM},
        {"role": "user", "content": "Use the read_file tool to read notes.txt. What is the launch code?"},
    ]
    reply = ask(litellm, messages, stream)
    (call,) = reply.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("read_file", {"path": "notes.txt"})
    result = {"role": "tool", "tool_call_id": call.id, "content": "The launch code is 7391."}
    answer = ask(litellm, [*messages, reply.model_dump(), result], stream)
    assert not answer.tool_calls
    assert "7391" in answer.content


def test_an_overflow_is_recognised(litellm):
    assert serve(SOURCE).context_window == 8192
    with pytest.raises(litellm.ContextWindowExceededError):
        ask(litellm, [{"role": "user", "content": "word " * 9000}])


def test_bytes_that_the_vocabulary_lacks_do_not_stop_the_server(post):
    server, text = serve(SOURCE), "".join(map(chr, range(32))) + "\U000e0041\U0010ffff 日本語"
    chat = {"messages": [{"role": "user", "content": text}], "max_tokens": 1, "temperature": 0}
    assert post(server, "/v1/chat/completions", chat)["usage"]["completion_tokens"] == 1
