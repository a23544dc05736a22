"""Whole trainings on file systems that lack a feature, and under Windows's rule for open files."""

import errno
import io
import os
import re
import sqlite3
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from expframe import UserError
from expframe.cli import main
from expframe.data import cache as corpus_cache
from expframe.files import file_system
from expframe.files.cache import cache_root, cached_folder
from expframe.files.outputs import copy_folder, write_text
from expframe.files.records import RecordStore
from expframe.graph import checkpoints
from expframe.runs import RunFolder, locked
from expframe.vectors import parsing
from tests.hooks.support import counter
from tests.support import changed, checkpoint, posix_only, snapshot

FROZEN = ("model.source_embedding.freeze=true", "train.checkpoint_every=1")


@pytest.fixture(autouse=True)
def _small_is_large(monkeypatch):
    """Even a tiny run then caches its corpus, syncs its vectors on the way, and links its frozen table."""
    monkeypatch.setattr(corpus_cache, "_SMALLEST_BYTES", 0)
    monkeypatch.setattr(parsing, "_SYNC_BYTES", 0)
    monkeypatch.setattr(checkpoints, "LARGE_BYTES", 0)
    monkeypatch.setattr(file_system, "_warned", set())


@pytest.fixture
def fail(monkeypatch):
    def fail(number, *calls):
        def failing(*arguments, **options):
            raise OSError(number, os.strerror(number))

        for call in calls:
            monkeypatch.setattr(call, failing)

    return fail


def lacks(warned):
    return sorted(re.findall(r"warning: the file system of .* cannot ([\w ]+) \(", warned))


@posix_only
@pytest.mark.parametrize(
    ("number", "of_locks"),
    [
        (errno.EINVAL, errno.ENOLCK),
        pytest.param(errno.ENOSYS, errno.ENOSYS, marks=pytest.mark.slow),
        pytest.param(errno.ENOTSUP, errno.EPERM, marks=pytest.mark.slow),
    ],
    ids=errno.errorcode.get,
)
def test_a_run_starts_continues_and_restarts_with_one_warning_for_each_lack(project, fail, capsys, number, of_locks):
    usual = checkpoint(project.embed(*FROZEN, "run_dir=usual"))
    assert main(["mode=cache", "clear=all"]) == 0
    fail(number, "os.fsync", "os.link", "os.chmod")
    fail(of_locks, "fcntl.flock")
    project.embed(*FROZEN, "run_dir=run", "train.steps=2")
    assert changed(usual, checkpoint(project.embed(*FROZEN, "run_dir=run"))) == set()
    project.embed(*FROZEN, "run_dir=run", "restart=true", "train.steps=1")
    assert changed(usual, checkpoint("run.old")) == set()
    warned = capsys.readouterr().err
    assert "cannot be written" not in warned
    assert lacks(warned) == ["lock files", "make hard links", "sync files", "sync folders"]


@pytest.mark.parametrize("call", ["os.fsync", "os.link", pytest.param("fcntl.flock", marks=posix_only)])
@pytest.mark.parametrize("number", [errno.EIO, errno.ENOSPC], ids=errno.errorcode.get)
def test_a_fault_of_the_disk_is_still_an_error(project, fail, capsys, call, number):
    fail(number, call)
    assert main([*project.EMBEDDING, *FROZEN, "run_dir=run"]) == 2
    assert os.strerror(number) in capsys.readouterr().err.splitlines()[-1]
    assert RunFolder("run").checkpoints.steps() == []


def test_a_folder_is_copied_where_permissions_cannot_be_set(fail):
    write_text(Path("source/inner/file"), "content")
    fail(errno.EPERM, "os.chmod", "os.utime")
    copy_folder(Path("source"), Path("target"))
    assert snapshot("target") == {Path("target/inner/file"): b"content"}


@posix_only
def test_without_locks_two_writers_and_a_clear_leave_one_whole_entry(fail):
    def fill(folder, name, meanwhile=lambda: None):
        (folder / f"{name}-1").touch()
        meanwhile()
        (folder / f"{name}-2").touch()

    def clear_and_write():
        assert main(["mode=cache", "clear=all"]) == 0
        cached_folder("demo", "set", lambda folder: fill(folder, "quick"))

    fail(errno.ENOLCK, "fcntl.flock")
    folder = cached_folder("demo", "set", lambda folder: fill(folder, "slow", clear_and_write))
    assert {path.name for path in snapshot(folder.parent)} == {"quick-1", "quick-2", "set.lock"}


@posix_only
def test_without_locks_sqlite_does_not_wait_for_one(fail, capsys):
    """It takes ENOLCK for another's lock, so one that another does hold stands in for that."""
    arguments = "frozen", "0" * 32, 0, 10**9
    RecordStore(*arguments).write({1: b"one"})
    fail(errno.ENOLCK, "fcntl.flock")
    with closing(sqlite3.connect((store := RecordStore(*arguments)).path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert store.read([1]) == {1: b"one"}
    assert lacks(capsys.readouterr().err) == ["lock files"]


def open_files():
    """Those that this process has open or mapped."""
    names = [line.split(None, 5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()]
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            names.append(str(descriptor.readlink()))
    return set(names)


@pytest.fixture
def windows_rule(monkeypatch):
    """Refuses to rename, replace or delete an open file, or a folder with one in it. Nothing waits for it to close."""
    if sys.platform != "linux":
        pytest.skip("only /proc shows which files are open")

    def guarded(method):
        def call(*paths, **options):
            names, opened = [os.path.realpath(path) for path in paths], open_files()
            if any(file == name or file.startswith(f"{name}/") for name in names for file in opened):
                error = PermissionError(errno.EACCES, "Access is denied", str(paths[0]))
                error.winerror = 5
                raise error
            return method(*paths, **options)

        return call

    for name in ("rename", "replace", "unlink"):
        monkeypatch.setattr(Path, name, guarded(getattr(Path, name)))
    monkeypatch.setattr(file_system, "_WAITS_FOR_READERS", (0,))


def test_on_windows_a_run_continues_and_restarts(project, windows_rule):
    project.count("run_dir=run", "train.steps=2")
    project.count("run_dir=run", "train.checkpoint_every=1")
    project.count("run_dir=run", "restart=true", "train.steps=1")
    assert (counter("run.old"), counter("run")) == (5, 2)
    assert not list(Path().glob("run*/.lock.holder"))


def test_on_windows_a_restart_of_a_run_that_is_open_changes_nothing(project, windows_rule):
    project.count("run_dir=run")
    before = snapshot("run")
    with Path("run/metrics.jsonl").open(), pytest.raises(UserError, match="Close what has it open"):
        project.count("run_dir=run", "restart=true")
    assert snapshot("run") == before
    with locked(Path("run")):
        assert not Path("run.old").exists()


def test_on_windows_a_file_is_replaced_once_its_reader_has_closed_it(windows_rule, monkeypatch):
    write_text(Path("run.json"), "old")
    with Path("run.json").open() as reader:
        monkeypatch.setattr(time, "sleep", lambda seconds: reader.close())
        write_text(Path("run.json"), "new")
    assert Path("run.json").read_text() == "new"


def test_on_windows_an_open_checkpoint_stays_whole_until_a_later_one_is_saved(project, windows_rule):
    settings = "run_dir=run", "train.checkpoint_every=1", "train.keep_last=1"
    project.count(*settings, "train.steps=1")
    folder = RunFolder("run").checkpoints
    with Path("run/checkpoints/step-1.index").open():
        project.count(*settings, "train.steps=3")
    assert checkpoint("run", 1)["global_step"] == 1
    project.count(*settings, "train.steps=4")
    assert 1 not in folder.steps()


def test_on_windows_clearing_leaves_an_open_entry_whole(windows_rule, capsys):
    folder = cached_folder("demo", "set", lambda folder: [(folder / name).touch() for name in "abc"])
    before = snapshot(cache_root())
    with (folder / "b").open():
        assert main(["mode=cache", "clear=all"]) == 0
    assert "a running job may be using them" in capsys.readouterr().err
    assert snapshot(cache_root()) == before


def test_on_windows_what_a_code_page_lacks_is_escaped(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252"))
    monkeypatch.setenv("EXPFRAME_CACHE", "café猫")
    assert main(["mode=cache"]) == 0
    assert b"caf\xe9\\u732b" in written.getvalue()
