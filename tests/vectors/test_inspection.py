import gzip
import tracemalloc

import numpy as np
import pytest

from expframe.core.errors import UserError
from expframe.vectors import matrix
from expframe.vectors.inspection import describe

CONTENT = "the 0.0 1.0\nking 1.0 0.0\nqueen 4.0 3.0\nnil 0.0 0.0\nat home -2.0 0.0\nthe 1.0 1.0\n"


def test_a_file_is_described_with_the_neighbours_of_an_example_word(write, monkeypatch, capsys):
    monkeypatch.setattr(matrix, "_CHUNK_VALUES", 4)
    stored = gzip.compress(CONTENT.encode())
    assert describe(write(stored)).splitlines()[1:] == [
        "  format     GloVe text",
        "  container  gzip",
        f"  size       6 vectors x 2, 48 bytes as float32; the file has {len(stored)} bytes",
        "  words      the king queen nil 'at home'",
        "  warnings   1 repeated word; the first is kept. The earliest repeat is 'the', in line 6.",
        "Nearest to king, by cosine:",
        "   0.800  queen",
        "   0.000  the",
        "   0.000  nil",
        "  -1.000  'at home'",
    ]
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("word", "advice"), [("quen", "Did you mean queen?"), ("KING", "Did you mean king?"), ("木", "starts with the")]
)
def test_an_unknown_word_gets_a_suggestion(write, word, advice):
    with pytest.raises(UserError) as caught:
        describe(write(CONTENT), word=word)
    assert advice in str(caught.value)


def test_bare_rows_go_by_their_numbers_until_they_have_a_word_list(write):
    np.save("rows.npy", np.array([[1.0, 0], [3, 4]]))
    assert describe("rows.npy", word="1").endswith("Nearest to row 1, by cosine:\n   0.600  row 0")
    assert describe("rows.npy", word="elm", word_list=write("oak\nelm\n")).endswith("0.600  oak")
    with pytest.raises(UserError, match="Name its word list"):
        describe("rows.npy", word="elm")


def test_the_values_are_never_all_in_memory(monkeypatch):
    monkeypatch.setattr(matrix, "_CHUNK_VALUES", 1 << 14)
    np.save("rows.npy", np.ones((10_000, 200), np.float32))
    tracemalloc.start()
    try:
        describe("rows.npy")
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()
