import pytest

from tests.report.folders import csv_rows, report, write_run


def test_each_run_has_a_row_with_every_digit_and_the_figures_of_its_group():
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
