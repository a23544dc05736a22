import gzip

import numpy as np
import pytest

from expframe.core.errors import UserError
from expframe.vectors import load

pytestmark = pytest.mark.usefixtures("any_parser")

WORDS = ["oak", "björk", "7"]
# Values whose bytes are spaces, newlines and digits.
MATRIX = np.frombuffer(b"\n\n\n\n    \x00\x00\x80\xbf 1.5\n2 3\x00\x00\x00\x00", "<f4").reshape(3, 2)


def binary(matrix=MATRIX, end=b"\n", header=b"3 2\n", encoding="utf-8"):
    records = zip(WORDS, matrix, strict=True)
    return header + b"".join(word.encode(encoding) + b" " + row.tobytes() + end for word, row in records)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("end", [b"\n", b""])
def test_binary_files_are_read_bit_for_bit(write, capsys, end, pack):
    path = write(pack(binary(end=end)))
    vectors, chosen = load(path), load(path, ["björk"])
    assert (vectors.words, vectors.matrix.tobytes()) == (WORDS, MATRIX.tobytes())
    assert (chosen.words, chosen.matrix.tobytes()) == (["björk"], MATRIX[1].tobytes())
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("words", [None, ["oak"]])
@pytest.mark.parametrize("missing", [1, 8, 9])
def test_a_file_that_ends_inside_a_vector_is_refused(write, missing, words):
    with pytest.raises(UserError, match="the file ends inside vector 3 of 3"):
        load(write(binary(end=b"")[:-missing]), words)


def test_a_file_that_ends_between_vectors_gets_a_warning(write, capsys):
    assert load(write(binary(header=b"5 2\n"))).words == WORDS
    assert "the header counts 5 vectors, but the file has 3" in capsys.readouterr().err


def test_a_value_that_is_not_finite_is_refused(write):
    with pytest.raises(UserError, match="vector 2 has a value that is not finite"):
        load(write(binary(np.array([[1, 2], [3, np.inf], [5, 6]], "<f4"))))


@pytest.mark.parametrize("end", [b"\n", b""])
def test_float64_values_are_not_misread(write, end):
    with pytest.raises(UserError, match="vector 2 does not start with a word"):
        load(write(binary(np.ones((3, 2), "<f8"), end)))


def test_words_in_another_encoding_are_reported_until_it_is_named(write, capsys):
    path = write(binary(encoding="latin-1"))
    assert load(path, encoding="latin-1").words == WORDS
    assert capsys.readouterr().err == ""
    assert load(path).words == ["oak", r"bj\xf6rk", "7"]
    assert "1 word is not valid UTF-8" in capsys.readouterr().err
