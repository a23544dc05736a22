import errno
import os
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from expframe.cli import main
from expframe.data import cache as corpus_cache
from expframe.demo import demo_path
from expframe.files.cache import KINDS, cache_root, cached_folder
from expframe.files.inputs import locate
from expframe.files.records import RecordStore
from tests.support import changed, checkpoint, posix_only, process, serving, snapshot
from tests.training import test_frozen_cache as frozen

DIGESTS = "-".join(["0" * 20] * 3)


@pytest.fixture(autouse=True)
def hub(monkeypatch):
    constants = pytest.importorskip("huggingface_hub.constants")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(Path("hub").absolute()))
    return Path("hub")


@pytest.fixture
def run(capsys):
    def run(*arguments, status=0):
        capsys.readouterr()
        assert main(["mode=cache", *arguments]) == status
        return "".join(capsys.readouterr())

    return run


def write(path, size=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(size))
    return path


def entry(kind, size=1, name=DIGESTS):
    return cached_folder(kind, name, lambda folder: write(folder / "inner" / "file", size))


def row(printed, kind):
    return next(line.split()[1:5] for line in printed.splitlines() if line.startswith(f"  {kind} "))


def test_each_kind_is_listed_with_its_size_and_cleared_alone(run):
    vectors, corpus = entry("vectors", 2_000_000), entry("corpora", 300_000)
    entry("vectors", 500_000, DIGESTS.replace("0", "1"))
    printed = run()
    assert row(printed, "vectors") == ["2.5", "MB", "2", "entries"]
    assert row(printed, "corpora") == ["300.0", "kB", "1", "entry"]
    assert row(printed, "frozen") == ["0", "bytes", "0", "entries"]
    assert row(printed, "all") == ["2.8", "MB", "3", "entries"]
    assert run("clear=vectors") == "Removed 2 entries of vectors: 2.5 MB\n"
    assert (list(vectors.parent.iterdir()), corpus.is_dir()) == ([], True)


def test_all_that_runs_write_is_cleared_and_they_go_on_bit_for_bit(project, run, monkeypatch):
    monkeypatch.setattr(corpus_cache, "_SMALLEST_BYTES", 0)
    frozen.write_project()
    unbroken = checkpoint(frozen.train("unbroken"))
    frozen.train("run", "train.steps=3")
    with serving(SimpleHTTPRequestHandler, monkeypatch) as server:
        assert main(["mode=inspect", f"input={server.root}/vectors.txt"]) == 0
    demo_path("demo:topics")
    printed = run()
    assert [kind for kind in KINDS if row(printed, kind)[2] == "0"] == []
    assert "Not made by expframe" not in run("clear=all")
    assert snapshot(cache_root()) == {}
    assert changed(unbroken, checkpoint(frozen.train("run"))) == set()


def test_a_clear_in_the_middle_of_a_training_changes_no_bit(run, monkeypatch):
    monkeypatch.setattr(corpus_cache, "_SMALLEST_BYTES", 0)
    frozen.write_project()
    unbroken, read, cleared = checkpoint(frozen.train("unbroken")), RecordStore.read, []

    def clear_and_read(*arguments):
        cleared.append(run("clear=all"))
        return read(*arguments)

    monkeypatch.setattr(RecordStore, "read", clear_and_read)
    assert changed(unbroken, checkpoint(frozen.train("run"))) == set()
    assert "Removed 0 entries of frozen" not in cleared[0]


def test_an_entry_that_is_being_written_is_left_and_one_that_a_kill_left_is_not(run):
    abandoned = write(cache_root() / "corpora" / f"{DIGESTS}.0123456789ab.partial" / "file")

    def fill(folder):
        write(folder / "first")
        assert f"running job may be using them. Clear again when it has ended: {folder.parent}" in run("clear=all")
        write(folder / "second")

    assert {path.name for path in cached_folder("vectors", DIGESTS, fill).iterdir()} == {"first", "second"}
    assert not abandoned.parent.exists()


def test_a_users_own_files_are_neither_counted_nor_deleted(run):
    names = "notes.txt", "downloads/a.zip", "vectors/glove/a.txt", "frozen/my.sqlite", "corpora/a.partial/b"
    for name in (*names, "demo/topics/mine.csv", "demo/poetry/a", "demo/poetry.lock", f"vectors/{DIGESTS}.txt"):
        write(cache_root() / name)
    before = snapshot(cache_root())
    assert row(run(), "all") == ["0", "bytes", "0", "entries"]
    entry("vectors"), demo_path("demo:chunking")
    assert f"neither counted nor cleared: {cache_root() / 'downloads' / 'a.zip'}\n" in run("clear=all")
    assert snapshot(cache_root()) == before


@posix_only
def test_a_kind_may_be_a_link_to_another_disk_and_no_other_link_is_followed(run):
    own = write(Path("own", "file").absolute(), 5000)
    Path("disk").mkdir()
    (cache_root() / "vectors").symlink_to(Path("disk").absolute())
    folder = entry("vectors", 7)
    (folder / "to_folder").symlink_to(own.parent)
    (folder / "to_file").symlink_to(own)
    Path("disk", moved := DIGESTS.replace("0", "1")).symlink_to(own.parent)
    assert run("clear=vectors").startswith("Removed 1 entry of vectors: 7 bytes\n")
    assert [path.name for path in (cache_root() / "vectors").iterdir()] == [moved]
    assert own.exists()


def test_the_cache_of_hugging_face_is_shown_and_never_cleared(run, hub):
    model = write(hub / "models--a--b" / "blobs" / "c", 4000)
    assert f"Hugging Face's cache has 4.0 kB in {hub.absolute()}" in run()
    assert "Other programs share it" in run("clear=huggingface", status=2)
    run("clear=all")
    assert model.exists()


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("clear=vector", "Did you mean vectors?"),
        ("clear=..", "clear must be downloads or vectors or corpora or frozen or demo or all, not '..'"),
        ("clear=", "not ''"),
        ("run_dir=run", "run_dir has no effect on mode=cache"),
    ],
)
def test_a_mistake_deletes_nothing(run, argument, message):
    folder = entry("vectors")
    assert message in run(*dict.fromkeys(["clear=all", argument]), status=2)
    assert folder.exists()


def test_a_cache_that_does_not_exist_is_not_made(run, monkeypatch):
    monkeypatch.setenv("EXPFRAME_CACHE", "absent")
    assert "does not exist yet" in run()
    assert "Removed 0 entries of demo" in run("clear=all")
    assert not Path("absent").exists()
    write(Path("absent"))
    assert "is not a folder" in run(status=2)


def test_a_kind_that_is_read_only_is_an_error_and_the_others_are_cleared(run, monkeypatch):
    vectors, corpus, rename = entry("vectors"), entry("corpora"), Path.rename

    def refuse(path, target):
        if path == vectors:
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", refuse)
    assert f"error: {vectors.parent} cannot be emptied: Read-only file system" in run("clear=all", status=2)
    assert ((vectors / "inner" / "file").exists(), corpus.exists()) == (True, False)


def test_a_download_is_fetched_again_after_a_clear(run, monkeypatch):
    write(Path("file"), 9)
    with serving(SimpleHTTPRequestHandler, monkeypatch) as server:
        locate(f"{server.root}/file")
        write(Path("file"), 4)
        run("clear=downloads")
        assert locate(f"{server.root}/file").read_bytes() == bytes(4)


def test_it_needs_no_tensorflow():
    program = "import sys; from expframe.cli import main; main(['mode=cache']); sys.exit('tensorflow' in sys.modules)"
    with process(program=("-c", program)) as child:
        printed, _ = child.communicate()
    assert (child.returncode, row(printed, "all")) == (0, ["0", "bytes", "0", "entries"])
