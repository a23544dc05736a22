import gzip
import io
import pickle
from pathlib import Path

import numpy as np
import pytest

from expframe import UserError
from expframe.files.inputs import open_input
from expframe.files.npy import is_npy, read_array, read_header

ARRAY = np.asfortranarray(np.arange(6, dtype=">f4").reshape(2, 3))


def saved(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def read(content):
    Path("file").write_bytes(content)
    with open_input("file") as stream:
        return read_array(stream, "file")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_an_array_is_read_as_it_was_saved(pack):
    np.testing.assert_array_equal(read(pack(saved(ARRAY))), ARRAY, strict=True)


def test_the_header_says_where_and_how_the_values_lie():
    content = saved(ARRAY)
    assert is_npy(content[:8])
    assert read_header(io.BytesIO(content), "file") == ((2, 3), True, ARRAY.dtype, len(content) - ARRAY.nbytes)


REFUSED = {
    "objects": (saved(np.array([{}])), "file holds Python objects"),
    "pickle": (pickle.dumps([1, 2]), "file is not an .npy file"),
    "cut": (saved(ARRAY)[:-1], "damaged or cut short"),
    "cut header": (saved(ARRAY)[:30], "damaged or cut short"),
    "wrong gzip checksum": (gzip.compress(saved(np.ones(10_000)))[:-8] + bytes(8), "cannot be decompressed"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_what_is_no_sound_array_is_refused(kind):
    content, message = REFUSED[kind]
    with pytest.raises(UserError, match=message):
        read(content)
