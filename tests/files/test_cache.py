from pathlib import Path

import pytest

from expframe import UserError
from expframe.files.cache import KINDS, Kind, Origin, cache_root, cached, cached_folder


@pytest.fixture(autouse=True)
def _kind(monkeypatch):
    monkeypatch.setitem(KINDS, "kind", Kind("anything", r"[\w-]+"))


@pytest.mark.parametrize(("kind", "name"), [("unlisted", "key"), ("vectors", "key")])
def test_nothing_is_written_that_clearing_would_not_find(kind, name):
    with pytest.raises(AssertionError, match="KINDS"):
        cached_folder(kind, name, lambda folder: None)


def test_what_a_kill_has_left_is_deleted_by_the_next_writer():
    for name in ("key.partial", "key.0123456789ab.partial", "key2.partial"):
        (cache_root() / "kind" / name).mkdir(parents=True)
    folder = cached_folder("kind", "key", lambda folder: None)
    assert {path.name for path in folder.parent.iterdir()} == {"key", "key.lock", "key2.partial"}


def test_a_folder_is_filled_once():
    for content in ("first", "second"):
        folder = cached_folder("kind", "key", lambda folder, content=content: (folder / "file").write_text(content))
        assert (folder / "file").read_text() == "first"


def test_a_failed_filling_leaves_nothing_for_the_next():
    def fail(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached_folder("kind", "key", fail)
    folder = cached_folder("kind", "key", lambda folder: (folder / "whole").touch())
    assert [path.name for path in folder.iterdir()] == ["whole"]


@pytest.fixture
def writes():
    """Has an item for each time that an entry was written."""
    Path("input").write_text("first")
    return []


def upper(writes, key=(), during_write=lambda: None, **options):
    def write(folder):
        writes.append(folder)
        (folder / "result").write_text(Path("input").read_text().upper())
        during_write()

    origin = Origin("input", ("input",), lambda: (Path("input").read_text(),))
    return cached("kind", origin, key, write, lambda folder: (folder / "result").read_text(), **options)


def entries():
    return list((cache_root() / "kind").glob("*/result"))


def test_each_key_is_written_once_and_an_edit_evicts_them_all(writes):
    assert [upper(writes, key) for key in [(1,), (2,), (1,)]] == ["FIRST"] * 3
    assert len(writes) == len(entries()) == 2
    Path("input").write_text("second")
    assert (upper(writes), len(entries())) == ("SECOND", 1)


def test_a_damaged_entry_is_written_again(writes):
    upper(writes)
    entries()[0].unlink()
    assert (upper(writes), upper(writes), len(writes)) == ("FIRST", "FIRST", 2)


def test_an_origin_that_changes_while_it_is_read_is_not_cached(writes):
    with pytest.raises(UserError, match="input changed while it was being read"):
        upper(writes, during_write=lambda: Path("input").write_text("second"))
    assert entries() == []


def test_a_result_that_write_returns_is_not_read_back():
    arguments = "kind", Origin("input", (), tuple), (), lambda folder: "written", lambda folder: "read"
    assert [cached(*arguments), cached(*arguments)] == ["written", "read"]


@pytest.mark.parametrize(("fallback", "result"), [(None, "FIRST"), (lambda: "from memory", "from memory")])
def test_a_cache_that_cannot_be_written_only_warns(writes, monkeypatch, capsys, fallback, result):
    monkeypatch.setenv("EXPFRAME_CACHE", "input")
    assert upper(writes, fallback=fallback) == result
    assert "input will be parsed again next time. Set EXPFRAME_CACHE" in capsys.readouterr().err
