import json
from dataclasses import asdict

import pytest

from strategraph import Agent, Image, Message
from strategraph.experiments import TranscriptError, load_transcripts
from strategraph.testing import ScriptedModel, call
from tests.support.compressing import TASK, compressing
from tests.transcripts import samples
from tests.transcripts.samples import (
    SAMPLES,
    as_file,
    as_lines,
    calls_of,
    chat,
    claude_line,
    load_one,
    reply,
    result,
    roles,
    user,
    write,
)


@pytest.mark.parametrize("format", SAMPLES)
def test_every_format_gives_the_same_run_and_saves_without_loss(format, tmp_path):
    run = load_one(write(tmp_path / "run.txt", as_file(SAMPLES[format]())))
    assert (run.name, run.format, run.repairs, run.warnings) == ("run.txt", format, {}, ())
    first, second = samples.OUTPUTS
    assert [m.content for m in run.messages] == [samples.TASK, "Looking.", first, "Looking.", second, samples.ANSWER]
    assert [(c.name, c.arguments) for c in calls_of(run)] == [("bash", {"command": c}) for c in samples.COMMANDS]
    run.save(tmp_path / "saved")
    saved = load_one(tmp_path / "saved")
    assert (saved.format, saved.messages, saved.tools) == ("openai-chat", run.messages, run.tools)


@pytest.mark.parametrize("format", ["openai-responses", "atif", "bedrock", "strategraph"])
def test_recorded_schemas_are_kept(format):
    assert load_one(SAMPLES[format]()).tools == (samples.SCHEMA,)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (json.dumps(chat()), ["f"]),
        (json.dumps({"log": chat()}), ["f"]),
        (json.dumps({"request": {"messages": chat()}}), ["f"]),
        (json.dumps([chat(), chat()]), ["f#1", "f#2"]),
        (json.dumps([{"traj": chat()}, {"traj": chat()}]), ["f#1", "f#2"]),
        (json.dumps({"runs": [{"messages": chat()}, {"messages": chat()}]}), ["f#1", "f#2"]),
        (as_lines([{"messages": chat()}, chat()]), ["f#1", "f#2"]),
    ],
    ids=["list", "key", "nested key", "lists", "objects", "runs under a key", "a run a line"],
)
def test_runs_are_found_wherever_they_lie(text, names, tmp_path):
    runs = load_transcripts(write(tmp_path / "f", text))
    assert [(run.name, run.messages) for run in runs] == [(name, load_one(chat()).messages) for name in names]


def test_a_plain_chat_is_exported_as_it_came():
    assert load_one([*chat(), {"role": "exit", "content": "diff"}]).to_openai() == chat()


def test_errors_pictures_and_reasoning_are_kept_and_exported():
    thinking = {"type": "thinking", "thinking": "Take a picture.", "signature": "abc"}
    picture = {"type": "image", "source": {"type": "base64", "media_type": "image/gif", "data": "R0lG"}}
    failed = {"type": "tool_result", "tool_use_id": "a", "is_error": True, "content": [picture]}
    messages = [
        user([{"type": "file", "path": "a.py", "content": "pass"}, {"type": "audio"}]),
        reply([thinking, {"type": "tool_use", "id": "a", "name": "look", "input": {}}]),
        user([failed, {"type": "text", "text": "Try again."}]),
    ]
    run = load_one({"system": [{"type": "text", "text": "Be brief."}], "messages": messages})
    assert [m.content for m in run.messages] == ["Be brief.", "a.py\npass\n[audio]", "", "", "Try again."]
    assert run.messages[2].provider_fields == {"reasoning_content": "Take a picture.", "thinking_blocks": [thinking]}
    assert (run.messages[3].is_error, run.messages[3].images) == (True, (Image("data:image/gif;base64,R0lG"),))
    assert run.repairs == {"unreadable block replaced": 1}
    assert load_one(run.to_openai()).messages == run.messages


def test_a_result_that_is_json_is_kept_as_json():
    rows = [{"type": "file", "name": "a.py"}]
    assert json.loads(load_one([user(), reply(None, "a"), result("a", rows)]).messages[2].content) == rows


def test_responses_reasoning_joins_its_reply_and_the_task_may_be_in_the_metadata():
    exchange = samples.responses()
    exchange["responses_create_params"] = {
        "input": [],
        "instructions": "Go.",
        "metadata": {"problem_statement": "Fix."},
    }
    exchange["response"]["output"].insert(
        0, {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]}
    )
    prompt, task, first, *_ = load_one(exchange).messages
    assert (prompt.content, task.content, first.content) == ("Go.", "Fix.", "Looking.")
    assert first.provider_fields == {"reasoning_content": "Hm."}


def test_claude_code_joins_a_reply_across_results_and_leaves_sub_agents_out():
    task, first, first_result, second, second_result, answer = samples.blocks()
    side = [claude_line(m, isSidechain=True) for m in (user("Search."), reply("Found."))]
    lines = [
        claude_line(task, uuid="1"),
        claude_line(task, uuid="1"),
        claude_line(first, "m1"),
        *side,
        claude_line(first_result),
        {"type": "file-history-snapshot"},
        claude_line(second, "m1"),
        claude_line(second_result),
        claude_line(user("So far..."), isCompactSummary=True),
        claude_line(answer, "m2", type="Assistant"),
    ]
    run = load_one(lines)
    assert roles(run) == "user assistant tool tool assistant"
    assert run.repairs == {"repeated line dropped": 1, "compaction summary dropped": 1}
    assert [m.content for m in load_one(side).messages] == ["Search.", "Found."]


def test_swe_agent_actions_without_native_calls_become_calls():
    acted = {**reply("Look.\n```\nopen a.py\n```"), "agent": "primary", "action": "open a.py\n"}
    run = load_one({"history": [user(), acted, user("1: pass")]})
    assert [m.content for m in run.messages[1:]] == ["Look.", "1: pass"]
    assert [c.arguments for c in calls_of(run)] == [{"command": "open a.py"}]


def test_fenced_commands_are_known_by_their_output():
    heredoc = "cat > a.md <<END\n```python\npass\n```\nEND"
    two = "```bash\nls\n```\n```bash\npwd\n```"
    run = load_one(
        [
            user(),
            reply(f"See:\n```python\nx = 1\n```\n```bash\n{heredoc}\n```"),
            user("<returncode>0</returncode>"),
            reply(two),
            user("One command at a time."),
            reply("```bash\nsubmit\n```"),
        ]
    )
    assert roles(run) == "user assistant tool assistant user assistant tool"
    assert [c.arguments["command"] for c in calls_of(run)] == [heredoc, "submit"]
    assert (run.messages[1].content, run.messages[3].content) == ("See:\n```python\nx = 1\n```", two)


@pytest.mark.parametrize(
    ("prompt", "calls"),
    [("Give one bash command a turn. It is executed for you.", 2), ("Answer with a single shell command.", 0)],
)
def test_a_chat_that_only_shows_code_has_no_calls(prompt, calls):
    shown = [reply("```bash\nls\n```"), user("And hidden files?"), reply("```bash\nls -a\n```"), user("Thanks!")]
    assert len(calls_of(load_one([{"role": "system", "content": prompt}, user(), *shown]))) == calls


async def test_a_session_gives_the_original_messages_from_every_source(tmp_path):
    script = [call("give", text="one"), call("give", text="two"), call("give", text="three"), "Done."]
    agent = compressing(script, lambda exchanges: [], trigger=lambda h: h.messages[-1].content == "three")
    outcome = await agent.run(TASK)
    assert "one" not in [m.content for m in outcome.messages]
    run = load_one(outcome)
    assert [m.content for m in run.messages if m.role == "tool"] == ["one", "two", "three"]
    assert (run.name, run.repairs) == (outcome.session, {})
    assert "give" in [tool["name"] for tool in run.tools]
    records = [asdict(event) for event in outcome.events]
    files = write(tmp_path / "a", as_lines(records)), write(tmp_path / "b", json.dumps(records))
    others = load_transcripts(outcome.events, *files, run.to_openai())
    assert [other.messages for other in others] == [run.messages] * 4


async def test_a_result_stands_for_its_whole_session():
    agent = Agent(model=ScriptedModel(["One.", "Two."]))
    first = await agent.run("First?")
    run = load_one(await agent.run("Second?", session=first.session))
    assert [m.content for m in run.messages if m.role != "system"] == ["First?", "One.", "Second?", "Two."]


def test_a_file_of_several_sessions_is_several_runs_and_a_newer_log_is_refused():
    events = samples.session()
    assert len(load_transcripts([*events, *({**event, "session": "t"} for event in events)])) == 2
    with pytest.raises(TranscriptError, match="event 1: the session is in a newer format"):
        load_transcripts([{**event, "version": 2} for event in events])


def test_names_are_unique_and_sources_may_be_mixed():
    run = load_one([Message.user("Hi."), Message("assistant", "Hello.")])
    assert [r.name for r in load_transcripts(run, [run], chat())] == ["messages", "messages (2)", "messages (3)"]
