"""Declined lines are still read, only slowly, so no other test would notice the fast parser giving up."""

import numpy as np
import pytest

from expframe.vectors.formats.vectorized import parse_columns


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b" \n", b" \r\n", b"  \n"])
@pytest.mark.parametrize("separator", [b" ", b"\t", b"  "])
def test_regular_lines_are_not_left_to_the_slow_parser(tune, separator, end):
    tune(columnar=True)
    lines = [separator.join([word, b"-0.5", b"1e-3"]) + end for word in (b"x^", b'"', b"\xff")]
    np.testing.assert_array_equal(parse_columns(b"".join(lines), 3, 2), np.float32([[-0.5, 1e-3]] * 3))


def test_an_irregular_line_is_declined_alone(tune):
    tune(columnar=True)
    matrix = parse_columns(b"oak 1 2\nat home 3 4\nelm 5 6\n", 3, 2)
    np.testing.assert_array_equal(matrix, [[1, 2], [np.nan, np.nan], [5, 6]])
