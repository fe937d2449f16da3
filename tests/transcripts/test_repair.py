import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.transcripts.samples import calls_of, load_one, reply, result, roles, user

SYSTEM = {"role": "system", "content": "Be brief."}


@pytest.mark.parametrize(
    ("messages", "expected", "repairs"),
    [
        ([SYSTEM, reply("Hi.")], "system user assistant", {"missing task added": 1}),
        ([user(), reply(None, "a"), user()], "user assistant tool user", {"missing result added": 1}),
        ([user(), result("x"), reply("Hi.")], "user assistant", {"orphan result dropped": 1}),
        ([user(), reply(None, "a"), result("a"), result("a")], "user assistant tool", {"duplicate result dropped": 1}),
        ([user(), reply("So."), reply(None, "a"), result("a")], "user assistant tool", {"replies merged": 1}),
        ([user(), reply(None, "a"), SYSTEM, result("a")], "user assistant tool system", {"late result moved": 1}),
        ([user(), reply(None, None), result(None)], "user assistant tool", {"missing call id added": 1}),
        ([user(), *[reply(None, "a"), result("a")] * 2], "user assistant tool assistant tool", {}),
    ],
)
def test_each_irregularity_is_repaired_and_counted(messages, expected, repairs):
    run = load_one(messages)
    assert (roles(run), run.repairs) == (expected, repairs)


def test_a_reused_id_means_the_latest_call():
    run = load_one([user(), reply(None, "a"), user(), reply(None, "a"), result("a", "second")])
    stand_in, answered = (message for message in run.messages if message.role == "tool")
    assert (stand_in.origin, stand_in.is_error, answered.content) == ("repair", True, "second")


def test_results_follow_the_order_of_the_calls_even_when_an_id_is_repeated():
    run = load_one([user(), reply(None, "a", "a", "b"), result("b", "3"), result("a", "1"), result("a", "2")])
    assert [message.content for message in run.messages[2:]] == ["1", "2", "3"]
    assert run.repairs == {"repeated call id renamed": 1}


IDS = st.sampled_from(["a", "b", "", "a_1_1"])
REPLIES = st.lists(IDS, max_size=3).map(lambda ids: reply("Text.", *ids))


@given(st.lists(st.one_of(REPLIES, IDS.map(result), st.sampled_from([user(), SYSTEM])), max_size=12), REPLIES)
def test_any_history_becomes_valid_keeps_its_calls_and_needs_no_second_repair(messages, last):
    messages = [*messages, reply(None, "z")]  # Results with no call at all are refused, as an unknown format.
    run = load_one([*messages, last])
    assert len(calls_of(run)) == sum(len(message.get("tool_calls", ())) for message in [*messages, last])
    again = load_one(run.to_openai())
    assert (again.messages, again.repairs) == (run.messages, {})
