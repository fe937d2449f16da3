"""The same small run in every format: list the files, count the lines, answer."""

import json

import pytest

from strategraph.experiments import TranscriptError, load_transcripts

TASK = "How long is café.txt? 設定"
COMMANDS = ["ls", "wc -l café.txt"]
OUTPUTS = ["café.txt", "3 café.txt"]
ANSWER = "Three lines."
SCHEMA = {"name": "bash", "description": "Run a command.", "parameters": {"type": "object", "properties": {}}}
STEPS = [(f"c{n}", command, output) for n, (command, output) in enumerate(zip(COMMANDS, OUTPUTS, strict=True))]


def user(text=TASK):
    return {"role": "user", "content": text}


def reply(text=None, *ids, command="ls"):
    function = {"name": "bash", "arguments": json.dumps({"command": command})}
    calls = [{"id": call_id, "type": "function", "function": function} for call_id in ids]
    return {"role": "assistant", "content": text, **({"tool_calls": calls} if calls else {})}


def result(call_id, text="ok"):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def chat():
    turns = [m for i, command, output in STEPS for m in (reply("Looking.", i, command=command), result(i, output))]
    return [user(), *turns, reply(ANSWER)]


def blocks():
    messages = [user()]
    for i, command, output in STEPS:
        use = {"type": "tool_use", "id": i, "name": "bash", "input": {"command": command}}
        messages.append(reply([{"type": "text", "text": "Looking."}, use]))
        messages.append(user([{"type": "tool_result", "tool_use_id": i, "content": output}]))
    return [*messages, reply([{"type": "text", "text": ANSWER}])]


def claude_line(message, message_id=None, **extra):
    return {"type": message["role"], "isSidechain": False, "message": {**message, "id": message_id}, **extra}


def claude_code():
    lines = [{"type": "summary", "summary": "Counting lines"}]
    for number, message in enumerate(blocks()):
        parts = [reply([block]) for block in message["content"]] if message["role"] == "assistant" else [message]
        lines += [claude_line(part, f"m{number}") for part in parts]
    return lines


def responses():
    def said(text):
        return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}

    items = []
    for i, command, output in STEPS:
        call = {"type": "function_call", "call_id": i, "name": "bash", "arguments": json.dumps({"command": command})}
        items += [said("Looking."), call, {"type": "function_call_output", "call_id": i, "output": output}]
    request = {"input": TASK, "tools": [{"type": "function", **SCHEMA}, {"type": "web_search"}]}
    return {"responses_create_params": request, "response": {"output": [*items, said(ANSWER)]}}


def swe_agent():
    history = [user([{"type": "text", "text": TASK}])]
    for i, command, output in STEPS:
        history.append({**reply("Looking.", i, command=command), "agent": "main", "action": command})
        history.append({"role": "tool", "content": [{"type": "text", "text": output}], "tool_call_ids": [i]})
    return {"trajectory": [], "history": [*history, reply(ANSWER)]}


def fenced():
    messages = [user()]
    for _, command, output in STEPS:
        messages += [reply(f"Looking.\n\n```bash\n{command}\n```"), user(output)]
    return {"trajectory_format": "mini-swe-agent-1", "messages": [*messages, reply(ANSWER)]}


def atif():
    steps = [{"source": "user", "message": TASK}]
    for i, command, output in STEPS:
        calls = [{"tool_call_id": i, "function_name": "bash", "arguments": {"command": command}}]
        observation = {"results": [{"source_call_id": i, "content": output}]}
        steps.append({"source": "agent", "message": "Looking.", "tool_calls": calls, "observation": observation})
    steps.append({"source": "agent", "message": ANSWER})
    agent = {"tool_definitions": [{"type": "function", "function": SCHEMA}]}
    return {"agent": agent, "steps": [{"step_id": n, **step} for n, step in enumerate(steps, 1)]}


def session():
    records = [{**user(), "origin": "user"}]
    for i, command, output in STEPS:
        calls = [{"id": i, "name": "bash", "arguments": json.dumps({"command": command})}]
        records += [
            {**reply("Looking."), "origin": "model", "tool_calls": calls},
            {**result(i, output), "origin": "tool"},
        ]
    records.append({**reply(ANSWER), "origin": "model"})
    entries = [("tools", {"tools": [SCHEMA]}), *(("message", {"id": n, **r}) for n, r in enumerate(records, 1))]
    common = {"session": "s", "run": "r", "scope": "", "step": 0, "time": 0.0, "version": 1}
    return [{**common, "seq": seq, "type": kind, "data": data} for seq, (kind, data) in enumerate(entries, 1)]


def codex_line(kind, **payload):
    return {"timestamp": "2025-01-01T00:00:00Z", "type": kind, "payload": payload}


def codex_said(role, text):
    return codex_line("response_item", type="message", role=role, content=[{"type": "input_text", "text": text}])


def codex():
    items = [{"type": "response_item", "payload": item} for item in responses()["response"]["output"]]
    on_screen = codex_line("event_msg", type="user_message", message=TASK)
    return [codex_line("session_meta", id="s"), codex_said("user", TASK), on_screen, *items]


GEMINI_HEADER = {"sessionId": "s", "projectHash": "p"}


def gemini_records():
    records = [{"id": "task", "type": "user", "content": [{"text": TASK}]}]
    for i, command, output in STEPS:
        answer = {"functionResponse": {"id": i, "name": "bash", "response": {"output": output}}}
        call = {"id": i, "name": "bash", "args": {"command": command}, "result": [answer], "status": "success"}
        records.append({"id": f"reply-{i}", "type": "gemini", "content": "Looking.", "toolCalls": [call]})
    return [*records, {"id": "answer", "type": "gemini", "content": ANSWER}]


def pi_line(line_id, parent, role, content=None, **extra):
    return {
        "type": "message",
        "id": line_id,
        "parentId": parent,
        "message": {"role": role, "content": content, **extra},
    }


def pi():
    lines = [{"type": "session", "id": "s", "timestamp": "t", "cwd": "/"}, pi_line("task", None, "user", TASK)]
    for i, command, output in STEPS:
        call = {"type": "toolCall", "id": i, "name": "bash", "arguments": {"command": command}}
        lines.append(pi_line(i, lines[-1]["id"], "assistant", [{"type": "text", "text": "Looking."}, call]))
        lines.append(pi_line(f"{i}r", i, "toolResult", [{"type": "text", "text": output}], toolCallId=i))
    return [*lines, pi_line("answer", lines[-1]["id"], "assistant", [{"type": "text", "text": ANSWER}])]


def langchain():
    messages = [{"type": "human", "content": TASK}]
    for i, command, output in STEPS:
        calls = [{"type": "tool_call", "id": i, "name": "bash", "args": {"command": command}}]
        messages.append({"type": "ai", "content": "Looking.", "tool_calls": calls})
        messages.append({"type": "tool", "content": output, "tool_call_id": i, "artifact": {"never": "sent"}})
    return {"messages": [*messages, {"type": "ai", "content": ANSWER}]}


def otel():
    messages = [{"role": "user", "parts": [{"type": "text", "content": TASK}]}]
    for i, command, output in STEPS:
        call = {"type": "tool_call", "id": i, "name": "bash", "arguments": {"command": command}}
        messages.append({"role": "assistant", "parts": [{"type": "text", "content": "Looking."}, call]})
        messages.append({"role": "tool", "parts": [{"type": "tool_call_response", "id": i, "response": output}]})
    return [*messages, {"role": "assistant", "parts": [{"type": "text", "content": ANSWER}]}]


def bedrock():
    messages = [user([{"text": TASK}, {"cachePoint": {"type": "default"}}])]
    for i, command, output in STEPS:
        use = {"toolUse": {"toolUseId": i, "name": "bash", "input": {"command": command}}}
        messages.append(reply([{"text": "Looking."}, use]))
        messages.append(user([{"toolResult": {"toolUseId": i, "content": [{"text": output}]}}]))
    spec = {"name": "bash", "description": SCHEMA["description"], "inputSchema": {"json": SCHEMA["parameters"]}}
    output = {"message": reply([{"text": ANSWER}])}
    return {"messages": messages, "toolConfig": {"tools": [{"toolSpec": spec}]}, "output": output}


SAMPLES = {
    "codex": codex,
    "gemini-cli": lambda: {**GEMINI_HEADER, "messages": gemini_records()},
    "pi": pi,
    "langchain": langchain,
    "otel-genai": otel,
    "bedrock": bedrock,
    "openai-chat": chat,
    "anthropic": lambda: {"messages": blocks(), "tools": [{"name": "bash", "input_schema": SCHEMA["parameters"]}]},
    "claude-code": claude_code,
    "openai-responses": responses,
    "swe-agent": swe_agent,
    "fenced-commands": fenced,
    "atif": atif,
    "strategraph": session,
}


def as_lines(values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values)


def as_file(value):
    return as_lines(value) if isinstance(value, list) else json.dumps(value, ensure_ascii=False, indent=1)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def load_one(source):
    (transcript,) = load_transcripts(source)
    assert_valid(transcript)
    return transcript


def refusal(*sources):
    with pytest.raises(TranscriptError) as caught:
        load_transcripts(*sources)
    return str(caught.value)


def texts(transcript):
    return [message.content for message in transcript.messages]


def calls_of(transcript):
    return [call for message in transcript.messages for call in message.tool_calls]


def roles(transcript):
    return " ".join(message.role for message in transcript.messages)


def assert_valid(transcript):
    assert next(message.role for message in transcript.messages if message.role != "system") == "user"
    assert "assistant assistant" not in roles(transcript)
    due = []
    for message in transcript.messages:
        if message.role == "tool":
            assert due.pop(0) == message.tool_call_id
        else:
            assert not due
            due = [call.id for call in message.tool_calls]
            assert all(due)
            assert len(set(due)) == len(due)
    assert not due
