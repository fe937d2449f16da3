"""The same small run in every format: list the files, count the lines, answer."""

import json

from strategraph.experiments import load_transcripts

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


SAMPLES = {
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
