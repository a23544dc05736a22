import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from expframe.vectors.formats import vectorized
from expframe.vectors.formats.decimals import parse_decimals

plain = st.from_regex(r"-?[0-9]\.[0-9]{0,8}", fullmatch=True)


@settings(max_examples=200)
@given(st.lists(st.lists(plain, min_size=3, max_size=3), min_size=1, max_size=4), st.sampled_from(["\n", " \n"]))
def test_plain_numbers_have_the_bits_that_python_gives_them(rows, end):
    lines = "".join(" ".join(["w.1-é", *row]) + end for row in rows).encode()
    assert parse_decimals(lines, 3).tobytes() == np.float32([list(map(float, row)) for row in rows]).tobytes()


@pytest.mark.parametrize(
    "other", ["1", "12.5", "0.123456789", "1.2e-05", "+0.5", ".5", "--0.5", "0,5", "0.1:", "0./1", "0.1é", "-", ""]
)
@pytest.mark.parametrize("place", [0, 1])
def test_a_row_with_any_other_field_is_declined_alone(other, place):
    fields = [other, "0.5"][:: 1 - 2 * place]
    matrix = parse_decimals(f"a 1.5 -2.5\nb {' '.join(fields)}\n".encode(), 2)
    np.testing.assert_array_equal(matrix, [[1.5, -2.5], [np.nan, np.nan]])


@pytest.mark.parametrize("lines", [b"a 0.1\nb 0.2 0.3 0.4\n", b"a 0.1 0.2 0.3\n", b"a 0.1 0.2 \nb 0.1 0.2\n", b"a\n"])
def test_lines_of_another_length_are_declined(lines):
    assert parse_decimals(lines, 2) is None


@pytest.mark.parametrize("odd", [{1}, {0, 1, 2, 7}, {8}])
def test_the_general_parser_fills_in_the_declined_rows_whatever_the_stretches(tune, monkeypatch, odd):
    tune(columnar=True)
    monkeypatch.setattr(vectorized, "_STRETCH_BYTES", 20)
    lines = "".join(f"w {row}.5 {'1e-1' if row in odd else '0.1'}\n" for row in range(9)).encode()
    expected = np.float32([[row + 0.5, 0.1] for row in range(9)])
    np.testing.assert_array_equal(vectorized.parse_columns(lines, 9, 2), expected)
