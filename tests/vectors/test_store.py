import gzip

import numpy as np
import pytest

from expframe.vectors.store import open_vectors

WORDS = ["the", "McDonald", "cafe\u0301", "at home", "at", "ÉTÉ", "mcdonald"]
CONTENT = "".join(f"{word} {index}.5 1.0\n" for index, word in enumerate(WORDS))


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
