import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from expframe.files import records
from expframe.files.cache import KINDS, Kind, cache_root
from expframe.files.records import RecordStore

RECORDS = {number: bytes([number % 256]) * (number % 50) for number in range(1200)}


@pytest.fixture(autouse=True)
def _kind(monkeypatch):
    monkeypatch.setitem(KINDS, "kind", Kind("anything", r"[a-z]+\.sqlite"))


def store(key="key", size=0, limit=10**9):
    return RecordStore("kind", key, size, limit)


def test_records_that_several_jobs_write_are_read_by_the_next():
    assert store().read([0]) == {}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda part: store().write(dict(list(RECORDS.items())[part::8])), range(8)))
    assert store().read(range(2000)) == RECORDS
    assert store("other").read([1]) == {}


def test_a_record_that_is_altered_or_misplaced_is_absent():
    store().write({1: b"one", 2: b"two", 3: b"three", 4: b"four"})
    store().path.write_bytes(store().path.read_bytes().replace(b"one", b"One"))
    with closing(sqlite3.connect(store().path)) as database, database:
        database.execute("UPDATE records SET number = 5 WHERE number = 2")
        database.execute("UPDATE records SET content = 4 WHERE number = 4")
    assert store().read(range(6)) == {3: b"three"}


@pytest.mark.parametrize("damage", [lambda content: content[:20_000], lambda content: content[::-1]])
def test_a_damaged_file_is_begun_again(damage, capsys):
    store().write(RECORDS)
    store().path.write_bytes(damage(store().path.read_bytes()))
    assert store().read(range(1200)).items() <= RECORDS.items()
    store().write(RECORDS)
    assert store().read(range(1200)) == RECORDS
    assert not capsys.readouterr().err


def test_the_least_recently_used_files_make_room():
    for age, key in enumerate(["newest", "older", "oldest"]):
        store(key).write({1: b"one"})
        os.utime(cache_root() / "kind" / f"{key}.sqlite", (100 - age, 100 - age))
    size = store("oldest").path.stat().st_size
    store("added", size, limit=3 * size).write({1: b"one"})
    assert {path.stem for path in (cache_root() / "kind").iterdir()} == {"newest", "oldest", "added"}


def test_a_database_of_the_users_own_never_makes_room():
    (own := cache_root() / "kind" / "My notes.sqlite").parent.mkdir()
    own.write_bytes(bytes(10**5))
    store(size=10**4, limit=10**4).write({1: b"one"})
    assert own.exists()


def test_the_cache_may_have_the_signs_of_a_uri_in_its_path(monkeypatch):
    monkeypatch.setenv("EXPFRAME_CACHE", "a b#c%20é&")
    store().write({1: b"one"})
    assert store().read([1]) == {1: b"one"}
    assert store().path.is_file()


def test_the_disk_is_not_filled(monkeypatch, capsys):
    usage = shutil.disk_usage(".")._replace(free=records.DISK_RESERVE + 10**6)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    large = store(size=10**8)
    large.write({1: b"one"})
    large.write({2: b"two"})
    assert capsys.readouterr().err.count("it needs 1.1 GB of free space, and there is 1.0 GB") == 1
    assert not large.path.exists()
