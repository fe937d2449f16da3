"""Tools that a provider runs itself, through litellm."""

import itertools
import json

import pytest

from strategraph import Agent, ConfigurationError, IncompleteReplyError, Model, ModelError, Request
from strategraph.llm.messages import Message
from strategraph.nodes import CallLLM
from strategraph.strategies import single_run
from tests.support.agents import chain, events_of, model_at, read
from tests.support.compressing import asks_for_notes
from tests.support.playback import Playback, Recorded
from tests.support.provider import Fail, Provider, Say

SEARCH = [{"type": "web_search_20250305", "name": "web_search"}]
URL = "https://example.com/tides"
SOURCE = {
    "type": "web_search_result_location",
    "url": URL,
    "title": "Tides",
    "cited_text": "At 6.",
    "encrypted_index": "i",
}
CITING = {"type": "text", "text": "High tide is at six.", "citations": [SOURCE]}
CITED = {"url": URL, "title": "Tides", "quote": "At 6."}
READ = [("read", {"i": 1})]
both_ways = pytest.mark.parametrize("stream", [False, True])


def search(n, name="web_search"):
    return {"type": "server_tool_use", "id": f"srvtoolu_{n}", "name": name, "input": {"query": f"tides {n}"}}


def found(n, kind="web_search"):
    page = {"type": "web_search_result", "url": URL, "title": "Tides", "encrypted_content": "Eq8f" * 500}
    return {"type": f"{kind}_tool_result", "tool_use_id": f"srvtoolu_{n}", "content": [page]}


def text(words):
    return {"type": "text", "text": words}


def claude(provider, **settings):
    return model_at(provider, "anthropic", "claude-sonnet-4-5", **{"provider_tools": SEARCH, **settings})


def agent(model, tools=(read,)):
    return Agent(model, tools, strategy=single_run())


def replies_in(seen):
    return [message["content"] for message in seen.body["messages"] if message["role"] == "assistant"]


@both_ways
@pytest.mark.parametrize("tools", [(), (read,)])
async def test_a_search_goes_back_in_order_and_its_sources_are_kept(tmp_path, stream, tools):
    blocks, store = [text("Looking. "), search(1), found(1), CITING], str(tmp_path / "sessions.db")
    with Provider([Say(thinking="Hm.", blocks=blocks), "Yes."]) as provider:
        for task in ("When is high tide?", "Sure?"):
            asked = Agent(claude(provider, stream=stream), tools, strategy=single_run(), store=store)
            result = await asked.run(task, session="s")
    reply = result.messages[-3]
    assert (reply.content, reply.tool_calls, reply.citations) == ("Looking. High tide is at six.", (), [CITED])
    assert reply.tokens > 400
    assert provider.accepted[0].tools == [*["read"] * len(tools), "web_search"]
    ((thinking, *rest),) = replies_in(provider.accepted[1])
    assert (thinking["thinking"], rest, provider.invalid) == ("Hm.", [*blocks[:3], text(CITING["text"])], [])


@both_ways
async def test_a_search_that_waits_for_our_tool_is_answered_in_the_next_reply(stream):
    with Provider([Say(blocks=[search(1)], calls=READ), Say(blocks=[found(1), CITING]), "Yes."]) as provider:
        asked = agent(claude(provider, stream=stream))
        await asked.run("Sure?", session=(await asked.run("Tides?")).session)
    kinds = [[block["type"] for block in reply] for reply in replies_in(provider.accepted[2])]
    assert (kinds, provider.invalid) == ([["server_tool_use", "tool_use"], ["web_search_tool_result", "text"]], [])
    assert replies_in(provider.accepted[1])[0][0] == search(1)


@pytest.mark.parametrize("change", ["the first is gone", "the second is edited", "no tools"])
async def test_no_call_or_result_goes_without_the_other(change):
    with Provider([Say(blocks=[search(1)], calls=READ), Say(blocks=[found(1), CITING]), "Yes."]) as provider:
        *_, task, first, result, second = (await agent(model := claude(provider)).run("Tides?")).messages
        history = {
            "the first is gone": [task, second],
            "the second is edited": [task, first, result, second.with_content("At [redacted].")],
        }.get(change, [task, first, result, second])
        params = {"provider_tools": []} if change == "no tools" else {}
        await model.complete(Request([*history, Message.user("Sure?")], [{"name": "read"}], params))
    body = json.dumps(provider.accepted[2].body)
    assert ("srvtoolu" in body, "at six" in body) == (False, change != "the second is edited")


@both_ways
async def test_a_paused_turn_goes_on_as_one_reply(stream):
    run, ran = search(2, "code_execution"), found(2, "code_execution") | {"content": {"stdout": "6"}}
    script = [
        Say(thinking="Hm.", blocks=[search(1), found(1), CITING, run], finish="pause_turn"),
        Fail(500, "Oops", {"retry-after": "0"}),
        Say(blocks=[ran], finish="pause_turn"),
        Say(" Truly.", thinking="Good."),
        "Yes.",
    ]
    tools = [*SEARCH, {"type": "code_execution_20250825", "name": "code_execution"}]
    with Provider(script) as provider:
        asked = agent(claude(provider, stream=stream, retries=1, provider_tools=tools))
        result = await asked.run("Tides?")
        await asked.run("Sure?", session=result.session)
    assert (result.output, result.messages[-1].citations) == ("High tide is at six. Truly.", [CITED])
    resumed = provider.accepted[1].body
    assert (resumed["messages"][-1]["content"][-1], resumed["container"]) == (run, "container_1")
    (reply,) = replies_in(provider.accepted[3])
    assert [block.get("thinking") for block in reply] == ["Hm.", *[None] * 5, "Good.", None]
    assert ("container" in provider.accepted[3].body, provider.invalid) == (False, [])
    (call,) = events_of(result, "model_call")
    assert call["context_tokens"] < call["input_tokens"] == sum(seen.tokens for seen in provider.accepted[:3])


async def test_a_turn_that_never_ends_is_cut_off_and_the_session_goes_on():
    def script(seen):
        n = len(provider.requests)
        return "Yes." if "Stop" in seen.text else Say(blocks=[found(n - 1), search(n)][n == 1 :], finish="pause_turn")

    with Provider(script) as provider:
        asked = agent(claude(provider))
        with pytest.raises(IncompleteReplyError):
            await asked.run("Tides?", session="s")
        assert len(provider.requests) == 11
        assert (await asked.run("Stop", session="s")).output == "Yes."


async def test_another_provider_gets_neither_a_nodes_tools_nor_their_work():
    with Provider([Say(blocks=[search(1), found(1), CITING]), Fail(500, "Oops"), "Yes."]) as provider:
        model = claude(provider, provider_tools=None, fallbacks=[model_at(provider)])
        asked = Agent(model, strategy=chain(CallLLM(provider_tools=SEARCH)))
        await asked.run("Sure?", session=(await asked.run("Tides?")).session)
    first, last = provider.accepted
    assert (first.tools, last.protocol, last.tools, provider.invalid) == (["web_search"], "openai", [], [])
    assert ("at six" in last.text, "srvtoolu" in json.dumps(last.body)) == (True, False)


async def test_a_side_call_has_them_only_if_it_asks():
    async def aside(ctx, task: str) -> str:
        await ctx.complete(task)
        return (await ctx.complete(task, provider_tools=SEARCH)).text

    with Provider(["One.", "Two."]) as provider:
        await Agent(claude(provider), strategy=chain(aside)).run("Tides?")
    assert [seen.tools for seen in provider.accepted] == [[], ["web_search"]]


async def test_what_is_streamed_adds_up_to_the_reply_across_a_pause_and_a_retry():
    paused = Say(blocks=[text("Looking. "), search(1)], finish="pause_turn")
    pieces = []
    with Provider([paused, Fail(500, "Oops", {"retry-after": "0"}), Say(blocks=[found(1), CITING])]) as provider:
        request = Request([Message.user("Tides?")], on_token=lambda _, piece: pieces.append(piece))
        request.on_retry = lambda _: pieces.clear()
        completion = await claude(provider, retries=1).complete(request)
    assert "".join(pieces) == completion.message.content == "Looking. High tide is at six."


async def test_notes_are_asked_for_with_the_same_tools_and_the_history_stays_valid():
    def script(seen):
        if asks_for_notes(seen):
            return "Pages were read.\nNext: the others."
        n = next(turns)
        return Say(blocks=[found(n - 1), search(n)][n == 0 :], calls=[("read", {"i": n})]) if n < 16 else "Done."

    turns = itertools.count()
    with Provider(script) as provider:
        result = await Agent(claude(provider, context_window=12_000), [read]).run("Tides?")
    in_place = [seen for seen in provider.accepted if asks_for_notes(seen) and "<transcript>" not in seen.text]
    assert (result.output, provider.invalid, bool(in_place)) == ("Done.", [], True)
    assert all(seen.body["tools"] == provider.accepted[0].body["tools"] for seen in in_place)


@both_ways
async def test_the_responses_api(stream):
    note = {"type": "url_citation", "url": URL, "title": "Tides", "start_index": 0, "end_index": 3}
    said = {"type": "output_text", "text": "Six.", "annotations": [note]}
    output = [
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "secret"},
        {
            "type": "web_search_call",
            "id": "ws_1",
            "status": "completed",
            "action": {"type": "search", "query": "tides"},
        },
        {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [said]},
    ]
    usage = {"input_tokens": 9_000, "output_tokens": 5, "total_tokens": 9_005}
    whole = {"id": "resp_1", "object": "response", "created_at": 1, "model": "gpt-5.5", "status": "completed"}
    whole |= {"output": output, "usage": usage}
    place = {"item_id": "msg_1", "output_index": 2, "content_index": 0}
    events = [
        *(
            {"type": f"response.output_item.{stage}", "output_index": n, "item": item}
            for n, item in enumerate(output[:2])
            for stage in ("added", "done")
        ),
        {"type": "response.output_text.delta", "delta": "Six.", **place},
        {"type": "response.output_text.annotation.added", "annotation_index": 0, "annotation": note, **place},
        {"type": "response.completed", "response": whole},
    ]
    with Playback([Recorded.stream(events) if stream else Recorded.of(whole)] * 2) as provider:
        settings = {"api_base": provider.url, "api_key": "key", "retries": 0, "stream": stream}
        asked = agent(Model("openai/responses/gpt-5.5", provider_tools=[{"type": "web_search"}], **settings))
        result = await asked.run("Tides?")
        await asked.run("Sure?", session=result.session)
    assert (result.output, result.messages[-1].citations) == ("Six.", [CITED | {"quote": ""}])
    assert [tool["type"] for tool in provider.requests[0]["tools"]] == ["function", "web_search"]
    assert "rs_1" not in json.dumps(provider.requests[1])
    assert events_of(result, "model_call")[0]["context_tokens"] < 1_000


@both_ways
async def test_gemini(stream):
    kind = {"toolType": "GOOGLE_SEARCH_WEB", "id": "g1"}
    parts = [
        {"toolCall": kind | {"args": {"queries": ["tides"]}}, "thoughtSignature": "b25l"},
        {"toolResponse": kind | {"response": {"found": "six"}}, "thoughtSignature": "dHdv"},
        {"text": "Six."},
    ]
    support = {"segment": {"startIndex": 0, "endIndex": 4}, "groundingChunkIndices": [0]}
    grounding = {"groundingChunks": [{"web": {"uri": URL, "title": "Tides"}}], "groundingSupports": [support]}
    usage = {"promptTokenCount": 9, "candidatesTokenCount": 2, "totalTokenCount": 11}

    def reply(parts, **more):
        return {"candidates": [{"content": {"role": "model", "parts": parts}, **more}], "usageMetadata": usage}

    end = {"finishReason": "STOP", "groundingMetadata": grounding}
    streamed = Recorded.stream([reply(parts[:1]), reply(parts[1:2]), reply(parts[2:], **end)])
    with Playback([streamed if stream else Recorded.of(reply(parts, **end))] * 2) as provider:
        settings = {"api_base": provider.url, "api_key": "key", "provider_tools": [{"googleSearch": {}}]}
        asked = agent(Model("gemini/gemini-3-flash-preview", stream=stream, retries=0, **settings))
        result = await asked.run("Tides?")
        await asked.run("Sure?", session=result.session)
        with pytest.raises(ModelError, match=r"cannot search .* your tools"):
            await agent(Model("gemini/gemini-2.5-flash", **settings)).run("Tides?")
    assert (result.output, result.messages[-1].citations) == ("Six.", [CITED | {"quote": ""}])
    assert {"googleSearch": {}} in provider.requests[0]["tools"]
    assert [part for part in provider.requests[1]["contents"][1]["parts"] if "text" not in part] == parts[:2]


@pytest.mark.parametrize("given", [SEARCH[0], ["web_search"], [read], [{"type": "function", "function": {}}]])
def test_bad_input(given):
    with pytest.raises(ConfigurationError, match="takes a list of dicts"):
        Model("anthropic/claude-sonnet-4-5", provider_tools=given)
