import gzip
import subprocess
import sys
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import expframe.vectors
from expframe.core.errors import UserError
from expframe.vectors import load, reading
from expframe.vectors.store import open_vectors

WORDS = ["the", "McDonald", "cafe\u0301", "at home", "at", "ÉTÉ", "mcdonald"]
CONTENT = "".join(f"{word} {index}.5 1.0\n" for index, word in enumerate(WORDS))


@pytest.mark.usefixtures("any_parser")
@pytest.mark.parametrize(
    ("choice", "kept"),
    [
        ({}, [0, 1, 2, 3, 4, 5, 6]),
        ({"words": ["mcdonald", "the", "absent"]}, [0, 6]),
        ({"words": ["mcdonald", "été"], "fold_case": True}, [1, 5, 6]),
        ({"words": ["caf\u00e9"]}, [2]),
        ({"words": ["at"]}, [4]),
        ({"words": ["At Home"], "fold_case": True}, [3]),
        ({"words": ["the\nat"]}, []),
        ({"words": []}, []),
        ({"first": 0}, []),
        ({"first": 2}, [0, 1]),
        ({"first": 99}, [0, 1, 2, 3, 4, 5, 6]),
        ({"first": 2, "words": {"the", "at"}}, [0, 1, 4]),
    ],
)
def test_the_chosen_words_are_kept_in_the_order_of_the_file(write, choice, kept):
    store = open_vectors(write(CONTENT), **choice)
    assert (store.words, store.width, store.total) == ([WORDS[index] for index in kept], 2, 7)
    assert store.take(np.arange(len(kept))).tolist() == [[index + 0.5, 1] for index in kept]


def test_unwanted_lines_are_not_parsed(write):
    assert load(write("oak 1.0 2.0\nelm 1.0 junk\nash 3.0 4.0\n"), iter(["ash"])).matrix.tolist() == [[3, 4]]


def test_a_cut_last_line_is_noticed_although_it_is_not_wanted(write):
    with pytest.raises(UserError, match="line 8 has 1 value, not 2"):
        load(write(CONTENT + "oak 0.2"), ["the"])


@pytest.mark.usefixtures("any_parser")
def test_the_first_fault_is_reported_although_batches_are_parsed_together(write):
    with pytest.raises(UserError, match="line 8 has 'junk'"):
        load(write(CONTENT + "oak 1.0 junk\nelm 0.2"))


def test_the_checksum_follows_the_content_and_nothing_else(write):
    checksum = open_vectors(write(CONTENT)).checksum
    assert checksum == "xxh3_128:e1f49b78401cd1c5a492ccc491a6a44f"
    assert open_vectors(write(gzip.compress(CONTENT.encode())), first=1).checksum == checksum
    assert open_vectors(write(CONTENT.replace("4.5", "4.6")), first=1).checksum != checksum


def test_rows_can_be_taken_in_any_order(write):
    matrix = np.random.default_rng(0).normal(size=(3_000, 200)).astype("<f4")
    store = open_vectors(write(b"3000 200\n" + b"".join(b"w%d " % i + row.tobytes() for i, row in enumerate(matrix))))
    shuffled = np.random.default_rng(1).integers(3_000, size=5_000)
    for rows in (np.arange(5, 2_900), np.arange(3_000)[::-1], shuffled, np.array([2_999, 0, 2_999], np.uint16)):
        taken = store.take(rows)
        np.testing.assert_array_equal(taken, matrix[rows], strict=True)
        taken[:] = 0
    assert store.take(np.array([], int)).shape == (0, 200)


@pytest.mark.parametrize("rows", [[-1], [7], [0.5], [True], [[0]]])
def test_rows_that_do_not_exist_are_refused(write, rows):
    with pytest.raises(IndexError, match="from 0 to 6"):
        open_vectors(write(CONTENT)).take(np.array(rows))


def test_a_whole_file_is_parsed_in_a_fraction_of_its_size(write, tune):
    tune(columnar=True, block=1 << 16, batch=1 << 18)
    load(write(CONTENT))  # Imports the parser, which is not to be measured.
    path = write(b"".join(b"w%d" % index + b" 0.123456789" * 200 + b"\n" for index in range(20_000)))
    tracemalloc.start()
    try:
        assert open_vectors(path).total == 20_000
        assert tracemalloc.get_traced_memory()[1] < Path(path).stat().st_size / 3
    finally:
        tracemalloc.stop()


def test_progress_is_measured_against_the_compressed_size(write, monkeypatch):
    shown = []

    @contextmanager
    def progress(title, total):
        yield lambda done, note: shown.append((title, done / total, note))

    monkeypatch.setattr(reading, "progress", progress)
    load(write(gzip.compress(CONTENT.encode())))
    assert shown == [("Reading vectors0", 1.0, "7 vectors")]


def test_the_public_names_are_fixed():
    assert expframe.vectors.__all__ == ["Vectors", "load"]


def test_reading_a_small_file_imports_neither_tensorflow_nor_polars(write):
    script = "import sys, expframe.vectors as v; print(v.load(sys.argv[1]), {'tensorflow', 'polars'} & {*sys.modules})"
    root = Path(expframe.__file__).parents[1]
    command = [sys.executable, "-B", "-c", script, write(CONTENT)]
    assert subprocess.check_output(command, cwd=root, text=True) == "Vectors(7 words x 2) set()\n"
