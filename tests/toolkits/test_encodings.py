import pytest

from strategraph import ToolError
from strategraph.memory import CodeGraph
from strategraph.memory.project_files import read_instructions
from strategraph.toolkits import coding_tools, read_only_file_tools

COMMENTS = {
    "gbk": ("计算订单的总金额，包括运费和税", "价格"),
    "shift_jis": ("注文の合計金額を計算します", "価格"),
    "euc_kr": ("주문의 총 금액을 계산합니다", "가격"),
    "cp1251": ("Вычисляет общую сумму заказа", "цена"),
    "cp1250": ("Oblicza łączną kwotę zamówienia, wraz z podatkiem i wysyłką", "żółć"),
    "cp1253": ("Υπολογίζει το συνολικό ποσό της παραγγελίας", "τιμή"),
}


def source(comment, padding=0):
    return "x = 1\n" * padding + f"def total(prices):\n    # {comment}\n    return sum(prices)\n"


@pytest.mark.parametrize("padding", [0, 1_000])
@pytest.mark.parametrize("encoding", COMMENTS)
def test_source_in_an_older_encoding_is_read_searched_and_edited_in_it(tmp_path, encoding, padding):
    comment, word = COMMENTS[encoding]
    text = source(comment, padding)
    (tmp_path / "a.py").write_bytes(text.encode(encoding))
    _, read_file, search_files, _, edit_file, _ = coding_tools(tmp_path)
    assert read_only_file_tools(tmp_path)[1]("a.py") == text
    assert f"\n{padding + 2}\t    # {comment}\n" in read_file("a.py")
    assert search_files(comment) == f"a.py:{padding + 2}:     # {comment}"
    assert CodeGraph(tmp_path).lookup_symbol("total")["a.py::total"] == source(comment).strip()
    edit_file("a.py", "sum(prices)", f"sum(prices)  # {word}")
    assert (tmp_path / "a.py").read_bytes() == f"{text[:-1]}  # {word}\n".encode(encoding)
    if encoding != "gbk":  # Its successor, GB18030, has every character.
        with pytest.raises(ToolError, match="which has no"):
            edit_file("a.py", "total", "א")


@pytest.mark.parametrize(
    "text", ["café", "£5", "“I’m here”", "————————\nSão Paulo", "«\xa0créé\xa0»", "INFORMAÇÕES", "Hyvää päivää", "°°°°"]
)
def test_a_short_western_file(tmp_path, text):
    (tmp_path / "a").write_bytes(text.encode("cp1252"))
    assert read_only_file_tools(tmp_path)[1]("a") == text


@pytest.mark.parametrize(
    "text", [source("%s non è una procedura"), "Copyright naïve résumé and others. All rights reserved.\nx = 1\n"]
)
def test_one_western_line_is_not_taken_for_another_language(tmp_path, text):
    (tmp_path / "a").write_bytes(text.encode("cp1252"))
    assert read_only_file_tools(tmp_path)[1]("a") == text


def test_an_encoding_that_cannot_be_told_is_refused_with_the_cause(tmp_path):
    data = "# 错误\nx = 1\n".encode("gbk")  # These bytes are as good in EUC-KR.
    (tmp_path / "a.py").write_bytes(data)
    _, read_file, _, write_file, edit_file, _ = coding_tools(tmp_path)
    for use in (lambda: read_file("a.py"), lambda: edit_file("a.py", "1", "'é'"), lambda: write_file("a.py", "é")):
        with pytest.raises(ToolError, match=r"encoding cannot be told\. Save it as UTF-8"):
            use()
    assert (tmp_path / "a.py").read_bytes() == data


@pytest.mark.parametrize("encoding", ["cp1250", "iso-8859-2"])
def test_a_declared_encoding_is_kept_even_while_the_file_is_ascii(tmp_path, encoding):
    (tmp_path / "a.py").write_text(f"# coding: {encoding}\nx = 1\n")
    _, read_file, _, _, edit_file, _ = coding_tools(tmp_path)
    edit_file("a.py", "x = 1", "x = 'Łódź'")
    assert (tmp_path / "a.py").read_bytes() == f"# coding: {encoding}\nx = 'Łódź'\n".encode(encoding)
    assert read_file("a.py").endswith("'Łódź'\n")


@pytest.mark.parametrize(
    ("data", "old", "new"),
    [
        (source(COMMENTS["shift_jis"][0]).encode("cp932") + b"# \xfa\x5c", b"sum", b"max"),  # It has two codes.
        (b"a\na\r\nb\n", b"a\na", b"a"),
    ],
)
def test_an_edit_changes_no_byte_outside_it(tmp_path, data, old, new):
    (tmp_path / "a").write_bytes(data)
    coding_tools(tmp_path)[4]("a", old.decode(), new.decode())
    assert (tmp_path / "a").read_bytes() == data.replace(old, new)


@pytest.mark.parametrize("text", ["Use tabs \0and be brief.\n", "Use tabs\n\0Be brief.\n", "Écris\0 des tests.\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_instructions_with_one_nul(tmp_path, text, encoding):
    (tmp_path / "AGENTS.md").write_bytes(text.encode(encoding))
    assert read_instructions(tmp_path, None).text.endswith("\n\n" + text.replace("\0", "").strip())


@pytest.mark.parametrize(
    "text",
    [
        "\x1b[31mred\x1b[0m\n" * 5,
        "%PDF-1.4 is the header\n",
        "~{ab~} +AGE-\n",
        "\x1b(Ba\n",
        "\n\nx = '<meta charset=koi8-r>'\n",
    ],
)
def test_ascii_that_looks_like_something_else_stays_text_and_is_edited_as_utf_8(tmp_path, text):
    (tmp_path / "a").write_text(f"{text}end")
    coding_tools(tmp_path)[4]("a", "end", "é")
    assert (tmp_path / "a").read_bytes() == f"{text}é".encode()
