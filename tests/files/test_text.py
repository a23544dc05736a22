import gzip
from pathlib import Path

import pytest

from expframe import UserError
from expframe.files import text as lines
from expframe.files.text import read_lines

TEXT = "één\n\ntwee drie\n"


def read(content, encoding="utf-8"):
    Path("file").write_bytes(content)
    return list(read_lines("file", encoding))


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
