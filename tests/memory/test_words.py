import pytest

from strategraph.memory.words import content_words, shared_share


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Please also add the Tests", "add test"),
        ("queries, classes, boxes, caches, status, APIs", "query class box cache status api"),
        ("src/user_store.py", "src user store py"),
        ("parseHTTPResponse OAuth", "parse http response oauth"),
        ("ＯＡｕｔｈ Straße cafe\u0301", "oauth strasse café"),
        ("don't touch the user’s file, it won't build", "touch user file build"),
        ("テストも追加してください", "テス スト 追加"),
        ("请添加请求的测试", "添加 加请 请求 测试"),
        ("परीक्षण जोड़ें", "परीक्षण जोड़ें"),
        ("?! 🙂", ""),
    ],
)
def test_content_words(text, words):
    assert content_words(text) == set(words.split())


@pytest.mark.parametrize(
    ("previous", "continuing", "changing"),
    [
        ("add OAuth login", "also add tests", "switch from OAuth to SAML"),
        ("fix the user_store cache", "now document UserStore", "deploy the site"),
        ("OAuthログインを追加して", "テストも追加して", "OAuthからSAMLに切り替えて"),
        ("OAuthログインを追加してください", "ドキュメントも追加してください", "OAuthをSAMLに変更してください"),
        ("添加OAuth登录", "再添加测试", "从OAuth切换到SAML"),
        ("请添加OAuth登录功能", "顺便也添加一些测试吧", "请把OAuth换成SAML"),
        ("เพิ่มการเข้าสู่ระบบ OAuth", "เพิ่มการทดสอบด้วย", "เปลี่ยนจาก OAuth เป็น SAML"),
    ],
)
def test_a_follow_up_is_told_from_a_change_of_course(previous, continuing, changing):
    assert shared_share(continuing, previous) > 0.4 >= shared_share(changing, previous)


@pytest.mark.parametrize("text", ["", "go on", "Yes, please!", "continue", "はい、続けてください", "好的，请继续"])
def test_a_follow_up_without_content_continues(text):
    assert shared_share(text, "add OAuth login") == 1.0


def test_the_share_is_of_the_follow_up():
    assert shared_share("add tests, tests, tests", "add OAuth login to the admin page") == 0.5
    assert shared_share("add tests", "") == 0.0


@pytest.mark.parametrize("piece", ["a", "A", "aB", "漢", "'", "\u0301\u0323"])
def test_huge_unbroken_text(piece):
    assert shared_share(piece * 30_000, piece * 30_000) == 1.0
