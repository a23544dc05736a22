import gzip
import hashlib
import random
from pathlib import Path

import pytest

from expframe.core.errors import UserError
from expframe.files.inputs import checksum, locate, open_content, open_input
from expframe.files.locations import is_local

CONTENT = random.Random(0).randbytes(1 << 20)
PACKED = gzip.compress(CONTENT, 1)


@pytest.mark.parametrize(("name", "stored"), [("plain.gz", CONTENT), ("packed.txt", PACKED)], ids=["plain", "gzip"])
def test_content_decides_whether_a_file_is_decompressed(name, stored):
    Path(name).write_bytes(stored)
    with open_content(name) as content:
        start = content.stream.read(10)
        assert 0 < content.stored.tell() < len(stored)
        assert start + content.stream.read() == CONTENT
        assert content.stored.tell() == len(stored)
    assert checksum(name) == hashlib.sha256(stored).hexdigest()


@pytest.mark.parametrize("stored", [PACKED[:-99], PACKED[:-8] + bytes(8), PACKED + b"junk"], ids=["cut", "crc", "junk"])
def test_damaged_gzip_is_the_users_error(stored):
    Path("data").write_bytes(stored)
    with pytest.raises(UserError, match="data cannot be decompressed"), open_input("data") as stream:
        stream.read()


def test_the_callers_own_errors_are_not_blamed_on_the_input():
    Path("data").write_bytes(PACKED)
    with pytest.raises(PermissionError), open_input("data"):
        raise PermissionError


@pytest.mark.parametrize(
    ("location", "complaint"),
    [
        ("trian.en", "trian.en does not exist. Did you mean train.en?"),
        ("train.en/part", "train.en/part does not exist."),
        ("~no-such-user/train.en", "~no-such-user/train.en does not exist."),
        ("link", "link does not exist. It is a link to gone, which is missing."),
    ],
)
def test_a_missing_file_is_explained(location, complaint):
    Path("train.en").touch()
    Path("link").symlink_to("gone")
    with pytest.raises(UserError) as caught:
        locate(location)
    assert str(caught.value) == complaint


def test_a_folder_can_be_located_but_not_read():
    Path("corpus").mkdir()
    assert locate("corpus") == Path("corpus")
    with pytest.raises(UserError, match="corpus is a folder"):
        checksum("corpus")


def test_only_paths_are_local():
    assert [is_local(location) for location in ("a/b.txt", "scheme://a/b.txt", "demo:vectors")] == [True, False, False]
