import gzip
import io
import os
import pickle
import tracemalloc
import zipfile

import pytest

from expframe.core.errors import UserError
from expframe.vectors import load
from expframe.vectors.formats.base import MAX_LINE_BYTES
from expframe.vectors.matrix import MAX_WIDTH

PLAIN = b"oak 0.25 -1.5\nelm 3.0 0.5\nash 1.0 2.0\n"


def zipped(name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, PLAIN)
    return buffer.getvalue()


REFUSED = {
    "nothing": (b"", "the file is empty"),
    "white space": (b"\xef\xbb\xbf \r\n\n", "the file is empty"),
    "header alone": (b"3 2\n", "a header and no vectors"),
    "html": (b"\n<!DOCTYPE html>\n<title>Error 404</title>\n", "a web page"),
    "xml": (b'<?xml version="1.0"?>\n<Error/>', "server's error message"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n", "a Git LFS pointer"),
    "torch": (zipped("archive/data.pkl"), "a Python pickle"),
    "zstd": (b"\x28\xb5\x2f\xfd" + PLAIN, "Zstandard"),
    "cut gzip": (gzip.compress(PLAIN)[:-10], "cannot be decompressed"),
    "prose": (b"a man rides a horse .\nhe is 42\nit is brown .\n", "not a word2vec or GloVe file"),
    "csv": (PLAIN.replace(b" ", b","), "it starts with 'oak,0.25,-1.5'"),
    "no words": (b"0.5 0.25 1.0\n-1.5 2.0 3.0\n", "numbers but no words"),
    "unmarked utf-16": (PLAIN.decode().encode("utf-16-le"), "probably in UTF-16"),
    "cut utf-16": (PLAIN.decode().encode("utf-16")[:-1], "not valid utf-16"),
    "huge width": (b"3 99999999999\n" + PLAIN, "line 1: the header announces 3 vectors of 99,999,999,999 values"),
    "huge binary width": (b"3 99999999999\noak \0\0\0\0", "the limits are"),
    "huge count": (b"99999999999 2\n" + PLAIN, "the limits are 2,147,483,647 vectors"),
    "no width": (b"3 0\noak\n", "1 to 65,536 values"),
    "wide lines": (b"oak" + b" 1" * (MAX_WIDTH + 1), "the limit is 65,536"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_a_file_that_holds_no_usable_vectors_is_called_what_it_is(write, kind):
    content, complaint = REFUSED[kind]
    path = write(content)
    with pytest.raises(UserError, match=complaint) as caught:
        load(path)
    assert path in str(caught.value)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_pickle_is_never_loaded(write, tmp_path, protocol):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "loaded"),)

    with pytest.raises(UserError, match=r"a Python pickle.*save_word2vec_format"):
        load(write(pickle.dumps(MakesFolder(), protocol)))
    assert not (tmp_path / "loaded").exists()


@pytest.mark.parametrize(
    ("start", "complaint"),
    [
        (b"", "line 1 is longer than the limit of 4,194,304 bytes"),
        (PLAIN, "line 4 is longer than the limit"),
        (b"3 2\n", "line 2 is longer than the limit"),
        (b"3 1\noak \0\0\0\0", "vector 2 does not start with a word"),
    ],
)
def test_an_endless_record_is_refused_without_being_held_in_memory(write, start, complaint):
    path = write(gzip.compress(start) + gzip.compress(b"a" * MAX_LINE_BYTES) * 50)
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match=complaint):
            load(path)
        assert tracemalloc.get_traced_memory()[1] < 10 * MAX_LINE_BYTES
    finally:
        tracemalloc.stop()


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(UserError, match="is a folder"):
        load(tmp_path)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused_since_a_change_in_it_could_not_be_seen():
    os.mkfifo("pipe")
    with pytest.raises(UserError, match="is a pipe"):
        load("pipe")
