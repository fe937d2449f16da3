"""Formats with no reader. Most have a role and content, and would pass for a chat with no calls."""

import json

import pytest

from tests.transcripts.samples import (
    GEMINI_HEADER,
    codex,
    codex_said,
    load_one,
    refusal,
    reply,
    result,
    user,
    write,
)

DONE = reply("Done.")
LS = {"name": "ls", "arguments": {}}


def said(role, **fields):
    return {"role": role, **fields}


UNKNOWN = {
    "OpenHands events": [
        {"id": 0, "source": "user", "message": "List.", "action": "message", "args": {"content": "List."}},
        {"id": 1, "source": "agent", "message": "Running ls", "action": "run", "args": {"command": "ls"}},
        {"id": 2, "source": "agent", "message": "Ran ls", "observation": "run", "content": "a.py", "cause": 1},
    ],
    "OpenHands SDK events": [
        {"kind": "MessageEvent", "source": "user", "llm_message": user([{"type": "text", "text": "List."}])},
        {"kind": "ActionEvent", "source": "agent", "action": {"command": "ls"}, "tool_call": LS},
    ],
    "Inspect": {
        "version": 2,
        "eval": {"task": "t"},
        "plan": {"steps": [{"solver": "generate", "params": {}}]},
        "samples": [
            {
                "input": [{**user(), "source": "input"}],
                "messages": [
                    {**user(), "source": "input"},
                    said("assistant", content="", source="generate", tool_calls=[{"id": "a", "function": "ls"}]),
                    {**result("a"), "function": "ls"},
                ],
            }
        ],
    },
    "AI SDK": [
        user(),
        reply([{"type": "tool-call", "toolCallId": "a", "toolName": "ls", "input": {}}]),
        said("tool", content=[{"type": "tool-result", "toolCallId": "a", "output": "a.py"}]),
    ],
    "AI SDK invocations": [user(), {**DONE, "toolInvocations": [{"toolName": "ls", "result": "a.py"}]}],
    "AI SDK parts": [user(), {**DONE, "parts": [{"type": "tool-ls", "toolCallId": "a", "output": "a.py"}]}],
    "Gemini API": [said("user", parts=[{"text": "List."}]), said("model", parts=[{"functionCall": LS}])],
    "smolagents": [user(), DONE, said("tool-call", content="ls"), said("tool-response", content="a.py")],
    "Goose": [user(), reply([{"type": "toolRequest", "id": "a", "toolCall": {"value": LS}}])],
    "camel case": [user(), {**reply(""), "toolCalls": [LS]}, said("tool", content="a.py", toolCallId="a"), DONE],
    "calls as the content": [user(), reply([{"id": "a", **LS}]), user([{"call_id": "a", "content": "a.py"}]), DONE],
    "results inside the calls": [user(), {**DONE, "tool_calls": [{**LS, "result": "a.py"}]}],
    "results with no call": [user(), {**reply(""), "actions": [LS]}, result("a"), DONE],
    "calls between the messages": [user(), {"type": "tool_use", **LS}, DONE],
    "pydantic-ai": [
        {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": "List."}]},
        {"kind": "response", "parts": [{"part_kind": "tool-call", "tool_name": "ls", "args": {}}]},
    ],
    "AutoGen": [
        {"type": "TextMessage", "source": "user", "content": "List."},
        {"type": "ToolCallRequestEvent", "source": "assistant", "content": [{"id": "a", **LS}]},
    ],
    "Semantic Kernel": [said("user", items=[{"text": "List."}]), said("assistant", items=[LS])],
    "LlamaIndex": [
        said("user", additional_kwargs={}, blocks=[{"block_type": "text", "text": "List."}]),
        said("assistant", additional_kwargs={}, blocks=[{"block_type": "tool_call", "tool_name": "ls"}]),
    ],
    "ShareGPT": {"conversations": [{"from": "human", "value": "List."}, {"from": "gpt", "value": "Done."}]},
    "a fork of Codex": [*codex(), {**codex_said("assistant", "Done."), "type": "item"}],
    "a fork of Gemini CLI": {
        **GEMINI_HEADER,
        "messages": [{"type": "user", "content": "List."}, {"type": "qwen", "content": "Done."}],
    },
}


@pytest.mark.parametrize("name", UNKNOWN)
def test_an_unknown_format_is_refused_as_such(name, tmp_path):
    message = refusal(write(tmp_path / "run.json", json.dumps(UNKNOWN[name])))
    assert "this is an unknown format" in message
    assert "Convert it to OpenAI chat messages" in message


@pytest.mark.parametrize(
    "extra", [{"tool_calls": None}, {"function_call": None}, {"toolCalls": []}, {"tool_uses": 0}, {"tools": ["ls"]}]
)
def test_a_chat_that_has_only_room_for_calls_is_read(extra):
    assert load_one([user(), {**DONE, **extra}]).turns == 1
