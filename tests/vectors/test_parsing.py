import gzip
import os
import shutil
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import expframe
from expframe.core.errors import UserError
from expframe.files.cache import cache_root
from expframe.vectors import load, parsing
from expframe.vectors.store import open_vectors

CONTENT = "9 2\noak 1.0 2.0\nelm 3.0 4.0\n"
MATRIX = [[1, 2], [3, 4]]


@pytest.fixture
def passes(monkeypatch):
    """Grows by one each time a source is parsed."""
    made, read = [], parsing.read
    monkeypatch.setattr(parsing, "read", lambda *arguments: made.append(1) or read(*arguments))
    return made


def entries():
    return [entry for entry in (cache_root() / "vectors").iterdir() if entry.is_dir()]


@pytest.mark.parametrize("words", [None, ["elm", "oak"]])
def test_a_second_read_comes_from_the_cache_with_the_same_warnings(write, passes, capsys, words):
    path = write(CONTENT)
    for _ in range(2):
        vectors = load(path, words)
        assert (vectors.words, vectors.matrix.tolist()) == (["oak", "elm"], MATRIX)
        assert "the header counts 9 vectors" in capsys.readouterr().err
        words = words and words[::-1]
    assert len(passes) == 1


def test_each_choice_of_words_has_an_entry_of_its_own(write):
    path = write(CONTENT)
    assert open_vectors(path, words=["ELM"]).words == []
    assert open_vectors(path, words=["elm"]).words == ["elm"]
    assert open_vectors(path, words=["ELM"], fold_case=True).words == ["elm"]
    assert open_vectors(path, words=["elm"], first=1).words == ["oak", "elm"]


@pytest.mark.parametrize("filler", [0, 3_000_000], ids=["small", "larger than its samples"])
def test_an_edit_that_keeps_size_and_time_is_seen_and_the_old_entry_goes(write, filler):
    path = Path(write(" " * (filler // 30) + CONTENT + " " * filler))
    before = path.stat()
    assert load(path).matrix.tolist() == MATRIX
    path.write_bytes(path.read_bytes().replace(b"3.0", b"5.0"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert load(path).matrix.tolist() == [[1, 2], [5, 4]]
    assert len(entries()) == 1


def test_a_file_that_changes_while_it_is_read_is_not_cached(write, monkeypatch):
    path, read = Path(write(CONTENT)), parsing.read

    def read_while_growing(*arguments):
        summary = read(*arguments)
        path.write_text(CONTENT + "ash 5.0 6.0\n")
        return summary

    monkeypatch.setattr(parsing, "read", read_while_growing)
    with pytest.raises(UserError, match="changed while it was being read"):
        load(path)
    assert entries() == []


def test_a_process_that_dies_while_parsing_leaves_nothing_to_be_trusted(write):
    path = write(CONTENT)
    script = (
        "import os, sys; from expframe.vectors import parsing, load\n"
        "parsing.read = lambda *arguments: os._exit(9)\n"
        "load(sys.argv[1])"
    )
    died = subprocess.run([sys.executable, "-B", "-c", script, path], cwd=Path(expframe.__file__).parents[1])
    assert (died.returncode, len(entries())) == (9, 1)
    assert load(path).matrix.tolist() == MATRIX
    assert len(entries()) == 1


def test_jobs_that_start_together_parse_once(write, passes):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(load, [write(CONTENT)] * 4))
    assert [vectors.matrix.tolist() for vectors in results] == [MATRIX] * 4
    assert len(passes) == 1


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: os.truncate(path, 4)], ids=["deleted", "cut"])
@pytest.mark.parametrize("name", ["matrix.f32", "words.txt", "summary.json"])
def test_a_damaged_entry_is_made_again(write, name, damage):
    path = write(CONTENT)
    load(path)
    damage(entries()[0] / name)
    vectors = load(path)
    assert (vectors.words, vectors.matrix.tolist()) == (["oak", "elm"], MATRIX)


@pytest.mark.skipif(os.name == "nt", reason="open files cannot be deleted")
def test_an_open_store_outlives_its_source_and_the_cache(write):
    path = write(CONTENT)
    store = open_vectors(path)
    Path(path).unlink()
    shutil.rmtree(cache_root())
    assert store.take(np.arange(2)).tolist() == MATRIX


def test_a_cache_that_cannot_be_written_costs_only_a_warning(write, monkeypatch, capsys):
    monkeypatch.setenv("EXPFRAME_CACHE", write("a file, where a folder is needed"))
    assert load(write(CONTENT)).matrix.tolist() == MATRIX
    assert "Set EXPFRAME_CACHE" in capsys.readouterr().err


def test_a_whole_file_is_parsed_in_a_fraction_of_its_size(write, tune):
    tune(columnar=True, block=1 << 16, batch=1 << 18)
    load(write(CONTENT))  # Imports the parser, which is not to be measured.
    path = write(b"".join(b"w%d" % index + b" 0.123456789" * 200 + b"\n" for index in range(20_000)))
    tracemalloc.start()
    try:
        assert open_vectors(path).total == 20_000
        assert tracemalloc.get_traced_memory()[1] < Path(path).stat().st_size / 3
    finally:
        tracemalloc.stop()


def test_progress_is_measured_against_the_compressed_size(write, monkeypatch):
    shown = []

    @contextmanager
    def progress(title, total):
        yield lambda done, note: shown.append((title, done / total, note))

    monkeypatch.setattr(parsing, "progress", progress)
    load(write(gzip.compress(CONTENT.encode())))
    assert shown == [("Reading vectors0", 1.0, "2 vectors")]
