"""mode=predict on files and pipes."""

import io
import os
import queue
import shutil
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from expframe.cli import main
from tests.support import (
    at,
    snapshot,
    write_lines,
)


def test_output_lines_match_input_lines_from_a_moved_run_that_is_not_written_to(trained):
    shutil.copytree(trained.path, "moved")
    before = snapshot("moved")
    Path("in").write_bytes("\nant\u2028bee\r\n  \ncat\n\n".encode())
    assert main(["mode=predict", "run_dir=moved", "input=in", "output=out"]) == 0
    assert Path("out").read_text().split("\n") == ["", *trained.predict(["ant bee"]), "", "CAT", "", ""]
    assert snapshot("moved") == before


def test_standard_output_holds_the_answers_and_nothing_else(trained, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"dog\n\nfox")))
    assert main(["mode=predict", at(trained)]) == 0
    assert capsys.readouterr().out == "DOG\n\nFOX\n"


def test_lines_carry_the_number_of_their_input_across_chunks(classifier):
    write_lines("in", ["good", "bad"] * 20)
    assert (
        main(["mode=predict", at(classifier), "input=in", "output=out", "decode.n_best=2", "decode.batch_size=1"]) == 0
    )
    lines = [line.split("\t") for line in Path("out").read_text().splitlines()]
    assert [int(number) for number, _ in lines] == sorted([*range(1, 41)] * 2)
    assert [answer for _, answer in lines[::2]] == ["pos", "neg"] * 20


@pytest.mark.skipif(os.name == "nt", reason="Windows names no pipe so")
@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize(
    "turns",
    [
        ["pos good\n", "good\n", "day\n"],  # The first begins with a class, and is no labelled line for that.
        ['{"text": "bad"}\n', '{"text": "good"}\n', '{"text": "day"}\n'],
        ["id,text\n1,bad\n2,", '"good\nday"\n', "3,day\n"],
    ],
    ids=["bare", "json", "csv"],
)
def test_a_slow_pipe_gets_each_answer_before_it_sends_more(classifier, monkeypatch, turns, named):
    (reading, writing), written, answers = os.pipe(), queue.Queue(), []

    def converse():
        with os.fdopen(writing, "w") as pipe:
            for turn in turns:
                print(turn, end="", file=pipe, flush=True)
                answers.append(written.get(timeout=60))

    class Output(io.BytesIO):
        def flush(self):
            written.put(self.getvalue().decode().splitlines()[-1])

    client = threading.Thread(target=converse)
    with os.fdopen(reading) as stdin, monkeypatch.context() as patch:
        patch.setattr("sys.stdin", stdin)
        patch.setattr("sys.stdout", SimpleNamespace(buffer=Output()))
        client.start()
        assert main(["mode=predict", at(classifier), f"input=/dev/fd/{reading}" if named else "input=-"]) == 0
    client.join()
    assert answers == ["neg", "pos", "meh"]
