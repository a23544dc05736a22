from contextlib import suppress

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from expframe.core.errors import UserError
from expframe.vectors import load
from expframe.vectors.formats.text import parse_line
from expframe.vectors.formats.vectorized import parse_columns

# Each example writes a file of its own, so the fixtures can be shared.
shares_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])

words = st.text(st.characters(codec="utf-8", exclude_characters=" \t\n\0\ufeff"), min_size=1, max_size=12)
values = st.floats(width=32, allow_nan=False, allow_infinity=False)


@st.composite
def tables(draw):
    width = draw(st.integers(2, 5))
    table = draw(st.dictionaries(words, st.lists(values, min_size=width, max_size=width), min_size=1, max_size=8))
    return list(table), np.array(list(table.values()), "<f4")


def as_text(names, matrix, separator=" ", end="\n"):
    rows = zip(names, matrix.tolist(), strict=True)
    return "".join(separator.join([name, *map(repr, row)]) + end for name, row in rows).encode()


def as_binary(names, matrix, end=b"\n"):
    rows = zip(names, matrix, strict=True)
    return b"%d %d\n" % matrix.shape + b"".join(name.encode() + b" " + row.tobytes() + end for name, row in rows)


@shares_fixtures
@given(tables(), st.sampled_from(" \t"), st.sampled_from(["\n", " \n", "\r\n", "\n\n"]), st.data())
def test_text_comes_back_bit_for_bit_whatever_the_blocks(write, tune, table, separator, end, data):
    names, matrix = table
    tune(columnar=data.draw(st.booleans()), block=data.draw(st.integers(1, 99)), batch=data.draw(st.integers(1, 999)))
    header = data.draw(st.sampled_from([b"", b"%d %d\n" % matrix.shape]))
    vectors = load(write(header + as_text(names, matrix, separator, end)))
    assert (vectors.words, vectors.matrix.tobytes()) == (names, matrix.tobytes())


@shares_fixtures
@given(tables(), st.sampled_from([b"\n", b""]), st.integers(1, 99))
def test_binary_comes_back_bit_for_bit_whatever_the_blocks(write, tune, table, end, block):
    names, matrix = table
    tune(columnar=False, block=block, batch=block)
    vectors = load(write(as_binary(names, matrix, end)))
    assert (vectors.words, vectors.matrix.tobytes()) == (names, matrix.tobytes())


@shares_fixtures
@given(tables(), st.sampled_from([as_text, as_binary]), st.data())
def test_a_damaged_file_gives_a_message_or_a_sound_table(write, tune, table, save, data):
    tune(columnar=data.draw(st.booleans()), block=data.draw(st.integers(1, 99)))
    content = bytearray(save(*table))
    start = data.draw(st.integers(0, len(content)))
    content[start : start + data.draw(st.integers(0, 20))] = data.draw(st.binary(max_size=5))
    with suppress(UserError):
        vectors = load(write(bytes(content)), data.draw(st.sampled_from([None, table[0]])))
        assert len(set(vectors.words)) == len(vectors.matrix)
        assert np.isfinite(vectors.matrix).all()


fields = st.one_of(
    st.sampled_from(["1.5", "-2", ""]),
    st.text('0123456789.eE+-_,"xdf\t\r\0', max_size=4),
    st.decimals(-10, 10, places=30).map(str),
)


@settings(shares_fixtures, max_examples=300)
@given(st.lists(st.lists(fields, min_size=1, max_size=4), min_size=1, max_size=3))
def test_the_columnar_parser_agrees_with_the_exact_one_or_declines(tune, rows):
    tune(columnar=True)
    lines = [" ".join(["word", *row]).encode() for row in rows]
    for line, row in zip(lines, parse_columns(b"\n".join([*lines, b""]), len(lines), 2), strict=True):
        if np.isfinite(row).all():
            assert row.tobytes() == parse_line(line, 2)[1].tobytes()
