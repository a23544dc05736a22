import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pytest

from expframe import UserError
from expframe.config.data import DataConfig, FieldConfig, VocabConfig
from expframe.data import cache, reading
from expframe.data.reading import read_split
from expframe.data.tokenizers import TOKENIZERS
from expframe.files.cache import cache_root
from tests.support import write_lines

FIELDS = {"text": FieldConfig(), "score": FieldConfig("number", answer=True)}
DATA = DataConfig(FIELDS, {"path": "file"})
LINES = ["A title", "text,score", "Één b,1.5", "b,2"]


@pytest.fixture(autouse=True)
def parses(monkeypatch):
    """Has an entry for each time that the file was parsed."""
    write_lines("file", LINES)
    calls, parse = [], reading._parse
    monkeypatch.setattr(cache, "_SMALLEST_BYTES", 0)
    monkeypatch.setattr(reading, "_parse", lambda *arguments: calls.append(1) or parse(*arguments))
    return calls


def content(read):
    return [read.columns["text"].tokens(row) for row in read.rows], read.columns["score"].values.tolist()


def read(data=DATA):
    return content(read_split(data, "train"))


def entries():
    return [path for path in (cache_root() / "corpora").iterdir() if path.is_dir()]


EXPECTED = [["Één", "b"], ["b"]], [[1.5], [2]]


def test_a_corpus_is_parsed_once_and_its_warnings_are_repeated(parses, capsys):
    other_vocabulary = replace(DATA, fields=FIELDS | {"text": FieldConfig(vocab=VocabConfig(min_count=2))})
    assert read() == read() == read(other_vocabulary) == EXPECTED
    assert (len(parses), capsys.readouterr().err.count("names are in line 2")) == (1, 3)


def test_jobs_that_start_together_parse_once(parses):
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(read, [DATA] * 3)) == [EXPECTED] * 3
    assert len(parses) == 1


def test_an_edit_shows_though_size_and_time_are_the_same_and_the_old_entry_goes():
    read()
    status = Path("file").stat()
    write_lines("file", [*LINES[:-1], "b,3"])
    os.utime("file", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (read()[1], len(entries())) == ([[1.5], [3]], 1)


def test_changed_settings_are_obeyed():
    read()
    assert read(replace(DATA, fields=FIELDS | {"text": FieldConfig(lowercase=True)}))[0][0][0] == "één"
    assert read(replace(DATA, encoding="latin-1")) != EXPECTED


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-1] + b"\x07")])
@pytest.mark.parametrize("name", ["0.ids.npy", "summary.json", "checksum"])
def test_a_damaged_entry_is_made_again(name, damage, parses):
    read()
    damage(entries()[0] / name)
    assert (read(), read(), len(parses)) == (EXPECTED, EXPECTED, 2)


def test_a_job_that_dies_while_writing_leaves_no_entry(monkeypatch):
    def die(folder):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(cache, "_array_files", die)
        read()
    assert (entries(), read()) == ([], EXPECTED)


def test_the_cache_can_be_deleted_under_a_job():
    read()
    cached = read_split(DATA, "train")
    shutil.rmtree(cache_root(), ignore_errors=True)
    assert content(cached) == read() == EXPECTED


def test_a_cache_that_cannot_be_written_only_warns(monkeypatch, capsys):
    monkeypatch.setenv("EXPFRAME_CACHE", "file")
    assert read() == EXPECTED
    assert "Set EXPFRAME_CACHE" in capsys.readouterr().err


def test_a_file_that_changes_while_it_is_read_is_not_cached(monkeypatch):
    parse = reading._parse
    monkeypatch.setattr(reading, "_parse", lambda *arguments: write_lines("file", LINES[:-1]) or parse(*arguments))
    with pytest.raises(UserError, match="changed while it was being read"):
        read()
    assert entries() == []


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read_once_and_not_cached():
    os.mkfifo("pipe")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(write_lines, "pipe", LINES)
        assert read(replace(DATA, train={"path": "pipe"})) == EXPECTED
    assert not list(cache_root().iterdir())


def test_a_reader_of_ones_own_is_asked_every_time():
    class Counting:
        target, calls = "Counting", 0

        def create(self):
            return self

        def read(self, split):
            self.calls += 1
            return [{"text": "a", "score": self.calls}]

    data = replace(DATA, reader=Counting())
    assert [read(data)[1] for _ in range(2)] == [[[1]], [[2]]]


def test_an_edit_to_a_tokenizer_outside_the_package_is_obeyed(monkeypatch, parses):
    Path("edited.py").write_text("from expframe.data.tokenizers import Tokenizer\nclass Edited(Tokenizer): ...\n")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setitem(TOKENIZERS, "edited", import_module("edited").Edited)
    read()
    Path("edited.py").write_text("# Another version.")
    assert (read(), read(), len(parses)) == (EXPECTED, EXPECTED, 2)
