import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import expframe.vectors
from expframe.core.errors import UserError
from expframe.vectors import Vectors, load


def test_the_public_names_are_fixed():
    assert expframe.vectors.__all__ == ["Vectors", "load"]


def test_reading_a_small_file_imports_neither_tensorflow_nor_polars(write):
    script = "import sys, expframe.vectors as v; print(v.load(sys.argv[1]), {'tensorflow', 'polars'} & {*sys.modules})"
    root = Path(expframe.__file__).parents[1]
    command = [sys.executable, "-B", "-c", script, write("oak 1.0 2.0\nelm 3.0 4.0\n")]
    assert subprocess.check_output(command, cwd=root, text=True) == "Vectors(2 words x 2) set()\n"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"encoding": "utf-9"}, "'utf-9' is not a text encoding"),
        ({"encoding": "hex"}, "'hex' is not a text encoding"),
        ({"words": "oak"}, "not one string"),
        ({"words": ["oak", 7]}, "7 is not"),
    ],
)
def test_a_bad_argument_is_refused(write, arguments, complaint):
    with pytest.raises(UserError, match=complaint):
        load(write("oak 1.0 2.0\n"), **arguments)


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


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_any_float_type_makes_a_short_file(dtype):
    Vectors(["oak", "elm"], np.array([[0.25, -2], [0.5, 3]], dtype)).save("out")
    assert Path("out").read_bytes() == b"2 2\noak 0.25 -2.0\nelm 0.5 3.0\n"


def test_words_stay_with_their_rows_from_one_chunk_to_the_next(monkeypatch):
    monkeypatch.setattr("expframe.vectors.matrix._CHUNK_VALUES", 2)
    Vectors(list("abcde"), np.arange(5.0)[:, None]).save("out")
    assert Path("out").read_text() == "5 1\na 0.0\nb 1.0\nc 2.0\nd 3.0\ne 4.0\n"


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
