"""The conversation that the dev page shows."""

from strategraph import FINISH, Agent
from strategraph.dev.chat import Chat
from strategraph.strategies import handoffs
from strategraph.testing import ScriptedModel, call


async def replies(edit=lambda desk: None):
    triage = Agent(ScriptedModel([call("transfer_to_billing")]), system_prompt="Sort.")
    desk = handoffs(triage=triage, billing=Agent(ScriptedModel(["Paid."]), system_prompt="Pay."))
    edit(desk)
    result = await Agent(ScriptedModel([]), system_prompt="Be kind.", strategy=desk).run("Go.")
    return [entry["text"] for entry in Chat().feed(result.events) if entry["kind"] == "reply" and entry["text"]]


async def test_an_output_is_shown_only_if_it_is_not_the_last_reply():
    assert await replies() == ["Paid."]
    shouting = await replies(lambda desk: desk.insert(lambda ctx, text: text.upper(), before=FINISH, name="shout"))
    assert shouting == ["Paid.", "PAID."]
