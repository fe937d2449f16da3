"""What search does in each of our stores."""

import asyncio
import hashlib
import random

import pytest

from strategraph import Event
from strategraph.memory import Hit
from strategraph.stores import search
from tests.stores.helpers import found, say, snapshot, typed

QUERIES_BY_TEXT = {
    "Edit src/api/users.py now": [
        "src/api/users.py",
        "users.py",
        "api/users",
        "USERS",
        "src\\api\\users.py",
        "(users.py)",
    ],
    "py src api": [],
    "call parse_http_header": ["parse_http_header", "http_header", "header", "parseHttpHeader"],
    "see getAccountByID, XMLReader": ["getAccountByID", "getaccountbyid", "account", "AccountByID", "xml", "reader"],
    "on github": ["GitHub"],
    "host pve-01": ["pve-01", "PVE-01"],
    "01 pve-02": ["pve-02"],
    "Café Straße ÉCOLE Ёлка": ["cafe", "CAFÉ", "cafe\u0301", "strasse", "école", "ёлка"],
    "認証エラーをconfig.tomlで修正した": ["認証", "証", "エラー", "ｴﾗｰ", "config.toml", "認証の問題を調べて"],
    "数据库连接失败": ["库", "连接", "数据库连接"],
    "ฉันชอบกินข้าวผัด": ["ข้าว", "กิน", "ผ"],
    "데이터베이스에서": ["데이터베이스"],
    "हिन्दी भाषा": ["हिन्दी"],
    'TODO: fix, don\'t say "hi" (python) a\0b\ud800': ["TODO: fix", 'say "hi', "(python", "don't", "b\0\ud800"],
    "this AND that NEAR tokens": ["AND", "NEAR(", "tokens:that", "this*", "^that"],
}


@pytest.fixture
def store(any_store):
    return any_store


async def test_names_paths_and_every_script_are_found(store):
    await say(store, *QUERIES_BY_TEXT)
    expected = {query: [seq] for seq, queries in enumerate(QUERIES_BY_TEXT.values(), 1) for query in queries}
    expected["tokens:that"] = []  # One word, and not a column filter.
    assert {query: await found(store, query) for query in expected} == expected


async def test_any_text_is_a_query(store):
    assert await found(store, "empty store") == []
    await say(store, "a word * ( - §", owner="me")
    tag = f"§o{hashlib.sha256(b'me').hexdigest()[:24]}"  # How SQLite's index marks the owner's messages.
    for query in ["", " \n", '"', "*", "(-)", "\0", "\ud800", "😀", "\u0301", tag, "x" * 10**6]:
        assert await found(store, query, ["me"]) == []
    assert await found(store, "word " + " ".join(map(str, range(50_000))), ["me"]) == [1]
    chance = random.Random(0)
    for _ in range(40):
        noise = chance.choices([*"\"'()*^:-+{},. \0\\_aBの証ั\ud800\u0301½ﷺ", " OR ", " NOT "], k=chance.randrange(12))
        assert await found(store, "word " + "".join(noise), ["me"]) == [1]


async def test_what_is_searched(store):
    def calling(name, arguments):
        return {"content": "", "tool_calls": [{"id": "c", "name": name, "arguments": arguments}]}

    await say(
        store,
        calling("write_file", '{"key": ["line\\nneedle", {"deep": "\\u65e5\\u672c"}, 8080]}'),
        calling("broken", '{"key2": "needle'),
        *({"content": "needle", "origin": origin} for origin in ("prompt", "memory", "summary", "repair")),
        *(calling(name, '{"q": "needle"}') for name in ("memory_write", "memory_forget", "search_events", "recall")),
    )
    inner = Event(
        "s", 12, "run", "outer/inner", 3, "message", 5.5, {"id": 7, "role": "tool", "content": "scoped\n text"}
    )
    await store.append("s", 10, [typed(11, "custom.note", content="needle"), inner])
    assert sorted(await found(store, "needle")) == [1, 2]
    assert [await found(store, query) for query in ("write_file", "日本", "8080", "key", "recall")] == [
        [1],
        [1],
        [1],
        [],
        [],
    ]
    assert await store.search("scoped", [""]) == [Hit("s", 12, "m7", "tool", 5.5, "scoped text")]


async def test_all_the_words_or_else_some_the_best_first(store):
    await say(store, "red fox", "red fox " + "filler " * 50, "fox", *["red"] * 4, *["other"] * 9)
    assert await found(store, "fox red") == [1, 2]
    assert await found(store, "fox red missing", limit=3) == [1, 3, 7]
    assert [await found(store, "red", limit=limit) for limit in (2, 0, -1)] == [[7, 6], [], []]


async def test_an_old_rare_word_is_not_lost_among_common_ones(store, monkeypatch):
    monkeypatch.setattr(search, "MOST_RANKED", 5)
    await say(store, "zeppelin", *["a b c d e"] * 30)
    assert (await found(store, "a b c d e zeppelin", limit=2))[0] == 1
    assert await found(store, "a b c d e", limit=2) == [31, 30]


async def test_a_snippet_is_one_line_around_the_match(store):
    cases = [("provide ", "the userId", "id"), ("ﬁne ß e\u0301\n", "Café crème", "creme cafe"), ("あ", "認証", "認証")]
    for filler, match, query in [*cases, ("red x x ", "red fox", "red fox")]:
        await say(store, f"{filler * 500}{match} {filler * 500}")
        (hit,) = await store.search(query, [""])
        assert match in hit.snippet
        assert (hit.snippet[0], hit.snippet[-1], "\n" in hit.snippet, len(hit.snippet)) == ("…", "…", False, 202)


async def test_owners_are_apart_and_a_busy_one_crowds_no_one_out(store, monkeypatch):
    monkeypatch.setattr(search, "MOST_RANKED", 10)
    await say(store, "shared word " + "filler " * 20, session="mine", owner="me")
    await say(store, "shared", session="late")
    await say(store, *["shared word secret"] * 30, session="theirs", owner="them")

    async def sessions(*arguments):
        return sorted(hit.session for hit in await store.search(*arguments))

    assert await sessions("shared secret", ["me"]) == ["mine"]
    assert await sessions("shared", ["me", ""]) == ["late", "mine"]
    assert await sessions("shared", ["me", "them"], "mine") == ["mine"]
    assert await sessions("shared", ["me"], "theirs") == await sessions("shared", []) == []
    assert await sessions("shared", ["me", *map(str, range(1_500))]) == ["mine"]
    await say(store, session="late", owner="me")
    assert (await sessions("shared", [""]), await sessions("shared", ["me"])) == ([], ["late", "mine"])


async def test_searches_and_writes_at_once(store):
    async def work(name):
        await say(store, "word", session=name, owner=name)
        return [hit.session for hit in await store.search("word", [name])]

    assert await asyncio.gather(*map(work, "abcd")) == [[name] for name in "abcd"]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
async def test_search_agrees_with_the_logs_through_any_changes(store, seed):
    chance = random.Random(seed)
    for _ in range(120 if seed else 50):
        name, word, roll = chance.choice("ab"), chance.choice(["red", "blue"]), chance.random()
        if roll < 0.45:
            await say(store, word, word, session=name, owner=chance.choice([None, None, "me"]))
        elif roll < 0.6 and (log := await store.read(name)):
            await store.trim(name, log[-1].seq, snapshot(chance.choice(log).seq, name))
        elif roll < 0.7:
            await store.delete(name)
        else:
            for owner in ("", "me"):
                logs = [await store.read(session) for session, its in (await store.owners()).items() if its == owner]
                expected = [(e.session, e.seq) for log in logs for e in log if e.data.get("content") == word]
                hits = await store.search(word, [owner], limit=999)
                assert sorted((hit.session, hit.seq) for hit in hits) == sorted(expected)
