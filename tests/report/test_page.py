import math
import re
from itertools import combinations

import pytest

from tests.report.folders import VECTORS, of_class, page_body, report, words, write_run


def boxes(page):
    """By name."""
    return {box.findtext("text"): box for box in of_class(page, "diagram")[0].iter("g")}


def corners(path):
    return [(float(x), float(y)) for x, y in re.findall(r"[ML]([\d.]+) ([\d.]+)", path.get("d"))]


def losses(values):
    return [{"step": step, "split": "train", "loss": value} for step, value in enumerate(values, start=1)]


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


def test_a_restore_is_marked_on_the_curve_at_its_step():
    write_run("a", starts=[{"kind": "first_run", "step": 0}, {"kind": "restore", "step": 15}])
    chart = of_class(page_body(), "chart")[0]
    (mark,), (first, second, _) = of_class(chart, "restore"), corners(of_class(chart, "curve")[0])
    ((x, top),) = corners(mark)
    assert (x, top + 5) == pytest.approx([(a + b) / 2 for a, b in zip(first, second, strict=True)], abs=0.11)
    assert words(mark) == "a: restored at step 15"


def test_a_long_curve_is_thinned_and_keeps_its_spike():
    write_run("a", history=losses([9 if step == 2345 else 1 for step in range(5000)]))
    points = corners(of_class(page_body(), "curve")[0])
    assert len(points) < 300
    assert len({y for _, y in points}) == 2


def test_a_figure_that_is_not_finite_leaves_a_gap():
    write_run("a", history=losses([3, 2, math.nan, math.inf, 2, 1]))
    assert re.sub("[^ML]", "", of_class(page_body(), "curve")[0].get("d")) == "MLML"


def test_a_loss_that_spans_many_powers_of_ten_gets_a_logarithmic_axis():
    write_run("a", history=losses([100, 1, 0.01]))
    page = page_body()
    top, middle, bottom = (y for _, y in corners(of_class(page, "curve")[0]))
    assert middle == pytest.approx((top + bottom) / 2, abs=0.11)
    assert words(page.find(".//figcaption")) == "train.loss log scale"


def test_the_diagram_tells_pretrained_frozen_and_new_parts_apart():
    write_run("a", {"model.embedding.freeze": True})
    assert {name: (it.get("class"), words(it.find("title"))) for name, it in boxes(page_body()).items()} == {
        "data.text": ("field", "data.text"),
        "data.label": ("field", "data.label"),
        "embedding": ("pretrained frozen", "embedding Embedding · 5,200 pretrained, frozen"),
        "encoder": ("new", "encoder RNN · 1,888 new"),
        "pool": ("plain", "pool Pool"),
        "head": ("new", "head not_installed.Head · 24 new"),
    }


@pytest.mark.parametrize(
    ("freeze", "facts", "state"),
    [
        ({"until_step": 1000}, {}, "new, frozen until step 1,000"),
        ({"except": "bias"}, {}, "new, partly frozen"),
        ({"only": "kernel|bias"}, {}, "new, frozen"),
        (False, {"sources": {"encoder": [{"summary": "a graph"}]}}, "pretrained, fine-tuned"),
        (False, {"sources": {"encoder": [VECTORS | {"variables": ["encoder/bias"]}]}}, "partly pretrained, fine-tuned"),
        (False, {"forked_from": {"path": "b", "step": 1}}, "forked, fine-tuned"),
    ],
)
def test_a_box_says_where_its_weights_came_from_and_how_far_they_are_frozen(freeze, facts, state):
    write_run("a", {"model.encoder.freeze": freeze}, **facts)
    assert words(boxes(page_body())["encoder"].find("title")) == f"encoder RNN · 1,888 {state}"


def test_every_wire_is_drawn_downwards_and_no_boxes_overlap():
    write_run("a", {"model.second": {"_target_": "mine.Head", "inputs": {"x": "embedding", "y": "data.label"}}})
    page = page_body()
    at = {
        name: [int(box.find("rect").get(key)) for key in ("x", "y", "width", "height")]
        for name, box in boxes(page).items()
    }
    assert len(of_class(page, "arrow")) == 8
    assert at["data.text"][1] < at["embedding"][1] < at["encoder"][1] < at["pool"][1] < at["head"][1]
    for (x, y, width, height), (x2, y2, width2, height2) in combinations(at.values(), 2):
        assert x + width < x2 or x2 + width2 < x or y + height < y2 or y2 + height2 < y


def test_a_run_shows_its_coverage_and_its_samples():
    write_run("a")
    text = words(of_class(page_body(), "run")[0])
    assert "words 90.0% tokens 97.5% Commonest missed gnu eel" in text
    assert "text label predicted who is it ? person place" in text


def test_the_page_names_no_other_resource():
    write_run("a")
    text = report("report.html").read_text("utf-8")
    assert set(re.findall(r'(?:href|src)="([^"]*)"|url\(|@import|//\w', text)) == {"#run-0"}
