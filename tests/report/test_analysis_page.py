import json
from dataclasses import asdict

import pytest

from expframe.analysis.errors import find_errors
from expframe.analysis.predictions import Predictions
from expframe.analysis.tables import Analysis
from tests.report.folders import HOSTILE, of_class, page_body, words, write_run


def write_analysed_run(step=30):
    predictions = Predictions({HOSTILE: [HOSTILE, "b"]}, [HOSTILE, "who"], ["who", "who"], [-0.5, -0.1], True)
    path = write_run("run") / "error_analysis.json"
    path.write_text(json.dumps(asdict(Analysis("dev", step, 2, 9, find_errors(predictions, {})))))
    return path


def test_the_page_shows_the_analysis_with_its_text_as_text():
    write_analysed_run()
    (section,) = of_class(page_body(), "analysis")
    assert "Step 30 on 2 of the 9 dev examples" in words(section)
    assert [words(cell) for cell in of_class(section, "examples")[0].iter("td")] == [HOSTILE, HOSTILE, "who", "0.607"]
    assert [cell.text for cell in of_class(section, "wrong")] == ["1", None]
    assert not list(section.iter("img"))


def test_the_analysis_of_a_step_that_is_no_longer_the_best_is_left_out():
    write_analysed_run(step=20)
    assert not of_class(page_body(), "analysis")


@pytest.mark.parametrize("damage", [('"tables": [', '"tables": '), ('"step": 30', '"step": []'), ('"who", 0.6', "0.6")])
def test_a_damaged_analysis_spoils_only_itself(damage):
    path = write_analysed_run()
    path.write_text(path.read_text().replace(*damage))
    page = page_body()
    assert "error_analysis.json is damaged" in words(of_class(page, "problem")[0])
    assert (len(of_class(page, "diagram")), of_class(page, "analysis")) == (1, [])
