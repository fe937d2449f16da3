import re

import pytest

from strategraph import START, CompressionError, Image, Message
from strategraph.compression import Exchange, Ledger, messages_over
from strategraph.memory import HandOver
from strategraph.testing import call
from tests.support.agents import page, results_in, text_of
from tests.support.compressing import TASK, compressing, notes_in

RULES = f"{'Some background. ' * 16}Never touch the table audit_log.\n\n    keep   this\n## Files read\n{'More. ' * 45}"
PICTURE = Image("https://x/y.png")


@pytest.fixture(params=[Ledger(), HandOver()], ids=["ledger", "hand_over"])
def compressor(request):
    return request.param


async def after(requests, compressor, window, then=(), **options):
    """The agent, once it has had these requests and then read a window's worth of pages twice over."""
    pages = [call("give", text=page(n), times=window // 6_000 + 1) for n in range(30)]
    agent = compressing(
        [*["Noted."] * (len(requests) + 1), *pages, *then, "Done."], compressor, window=window, **options
    )
    for request in (TASK, *requests, "Read the pages."):
        await agent.run(request, session="s")
    compressions = [event.data for event in await agent.store.read("s") if event.type == "compression"]
    assert len(compressions) > 1
    assert not any(each["fell_back"] for each in compressions)
    return agent


@pytest.mark.parametrize(
    "requests",
    [[RULES], [RULES, page(0, 1_800)], [f"Rule {n}: {'so it is. ' * 3}" for n in range(700)]],
    ids=["lines", "above the cap", "many"],
)
async def test_requests_stay_whole_and_are_given_once_while_there_is_room(compressor, requests):
    text = text_of((await after(requests, compressor, 128_000)).model.requests[-1])
    assert [text.count(request) for request in requests] == [1] * len(requests)


async def test_what_must_be_cut_says_so_and_can_be_read_on(compressor):
    long = "".join(f"Clause {n} applies. " for n in range(700))
    agent = await after([long, RULES], compressor, 8_000)
    text = text_of(agent.model.requests[-1])
    assert RULES in text
    offset = int(re.search(r'left out here\. To read on: recall\(handle="m4", offset=(\d+)\)', text)[1])
    assert long[:offset] in text
    agent = await after([long, RULES], compressor, 8_000, then=[call("recall", handle="m4", offset=offset)])
    assert long[offset : offset + 200] in results_in(agent.model.requests[-1].messages)[-1]


async def test_each_picture_is_named_with_its_handle(compressor):
    requests = [
        Message("user", "", images=(PICTURE,)),
        Message("user", "", images=(Image("https://x/z.png"),)),
        Message("user", "Like these.", images=(PICTURE, PICTURE)),
    ]
    agent = await after(requests, compressor, 16_000, then=[call("recall", handle="m4")])
    text = text_of(agent.model.requests[-1])
    assert 'm4 [1 picture. To see: recall(handle="m4")]' in text
    assert 'm6 [1 picture. To see: recall(handle="m6")]' in text
    assert 'm8 Like these. [2 pictures. To see: recall(handle="m8")]' in text
    assert agent.model.requests[-1].messages[-1].images == (PICTURE,)


async def test_what_a_node_says_takes_no_room_from_the_user(compressor):
    def chatter(ctx, task):
        ctx.add_message(page(task[:9], 60))
        return task

    requests = [f"{n}. {RULES}" for n in range(6)]
    agent = await after(requests, compressor, 12_000, edit=lambda strategy: strategy.insert(chatter, after=START))
    notes = "\n".join(notes_in(agent.model.requests[-1].messages))
    assert all(request in notes for request in requests)
    assert "## Earlier messages from the program" in notes


@pytest.mark.parametrize(("turns", "kept", "window"), [(5, 5, 8_000), (30, 30, 8_000), (400, 50, 128_000)])
async def test_a_conversation_that_a_node_brought_keeps_its_first_requests(compressor, turns, kept, window):
    asked = [f"The code of door {n} is {n}417." for n in range(turns)]

    def bring(ctx, task):
        for n, text in enumerate(asked):
            ctx.add_message(Message("user", text))
            ctx.add_message(Message("assistant", " ".join(f"Advice{n}x{word}" for word in range(20)) + "."))
        return task

    edit, trigger = lambda strategy: strategy.insert(bring, after=START), messages_over(2 * turns)
    agent = compressing(["Done."], compressor, window=window, trigger=trigger, edit=edit)
    await agent.run(TASK)
    (request,) = agent.model.requests
    assert notes_in(request.messages)
    assert [text for text in asked[:kept] if text not in text_of(request)] == []


@pytest.mark.parametrize("window", [3_000, 8_000, 32_000])
@pytest.mark.parametrize("lines", [1, 12, 60])
async def test_the_notes_stay_within_the_target(compressor, window, lines):
    shares = []

    async def measured(ctx, exchanges):
        kept = await compressor(ctx, exchanges)
        notes = [Message("user", each) for each in kept if isinstance(each, str)]
        tokens = Exchange(tuple(notes)).tokens + sum(e.tokens for e in kept if not isinstance(e, str) and not e.pinned)
        shares.append(tokens / ctx.target)
        return kept

    agent = compressing(lambda request: page("reply", 8), measured, window=window)
    for n in range(10_000):
        await agent.run(page(n, lines) if n else TASK, session="s")
        if len(shares) == 4:
            break
    assert 0.5 < max(shares) <= 1


async def test_system_messages_that_a_node_added_together_all_stay(compressor):
    rules = [page("policy", 80), "Answer in French."]

    def instruct(ctx, task):
        for rule in rules:
            ctx.add_message(Message("system", rule))
        return task

    agent = await after([], compressor, 6_000, edit=lambda strategy: strategy.insert(instruct, after=START))
    assert [m.content for m in agent.model.requests[-1].messages if m.role == "system"][1:] == rules


async def test_more_of_them_than_fit_are_an_error_and_are_not_dropped():
    def instruct(ctx, task):
        for n in range(6):
            ctx.add_message(Message("system", page(n, 80)))
        return task

    agent = compressing([], window=6_000, edit=lambda strategy: strategy.insert(instruct, after=START))
    with pytest.raises(CompressionError, match="system"):
        await agent.run(TASK)
