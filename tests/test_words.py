from strategraph._words import WORD, pairs


def test_a_script_without_spaces_gives_characters_and_pairs():
    assert WORD.findall("Fix 認証の bug_1, 한국어 ข้าว") == ["Fix", "認", "証", "の", "bug_1", "한국어", *"ข้าว"]
    assert pairs("Fix 認証の bug 証 한국어") == ["認証", "証の"]
