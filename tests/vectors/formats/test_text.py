import gzip

import numpy as np
import pytest

from expframe.core.errors import UserError
from expframe.vectors import load

pytestmark = pytest.mark.usefixtures("any_parser")

WORDS = ["oak", "elm", "björk"]
MATRIX = [[0.25, -1.5], [3.0, 0.5], [-0.125, 7.0]]
PLAIN = "oak 0.25 -1.5\nelm 3.0 0.5\nbjörk -0.125 7.0\n"
HEADED = "3 2\n" + PLAIN

FORMS = {
    "glove": PLAIN,
    "word2vec": HEADED,
    "trailing space": HEADED.replace("\n", " \n"),
    "trailing space on some lines": PLAIN.replace("0\n", "0 \n"),
    "trailing space and crlf": HEADED.replace("\n", " \r\n"),
    "byte order mark and crlf": "\ufeff" + HEADED.replace("\n", "\r\n"),
    "byte order mark before a word": "\ufeff" + PLAIN,
    "carriage returns": HEADED.replace("\n", "\r"),
    "blank lines": "\n \r\n" + HEADED.replace("\n", "\n\t\n\n"),
    "tabs": HEADED.replace(" ", "\t"),
    "tab after the word only": PLAIN.replace("k ", "k\t").replace("m ", "m\t"),
    "aligned columns": "  oak     0.25  -1.5\n  elm      3.0   0.5\nbjörk   -0.125   7.0\n",
    "no last newline": PLAIN.rstrip(),
    "other spellings of numbers": "oak 2.5E-01 -15e-1\nelm +3 .5\nbjörk -.125 7.\n",
    "gzip": gzip.compress(HEADED.encode()),
    "gzip in two members": gzip.compress(HEADED[:9].encode()) + gzip.compress(HEADED[9:].encode()),
    "utf-16": HEADED.encode("utf-16"),
    "utf-32": PLAIN.encode("utf-32"),
}


def with_line(line, place):
    lines = PLAIN.splitlines()
    lines.insert(place, line)
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("form", FORMS)
def test_every_way_of_saving_gives_the_same_vectors(write, capsys, form):
    path = write(FORMS[form])
    vectors = load(path)
    assert (vectors.words, vectors.matrix.tolist(), vectors.matrix.dtype) == (WORDS, MATRIX, np.float32)
    chosen = load(path, ["björk", "oak"])
    assert (chosen.words, chosen.matrix.tolist()) == (["oak", "björk"], MATRIX[::2])
    assert capsys.readouterr().err == ""


SPACED = ["new york", ". . .", "a\u00a0b", "\u0085", "\u2028", "a\rb", "a\r", "\f", "\x1c", "", " ", "2 oak"]
SYNTAX = ['"', '"a', "#", "null", "NaN", "inf", "7", "-1.5", "1e5", "x^", "\x00", "<html>", "a,b", "w" * 100]


@pytest.mark.parametrize("place", [0, 1, 3])
@pytest.mark.parametrize("word", SPACED + SYNTAX, ids=ascii)
def test_an_unusual_word_is_kept_as_it_is_wherever_it_stands(write, word, place):
    path = write(with_line(f"{word} 9.0 8.0", place))
    vectors = load(path)
    assert vectors.words == [*WORDS[:place], word, *WORDS[place:]]
    assert vectors.matrix.tolist() == [*MATRIX[:place], [9, 8], *MATRIX[place:]]
    chosen = load(path, [word])
    assert (chosen.words, chosen.matrix.tolist()) == ([word], [[9, 8]])


@pytest.mark.parametrize("place", [0, 1, 3])
@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("ash 0.5", "has 1 value, not 2. The file may have been cut short"),
        ("ash", "has 0 values, not 2"),
        ("ash 0.5 1.5 2.5", "has 3 values, not 2"),
        ("ash 1 2 3", "has 3 values, not 2"),
        ("ash 0.5 1.5fir 2.5 3.5", "holds more than one vector"),
        ("ash 0.5 1.5\rfir 2.5 3.5", "holds more than one vector"),
        ("ash nan 1.0", "has a value that is not finite"),
        ("ash 1.0 -inf", "has a value that is not finite"),
        ("ash 1e39 1.0", "has a value that is not finite in float32: '1e39'"),
        ("ash 0,5 1.0", "has '0,5' where"),
        ("ash 1_0 1.0", "has '1_0' where"),
        ("ash 1.0 1.5e", "has '1.5e' where"),
        ("ash 1.0 -", "has '-' where"),
    ],
)
def test_a_faulty_line_is_named_wherever_it_stands(write, line, complaint, place):
    path = write(with_line(line, place))
    with pytest.raises(UserError) as caught:
        load(path)
    assert f"{path}: line {place + 1} {complaint}" in str(caught.value)


def test_a_carriage_return_in_the_only_word_is_no_line_end(write):
    assert load(write("a\r 1.0 2.0\n")).words == ["a\r"]


def test_line_numbers_count_the_header_and_blank_lines(write):
    with pytest.raises(UserError, match="line 6 has 1 value"):
        load(write("\n2 2\n\noak 1.0 2.0\n\nelm 1.0\n"))


@pytest.mark.parametrize("content", ["oak 1.0 2.0\nelm 1.0 2.0  3.0\n", "oak 1.0 2.0\nelm 1.0 2.0 3.0 \n"])
def test_a_surplus_value_cannot_hide_behind_uneven_trailing_spaces(write, content):
    with pytest.raises(UserError, match="line 2 has 3 values, not 2"):
        load(write(content + "ash 1.0 2.0 \n"))


@pytest.mark.parametrize(("width", "complaint"), [(3, "2 values, not 3"), (1, "2 values, not 1")])
def test_a_header_with_the_wrong_width_is_refused(write, width, complaint):
    with pytest.raises(UserError, match=f"line 2 has {complaint}"):
        load(write(f"3 {width}\n{PLAIN}"))


def test_text_with_decimal_commas_is_not_taken_for_binary(write):
    with pytest.raises(UserError, match="line 2 has '0,25' where"):
        load(write("1 2\noak 0,25 1,5\n"))


def test_a_word_that_ends_in_a_whole_number_is_kept_with_a_warning(write, capsys):
    assert load(write(with_line("route 66 9.0 8.0", 0))).words == ["route 66", *WORDS]
    assert "'route 66' in line 1" in capsys.readouterr().err


def test_a_tab_sets_off_a_word_that_ends_in_any_number(write, capsys):
    assert load(write("web 2.0\t9\t8\n" + PLAIN.replace(" ", "\t"))).words == ["web 2.0", *WORDS]
    assert capsys.readouterr().err == ""


def test_the_first_of_a_repeated_word_is_kept(write, capsys):
    vectors = load(write(with_line("oak 9.0 8.0", 2)))
    assert (vectors.words, vectors.matrix.tolist()) == (WORDS, MATRIX)
    assert "1 repeated word; the first is kept. The earliest repeat is 'oak', in line 3" in capsys.readouterr().err


@pytest.mark.parametrize("count", [2, 2_000_000_000])
def test_a_header_that_miscounts_gets_a_warning_with_both_counts(write, capsys, count):
    assert load(write(f"{count} 2\n{PLAIN}")).matrix.tolist() == MATRIX
    assert f"the header counts {count:,} vectors, but the file has 3" in capsys.readouterr().err


@pytest.mark.parametrize("words", [None, ["oak"]])
def test_words_that_are_not_utf8_are_counted_whether_wanted_or_not(write, capsys, words):
    vectors = load(write(with_line("bjørk 9.0 8.0", 3).encode("latin-1")), words)
    assert vectors.words == (words or ["oak", "elm", r"bj\xf6rk", r"bj\xf8rk"])
    assert "2 words are not valid UTF-8" in capsys.readouterr().err


@pytest.mark.parametrize(("encoding", "word"), [("latin-1", "björk"), ("shift_jis", "表"), ("utf-16-be", "björk")])
def test_an_encoding_can_be_named(write, capsys, encoding, word):
    vectors = load(write(HEADED.replace("björk", word).encode(encoding)), [word], encoding=encoding)
    assert (vectors.words, vectors.matrix.tolist()) == ([word], MATRIX[2:])
    assert capsys.readouterr().err == ""


def test_values_are_rounded_twice_as_gensim_rounds_them(write):
    # Just above halfway between two float32 values, and exactly halfway once it is a float64.
    assert load(write("oak 1.00000005960464477539062500000001 0.5\n")).matrix.tolist() == [[1.0, 0.5]]
