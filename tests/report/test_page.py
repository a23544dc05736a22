import re

from tests.report.folders import of_class, page_body, report, words, write_run


def test_the_first_table_gives_the_mean_and_spread_of_each_setting_best_first():
    for seed, (slow, fast) in enumerate([(0.5, 0.7), (0.6, 0.9)]):
        write_run(f"slow{seed}", {"seed": seed}, slow)
        write_run(f"fast{seed}", {"seed": seed, "optimizer.lr": 0.1}, fast)
    write_run("unfinished", {"seed": 9}, status="running")
    rows = [[words(cell) for cell in row if cell.find("svg") is None] for row in page_body().find(".//tbody")]
    assert rows == [
        ["1", "0.1", "2", "0.8000 ± 0.1414", "0.4000 ± 0.0000"],
        ["2", "0.001", "2 of 3", "0.5500 ± 0.0707", "0.4000 ± 0.0000"],
    ]


def test_a_run_shows_its_coverage_and_its_samples():
    write_run("a")
    text = words(of_class(page_body(), "run")[0])
    assert "words 90.0% tokens 97.5% Commonest missed gnu eel" in text
    assert "text label predicted who is it ? person place" in text


def test_the_page_names_no_other_resource():
    write_run("a")
    text = report("report.html").read_text("utf-8")
    assert set(re.findall(r'(?:href|src)="([^"]*)"|url\(|@import|//\w', text)) == {"#run-0"}
