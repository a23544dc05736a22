import os
import sys
from pathlib import Path

import pytest

from expframe.cli import main
from tests.report.folders import csv_rows, report, write_run


def test_each_run_has_a_row_with_every_digit_and_the_mean_of_its_group():
    write_run("a", {"seed": 1}, 0.25)
    write_run("b", {"seed": 2}, 0.75)
    assert report("report.CSV").read_text().splitlines() == [
        '"run","seed","status","step","best_step","dev.accuracy","dev.loss","monitor","seeds","mean","spread"',
        '"b",2,"finished",30,30,0.75,0.4,"dev.accuracy",2,0.5,0.3535533905932738',
        '"a",1,"finished",30,30,0.25,0.4,"dev.accuracy",2,0.5,0.3535533905932738',
    ]


@pytest.mark.parametrize("formula", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", "  =1", "＝1"])
def test_text_never_becomes_a_formula_and_negative_numbers_stay_numbers(formula):
    write_run(formula, {"model.head.note": formula}, metrics={formula: {"r2": -0.5}})
    write_run("plain", {"model.head.note": -1e-07})
    rows = csv_rows()
    assert rows[f"'{formula}"]["model.head.note"] == f"'{formula}"
    assert rows[f"'{formula}"][f"'{formula}.r2"] == "-0.5"
    assert rows["plain"]["model.head.note"] == "-1e-07"


def test_separators_and_quotes_stay_inside_their_cell():
    write_run("a", {"model.head.note": 'x,"y";=z\né'})
    write_run("b")
    assert csv_rows()["a"]["model.head.note"] == 'x,"y";=z\né'


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_folder_whose_name_is_not_unicode_is_reported():
    write_run(os.fsdecode(b"caf\xe9"))
    for output in ("a.txt", "a.csv", "a.html"):
        assert "caf\\udce9" in report(output).read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "needs input=FOLDER"),
        (["input=missing"], "missing is not a folder"),
        (["input=runs/a/run.json"], "is not a folder"),
        (["input=empty"], "there is no run in empty"),
        (["input=runs", "output=report.pdf"], "must end in .html, .csv or .txt"),
        (["input=runs", "output=runs/a/run.json/report.csv"], "cannot be written"),
        (["input=runs", "seed=1"], "seed has no effect on mode=report"),
    ],
)
def test_a_mistake_in_the_command_is_refused(arguments, message, capsys):
    write_run("a")
    Path("empty").mkdir()
    assert main(["mode=report", *arguments]) == 2
    assert message in capsys.readouterr().err
