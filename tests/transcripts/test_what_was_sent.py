"""A log holds more than the model was sent, or holds it in another form."""

import json

import pytest

from strategraph import Image
from strategraph.experiments import load_transcripts
from tests.transcripts import samples
from tests.transcripts.samples import (
    GEMINI_HEADER,
    TASK,
    calls_of,
    chat,
    claude_line,
    codex_line,
    codex_said,
    gemini_records,
    load_one,
    pi_line,
    reply,
    result,
    texts,
    user,
    write,
)

RUN = texts(load_one(chat()))


def origins(run):
    return [(message.content, message.origin) for message in run.messages if message.role == "user"]


def line(uuid, parent, message, message_id=None, **extra):
    return claude_line(message, message_id or uuid, **{"uuid": uuid, "parentUuid": parent, "sessionId": "s", **extra})


def turn(name, parent, **extra):
    return [line(f"{name}?", parent, user(f"{name}?"), **extra), line(name, f"{name}?", reply(name), **extra)]


def use(call_id):
    return reply([{"type": "tool_use", "id": call_id, "name": "ls", "input": {}}])


def answer(call_id):
    return user([{"type": "tool_result", "tool_use_id": call_id, "content": call_id}])


SNAPSHOT = {"type": "file-history-snapshot", "messageId": "m"}
BOUNDARY = {"type": "system", "subtype": "compact_boundary", "uuid": "cut", "parentUuid": None, "sessionId": "s"}
SUMMARY = line("sum", "cut", user("Summary"), isCompactSummary=True)
CLAUDE_TREES = {
    "a rewind": ([*turn("A", None), *turn("B", "A"), *turn("C", "A")], "A? A C? C", 2),
    "a rewind to the start": ([*turn("A", None), SNAPSHOT, *turn("B", None)], "B? B", 2),
    "a rewound note": (
        [*turn("A", None), line("n", "A", user("Note"), isMeta=True), *turn("B", "n"), *turn("C", "A")],
        "A? A C? C",
        3,
    ),
    "a prompt with no reply yet": ([*turn("A", None), SNAPSHOT, turn("B", "A")[0]], "A? A B?", 0),
    "two sessions": ([*turn("A", None), SNAPSHOT, *turn("B", None, sessionId="t")], "A? A B? B", 0),
    "a lost parent": ([*turn("A", None), *turn("B", "gone")], "A? A B? B", 0),
    "no parents": ([{**each, "parentUuid": None} for each in turn("A", None) + turn("B", None)], "A? A B? B", 0),
    "a compaction": (
        [*turn("A", None), {**BOUNDARY, "logicalParentUuid": "A"}, SUMMARY, *turn("B", "sum")],
        "A? A B? B",
        0,
    ),
    "a summary of another file": ([BOUNDARY, SUMMARY, *turn("B", "sum")], "Summary B? B", 0),
    "calls side by side": (
        [
            line("1", None, user("Go")),
            line("2", "1", use("a"), "m"),
            line("3", "2", use("b"), "m"),
            line("4", "3", answer("b")),
            line("5", "2", answer("a")),
            line("6", "5", reply("Done")),
        ],
        "Go  a b Done",
        0,
    ),
}


@pytest.mark.parametrize("name", CLAUDE_TREES)
def test_claude_code_gives_the_branch_of_its_last_reply(name):
    lines, expected, rewound = CLAUDE_TREES[name]
    run = load_one(lines)
    assert (" ".join(texts(run)), run.repairs.get("rewound message dropped", 0)) == (expected, rewound)


def test_claude_codes_own_words_are_kept_but_are_not_the_users():
    reminder = "<system-reminder>Plan first.</system-reminder>"
    mixed = user([{"type": "text", "text": reminder}, {"type": "text", "text": "Fix it."}])
    queued = {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "And test it."}}
    lines = [claude_line(user("Caveat."), isMeta=True), claude_line(mixed), queued, claude_line(reply("Done."))]
    expected = [("Caveat.", "node"), (reminder, "node"), ("Fix it.", "user"), ("And test it.", "user")]
    assert origins(load_one(lines)) == expected


PNG = b"\x89PNG\r\n\x1a\n and the rest"


@pytest.mark.parametrize(
    ("path", "found"), [("images/a.png", True), ("absent.png", False), ("../outside.png", False), ("text.png", False)]
)
def test_an_atif_picture_is_read_from_the_files_folder(path, found, tmp_path):
    for name, data in ("run/images/a.png", PNG), ("outside.png", PNG), ("run/text.png", "No picture."):
        write(tmp_path / name, data)
    document = samples.atif()
    content = [{"type": "image", "source": {"media_type": "image/png", "path": path}}]
    document["steps"][0]["message"] = document["steps"][1]["observation"]["results"][0]["content"] = content
    run = load_one(write(tmp_path / "run" / "run.json", json.dumps(document)))
    expected = ("", (Image.from_bytes(PNG),)) if found else ("[image]", ())
    assert [(message.content, message.images) for message in (run.messages[0], run.messages[2])] == [expected] * 2
    assert run.repairs == ({} if found else {"missing picture replaced": 2})


def test_codex_has_its_instructions_and_context_and_undoes_turns():
    context = "<environment_context>/home</environment_context>"
    lines = [
        codex_line("session_meta", base_instructions={"text": "Be brief."}),
        codex_said("user", context),
        *samples.codex()[1:],
        codex_said("developer", "The sandbox changed."),
        codex_said("user", "Delete it."),
        codex_said("assistant", "Deleted."),
        codex_line("event_msg", type="thread_rolled_back", num_turns=1),
    ]
    run = load_one(lines)
    assert (texts(run), run.repairs) == (["Be brief.", context, *RUN], {"rewound message dropped": 3})
    assert origins(run) == [(context, "node"), (TASK, "user")]


def test_a_codex_summary_is_kept_only_where_its_turns_are_missing():
    compacted = codex_line("compacted", message="So far:\nCounted.")
    after = [codex_said("user", "More?"), codex_said("assistant", "No.")]
    whole = [*samples.codex(), codex_said("assistant", "Counted."), compacted, *after]
    assert texts(load_one(whole)) == [*RUN, "More?", "No."]
    assert texts(load_one([compacted, *after])) == ["So far:\nCounted.", "More?", "No."]
    replaced = codex_line("compacted", message="", replacement_history=[codex_said("user", "Count.")["payload"]])
    assert texts(load_one([replaced, *after])) == ["Count.", "More?", "No."]


@pytest.mark.parametrize(
    ("mode", "limit", "sent"),
    [
        ("bytes", 5, "abc…20 chars truncated…xyz"),
        ("tokens", 1, "abcd…5 tokens truncated…wxyz"),
        ("tokens", 6, "abcdefghijklmnopqrstuvwxyz"),
    ],
)
def test_a_long_codex_result_is_cut_as_codex_cut_it(mode, limit, sent):
    lines = [codex_line("turn_context", truncation_policy={"mode": mode, "limit": limit}), *samples.codex()]
    lines[6]["payload"]["output"] = "abcdefghijklmnopqrstuvwxyz"
    assert texts(load_one(lines))[:3] == [TASK, "Looking.", sent]


def gemini(record_id, kind, content):
    return {"id": record_id, "type": kind, "content": content}


def checkpoint(*records):
    return {"$set": {"messages": list(records)}}


RECORDS = gemini_records()
RESPONSE = gemini("response", "user", RECORDS[1]["toolCalls"][0]["result"])
UNDONE = [gemini("u", "user", "Delete it."), gemini("g", "gemini", "Deleting.")]
SHORTER = [
    gemini("summary", "user", [{"text": "<state_snapshot>Counted.</state_snapshot>"}]),
    gemini("thanks", "gemini", [{"text": "Got it."}]),
    gemini("copy", "gemini", [{"text": samples.ANSWER}]),
]
COPIES = [gemini(f"copy {record['id']}", record["type"], [{"text": "Masked."}]) for record in RECORDS]
GEMINI_LOGS = {
    "a reply written twice": [RECORDS[0], gemini(RECORDS[1]["id"], "gemini", "Looking."), *RECORDS[1:]],
    "a result written twice": [*RECORDS[:2], RESPONSE, *RECORDS[2:]],
    "commands and notices": [*RECORDS, gemini("help", "user", "/help"), gemini("note", "info", "Updated.")],
    "a rewind": [*RECORDS, *UNDONE, {"$rewindTo": "u"}],
    "a cancelled turn": [*RECORDS, *UNDONE, checkpoint(*RECORDS)],
    "a cancelled turn, as a patch": [*RECORDS, *UNDONE, {"$patch": {"removeIds": ["u", "g"]}}],
    "a failed request": [*RECORDS, UNDONE[0], checkpoint(*RECORDS)],
    "a resumed session": [*RECORDS, checkpoint(*RECORDS[:2], RESPONSE, *RECORDS[2:])],
    "a compression": [*RECORDS, checkpoint(*SHORTER)],
    "masked results": [*RECORDS, *COPIES, checkpoint(*COPIES)],
}


@pytest.mark.parametrize("name", GEMINI_LOGS)
def test_gemini_cli_gives_each_standing_message_once(name):
    more = [gemini("more", "user", "More?"), gemini("no", "gemini", "No.")]
    run = load_one([GEMINI_HEADER, *GEMINI_LOGS[name], {"$set": {"lastUpdated": "now"}}, *more])
    assert texts(run) == [*RUN, "More?", "No."]
    assert run.repairs.keys() <= {"rewound message dropped", "compaction summary dropped"}


def test_pi_gives_its_last_branch_without_failed_replies_or_summaries():
    lines = [
        *samples.pi(),
        pi_line("left", "answer", "user", "Delete it."),
        {"type": "branch_summary", "id": "back", "parentId": "answer", "summary": "Tried deleting."},
        {"type": "compaction", "id": "short", "parentId": "back", "summary": "Counted."},
        pi_line("cut", "short", "assistant", [{"type": "text", "text": "Half"}], stopReason="aborted"),
        {**pi_line("no", "cut", "assistant", [{"type": "text", "text": "No."}]), "type": "Message"},
    ]
    run = load_one(lines)
    *start, summary, last = texts(run)
    assert (start, last) == (RUN, "No.")
    assert summary.endswith("came back from:\n\n<summary>\nTried deleting.</summary>")
    assert run.repairs == {"rewound message dropped": 1, "compaction summary dropped": 1, "aborted reply dropped": 1}


@pytest.mark.parametrize(
    ("fields", "sent"),
    [
        ({"output": "a", "exitCode": 2}, ["Ran `ls`\n```\na\n```\n\nCommand exited with code 2"]),
        ({"output": "", "cancelled": True}, ["Ran `ls`\n(no output)\n\n(command cancelled)"]),
        ({"output": "a", "excludeFromContext": True}, []),
    ],
)
def test_a_command_that_pis_user_ran_is_told_as_pi_tells_it(fields, sent):
    run = load_one([*samples.pi(), pi_line("ran", "answer", "bashExecution", command="ls", **fields)])
    assert origins(run)[1:] == [(text, "node") for text in sent]


CLASSES = {"human": "HumanMessage", "ai": "AIMessageChunk", "tool": "ToolMessage"}


@pytest.mark.parametrize(
    "saved",
    [
        lambda m: {"type": m["type"], "data": m},
        lambda m: {"lc": 1, "type": "constructor", "id": ["langchain", CLASSES[m["type"]]], "kwargs": m},
    ],
    ids=["messages_to_dict", "dumpd"],
)
def test_langchain_messages_read_alike_however_they_were_saved(saved):
    run = load_one(list(map(saved, samples.langchain()["messages"])))
    assert (texts(run), [call.arguments["command"] for call in calls_of(run)]) == (RUN, samples.COMMANDS)


def test_a_langgraph_state_keeps_its_summary_and_has_each_call_once():
    state = {**samples.langchain(), "client": object()}
    state["messages"][0]["additional_kwargs"] = {"lc_source": "summarization"}
    state["messages"][1]["content"] = samples.blocks()[1]["content"]
    run = load_one(state)
    assert (texts(run), len(calls_of(run)), origins(run)) == (RUN, 2, [(TASK, "node")])


def test_an_opentelemetry_part_of_another_type_keeps_its_text_but_not_its_bytes():
    messages = samples.otel()
    messages[0]["parts"] += [{"type": "note", "content": "Hurry."}, {"type": "blob", "content": "QQ=="}]
    assert texts(load_one(messages))[0] == f"{TASK}\nHurry.\n[blob]"


def spans():
    messages = samples.otel()
    other = [messages[0], {"role": "assistant", "parts": [{"type": "text", "content": "Another run."}]}]
    requests = [messages[:2], messages[:4], messages, other]
    inputs = ({"gen_ai.input.messages": each[:-1], "gen_ai.output.messages": each[-1:]} for each in requests)
    return [{"gen_ai.tool.name": "bash"}, *inputs]


def tagged(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": [{"key": key, "value": tagged(inner)} for key, inner in value.items()]}}
    return {"arrayValue": {"values": list(map(tagged, value))}} if isinstance(value, list) else {"stringValue": value}


def otlp(wrapped):
    listed = [{"attributes": [{"key": k, "value": wrapped(v)} for k, v in span.items()]} for span in spans()]
    return {"resourceSpans": [{"scopeSpans": [{"spans": listed}]}]}


@pytest.mark.parametrize(
    "export",
    [[{"attributes": span} for span in spans()], otlp(tagged), otlp(lambda value: tagged(json.dumps(value)))],
    ids=["spans", "OTLP", "OTLP with JSON text"],
)
def test_the_spans_of_one_conversation_are_one_run(export):
    assert [texts(run) for run in load_transcripts(export)] == [RUN, [TASK, "Another run."]]


def test_bedrock_keeps_pictures_json_errors_and_reasoning():
    request = samples.bedrock()
    _, first, outcome, *_ = request["messages"]
    first["content"].insert(0, {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "s"}}})
    content = [{"json": {"n": 1}}, {"image": {"format": "png", "source": {"bytes": PNG}}}]
    outcome["content"][0]["toolResult"].update(content=content, status="error")
    prompt, _, said, failed, *_ = load_one({**request, "system": [{"text": "Be brief."}]}).messages
    assert (prompt.content, said.provider_fields) == ("Be brief.", {"reasoning_content": "Hm."})
    assert (failed.content, failed.is_error, failed.images) == ('{"n": 1}', True, (Image.from_bytes(PNG),))


def test_a_chat_with_untyped_text_keeps_its_json_results():
    assert texts(load_one([user([{"text": "Go."}]), reply(None, "a"), result("a", [{"n": 1}])]))[2] == '[{"n": 1}]'
