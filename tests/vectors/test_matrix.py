import gzip
import io

import numpy as np
import pytest

from expframe.core.errors import UserError
from expframe.files.cache import cache_root
from expframe.vectors import load, matrix
from expframe.vectors.store import open_vectors

MATRIX = np.arange(12, dtype=np.float32).reshape(4, 3) / 4
WORDS = "oak\nElm\nat home\nash\n"
packed_or_not = pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])


def saved(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


@packed_or_not
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f2", "<f4", ">f4", ">f8", np.longdouble])
def test_any_float_matrix_gives_its_rows(write, monkeypatch, pack, order, dtype):
    monkeypatch.setattr(matrix, "_SPAN_BYTES", 64)
    values = np.random.default_rng(0).normal(size=(200, 5)).astype(dtype, order)
    store = open_vectors(write(pack(saved(values))), words=["oak"], first=1)
    assert (store.words, store.bare, store.total, store.width, store.composed) == ([], True, 200, 5, frozenset())
    for rows in (np.arange(3, 190), np.array([199, 0, 7, 7, 120])):
        np.testing.assert_array_equal(store.take(rows), values[rows].astype(np.float32), strict=True)


@packed_or_not
def test_a_word_list_names_the_rows(write, pack):
    path, listed = write(pack(saved(MATRIX))), write(pack(WORDS.encode()))
    assert load(path, word_list=listed).words == ["oak", "Elm", "at home", "ash"]
    store = open_vectors(path, words=["ash", "elm", "fir"], fold_case=True, word_list=listed)
    assert (store.words, store.bare, store.total) == (["Elm", "ash"], False, 4)
    assert store.take(np.array([1, 0])).tolist() == MATRIX[[3, 1]].tolist()


@pytest.mark.parametrize(
    ("content", "encoding"),
    [("é\nb\nc\nd", "latin-1"), ("\ufeffé\r\nb\r\nc\r\nd\r\n\r\n", "utf-8"), ("é\nb\nc\nd\n", "utf-16")],
)
def test_a_word_list_is_read_however_it_was_saved(write, content, encoding):
    vectors = load(write(saved(MATRIX)), word_list=write(content.encode(encoding)), encoding=encoding)
    assert vectors.words == ["é", "b", "c", "d"]


def test_a_repeated_word_keeps_its_first_row(write, capsys):
    vectors = load(write(saved(MATRIX)), word_list=write("a\nb\na\nc\n"))
    assert (vectors.words, vectors.matrix.tolist()) == (["a", "b", "c"], MATRIX[[0, 1, 3]].tolist())
    assert "1 repeated word" in capsys.readouterr().err


def test_a_plain_array_is_not_copied_into_the_cache(write):
    assert load(write(saved(MATRIX))).matrix.tolist() == MATRIX.tolist()
    assert not list(cache_root().iterdir())


def test_a_member_of_an_npz_is_an_array():
    np.savez_compressed("both.npz", first=MATRIX, second=-MATRIX)
    assert load("both.npz#member=first.npy").matrix.tolist() == MATRIX.tolist()
    assert load("both.npz#member=second.npy").matrix.tolist() == (-MATRIX).tolist()


def test_the_checksum_follows_values_and_words(write):
    def checksum(content, words=WORDS):
        return open_vectors(write(content), word_list=write(words)).checksum

    assert checksum(saved(MATRIX)) == checksum(gzip.compress(saved(MATRIX)))
    assert len({checksum(saved(MATRIX)), checksum(saved(-MATRIX)), checksum(saved(MATRIX), WORDS.upper())}) == 3


REFUSED = {
    "objects": (saved(np.array([{"oak": 1}])), "a pickle, which is never loaded"),
    "integers": (saved(np.ones((2, 2), np.uint16)), "array of uint16"),
    "one axis": (saved(np.ones(3)), r"with shape \[3\]"),
    "no rows": (saved(np.ones((0, 3))), "announces 0 vectors"),
    "cut": (saved(MATRIX)[:-1], "cut short"),
    "cut header": (saved(MATRIX)[:30], "damaged .npy header"),
    "nan": (saved(np.array([[1.0], [np.nan]])), "row 1 .* not finite"),
    "overflow": (saved(np.array([[1e300]])), "row 0 .* not finite in float32"),
}


@packed_or_not
@pytest.mark.parametrize("kind", REFUSED)
def test_an_array_that_is_no_table_is_refused(write, pack, kind):
    content, complaint = REFUSED[kind]
    with pytest.raises(UserError, match=complaint):
        load(write(pack(content)))


def test_words_and_rows_that_do_not_go_together_are_refused(write):
    with pytest.raises(UserError, match=r"has 5 words, and .* has 4 rows"):
        load(write(saved(MATRIX)), word_list=write(WORDS + "fir\n"))
    with pytest.raises(UserError, match="only those take a word list"):
        load(write("oak 1.0 2.0\n"), word_list=write("oak\n"))
    with pytest.raises(UserError, match="Name their word_list"):
        load(write(saved(MATRIX)), ["oak"])


def test_a_word_list_with_invalid_bytes_or_columns_is_used_with_a_warning(write, capsys):
    vectors = load(write(saved(MATRIX)), word_list=write(b"caf\xe9 4\nb 3\nc 2\nd 1\n"))
    assert vectors.words == ["caf\\xe9 4", "b 3", "c 2", "d 1"]
    warnings = capsys.readouterr().err
    assert "1 word is not valid UTF-8" in warnings
    assert "Remove any other columns" in warnings
