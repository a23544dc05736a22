import gzip
from pathlib import Path

import pytest

from expframe import UserError
from expframe.files import text as lines
from expframe.files.inputs import open_input
from expframe.files.text import ascii_compatible, decode_lines, read_word_list

TEXT = "één\n\ntwee drie\n"


def read(content, encoding="utf-8"):
    Path("file").write_bytes(content)
    with open_input("file") as file:
        return list(decode_lines(file, "file", encoding))


@pytest.mark.parametrize("block", [4, 5, 1 << 16])
@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        TEXT[:-1].encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        b"\xfe\xff" + TEXT.encode("utf-16-be"),
        TEXT.encode("utf-32"),
        gzip.compress(TEXT.encode()),
    ],
)
def test_any_way_of_saving_gives_the_same_lines(content, block, monkeypatch):
    monkeypatch.setattr(lines, "_BLOCK", block)
    assert read(content) == ["één", "", "twee drie"]


def test_a_file_with_only_carriage_returns_is_split_at_them():
    assert read(b"a\rb\r") == ["a", "b"]


def test_no_other_separator_ends_a_line():
    line = "a\u2028b\x85c\rd\x0ce"
    assert read(f"{line}\nf\n".encode()) == [line, "f"]


def test_another_encoding_is_reported_with_its_line_and_can_be_named():
    with pytest.raises(UserError, match=r"file, line 2: .*data.encoding=latin-1"):
        read("a\né\n".encode("latin-1"))
    assert read("a\né\n".encode("latin-1"), "latin-1") == ["a", "é"]


def test_utf16_without_a_mark_is_not_read_as_text_full_of_zeros():
    with pytest.raises(UserError, match="utf-16-le"):
        read("ab\n".encode("utf-16-le"))


def test_an_endless_line_is_refused():
    with pytest.raises(UserError, match="line 2: over 1,000,000 characters"):
        read(b"a\n" + b"b" * 2_000_000)


@pytest.mark.parametrize("saved_as", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("declared", ["utf-8", "latin-1", "utf-16-be"])
def test_a_byte_order_mark_overrules_the_declared_encoding(saved_as, declared):
    content = f"\ufeff{TEXT}".encode(saved_as)
    assert read(content, declared) == ["één", "", "twee drie"]
    blocks, encoding = ascii_compatible(iter([content[:4], content[4:]]), "file", declared)
    assert b"".join(blocks).decode(encoding).removeprefix("\ufeff") == TEXT


def test_a_word_list_loses_its_blank_last_lines_unless_they_name_rows():
    Path("list").write_bytes(b"a\r\n\r\nb\r\n\r\n\r\n")
    assert read_word_list("list", "utf-8") == ["a", "", "b"]
    assert read_word_list("list", "utf-8", rows=4) == ["a", "", "b", ""]


@pytest.mark.parametrize(
    ("content", "message"), [(b"\n", "holds no words"), (b"a 2\nb 1\n", "one token a line"), (b"\xe9\n", "not utf-8")]
)
def test_a_faulty_word_list_is_refused(content, message):
    Path("list").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_word_list("list", "utf-8")


@pytest.mark.parametrize(
    ("words", "warns"),
    [(["a 2", "b 1"], True), (["a ", "b\t"], True), (["new york", "b"], False), (["a\xa0b", "c\xa0d"], False)],
)
def test_the_words_of_a_vector_file_are_kept_whole_with_a_warning_if_each_has_a_space(words, warns):
    Path("list").write_text("\n".join(words), encoding="utf-8")
    warnings = []
    assert read_word_list("list", "utf-8", on_warning=warnings.append) == words
    assert ["each line is taken whole" in warning for warning in warnings] == [True] * warns
