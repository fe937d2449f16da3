import re

import pytest

from strategraph import Agent, Image, Message
from strategraph.compression import SlidingWindow, messages_over, text_tokens
from strategraph.nodes import SendToolResult
from strategraph.stores import fts
from strategraph.strategies import single_run_with_history_compression
from strategraph.testing import ScriptedModel, call
from tests.support.agents import events_of, page
from tests.support.compressing import TASK, compressing

TEXTS = ["host pve-01 is down", "# TODO: fix later", 'they say "hi there', "(python 3)", "don't stop", "設定を変更した"]


async def recalled(texts=TEXTS, **arguments):
    script = [*(call("give", text=text) for text in texts), call("give", text="in view"), call("recall", **arguments)]
    agent = compressing([*script, "Done."], lambda exchanges: [], trigger=lambda h: h.messages[-1].content == "in view")
    await agent.run(TASK)
    return agent.model.requests[-1].messages[-1]


@pytest.mark.parametrize(
    ("query", "text"),
    list(zip(["PVE-01", "TODO: fix", 'say "hi', "(python", "don't", "変更、設定した"], TEXTS, strict=True)),
)
async def test_any_words_find_what_left_the_view(query, text):
    best = (await recalled(query=query)).content.split("\n\n")[1]
    assert best.endswith(f"]\n{text}")
    assert (await recalled(handle=best.split()[0])).content.endswith(f"\n{text}")


async def test_arguments_are_searched_as_text_and_not_as_json():
    hits = (await recalled(query='a "quoted\\\\word', texts=['x"quoted\\\\word'])).content
    assert '[m3, assistant]\nCalled give with text: x"quoted\\\\word' in hits


async def test_no_hit_is_not_an_error_and_what_is_in_view_is_not_searched():
    answer = await recalled(query="view")
    assert (answer.is_error, answer.content[:20]) == (False, "No match for 'view' ")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Give a handle"),
        ({"query": " "}, "Give a handle"),
        ({"handle": "m999"}, "No message has the handle"),
        ({"handle": "call_1"}, "look like 'm12'"),
        ({"handle": "m4", "offset": 99}, "has 19 characters"),
    ],
)
async def test_a_bad_request_is_an_error_and_not_no_hits(arguments, message):
    answer = await recalled(**arguments)
    assert answer.is_error
    assert message in answer.content


async def test_a_result_of_five_long_lines_is_paged_by_characters_and_no_page_is_cut():
    line, pages = "".join(f"{n:04} " for n in range(4_000)) + "\n", []

    def reader(request):
        last = request.messages[-1]
        if last.role != "tool":
            return call("long_result")
        if not last.content.startswith("[m"):
            return call("recall", handle=last.handle)
        header, page = last.content.split("\n", 1)
        start, end, total = map(int, re.findall(r" (\d+)", header))
        pages.append(page[: end - start])
        return "Done." if end == total else call("recall", handle=header[1:].split(",")[0], offset=end)

    def long_result():
        return line * 5

    result = await Agent(ScriptedModel(reader, context_window=8_000), [long_result]).run(TASK)
    assert "".join(pages) == line * 5
    assert sum("shown" in message for message in events_of(result, "message")) == 1


async def test_a_picture_comes_back_too():
    picture = Image("https://example.com/a.png")

    def look():
        return picture

    model = ScriptedModel([call("look"), call("look"), call("recall", handle="m3"), "Done."])
    await Agent(model, [look], strategy=single_run_with_history_compression(messages_over(4), lambda e: [])).run(TASK)
    assert model.requests[-1].messages[-1].images == (picture,)


async def test_recall_is_offered_to_a_plain_chat_and_to_a_nodes_own_choice_only_once_it_is_needed():
    chat = Agent(ScriptedModel(["A long answer. " * 300] * 4, context_window=3_000))
    for _ in range(4):
        await chat.run(TASK, session="s")
    chosen = compressing(
        [call("give", text="a"), call("give", text="word ", times=9_000), "Done."],
        edit=lambda s: s.replace("send_tool_result", SendToolResult(tools=["give"])),
    )
    await chosen.run(TASK)
    offers = [[tool["name"] for tool in request.tools] for request in (*chat.model.requests, *chosen.model.requests)]
    assert (offers[0], offers[3], offers[5:]) == ([], ["recall"], [["give"], ["give", "recall"]])


async def test_excerpts_and_pages_end_at_whole_lines_and_a_page_names_its_call():
    def numbered(path: str) -> str:
        return "".join(f"{n}\tline number {n} of the file\n" for n in range(1_000, 3_000))

    def script(request):
        offset = re.search(r'handle="(m\d+)", offset=(\d+)', request.messages[-1].content)
        if len(model.requests) == 1:
            return call("numbered", path="a.py")
        return call("recall", handle=offset[1], offset=int(offset[2])) if len(model.requests) == 2 else "Done."

    model = ScriptedModel(script, context_window=8_000)
    await Agent(model, [numbered]).run(TASK)
    excerpt, page = (request.messages[-1].content for request in model.requests[1:])
    assert 'result of numbered {"path": "a.py"}, characters' in page.splitlines()[0]
    for line in filter(None, [*excerpt.splitlines(), *page.splitlines()]):
        assert re.fullmatch(r"(\d{4})\tline number \1 of the file|\[.*\]", line)


async def test_a_question_brings_whole_passages_from_deep_in_several_messages_within_one_page():
    filler = "".join(f"Entry {n}: nothing much happened that day.\n" for n in range(60))
    texts = [f"{filler}We adopted a puppy called Biscuit.\n{filler}", f"{filler}Puppies need a vet in May.\n", filler]
    answer = (await recalled(texts, query="What is the name of the puppy that they are adopting?")).content
    handle, offset = re.search(r"\[(m\d+), [^\n]*offset (\d+)\]", answer).groups()
    assert answer.index("We adopted a puppy called Biscuit.") < answer.index("Puppies need a vet in May.")
    assert text_tokens(answer) <= 4_000 * 0.2
    assert "Biscuit" in (await recalled(texts, handle=handle, offset=int(offset))).content[:700]


async def test_a_search_indexes_only_what_is_new(monkeypatch):
    added, add = [], fts.add
    monkeypatch.setattr(fts, "add", lambda db, number, *rest: added.append(number) or add(db, number, *rest))
    script = [made for n in range(30) for made in (call("read", i=n), call("recall", query=f"Page {n // 2}, line 3"))]
    agent = compressing([*script, "Done."], SlidingWindow())
    await agent.run(TASK)
    assert added == list(range(len(added)))
    assert "Page 14, line 3" in agent.model.requests[-1].messages[-1].content.split("\n\n")[1]


async def test_what_a_failed_step_took_back_is_not_found():
    async def unsure(ctx, value):
        ctx.add_message(Message("user", "The code is 4821." if not found else "The code is 1111.", origin="node"))
        ctx.add_message("Hello.")
        await ctx.compress(None, lambda exchanges: [])
        found.append([passage.text for passage in await ctx.search("code")])
        if len(found) == 1:
            raise ValueError
        return value

    found, strategy = [], single_run_with_history_compression()
    strategy.insert(unsure, before="call_llm")
    strategy.edge("unsure", "unsure", on_error=ValueError)
    await Agent(ScriptedModel(["Done."]), strategy=strategy).run(TASK)
    assert found == [["The code is 4821."], ["The code is 1111."]]


async def test_in_a_conversation_an_answer_is_found_by_its_question():
    script = [
        "And what is your dog called?",
        *[page(1)] * 12,
        call("recall", query="The name of the user's dog"),
        "Ok.",
    ]
    agent = compressing(script, SlidingWindow())
    for text in (TASK, "Biscuit.", *["Hm."] * 12):
        result = await agent.run(text, session="s")
    assert "[m4, user]\nBiscuit." in result.messages[-2].content


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("stop", "it stopped"),
        ("planning", "the plan"),
        ("Will", "ask Will"),
        ("Versicherung", "die Krankenversicherung"),
        ("القاهرة", "بالقاهرة"),
        ("4471", "PIN4471"),
    ],
)
async def test_other_forms_and_parts_of_a_word_are_found(query, text):
    assert f"]\n{text}" in (await recalled([text], query=query)).content


async def test_what_was_withdrawn_or_shown_once_cannot_be_recalled():
    def say(ctx, value):
        if ctx.visits("say") == 1:
            ctx.add_message("The password is hunter2.", key="word")
            ctx.add_message("The password is tiger3.", lifetime="next_request")
        ctx.add_message("", key="word")
        return value

    asking = [call("recall", query="password"), call("recall", handle="m4"), call("recall", handle="m5")]
    agent = compressing([call("give", text="a"), asking, "Done."], edit=lambda s: s.insert(say, after="execute_tool"))
    answers = [message.content for message in (await agent.run(TASK)).messages[-4:-1]]
    assert [("No match" in each, "no longer holds" in each) for each in answers] == [
        (True, False),
        *[(False, True)] * 2,
    ]
