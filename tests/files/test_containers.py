import bz2
import gzip
import hashlib
import io
import lzma
import os
import random
import tarfile
import zipfile
from pathlib import Path

import pytest

from expframe.core.errors import UserError
from expframe.files.inputs import checksum, open_content, open_input

CONTENT = random.Random(0).randbytes(30_000)


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.type = len(content), tarfile.DIRTYPE if name.endswith("/") else tarfile.REGTYPE
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


PACKERS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lambda content: lzma.compress(content, preset=0),
    "zip": lambda content: zipped({"only": content}),
    "tar": lambda content: tarred({"only": content}),
}
each_archive = pytest.mark.parametrize("archive", [zipped, tarred])


def read(stored, fragment=""):
    Path("data").write_bytes(stored)
    with open_input(f"data{fragment}") as stream:
        return stream.read()


@pytest.mark.parametrize("outer", PACKERS)
@pytest.mark.parametrize("inner", PACKERS)
def test_any_container_may_lie_in_any_other(outer, inner):
    Path("data.txt").write_bytes(PACKERS[outer](PACKERS[inner](CONTENT)))
    with open_content("data.txt") as content:
        assert (content.layers, content.stream.read()) == ([outer, inner], CONTENT)


@pytest.mark.parametrize("kind", PACKERS)
def test_a_container_that_was_cut_short_is_the_users_error(kind):
    with pytest.raises(UserError, match=r"data cannot be decompressed.*cut short"):
        read(PACKERS[kind](CONTENT)[:20_000])


def test_damage_within_a_compressed_tar_is_noticed():
    stored = bytearray(gzip.compress(tarred({"only": CONTENT}) + bytes(50_000), 0))
    stored[10_000] ^= 1
    with pytest.raises(UserError, match="CRC"):
        read(stored)


@each_archive
def test_several_members_are_listed_and_one_can_be_chosen(archive):
    stored = archive({"./a.txt" if archive is tarred else "a.txt": b"first", "in/": b"", "in/b.txt": b"second"})
    with pytest.raises(UserError) as caught:
        read(stored)
    assert str(caught.value) == "data holds 2 files: a.txt, in/b.txt. Choose one, as in data#member=a.txt"
    assert [read(stored, f"#member={name}") for name in ("a.txt", "in/b.txt")] == [b"first", b"second"]
    assert checksum("data#member=a.txt") == hashlib.sha256(b"first").hexdigest()
    with pytest.raises(UserError, match=r"no member b\.txt\. Did you mean in/b\.txt\?"):
        read(stored, "#member=b.txt")


@each_archive
def test_macos_metadata_is_no_member(archive):
    assert read(archive({"._a": b"x", "a": b"kept", "__MACOSX/._a": b"x", "in/.DS_Store": b"x"})) == b"kept"


def test_a_member_of_an_inner_archive_is_named_through_the_outer():
    inner = tarred({"a": b"first", "b": b"second"})
    stored = zipped({"README": b"", "inner.tar": inner})
    with pytest.raises(UserError, match=r"as in data#member=inner\.tar/a"):
        read(stored, "#member=inner.tar")
    assert read(stored, "#member=inner.tar/b") == read(zipped({"inner.tar": inner}), "#member=b") == b"second"


@pytest.mark.parametrize(
    "stored", [b"plain", gzip.compress(b"plain"), zipped({"a": b"plain"})], ids=["plain", "gzip", "zip"]
)
def test_a_member_that_is_not_there_is_never_ignored(stored):
    with pytest.raises(UserError, match="has no member b"):
        read(stored, "#member=b")


@each_archive
def test_nothing_is_written_where_an_archive_says(archive, tmp_path):
    assert read(archive({str(tmp_path / "escaped"): b"content"})) == b"content"
    assert list(tmp_path.iterdir()) == [tmp_path / "data"]


def test_an_empty_archive_and_endless_layers_are_refused():
    with pytest.raises(UserError, match="no file in it"):
        read(zipped({}))
    stored = b"plain"
    for _ in range(9):
        stored = gzip.compress(stored)
    with pytest.raises(UserError, match="more than 8 times"):
        read(stored)


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="needs a name for a pipe")
@pytest.mark.parametrize("pack", [bytes, *PACKERS.values()], ids=["plain", *PACKERS])
def test_a_pipe_is_read_like_a_file(pack):
    out, into = os.pipe()
    os.write(into, pack(b"a line\n"))
    os.close(into)
    with os.fdopen(out), open_input(f"/dev/fd/{out}") as stream:
        assert stream.read() == b"a line\n"
