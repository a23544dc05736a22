import io
from pathlib import Path

import numpy as np
import pytest

from expframe.core.errors import UserError
from expframe.vectors import Vectors, load
from expframe.vectors.writing import write_word2vec

text_and_binary = pytest.mark.parametrize("binary", [False, True], ids=["text", "binary"])


def read_by_both(binary):
    theirs = pytest.importorskip("gensim.models").KeyedVectors.load_word2vec_format("out", binary=binary)
    ours = load("out")
    assert (ours.words, ours.matrix.tobytes()) == (theirs.index_to_key, theirs.vectors.tobytes())
    return ours


@text_and_binary
@pytest.mark.parametrize("width", [1, 50])
def test_every_kind_of_float_reads_back_bit_for_bit(binary, width):
    bits = np.random.default_rng(0).integers(2**32, size=(50, width), dtype=np.uint32)
    bits[:6, 0] = [0, 0x80000000, 1, 0x7F7FFFFF, 0x15AE43FD, 0x95AE43FD]
    matrix = np.nan_to_num(bits.view(np.float32))
    words = ["é", "no\xa0break", "1.5", *(f"w{index}" for index in range(47))]
    Vectors(words, matrix).save("out", binary=binary)
    vectors = read_by_both(binary)
    assert (vectors.words, vectors.matrix.tobytes()) == (words, matrix.tobytes())


def test_blocks_of_any_float_type_make_one_short_file():
    file, blocks = io.BytesIO(), [np.array([[0.1, -2]]), np.zeros((0, 2)), np.array([[0.5, 3]], np.float16)]
    write_word2vec(file, ["oak", "elm"], iter(blocks), 2, binary=False)
    assert file.getvalue() == b"2 2\noak 0.1 -2.0\nelm 0.5 3.0\n"


@text_and_binary
def test_white_space_is_replaced_without_making_two_words_one(binary, capsys):
    Vectors(["at home", "at_home", "at\thome", "\n", ""], np.ones((5, 2), np.float32)).save("out", binary=binary)
    assert read_by_both(binary).words == ["at_home_2", "at_home", "at_home_3", "_", "__2"]
    assert "4 words are empty or hold white space" in capsys.readouterr().err


@pytest.mark.parametrize(("words", "complaint"), [(["oak"], "'oak' has a value that is not"), ([], "a word for each")])
def test_what_cannot_be_saved_leaves_the_old_file(words, complaint):
    Path("out").write_text("old")
    with pytest.raises(UserError, match=complaint):
        Vectors(words, np.full((1, 2), np.nan, np.float32)).save("out")
    assert Path("out").read_text() == "old"


@pytest.mark.parametrize("shape", [(1, 2), (3, 2), (2, 3)])
def test_blocks_must_fit_the_words(shape):
    with pytest.raises(ValueError, match="2 words"):
        write_word2vec(io.BytesIO(), ["oak", "elm"], [np.ones(shape)], 2, binary=True)
