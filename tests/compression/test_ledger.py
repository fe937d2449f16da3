import re

import pytest

from strategraph import Agent, Message, ModelError
from strategraph.compression import Ledger, WholeHistory, text_tokens
from strategraph.compression.ledger_book import Book
from strategraph.experiments import compare
from strategraph.testing import ScriptedModel, call
from tests.support.agents import events_of, read
from tests.support.compressing import TASK, compressing, notes_in
from tests.support.recordings import exchange, long_run, said

WORK = [
    call("shell", command="cd /app && cat src/billing.py"),
    [
        "Let me look. The cause is that round_half ignores the currency.",
        call("shell", command="pytest tests/test_tax.py"),
    ],
    call("shell", command="make lint"),
    call("edit_file", path="src/rounding.py", text="use_currency = True"),
    call("shell", command="make lint"),
    "Rounding is mended, but one test still fails.",
]


def tools():
    lint = iter(["lint: error: unused import\nexit code 2", "All clean\nexit code 0"])

    def shell(command: str):
        if "pytest" in command:
            return "collected 1 item\nE   KeyError: 'vatRate'\n1 failed\nexit code 1"
        return next(lint) if "lint" in command else "def round_half(amount_cents): ..."

    def edit_file(path: str, text: str):
        return "saved"

    return [shell, edit_file, read]


async def ledger_after(turns):
    filler = [call("read", i=i) for i in range(turns)]
    agent = Agent(ScriptedModel(["Hello.", *WORK, *filler, "Done."], context_window=6_000), tools())
    await agent.run(TASK, session="s")
    await agent.run("Also fix the rounding, but leave the API alone.", session="s")
    result = await agent.run("Now read the pages.", session="s")
    originals = {e.data["id"]: e.data for e in await agent.store.read("s") if e.type == "message"}
    return notes_in(result.messages)[0], originals, len(events_of(result, "compression"))


@pytest.mark.parametrize("turns", [12, 200])
async def test_a_colleague_could_take_over_however_many_compressions_have_passed(turns):
    note, originals, compressions = await ledger_after(turns)
    assert compressions >= (20 if turns == 200 else 1)
    sections = dict(section.split("\n", 1) for section in note.split("\n## ")[1:])
    assert sections["Earlier requests"] == "- m3 Also fix the rounding, but leave the API alone."
    assert sections["What the agent concluded"].splitlines()[-2:] == [
        "- m6 The cause is that round_half ignores the currency.",
        "- m14 Rounding is mended, but one test still fails.",
    ]
    assert (sections["Files changed"], sections["Files read"]) == ("src/rounding.py (m10)", "src/billing.py (m5)")
    assert sections["What failed"].splitlines() == [
        "- m7 `pytest tests/test_tax.py` -> exit 1: E KeyError: 'vatRate'",
        "- m9 `make lint` -> exit 2: lint: error: unused import (it worked at m13)",
    ]
    assert turns == 200 or "`make lint` -> exit 0" in sections["Other commands and calls"]
    listed = re.findall(r"(?m)^m(\d+): (.*)", note)
    assert {"amount_cents", "use_currency"} <= {name for _, names in listed for name in names.split()}
    assert all(name in str(originals[int(handle)]) for handle, names in listed for name in names.split())


async def test_the_note_stays_within_its_cap_and_prefers_names_used_often_or_lately():
    def turn(n):
        return call(
            "give", text=f"seen_once_{n} other_name_{n} " + ("used_often " if n < 100 and n % 3 == 0 else ""), times=9
        )

    agent = compressing([*map(turn, range(200)), "Done."], Ledger(max_tokens=400))
    await agent.run(TASK)
    notes = [note for request in agent.model.requests for note in notes_in(request.messages)]
    assert 300 < max(map(text_tokens, set(notes))) <= 400
    assert "used_often" in notes[-1]
    assert "seen_once_5 " not in notes[-1]
    assert min(int(n) for n in re.findall(r"seen_once_(\d+)", notes[-1].split("## Names")[1])) > 100


async def test_a_model_may_add_decisions_and_the_last_good_ones_survive_its_failure():
    retrieval = ScriptedModel(["Chose to read in order.", *[ModelError("down")] * 9])
    result = await compressing(
        [*(call("read", i=i) for i in range(20)), "Done."], Ledger(decisions=True), retrieval=retrieval
    ).run(TASK)
    assert "## Decisions\nChose to read in order.\n" in notes_in(result.messages)[0]
    assert "could not be brought up to date" in events_of(result, "compression")[-1]["problems"][0]


async def test_as_a_fallback_it_keeps_the_summary_that_came_before():
    answers = iter(["The disk of pve-01 is full."])
    retrieval = ScriptedModel(lambda request: next(answers, ModelError("down")))
    result = await compressing(
        [*(call("read", i=i) for i in range(30)), "Done."], WholeHistory(), retrieval=retrieval
    ).run(TASK)
    (note,) = notes_in(result.messages)
    assert "# Ledger" in note
    assert "The disk of pve-01 is full." in note


async def test_a_long_chat_keeps_its_first_and_latest_requests_and_points_to_the_rest():
    agent = compressing(["Noted."] * 200)
    for text in (TASK, "I am allergic to peanuts.", *(f"Question {n}: {'what about this? ' * 15}" for n in range(150))):
        result = await agent.run(text, session="s")
    (note,) = notes_in(result.messages)
    assert "allergic to peanuts" in note
    assert max(map(int, re.findall(r"Question (\d+)", note))) > 120
    assert "Search for them with recall" in note


@pytest.mark.parametrize(
    ("made", "output", "is_error", "changed"),
    [
        (call("sh", command="sed -i s/a/b/ app.py && pytest"), "FAILED test_a\nexit code 1", True, ["app.py"]),
        (call("sh", command="rm app.py"), "rm: Permission denied\nexit code 1", True, []),
        (call("sh", command="cargo test"), "Compiling\nerror: could not compile", True, []),
        (call("sh", command="go test ./..."), "FAIL pkg/x", True, []),
        (call("sh", command="cat log.txt"), "ValueError: from last week", False, []),
        (call("order", id=1), '{"error": null, "status": "shipped"}', False, []),
        (call("order", id=1), '{"error": "no such order"}', True, []),
        (call("read_file", path="a.md"), "# Error handling\nexit code 2 means bad usage", False, []),
        (call("report"), "Report\n" + " " * 30_000 + "total", False, []),
    ],
    ids=range(9),
)
def test_outcomes_are_judged_by_evidence(made, output, is_error, changed):
    book = Book()
    book.enter(Message("assistant", "", (made,), id=1))
    book.enter(Message("tool", output, tool_call_id=made.id, id=2))
    assert (bool(book.failures), list(book.changed)) == (is_error, changed)


def note_on(*calls_and_results):
    """The ledger of these calls, after enough reading to push them out of view."""
    run = [said("user", TASK)]
    for made, result in calls_and_results:
        run += exchange(made.name, result, **made.arguments)
    (row,) = compare([*run, *long_run(60)[4:]], window=6_000, variants="Ledger").runs
    (note,) = notes_in(row.requests[-1].messages)
    return dict(section.split("\n", 1) for section in note.split("\n## ")[1:])


def test_it_says_what_was_installed_and_how_files_were_changed():
    sections = note_on(
        (call("sh", command="cd /app && pip install 'numpy<2' -q 2>&1 | tail"), "Successfully installed numpy-1.26.4"),
        (call("sh", command="pip install nothing"), "ERROR: No matching distribution\nexit code 1"),
        (call("edit", path="tax.py", old_string="def f():\n  rate = 19", new_string="def f():\n  rate = 7"), "saved"),
        (call("sh", command="sed -i s/np.Inf/np.inf/ io.py"), ""),
        (call("sh", command="cat > fix.patch <<EOF\n--- a/x.py\n+++ b/x.py\n@@ -1 +1 @@\n-a\n+b\nEOF"), ""),
        (call("sh", command="git checkout tax.py"), "Updated 1 path"),
    )
    assert sections["Installed"] == "- m3 `pip install 'numpy<2' -q` -> Successfully installed numpy-1.26.4"
    assert sections["Changes"].splitlines() == [
        "- m6 tax.py: -`rate = 19` +`rate = 7`",
        "- m8 `sed -i s/np.Inf/np.inf/ io.py`",
        "- m12 `git checkout tax.py` -> returned: Updated 1 path",
    ]
    assert sections["Files changed"] == "tax.py (m6), io.py (m8), fix.patch (m10)"
    assert "No matching distribution" in sections["What failed"]


def test_outside_code_it_keeps_what_was_done_and_refused_before_what_was_only_looked_up():
    sections = note_on(
        (call("get_booking", id="A1"), '{"seat": "4C"}'),
        (call("cancel_booking", id="A1"), '{"refund": 120}'),
        (call("book_flight", flight="HAT9"), "Error: no seats left"),
    )
    assert sections["Changes"] == '- m4 `cancel_booking {"id": "A1"}` -> returned: {refund: 120}'
    assert sections["What failed"] == '- m7 `book_flight {"flight": "HAT9"}` -> failed: Error: no seats left'


@pytest.mark.slow
def test_names_take_at_most_a_quarter_of_the_room_on_real_runs(transcripts):
    for row in compare(transcripts / "mini-swe-agent", window=16_000, variants="Ledger").runs:
        (note,) = notes_in(row.requests[-1].messages)
        assert 0 < text_tokens(note.partition("## Names")[2]) < 0.3 * text_tokens(note)
